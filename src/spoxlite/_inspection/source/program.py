"""The whole text of a program."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

from spoxlite import Model
from spoxlite._inspection.source.ordering import essential
from spoxlite._inspection.source.preamble import FIRST_MODULES, Preamble
from spoxlite._inspection.source.side_file import SideFile
from spoxlite._inspection.source.snippets import Code, called, mapped, ours
from spoxlite._inspection.source.spelling import spelled
from spoxlite._inspection.source.statements import write_graph
from spoxlite._inspection.source.variables import Listing, rank_option
from spoxlite.errors import BuildError

_DOC = '"""Defines `model`, a spoxlite Model. Written by spoxlite.to_python."""'


def program_of(model: Model, side_name: str) -> tuple[str, SideFile]:
    """The program, and what it expects in the file of that name."""
    preamble = Preamble(model)
    listing = Listing(preamble, preamble.names)
    inputs = [(spelled(name), listing.argument(name, var)) for name, var in model.inputs.items()]
    inputs_end = len(listing.lines)
    for name, var in model.outputs.items():
        listing.wishes.setdefault(essential(var), name)
    write_graph(listing, model.outputs.values())
    # A runtime folds a declared length into the nodes that read it, and a file's may be wrong.
    outputs = [
        (spelled(name), listing.result(var, with_lengths=essential(var) not in listing.read))
        for name, var in model.outputs.items()
    ]
    last = _model_call(mapped(inputs), mapped(outputs), model, preamble)
    opening = preamble.side.opening(side_name) if preamble.side else []
    graph = [listing.lines[:inputs_end], listing.lines[inputs_end:]]
    parts = [opening, preamble.lines, *graph, last.after("model = ").lines()]
    body = "\n\n".join("\n".join(lines) for lines in parts if lines)
    text = "\n".join([_DOC, "", *preamble.imports(body), "", body, ""])
    return _with_even_gaps(text), preamble.side


def _model_call(inputs: Code, outputs: Code, model: Model, preamble: Preamble) -> Code:
    """An old opset is kept if the nodes, which were converted up, can be converted back."""
    options = _options_to_state(model, preamble)

    def call() -> Code:
        keywords = {name: spelled(value) for name, value in options.items()}
        if isinstance(opset := options.get("opset"), dict) and list(opset) == [""]:
            keywords["opset"] = spelled(opset[""])
        if "producer" in options:
            keywords["producer"] = replace(keywords["producer"], head="(", tail=")")
        return called(ours("Model"), inputs, outputs, **keywords | rank_option(inputs, outputs))

    opsets = options.get("opset", {})
    raised = {d: max(version, FIRST_MODULES.get(d, 1)) for d, version in opsets.items()}
    if raised != opsets:
        with suppress(BuildError):
            code = call()
            # Listing the values plans the model, and reads no weight.
            len(code.value.values)
            return code
        options["opset"] = raised
        options.pop("ir_version", None)
    return call()


def _options_to_state(model: Model, preamble: Preamble) -> dict[str, Any]:
    options = {name: value for name, value in model.options.items() if value or value == ""}
    if "opset" in options:
        asked = options["opset"] if isinstance(options["opset"], dict) else [""]
        options["opset"] = {d: version for d, version in preamble.opsets.items() if d in asked}
    if options["name"] == "main":
        del options["name"]
    if options.get("producer", [""])[0] in ("", "spoxlite"):
        options.pop("producer", None)
    if model.options["model_version"] == 0:
        options["model_version"] = 0
    return {name: value for name, value in options.items() if value != {}}


def _with_even_gaps(text: str) -> str:
    """No more than two empty lines in a row, one within a `def`, and none at its start."""
    text = re.sub(r"\n{4,}", "\n\n\n", text)
    text = re.sub(r"\n{3,}(?= |import |from )", "\n\n", text)
    return re.sub(r"^( *(def .*|\)):)\n\n+", r"\1\n", text, flags=re.MULTILINE)
