"""The names of the nodes and values of one main graph or function body."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping
from collections.abc import Sequence as Seq
from contextlib import contextmanager

from spoxlite._graph.nodes import NodeRecord, Value, ValueId
from spoxlite._lowering.asked_names import AskedNames, NameRow, name_at, with_name
from spoxlite._lowering.plan import Step


class Names:
    """The names of a graph and its subgraphs. Two subgraphs may both have one that they bring."""

    def __init__(
        self,
        interface: Iterable[str],
        asked: AskedNames,
        copies: Mapping[tuple[ValueId, str], Value],
    ) -> None:
        """`copies` stand for the values under those firm names that they cannot have themselves."""
        self._asked = asked
        self._copies = copies
        self._taken = {*interface, *itertools.chain(*asked.firm.values())}
        self._reserved = self._taken | asked.all_names
        self._taken_here: list[str] = []
        self._node_names: set[str] = set()
        self._numbers = itertools.count()
        self._of_outputs: dict[NodeRecord, Seq[str]] = {}
        self._promised: dict[NodeRecord, NameRow] = {}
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
        """A new name. Each ends in a number of its own, so only a user's can clash with it."""
        while True:
            name = f"{stem}_{next(self._numbers)}"
            if name not in self._reserved:
                return name

    def take_all(self, names: Seq[str]) -> bool:
        """Take these, if they differ from each other and are all free."""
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
        name = name_at(labels.outputs, index) if labels else ""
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
                row.append((promised and name_at(promised, index)) or self.take_asked(node, index))
            self._promised[node] = tuple(row)

    def of(self, values: Iterable[Value | None]) -> list[str]:
        """The names of values that have theirs. An absent one has the empty name."""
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
        self._promised[value.node] = with_name(row, value.index, name)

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
        """An output that is left out has the empty name."""
        promised = self._promised.get(node, ())
        names = []
        for index, is_kept in enumerate(keep):
            if not is_kept:
                names.append("")
            elif name := name_at(promised, index):
                names.append(name)
            else:
                names.append(self.fresh(first_name) if index else first_name)
        self._of_outputs[node] = names
        return tuple(names)

    def pass_on_promises(self, old: NodeRecord, results: Seq[Value | None]) -> None:
        """`results`, which are yet to be named, will stand for the outputs of `old`."""
        promised = self._promised.pop(old, ())
        for index, result in enumerate(results):
            if result is not None and (name := name_at(promised, index)):
                self.promise(result, name)

    def alias(self, old: NodeRecord, results: Seq[Value | None]) -> None:
        """The outputs of `old` go by the names of `results`."""
        self._of_outputs[old] = self.of(results)
