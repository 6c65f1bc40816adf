"""Cutting a graph at those of its inputs that are no arguments."""

from __future__ import annotations

from collections.abc import Sequence as Seq
from dataclasses import dataclass, field
from functools import cached_property
from typing import cast

from spoxlite._editing.copier import Copier, Copies
from spoxlite._graph.nodes import Value, ValueId, are_alike, firmly_named
from spoxlite._graph.walk import walk
from spoxlite._inference.emitting import emitter_beside
from spoxlite._ops.operators import ARGUMENT
from spoxlite._types.algebra import visible
from spoxlite._types.text import show
from spoxlite.errors import BuildError


@dataclass(frozen=True)
class Cut:
    """A graph whose inputs are all arguments, and how it relates to the one that the user has."""

    inputs: dict[str, Value]
    outputs: dict[str, Value]
    arguments: dict[ValueId, Value] = field(default_factory=dict)
    """The argument for each value at which the graph was cut."""
    copies: Copies = field(default_factory=dict)
    """The copies of the nodes that come after those values."""

    def inside(self, value: Value) -> Value:
        """The value of the cut graph for one that the user has."""
        if value.identity in self.arguments:
            return self.arguments[value.identity]
        return self.copies[value.node][value.index] if value.node in self.copies else value

    def original(self, value: Value) -> Value:
        """The value as the user has it."""
        plain = self._originals.get(value.identity)
        if plain is None:
            return value
        return firmly_named(plain, value.firm_name) if value.firm_name else plain

    def uncut(self, results: Seq[Value]) -> list[Value]:
        """An edit of the cut graph, joined to the user's values again.

        Each of those keeps the type that it had in the cut graph, so that nothing behind the
        cut refuses or decides a node.
        """
        if not self.arguments:
            return list(results)
        joining = Copier()
        for (node, index), original in self._originals.items():
            if node.region is None or node.op is ARGUMENT:
                row = list(joining.copies.get(node) or node.values())
                is_alike = are_alike(original, row[index])
                row[index] = original if is_alike else original.with_info(row[index].info)
                joining.copies[node] = row
        return joining.copy(results, walk(results, set(joining.copies), bodies=True))

    @cached_property
    def _originals(self) -> dict[ValueId, Value]:
        pairs = [((node, i), new) for node, row in self.copies.items() for i, new in enumerate(row)]
        pairs += self.arguments.items()
        return {new.identity: node.value(index) for (node, index), new in pairs}


def cut(inputs: dict[str, Value], outputs: dict[str, Value]) -> Cut:
    """What follows a cut is inferred again, since an input's entries are no longer known."""
    names: dict[ValueId, str] = {}
    arguments = {}
    for name, value in inputs.items():
        if (first := names.setdefault(value.identity, name)) != name:
            raise BuildError(f"The inputs {show(first)} and {show(name)} are one argument.")
        if value.node.op is not ARGUMENT:
            arguments[value.identity] = _argument_for(value)
    if not arguments:
        return Cut(inputs, outputs)
    copier = Copier(arguments)
    results = copier.copy(list(outputs.values()))
    return Cut(
        {name: arguments.get(value.identity, value) for name, value in inputs.items()},
        dict(zip(outputs, results, strict=True)),
        arguments,
        copier.copies,
    )


def _argument_for(value: Value) -> Value:
    """Every cut at a value has the same argument, so a Var of one cut graph serves in the next."""
    typ = visible(value.info.believed.type)
    argument = emitter_beside(value.node).argument(typ)
    return cast(Value, value.node.remember(("cut", value.index, typ), argument))
