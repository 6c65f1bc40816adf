"""Who reads each value, while a rewrite is under way."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from collections.abc import Sequence as Seq
from itertools import count

from spoxlite._editing.order import all_reads
from spoxlite._graph.nodes import NodeRecord, Value, ValueId
from spoxlite._graph.walk import walk


class LiveUsers:
    """The users in a graph that is half rewritten.

    That graph has the new nodes so far, and the old nodes that wait for their turn. A waiting
    node will read the stand-ins of its operands. A new node that has lost all users is dropped.
    """

    def __init__(self) -> None:
        self._old_users: dict[ValueId, list[NodeRecord | None]] = {}
        self._stand_ins: dict[ValueId, Value] = {}
        self._stands_for: dict[ValueId, set[ValueId]] = {}
        self._new_users: dict[ValueId, dict[NodeRecord, None]] = {}
        self._live: set[NodeRecord] = set()
        # A loop's body may be visited several times, and its nodes then wait again.
        self._turns: dict[NodeRecord | None, int] = {}
        self._clock = count()

    def start(self, nodes: Iterable[NodeRecord], results: Iterable[Value]) -> None:
        """All nodes of the old graph wait."""
        for node in nodes:
            for value in all_reads(node):
                self._old_users.setdefault(value.identity, []).append(node)
        for value in results:
            self._old_users.setdefault(value.identity, []).append(None)

    def advance(self, old: NodeRecord, values: Seq[Value]) -> None:
        """The old node has had its turn, and these values stand for its outputs."""
        self._turns[old] = next(self._clock)
        for node in walk(values, self._live, bodies=True):
            for value in all_reads(node):
                self._new_users.setdefault(value.identity, {})[node] = None
        released = [self._stand_ins.get(value.identity) for value in all_reads(old)]
        for index, new in enumerate(values):
            if (earlier := self._stand_ins.get((old, index))) is not None:
                self._stands_for[earlier.identity].discard((old, index))
                released.append(earlier)
            self._stand_ins[old, index] = new
            self._stands_for.setdefault(new.identity, set()).add((old, index))
        self._drop_unused([value.node for value in released if value is not None])

    def of(self, value: ValueId) -> Iterator[NodeRecord | None]:
        """The users of a new value. None says that it is a result of the graph."""
        yield from self._new_users.get(value, ())
        for old in self._stands_for.get(value, ()):
            turn = self._turns[old[0]]
            for user in reversed(self._old_users.get(old, ())):
                if self._turns.get(user, -1) < turn:
                    yield user

    def _drop_unused(self, nodes: list[NodeRecord]) -> None:
        while nodes:
            node = nodes.pop()
            if node in self._live and not self._is_used(node):
                self._live.remove(node)
                for value in all_reads(node):
                    self._new_users[value.identity].pop(node, None)
                    nodes.append(value.node)

    def _is_used(self, node: NodeRecord) -> bool:
        return any(True for index in range(len(node.outputs)) for _ in self.of((node, index)))
