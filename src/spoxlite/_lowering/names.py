"""The names of the nodes and values of one main graph or function body.

A firm name comes from `named`: it is written exactly, and a clash is an error. Any other name that
a value asks for, such as the one that it had in a loaded file, gets a suffix on a clash.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping
from collections.abc import Sequence as Seq
from contextlib import contextmanager
from typing import TypeAlias, cast

from spoxlite._graph.labels import Labels
from spoxlite._graph.nodes import NamedValue, NodeRecord, Value, ValueId
from spoxlite._lowering.plan import Step
from spoxlite._types.text import show
from spoxlite.errors import BuildError

_NameRow: TypeAlias = tuple[str, ...]
"""Names for a node's outputs. An output has none if its entry is empty, or lies past the end."""


def _name_at(row: _NameRow, index: int) -> str:
    """The name of one output, or an empty one."""
    return row[index] if index < len(row) else ""


def _with_name(row: _NameRow, index: int, name: str) -> _NameRow:
    """The row, with this name for one output."""
    before = row[:index] + ("",) * (index - len(row))
    return (*before, name, *row[index + 1 :])


class AskedNames:
    """The names that a graph asks for: its nodes' labels, and the names on its NamedValues."""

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
            outputs = _with_name(outputs, value.index, value.given_name)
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


class Names:
    """Hands out the names of a graph and its subgraphs. Sibling subgraphs may reuse a name."""

    def __init__(
        self,
        interface: Iterable[str],
        asked: AskedNames,
        copies: Mapping[tuple[ValueId, str], Value],
    ) -> None:
        """A value has one name, so `copies` has an Identity for each further firm name."""
        self._asked = asked
        self._copies = copies
        self._taken = {*interface, *itertools.chain(*asked.firm.values())}
        self._reserved = self._taken | asked.all_names
        self._taken_here: list[str] = []
        self._node_names: set[str] = set()
        self._numbers = itertools.count()
        self._of_outputs: dict[NodeRecord, Seq[str]] = {}
        self._promised: dict[NodeRecord, _NameRow] = {}
        for (_, name), copy in copies.items():
            self.promise(copy, name)

    @contextmanager
    def in_subgraph(self) -> Iterator[None]:
        """The names that are taken inside the block are free again after it."""
        outer = self._taken_here, self._node_names
        self._taken_here, self._node_names = [], set()
        yield
        self._taken.difference_update(self._taken_here)
        self._taken_here, self._node_names = outer

    def fresh(self, stem: str) -> str:
        """A new name, which ends in a unique number and avoids every name that is asked for."""
        while True:
            name = f"{stem}_{next(self._numbers)}"
            if name not in self._reserved:
                return name

    def take_all(self, names: Seq[str]) -> bool:
        """Take these names, if they differ from each other and are all free."""
        are_free = self._taken.isdisjoint(names) and len(set(names)) == len(names)
        if are_free:
            self._taken.update(names)
            self._taken_here += names
        return are_free

    def take_asked(self, node: NodeRecord, index: int) -> str:
        """Take the name that an output asks for, if any, with a suffix if another has it."""
        for name in self._asked.firm.get((node, index), ()):
            if ((node, index), name) not in self._copies:
                return name
        labels = self._asked.labels.get(node)
        name = _name_at(labels.outputs, index) if labels else ""
        if not name:
            return ""
        if name in self._taken:
            return self.fresh(name)
        self._taken.add(name)
        self._taken_here.append(name)
        return name

    def grant_asked(self, nodes: Iterable[NodeRecord]) -> None:
        """Promise the outputs of one graph's nodes their names, before its subgraphs take any."""
        if not self._asked.labels:
            return
        for node in nodes:
            promised, row = self._promised.get(node, ()), []
            for index in range(len(node.outputs)):
                row.append((promised and _name_at(promised, index)) or self.take_asked(node, index))
            self._promised[node] = tuple(row)

    def of(self, values: Iterable[Value | None]) -> list[str]:
        """The names of values that are already named. An absent operand has the empty name."""
        names = []
        for value in values:
            if value is None:
                names.append("")
            elif value.firm_name and (value.identity, value.firm_name) in self._copies:
                names.append(value.firm_name)
            else:
                names.append(self._of_outputs[value.node][value.index])
        return names

    def of_outputs(self, node: NodeRecord) -> Seq[str]:
        """The names of a node's outputs. One that is left out has the empty name."""
        return self._of_outputs[node]

    def bind(self, value: Value, name: str) -> None:
        """Name an input of a graph, or a weight."""
        names = list(self._of_outputs.get(value.node) or [""] * len(value.node.outputs))
        names[value.index] = name
        self._of_outputs[value.node] = names

    def promise(self, value: Value, name: str) -> None:
        """Fix the name that a value will get when its node's turn comes."""
        row = self._promised.get(value.node, ())
        self._promised[value.node] = _with_name(row, value.index, name)

    def name_node(self, node: NodeRecord, stem: str) -> tuple[str, str]:
        """The node's name, and a new one for its first output."""
        labels, new = self._asked.labels.get(node), self.fresh(node.origin.prefix + stem)
        if labels is None or not (labels.name or labels.is_loaded):
            return new, new
        name = labels.name
        if name and name in self._node_names:
            name = self.fresh(name)
        self._node_names.add(name)
        return name, new

    def plain_step(self, node: NodeRecord) -> Step:
        """The step of a node that has all its inputs, and one output."""
        labels = self._asked.labels.get(node)
        if labels is None:
            name = output = self.fresh(node.origin.prefix + node.op.name)
        else:
            name, output = self.name_node(node, node.op.name)
        promised = self._promised.get(node)
        # The cyclic collector soon stops tracking a tuple of strings, unlike a list.
        outputs = self._of_outputs[node] = promised if promised and promised[0] else (output,)
        inputs = []
        for value in node.inputs:
            assert value is not None
            inputs.append(self._of_outputs[value.node][value.index])
        return Step(node, name, tuple(inputs), outputs, labels)

    def name_outputs(self, node: NodeRecord, first_name: str, keep: Seq[bool]) -> tuple[str, ...]:
        """Name the outputs of a node. One that is not kept gets the empty name."""
        promised = self._promised.get(node, ())
        names = []
        for index, is_kept in enumerate(keep):
            if not is_kept:
                names.append("")
            elif name := _name_at(promised, index):
                names.append(name)
            else:
                names.append(self.fresh(first_name) if index else first_name)
        self._of_outputs[node] = names
        return tuple(names)

    def pass_on_promises(self, old: NodeRecord, results: Seq[Value | None]) -> None:
        """Give the names promised to the outputs of `old` to the `results` that replace them."""
        promised = self._promised.pop(old, ())
        for index, result in enumerate(results):
            if result is not None and (name := _name_at(promised, index)):
                self.promise(result, name)

    def alias(self, old: NodeRecord, results: Seq[Value | None]) -> None:
        """The outputs of `old` go by the names of `results`."""
        self._of_outputs[old] = self.of(results)
