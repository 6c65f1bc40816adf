"""The order in which a graph is copied."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from collections.abc import Sequence as Seq
from typing import TypeAlias

from spoxlite._graph.nodes import FunctionOp, NodeRecord, SubgraphRecord, Value
from spoxlite._graph.walk import bodies_of

Reads: TypeAlias = Callable[[NodeRecord], Iterable[Value]]
"""Gives the values that a node's copy is made from."""


def all_reads(node: NodeRecord) -> Iterator[Value]:
    """The node's operands, and the results of its subgraphs or its function."""
    yield from filter(None, node.inputs)
    for body in bodies_of(node):
        yield from body.results


def by_body(nodes: Seq[NodeRecord], reads: Reads) -> dict[NodeRecord | None, Seq[NodeRecord]]:
    """The nodes, grouped by the innermost body whose parameters they depend on.

    A body's key is its first parameter, and None has the nodes that depend on none. Only a
    body's own group has to be copied again when its parameters get other types.
    """
    # Numbered from the outside in. An edited function shares its parameters with the old one.
    keys: dict[NodeRecord, int] = {}
    needs: dict[NodeRecord, frozenset[int]] = {}
    for node in reversed(nodes):
        if node.subgraphs or isinstance(node.op, FunctionOp):
            for parameters in filter(None, (own_parameters(node, b) for b in bodies_of(node))):
                number = keys.setdefault(parameters[0].node, len(keys))
                needs.update((each.node, frozenset([number])) for each in parameters)
    if not keys:
        return {None: nodes}

    key_of = list(keys)
    groups: dict[NodeRecord | None, list[NodeRecord]] = {None: []}
    for node in nodes:
        needed = frozenset[int]().union(*[needs.get(value.node, ()) for value in reads(node)])
        for body in bodies_of(node):
            needed -= {keys.get(body.parameters[0].node)} if body.parameters else set()
        if needed:
            needs[node] = needed
        groups.setdefault(key_of[max(needed)] if needed else None, []).append(node)
    return dict(groups)


def own_parameters(node: NodeRecord, body: SubgraphRecord) -> Seq[Value]:
    """The body's parameters, without the outer values that a function is handed."""
    return body.parameters[: node.op.own_count if isinstance(node.op, FunctionOp) else None]
