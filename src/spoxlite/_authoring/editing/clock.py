"""Where an edit's nodes stand on the clock that keeps work in or out of loops."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from collections.abc import Sequence as Seq

from spoxlite._graph.nodes import Node, Subgraph, tick
from spoxlite._ops.operators import SOURCES


def loops_of(nodes: Iterable[Node]) -> Iterator[Subgraph]:
    """The subgraphs that may run many times."""
    return (subgraph for node in nodes for subgraph in node.subgraphs if subgraph.repeats)


def new_times(nodes: Seq[Node]) -> dict[int, int]:
    """For each time at which a node was made or a body began, one from now, in the same order."""
    times = {node.made_at for node in nodes}
    times.update(subgraph.body_start for node in nodes for subgraph in node.subgraphs)
    return {time: tick() for time in sorted(times)}


class Backdating:
    """Lets new nodes count as made when the node that they replace was.

    They would otherwise be later than every loop, and be computed at each step of one that
    uses them. A node is touched only if a body began in between.
    """

    def __init__(self, body_starts: Iterable[int]) -> None:
        self._body_starts = sorted(body_starts)

    def apply(self, new: Seq[Node], old: Node) -> None:
        """Those of the nodes that lie in a subgraph of their own stay in it."""
        time = -1 if old.op in SOURCES else old.made_at
        later = bisect_right(self._body_starts, time)
        if later == len(self._body_starts):
            return
        inside_from = None
        for node in sorted(new, key=lambda node: -node.made_at):
            if inside_from is None or node.made_at < inside_from:
                inside_from = min((each.body_start for each in node.subgraphs), default=None)
                if node.made_at > self._body_starts[later] and node.op not in SOURCES:
                    node.made_at = time
