"""Which inputs a Model has after an edit."""

from __future__ import annotations

import itertools
from collections.abc import Collection
from collections.abc import Sequence as Seq

from spoxlite._editing.cutting import Cut
from spoxlite._graph.nodes import Value
from spoxlite._graph.walk import operands, walk
from spoxlite._ops.operators import ARGUMENT

_MOST_UNDERSCORES = 32


def inputs_after_edit(
    graph: Cut,
    results: Seq[Value],
    pairs: Seq[tuple[Value, Value]],
    output_names: Collection[str],
) -> dict[str, Value]:
    """A replaced input goes unless it is still read, and each new argument is added.

    A new argument has the name that `named` gave it, or else that of the value that it replaces.
    """
    inputs = graph.inputs
    old_names = {value.identity: name for name, value in inputs.items()}
    needed = walk(results)
    reads = [*results, *(value for node in needed for value in operands(node))]
    read = {value.identity for value in reads}
    firm_names = {value.node: value.firm_name for value in reads if value.firm_name}

    slots: dict[str, Value | None] = dict(inputs)
    met = {value.node for value in inputs.values()} | {node for node, _ in graph.arguments}
    unlisted = {node: None for node in needed if node.op is ARGUMENT and node not in met}
    for old, new in pairs:
        identity = graph.inside(old).identity
        name = old_names.get(identity) or old.given_name
        if name and identity not in read:
            found = [node for node in walk([new], met) if node.op is ARGUMENT]
            arguments = [node for node in found if node.default is None] or found
            slots[name] = None
            if len(arguments) == 1 and (name in inputs or name not in output_names):
                slots[name] = arguments[0].value()
                unlisted.pop(arguments[0], None)

    named = {}
    for name, value in slots.items():
        if value is not None:
            is_new = value is not inputs.get(name)
            named[firm_names.get(value.node, name) if is_new else name] = value
    for node in unlisted:
        if node.default is None:
            name = firm_names.get(node) or node.value().given_name or "input"
            named[free_name(name, named, output_names)] = node.value()
    return named


def free_name(name: str, *taken: Collection[str]) -> str:
    """The name for an input, with underscores added until no other has it, or else a number."""
    numbers = itertools.count(sum(map(len, taken)))
    suffixes = itertools.chain(
        ("_" * n for n in range(_MOST_UNDERSCORES)), (f"_{n}" for n in numbers)
    )
    return next(name + end for end in suffixes if not any(name + end in names for names in taken))
