"""The one walk over a graph. It uses no recursion."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from collections.abc import Sequence as Seq
from typing import Any

from spoxlite._graph.nodes import FunctionOp, NodeRecord, SubgraphRecord, Value, ValueId
from spoxlite._graph.origin import nearest_of
from spoxlite._ops.operators import ARGUMENT, PARAMETER


def operands(node: NodeRecord) -> Iterator[Value]:
    """The values that a node reads, itself or through its subgraphs."""
    for value in node.inputs:
        if value is not None:
            yield value
    for subgraph in node.subgraphs:
        yield from subgraph.results


def bodies_of(node: NodeRecord) -> Seq[SubgraphRecord]:
    """The node's subgraphs, or the body of the function that it calls."""
    return (node.op.body,) if isinstance(node.op, FunctionOp) else node.subgraphs


class PassOver(set[NodeRecord]):
    """A `seen` for `walk` that holds, from the start, every node that passes a test."""

    def __init__(self, test: Callable[[NodeRecord], bool]) -> None:
        self._test = test

    def __contains__(self, node: Any) -> bool:
        return super().__contains__(node) or self._test(node)


def walk(
    results: Iterable[Value], seen: set[NodeRecord] | None = None, *, bodies: bool = False
) -> list[NodeRecord]:
    """Every node that `results` need, producers first, in an order fixed by the graph.

    Nodes in `seen` are passed over, and those found are added to it. With `bodies`,
    the walk also enters the functions that are called.
    """
    if seen is None:
        seen = set()
    order: list[NodeRecord] = []
    waiting: list[NodeRecord] = []
    # A None marks where the producers of the last waiting node end.
    stack: list[NodeRecord | None] = [value.node for value in results]
    stack.reverse()
    while stack:
        node = stack.pop()
        if node is None:
            order.append(waiting.pop())
        elif node not in seen:
            seen.add(node)
            waiting.append(node)
            stack.append(None)
            if bodies and isinstance(node.op, FunctionOp):
                stack += [value.node for value in reversed(node.op.body.results)]
            needed = tuple(operands(node)) if node.subgraphs else node.inputs
            for value in needed[::-1]:
                if value is not None:
                    stack.append(value.node)
    return order


def free_sources(nodes: list[NodeRecord]) -> list[NodeRecord]:
    """The arguments among `nodes`, and the parameters whose subgraph is not among them."""
    bound: set[NodeRecord] = set()
    for node in nodes:
        for subgraph in node.subgraphs:
            bound.update(parameter.node for parameter in subgraph.parameters)
    return [node for node in nodes if node.op in (ARGUMENT, PARAMETER) and node not in bound]


def nodes_within(bodies: Seq[SubgraphRecord]) -> list[NodeRecord]:
    """The nodes that were written in these bodies, and in the functions that those call."""
    regions = {body.region for body in bodies}

    def is_outside(node: NodeRecord) -> bool:
        if nearest_of(regions, node.region) is None:
            return True
        regions.update(body.region for body in bodies_of(node))
        return False

    results = [value for body in bodies for value in body.results]
    return walk(results, PassOver(is_outside), bodies=True)


def wholly_among(values: Collection[ValueId]) -> set[NodeRecord]:
    """The nodes of which every output is among these."""
    return {
        node
        for node, _ in values
        if all((node, index) in values for index in range(len(node.outputs)))
    }
