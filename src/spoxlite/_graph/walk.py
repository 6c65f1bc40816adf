"""The one walk over a graph. It uses no recursion."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from spoxlite._graph.nodes import FunctionOp, Node, Value
from spoxlite._ops.operators import ARGUMENT, PARAMETER


def operands(node: Node) -> Iterator[Value]:
    """The values that a node reads, itself or through its subgraphs."""
    for value in node.inputs:
        if value is not None:
            yield value
    for subgraph in node.subgraphs:
        yield from subgraph.results


class MadeBefore(set[Node]):
    """Nodes for `walk` to pass over: at first, all those made before the clock read `time`."""

    def __init__(self, time: int) -> None:
        self._time = time

    def __contains__(self, node: object) -> bool:
        is_older = isinstance(node, Node) and node.made_at < self._time
        return is_older or super().__contains__(node)


def walk(
    results: Iterable[Value], seen: set[Node] | None = None, *, bodies: bool = False
) -> list[Node]:
    """Every node that `results` need, producers first, in an order fixed by the graph.

    Nodes in `seen` are passed over, and those found are added to it. With `bodies`,
    the walk also enters the functions that are called.
    """
    if seen is None:
        seen = set()
    order: list[Node] = []
    waiting: list[Node] = []
    # A None marks where the producers of the last waiting node end.
    stack: list[Node | None] = [value.node for value in results]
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


def free_sources(nodes: list[Node]) -> list[Node]:
    """The arguments among `nodes`, and the parameters whose subgraph is not among them."""
    bound: set[Node] = set()
    for node in nodes:
        for subgraph in node.subgraphs:
            bound.update(parameter.node for parameter in subgraph.parameters)
    return [node for node in nodes if node.op in (ARGUMENT, PARAMETER) and node not in bound]
