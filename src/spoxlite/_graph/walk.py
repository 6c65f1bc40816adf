"""The one walk over a graph. It uses no recursion."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from spoxlite._graph.nodes import FunctionOp, Node, Value
from spoxlite._graph.ops import ARGUMENT, PARAMETER


def operands(node: Node) -> Iterator[Value]:
    """The values that a node reads, itself or through its subgraphs."""
    yield from (value for value in node.inputs if value is not None)
    for subgraph in node.subgraphs:
        yield from subgraph.results


class MadeBefore(set[Node]):
    """Nodes for `walk` to pass over: at first, all those made before the clock read `time`."""

    def __init__(self, time: int) -> None:
        self._time = time

    def __contains__(self, node: object) -> bool:
        return (isinstance(node, Node) and node.serial < self._time) or super().__contains__(node)


def walk(
    results: Iterable[Value], seen: set[Node] | None = None, *, bodies: bool = False
) -> list[Node]:
    """Every node that `results` need, producers first, in an order fixed by the graph.

    Nodes in `seen` are passed over, and those found are added to it. With `bodies`,
    the walk also enters the functions that are called.
    """
    seen = set() if seen is None else seen
    order: list[Node] = []
    stack: list[Node | None] = [value.node for value in results]
    stack.reverse()
    push, pop = stack.append, stack.pop
    while stack:
        node = pop()
        if node is None:
            # The mark above a node comes off once all of its producers are done.
            order.append(pop())  # type: ignore[arg-type]
        elif node not in seen:
            seen.add(node)
            push(node)
            push(None)
            if bodies and isinstance(node.op, FunctionOp):
                stack += [value.node for value in reversed(node.op.body.results)]
            if node.subgraphs:
                stack += [v.node for sub in node.subgraphs[::-1] for v in reversed(sub.results)]
            for value in node.inputs[::-1]:
                if value is not None:
                    push(value.node)
    return order


def free_sources(nodes: list[Node]) -> list[Node]:
    """The arguments among `nodes`, and the parameters whose subgraph is not among them."""
    bound = {p.node for node in nodes for subgraph in node.subgraphs for p in subgraph.parameters}
    return [node for node in nodes if node.op in (ARGUMENT, PARAMETER) and node not in bound]
