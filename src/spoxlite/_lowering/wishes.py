"""The names that the values of a graph ask for."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from collections.abc import Sequence as Seq
from itertools import chain
from typing import TypeAlias

from spoxlite._graph.nodes import NamedValue, Node, Value, ValueId
from spoxlite._types.text import show
from spoxlite.errors import BuildError

NameRow: TypeAlias = tuple[str, ...]
"""Names for a node's outputs. An output has none if its entry is empty, or lies past the end."""


def name_at(row: NameRow, index: int) -> str:
    """The name of one output, or an empty one."""
    return row[index] if index < len(row) else ""


def with_name(row: NameRow, index: int, name: str) -> NameRow:
    """The row, with this name for one output."""
    before = row[:index] + ("",) * (index - len(row))
    return (*before, name, *row[index + 1 :])


class Wishes:
    """A firm name is one that `named` gave. A soft one yields, with a suffix, on a clash."""

    def __init__(
        self, nodes: Seq[Node], results: Iterable[Value], interface: Mapping[str, Value]
    ) -> None:
        """`interface` has the inputs and outputs, which have their names already."""
        self.firm: dict[ValueId, list[str]] = {}
        self.soft: dict[Node, NameRow] = {}
        self.all_names: set[str] = set()
        self._holders = dict(interface)
        self.named_nodes: set[Node] = set()
        """The nodes of the values that were named after they were made."""
        named = [value for value in results if type(value) is NamedValue]
        for node in nodes:
            if node.labels is not None:
                self._note_labels(node)
            for value in node.inputs:
                if type(value) is NamedValue:
                    named.append(value)
            for subgraph in node.subgraphs:
                named += [value for value in subgraph.results if type(value) is NamedValue]
                self.all_names.update(subgraph.labels)
        self._note_named(named)

    def _note_labels(self, node: Node) -> None:
        assert node.labels is not None
        prefix, row = node.origin.prefix, node.labels.outputs
        self.all_names.add(prefix + node.labels.name)
        self.soft[node] = tuple([name and prefix + name for name in row]) if prefix else row

    def _note_named(self, named: list[NamedValue]) -> None:
        in_use = set(chain.from_iterable(self.soft.values()))
        in_use.update(value.name for value in named if value.is_firm)
        for value in named:
            self.named_nodes.add(value.node)
            row = self.soft.get(value.node, ())
            if value.is_firm:
                self._note_firm(value)
            elif value.name not in in_use and not name_at(row, value.index):
                self.soft[value.node] = with_name(row, value.index, value.name)
                self.all_names.add(value.name)
        self.all_names |= in_use

    def _note_firm(self, value: NamedValue) -> None:
        holder = self._holders.get(value.name)
        if holder is None:
            self._holders[value.name] = value
            self.firm.setdefault(value.identity, []).append(value.name)
        elif holder.identity != value.identity:
            first, second = (
                f"{each.node.op.name} ({each.node.source})" for each in (holder, value)
            )
            raise BuildError(
                f"The name {show(value.name)} is given to two values, from {first} and {second}."
            )
