"""The names of the nodes and values of one main graph or function body."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from collections.abc import Sequence as Seq

from spoxlite._graph.nodes import Node, Value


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

    def name_outputs(self, node: Node, node_name: str, keep: Seq[bool]) -> tuple[str, ...]:
        """Name a node's outputs. The first takes the node's own name, unless it has a promise."""
        names = [node_name if keep[0] else ""]
        promised = self._promised.get(node, ())
        for index in range(1, len(keep)):
            needs_name = keep[index] and index not in promised
            names.append(self.fresh(node_name) if needs_name else "")
        for index in promised:
            names[index] = self._promised[node][index]
        # The cyclic collector soon stops tracking a tuple of strings, unlike a list.
        outputs = self._of_outputs[node] = tuple(names)
        return outputs

    def pass_on_promises(self, old: Node, results: Seq[Value]) -> None:
        """`results`, which are yet to be named, will stand for the outputs of `old`."""
        for index, name in self._promised.pop(old, {}).items():
            self.promise(results[index], name)

    def alias(self, old: Node, results: Seq[Value]) -> None:
        """The outputs of `old` go by the names of `results`."""
        self._of_outputs[old] = self.of(results)
