"""The names that the values of a graph ask for."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from collections.abc import Sequence as Seq
from typing import TypeAlias, cast

from spoxlite._graph.labels import Labels
from spoxlite._graph.nodes import NamedValue, NodeRecord, Value, ValueId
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


class AskedNames:
    """The labels of a graph's nodes, with those that their values got later laid over them."""

    def __init__(
        self, nodes: Seq[NodeRecord], results: Iterable[Value], interface: Mapping[str, Value]
    ) -> None:
        """`interface` has the inputs and outputs, which have their names already."""
        self.labels: dict[NodeRecord, Labels] = {}
        """With their prefixes. These names get a suffix on a clash."""
        self.firm: dict[ValueId, list[str]] = {}
        """The names from `named`, which must not clash."""
        self.all_names: set[str] = set()
        self._holders = dict(interface)
        named = [value for value in results if type(value) is NamedValue]
        for node in nodes:
            if node.labels is not None:
                self.labels[node] = node.labels.under(node.origin.prefix)
            for value in node.inputs:
                if type(value) is NamedValue:
                    named.append(value)
            for subgraph in node.subgraphs:
                named += [value for value in subgraph.results if type(value) is NamedValue]
                self.all_names.update(subgraph.names)
                for own in (value.node for value in subgraph.parameters if value.node.labels):
                    self.labels[own] = cast(Labels, own.labels).under(own.origin.prefix)
        self.named_nodes = {value.node for value in named}
        """The nodes of the values that were named after they were made."""

        in_use = {name for labels in self.labels.values() for name in labels.outputs}
        in_use.update(value.firm_name for value in named)
        renamed: set[ValueId] = set()
        for value in named:
            if value.firm_name:
                self._note_firm(value)
            # A replacement gets the old value's name only if the old value is gone.
            if value.firm_name or not (value.given_name in in_use or value.identity in renamed):
                renamed.add(value.identity)
                self._lay_over(value)
        self.all_names |= in_use
        self.all_names.update(labels.name for labels in self.labels.values())

    def _lay_over(self, value: NamedValue) -> None:
        labels = self.labels.get(value.node)
        outputs = () if labels is None else labels.outputs
        if not value.firm_name:
            outputs = with_name(outputs, value.index, value.given_name)
            self.all_names.add(value.given_name)
        self.labels[value.node] = (labels or value.labels)._replace(outputs=outputs)

    def _note_firm(self, value: NamedValue) -> None:
        holder = self._holders.get(value.firm_name)
        if holder is None:
            self._holders[value.firm_name] = value
            self.firm.setdefault(value.identity, []).append(value.firm_name)
        elif holder.identity != value.identity:
            first, second = (
                f"{each.node.op.name} ({each.node.source})" for each in (holder, value)
            )
            raise BuildError(
                f"The name {show(value.firm_name)} is given to two values, "
                f"from {first} and {second}."
            )
