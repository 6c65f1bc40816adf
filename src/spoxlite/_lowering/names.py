"""The names of the nodes and values of one main graph or function body."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping
from collections.abc import Sequence as Seq
from contextlib import contextmanager

from spoxlite._graph.nodes import Node, Value, ValueId
from spoxlite._lowering.plan import Step
from spoxlite._lowering.wishes import Wishes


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
        self.promised: dict[Node, dict[int, str]] = {}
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

    def wished(self, identity: ValueId) -> str | None:
        """Take the name that a value asks for, with a suffix if another has it."""
        for name in self._wishes.firm.get(identity, ()):
            if (identity, name) not in self._copies:
                return name
        soft = self._wishes.soft.get(identity)
        if soft is None:
            return None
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
            promised = self.promised.get(node) or {}
            for index in range(len(node.outputs)):
                if index not in promised and (name := self.wished((node, index))):
                    promised[index] = name
            if promised:
                self.promised[node] = promised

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
        self.promised.setdefault(value.node, {})[value.index] = name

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
        if node in self.promised:
            output = self.promised[node][0]
        inputs = []
        for value in node.inputs:
            assert value is not None
            inputs.append(self._of_outputs[value.node][value.index])
        # The cyclic collector soon stops tracking a tuple of strings, unlike a list.
        outputs = self._of_outputs[node] = (output,)
        return Step(node, name, tuple(inputs), outputs, node.labels)

    def name_outputs(self, node: Node, first_name: str, keep: Seq[bool]) -> tuple[str, ...]:
        """An output that is left out has the empty name."""
        promised = self.promised.get(node, {})
        names = []
        for index, is_kept in enumerate(keep):
            if not is_kept:
                names.append("")
            elif index in promised:
                names.append(promised[index])
            else:
                names.append(self.fresh(first_name) if index else first_name)
        self._of_outputs[node] = names
        return tuple(names)

    def pass_on_promises(self, old: Node, results: Seq[Value | None]) -> None:
        """`results`, which are yet to be named, will stand for the outputs of `old`."""
        promised = self.promised.pop(old, {})
        for index, result in enumerate(results):
            if result is not None and index in promised:
                self.promise(result, promised[index])

    def alias(self, old: Node, results: Seq[Value | None]) -> None:
        """The outputs of `old` go by the names of `results`."""
        self._of_outputs[old] = self.of(results)
