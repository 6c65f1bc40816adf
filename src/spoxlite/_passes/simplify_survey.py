"""What a sweep needs to know of the whole graph: who reads a value, and what must stay as it is."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence as Seq

from spoxlite._attributes.classes import AttrRef
from spoxlite._graph.nodes import FunctionOp, NodeRecord, Value, ValueId
from spoxlite._graph.origin import Region, nearest_of
from spoxlite._graph.walk import bodies_of, walk
from spoxlite._tables.uses import table_nodes


class GraphSurvey:
    """It is taken before a sweep, which tells it of each value that stands in for another."""

    def __init__(self, results: Seq[Value]) -> None:
        self.nodes = walk(results, bodies=True)
        self.readers: dict[ValueId, set[NodeRecord]] = defaultdict(set)
        """For an old or a new value, the nodes of the old graph that read it."""
        self.results = {value.identity for value in results}
        """The outputs of the graph, of its subgraphs and of its functions."""
        self.named = {value.identity for value in results if value.firm_name}
        """The values that have a name from `named`."""
        self._regions: set[Region] = set()
        self._functions: set[FunctionOp] = set()
        for node in self.nodes:
            self._note(node)
        self._function_regions = {op.body.region for op in self._functions}
        self.kept = self._kept_nodes()
        """The nodes that no rule may change, read or look through."""
        self.conditional = self._conditional_nodes(results)
        """The nodes that only run if some branch outside their own region is taken."""

    def _note(self, node: NodeRecord) -> None:
        for value in _reads(node):
            self.readers[value.node, value.index].add(node)
            if value.firm_name:
                self.named.add(value.identity)
        for body in bodies_of(node):
            self._regions.add(body.region)
            self.results.update(value.identity for value in body.results)
        if isinstance(node.op, FunctionOp):
            self._functions.add(node.op)

    @property
    def weight_bytes(self) -> int:
        """The size of all weights and constants."""
        return sum(data.nbytes for node in self.nodes if (data := node.tensor))

    def region_of(self, node: NodeRecord) -> Region | None:
        """The node's region, or the one around it if that was a branch whose If is gone."""
        return nearest_of(self._regions, node.region)

    def regions_around(self, node: NodeRecord) -> list[Region | None]:
        """The regions whose values the node may read, from its own outwards."""
        regions = [self.region_of(node)]
        while (inner := regions[-1]) and inner not in self._function_regions:
            regions.append(nearest_of(self._regions, inner.parent))
        return regions

    def hand_over(self, old: NodeRecord, values: Seq[Value]) -> None:
        """From now on the readers of a node's outputs read these."""
        for index, value in enumerate(values):
            before, after = (old, index), value.identity
            if before != after:
                self.readers[after].discard(old)
                self.readers[after] |= self.readers[before]
                for marked in (self.results, self.named):
                    if before in marked:
                        marked.add(after)

    def _kept_nodes(self) -> set[NodeRecord]:
        """Tables can be swapped, and the attributes of a function differ from call to call."""
        # A function that was traced for several types is written once while its bodies agree.
        traces = Counter((op.domain, op.name) for op in self._functions)
        shared = {op.body.region for op in self._functions if traces[op.domain, op.name] > 1}
        kept = table_nodes(self.nodes)
        for node in self.nodes:
            refers = self._functions and any(isinstance(attr, AttrRef) for attr in node.attrs)
            if refers or nearest_of(shared, node.region):
                kept.add(node)
        return kept | self._resting_on(kept) if kept else kept

    def _resting_on(self, kept: set[NodeRecord]) -> set[NodeRecord]:
        """The nodes whose types or entries may follow from the data of a kept node."""
        resting: set[NodeRecord] = set()
        for node in self.nodes:
            for value in _reads(node):
                is_known = node not in kept and value.node in kept and value.info.entries
                if is_known or value.node in resting:
                    resting.add(node)
        return resting

    def _conditional_nodes(self, results: Seq[Value]) -> set[NodeRecord]:
        """Lowering sinks a node that only a branch needs into that branch, unless it was loaded."""
        if not self._regions:
            return set()
        certain = {value.node for value in results}
        for node in self.nodes:
            for body in bodies_of(node):
                certain.update(
                    v.node for v in body.results if self.region_of(v.node) is body.region
                )
        for node in reversed(self.nodes):
            if node in certain or not node.inputs or (node.labels and node.labels.is_loaded):
                certain.add(node)
                region = self.region_of(node)
                certain.update(
                    v.node for v in node.inputs if v and self.region_of(v.node) is region
                )
        return set(self.nodes) - certain


def _reads(node: NodeRecord) -> list[Value]:
    """A call is handed the outer values that its function reads, and does not read them itself."""
    own = node.op.own_count if isinstance(node.op, FunctionOp) else None
    results = [value for body in bodies_of(node) for value in body.results]
    return [*filter(None, node.inputs[:own]), *results]
