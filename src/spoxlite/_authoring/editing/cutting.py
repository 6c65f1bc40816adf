"""Cutting a graph at those of its inputs that are no arguments."""

from __future__ import annotations

from typing import NamedTuple

from spoxlite._authoring.editing.editor import Edit, edited
from spoxlite._authoring.sources import new_argument
from spoxlite._graph.nodes import NamedValue, Node, Value, ValueId
from spoxlite._ops.operators import ARGUMENT
from spoxlite._types.algebra import visible
from spoxlite._types.text import show
from spoxlite.errors import BuildError


class Cut(NamedTuple):
    """A graph whose inputs are all arguments, and the way back to the one that it was cut from."""

    inputs: dict[str, Value]
    outputs: dict[str, Value]
    original_nodes: dict[Node, Node]
    original_inputs: dict[Node, Value]

    def original(self, value: Value) -> Value:
        """The value as the user has it."""
        if value.node in self.original_inputs:
            return self.original_inputs[value.node]
        node = self.original_nodes.get(value.node)
        if node is None:
            return value
        plain = node.value(value.index)
        return NamedValue(plain, value.name, is_firm=True) if value.is_firm else plain


def cut(inputs: dict[str, Value], outputs: dict[str, Value]) -> Cut:
    """What follows a cut is inferred again, since an input's entries are no longer known."""
    names: dict[ValueId, str] = {}
    arguments, given = dict(inputs), {}
    for name, value in inputs.items():
        if (first := names.setdefault(value.identity, name)) != name:
            raise BuildError(f"The inputs {show(first)} and {show(name)} are one argument.")
        if value.node.op is not ARGUMENT:
            argument = new_argument(visible(value.info.believed.type))
            arguments[name] = given[value.identity] = argument
    if not given:
        return Cut(inputs, outputs, {}, {})
    edit = Edit()
    results = edited(list(outputs.values()), edit, given)
    cut_at = {arguments[name].node: value for name, value in inputs.items()}
    return Cut(arguments, dict(zip(outputs, results, strict=True)), edit.originals, cut_at)
