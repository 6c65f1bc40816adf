"""The names of the nodes and values of one main graph or function body."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping
from collections.abc import Sequence as Seq
from contextlib import contextmanager

from spoxlite._graph.nodes import Node, Value, ValueId
from spoxlite._lowering.plan import Step
from spoxlite._lowering.wishes import NameRow, Wishes, name_at, with_name


class Names:
    """The names of a graph and its subgraphs. Two subgraphs may both have one that they bring."""

    def __init__(
        self, interface: Iterable[str], wishes: Wishes, copies: Mapping[tuple[ValueId, str], Value]
    ) -> None:
        """`copies` stand for the values under those firm names that they cannot have themselves."""
        self._wishes = wishes
        self._copies = copies
        self._taken = {*interface, *itertools.chain(*wishes.firm.values())}
        self._reserved = self._taken | wishes.all_names
        self._taken_here: list[str] = []
        self._node_names: set[str] = set()
        self._numbers = itertools.count()
        self._of_outputs: dict[Node, Seq[str]] = {}
        self._promised: dict[Node, NameRow] = {}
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

    def wished(self, node: Node, index: int) -> str:
        """Take the name that an output asks for, if any, with a suffix if another has it."""
        for name in self._wishes.firm.get((node, index), ()):
            if ((node, index), name) not in self._copies:
                return name
        soft = name_at(self._wishes.soft.get(node, ()), index)
        if not soft:
            return ""
        if soft in self._taken:
            return self.fresh(soft)
        self._taken.add(soft)
        self._taken_here.append(soft)
        return soft

    def grant_wishes(self, nodes: Iterable[Node]) -> None:
        """Promise the outputs of one graph's nodes their names, before its subgraphs take any."""
        if not (self._wishes.soft or self._wishes.firm):
            return
        for node in nodes:
            promised, row = self._promised.get(node, ()), []
            for index in range(len(node.outputs)):
                row.append((promised and name_at(promised, index)) or self.wished(node, index))
            self._promised[node] = tuple(row)

    def of(self, values: Iterable[Value | None]) -> list[str]:
        """The names of values that have theirs. An absent one has the empty name."""
        names = []
        for value in values:
            if value is None:
                names.append("")
            elif value.is_firm and (value.identity, value.name) in self._copies:
                names.append(value.name)
            else:
                names.append(self._of_outputs[value.node][value.index])
        return names

    def of_outputs(self, node: Node) -> Seq[str]:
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

    def name_node(self, node: Node, stem: str) -> tuple[str, str]:
        """The node's name, and a new one for its first output."""
        labels, prefix = node.labels, node.origin.prefix
        new = self.fresh(prefix + stem)
        if labels is None or not (labels.name or labels.is_loaded):
            return new, new
        name = labels.name and prefix + labels.name
        if name and name in self._node_names:
            name = self.fresh(name)
        self._node_names.add(name)
        return name, new

    def plain_step(self, node: Node) -> Step:
        """The step of a node that has all its inputs, and one output."""
        if node.labels is None:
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
        return Step(node, name, tuple(inputs), outputs, node.labels)

    def name_outputs(self, node: Node, first_name: str, keep: Seq[bool]) -> tuple[str, ...]:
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

    def pass_on_promises(self, old: Node, results: Seq[Value | None]) -> None:
        """`results`, which are yet to be named, will stand for the outputs of `old`."""
        promised = self._promised.pop(old, ())
        for index, result in enumerate(results):
            if result is not None and (name := name_at(promised, index)):
                self.promise(result, name)

    def alias(self, old: Node, results: Seq[Value | None]) -> None:
        """The outputs of `old` go by the names of `results`."""
        self._of_outputs[old] = self.of(results)
