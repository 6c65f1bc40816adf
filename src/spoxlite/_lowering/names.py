"""The names of the nodes and values of one main graph or function body."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from collections.abc import Sequence as Seq

from spoxlite._graph.nodes import Node, Value
from spoxlite._lowering.plan import Step


class Names:
    """One space of names, which a graph shares with its subgraphs."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self._reserved = set(reserved)
        self._numbers = itertools.count()
        self._of_outputs: dict[Node, Seq[str]] = {}
        self._promised: dict[Node, dict[int, str]] = {}

    def fresh(self, stem: str) -> str:
        """A new name. Each ends in a number of its own, so only a user's can clash with it."""
        while True:
            name = f"{stem}_{next(self._numbers)}"
            if name not in self._reserved:
                return name

    def are_free(self, names: Seq[str]) -> bool:
        """Whether these differ from each other, and from all that the user gave."""
        return self._reserved.isdisjoint(names) and len(set(names)) == len(names)

    def of(self, values: Iterable[Value | None]) -> list[str]:
        """The names of values that have theirs. An absent one has the empty name."""
        names = []
        for value in values:
            names.append("" if value is None else self._of_outputs[value.node][value.index])
        return names

    def bind(self, value: Value, name: str) -> None:
        """Name an input of a graph."""
        names = list(self._of_outputs.get(value.node) or [""] * len(value.node.outputs))
        names[value.index] = name
        self._of_outputs[value.node] = names

    def name_weight(self, node: Node) -> str:
        """Name an initializer as the user did, unless that name is taken."""
        name = node.origin.prefix + (node.weight_name or "initializer")
        if not node.weight_name or name in self._reserved:
            name = self.fresh(name)
        self._reserved.add(name)
        self._of_outputs[node] = (name,)
        return name

    def promise(self, value: Value, name: str) -> None:
        """Fix the name that an output of a graph will get when its node's turn comes."""
        self._promised.setdefault(value.node, {})[value.index] = name

    def plain_step(self, node: Node) -> Step:
        """The step of a node that has all its inputs, and one output with no promise."""
        name = self.fresh(node.origin.prefix + node.op.name)
        inputs = []
        for value in node.inputs:
            assert value is not None
            inputs.append(self._of_outputs[value.node][value.index])
        # The cyclic collector soon stops tracking a tuple of strings, unlike a list.
        outputs = self._of_outputs[node] = (name,)
        return Step(node, name, tuple(inputs), outputs)

    def name_outputs(self, node: Node, node_name: str, keep: Seq[bool]) -> tuple[str, ...]:
        """The first output takes the node's name. One that is left out has the empty name."""
        promised = self._promised.get(node, {})
        names = []
        for index, is_kept in enumerate(keep):
            if index in promised:
                names.append(promised[index])
            elif is_kept:
                names.append(self.fresh(node_name) if index else node_name)
            else:
                names.append("")
        self._of_outputs[node] = names
        return tuple(names)

    def pass_on_promises(self, old: Node, results: Seq[Value | None]) -> None:
        """`results`, which are yet to be named, will stand for the outputs of `old`."""
        for index, name in self._promised.pop(old, {}).items():
            result = results[index]
            assert result is not None
            self.promise(result, name)

    def alias(self, old: Node, results: Seq[Value | None]) -> None:
        """The outputs of `old` go by the names of `results`."""
        self._of_outputs[old] = self.of(results)
