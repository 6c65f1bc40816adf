"""Giving the users of some values other ones."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from collections.abc import Sequence as Seq
from typing import NamedTuple

from spoxlite._editing.copier import Copier, inheriting
from spoxlite._editing.cutting import Cut
from spoxlite._editing.moving import Additions, written_here
from spoxlite._editing.order import all_reads
from spoxlite._graph.nodes import Expression, NodeRecord, Value, ValueId
from spoxlite._graph.origin import Region
from spoxlite._graph.walk import bodies_of, operands, walk
from spoxlite.errors import BadValueError


def substituted(
    graph: Cut, pairs: Seq[tuple[Value, Value]], expressions: Mapping[NodeRecord, Expression]
) -> list[Value]:
    """The graph's outputs, with each old value and expression replaced, all at once."""
    results = list(graph.outputs.values())
    nodes = walk(results, bodies=True)
    known = {*nodes, *(value.node for value in graph.inputs.values())}
    known.update(p.node for node in nodes for body in bodies_of(node) for p in body.parameters)
    additions, new = Additions(nodes, graph), {}
    # A new node that serves several old values goes where the outermost of them was.
    for old, value in sorted(pairs, key=lambda pair: _depth(pair[0].node.region)):
        old = graph.inside(old)
        if old.node not in known:
            raise BadValueError(f"The key from {old.node} is not in the graph.")
        (new[old.identity],) = additions.placed([value], old.node)
    job = _Substitution(new, added=set(walk(new.values(), known, bodies=True)))
    job.new_expressions = expressions
    for (node, index), value in new.items():
        job.claims.note(node.outputs[index], value.info)
    return written_here(job.copy(results), known)


def _depth(region: Region | None) -> int:
    return 0 if region is None else 1 + _depth(region.parent)


class _Need(NamedTuple):
    node: NodeRecord
    replacing: ValueId | None = None


class _Substitution(Copier):
    def __init__(self, new: Mapping[ValueId, Value], added: set[NodeRecord]) -> None:
        """The `added` nodes are those that only the new values need. They read the old values."""
        super().__init__()
        self.replaced.update(new)
        self._new = new
        self._added = added
        # A new value that is computed from its old one's users is taken as it is.
        self._from_own_users: set[ValueId] = set()
        # A firm name stays with an old value that the new one is computed from.
        self._kept_names = {v.firm_name for node in walk(new.values()) for v in operands(node)}

    def read(self, old: Value, user: NodeRecord | None) -> Value:
        new = None if user in self._added else self._new.get(old.identity)
        if new is None:
            return super().read(old, user)
        if old.identity not in self._from_own_users:
            new = super().read(new, user)
        if old.firm_name and old.firm_name in self._kept_names:
            return new
        return inheriting(old, new)

    def reads(self, node: NodeRecord) -> Iterable[Value]:
        if node in self._added:
            return all_reads(node)
        return [self._new.get(value.identity, value) for value in all_reads(node)]

    def order(self, results: Seq[Value]) -> list[NodeRecord]:
        order: list[NodeRecord] = []
        is_done: dict[NodeRecord, bool] = {}
        wanted = self._needs(results, None)
        stack: list[tuple[_Need, Iterator[_Need]]] = []
        while (need := next(stack[-1][1] if stack else wanted, None)) or stack:
            if need is None:
                node = stack.pop()[0].node
                is_done[node] = True
                order.append(node)
            elif need.node not in is_done:
                is_done[need.node] = False
                stack.append((need, self._needs(all_reads(need.node), need.node)))
            elif not is_done[need.node]:
                # Only a replacement can close a cycle. Back out of the last one that was followed.
                while need.replacing is None:
                    need, _ = stack.pop()
                    del is_done[need.node]
                self._from_own_users.add(need.replacing)
        return order

    def _needs(self, values: Iterable[Value], user: NodeRecord | None) -> Iterator[_Need]:
        for value in values:
            key = value.identity
            if user in self._added or key not in self._new:
                yield _Need(value.node)
            elif key not in self._from_own_users:
                yield _Need(self._new[key].node, key)
