"""The names that the values of a graph ask for."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from collections.abc import Sequence as Seq

from spoxlite._graph.nodes import NamedValue, Node, Value, ValueId
from spoxlite._types.text import show
from spoxlite.errors import BuildError


class Wishes:
    """A firm name is one that `named` gave. A soft one yields, with a suffix, on a clash."""

    def __init__(
        self, nodes: Seq[Node], results: Iterable[Value], interface: Mapping[str, Value]
    ) -> None:
        """`interface` has the inputs and outputs, which have their names already."""
        self.firm: dict[ValueId, list[str]] = {}
        self.soft: dict[ValueId, str] = {}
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
        prefix = node.origin.prefix
        self.all_names.add(prefix + node.labels.name)
        for index, name in enumerate(node.labels.outputs):
            if name:
                self.soft[node, index] = prefix + name

    def _note_named(self, named: list[NamedValue]) -> None:
        in_use = {*self.soft.values(), *(value.name for value in named if value.is_firm)}
        for value in named:
            self.named_nodes.add(value.node)
            if value.is_firm:
                self._note_firm(value)
            elif value.name not in in_use:
                self.soft.setdefault(value.identity, value.name)
        self.all_names.update(in_use, self.soft.values())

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
