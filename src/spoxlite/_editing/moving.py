"""Bringing nodes into another region, which takes a copy, since a node never changes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from collections.abc import Sequence as Seq

from spoxlite._attributes import face
from spoxlite._editing.claims import Claims
from spoxlite._editing.copier import Copier, Renewal, Stamp
from spoxlite._editing.cutting import Cut
from spoxlite._graph.labels import Labels
from spoxlite._graph.nodes import Attrs, Body, FunctionOp, Inputs, NodeRecord, Value, ValueId
from spoxlite._graph.origin import Origin, Region, nearest_of, tick
from spoxlite._graph.walk import PassOver, bodies_of, walk
from spoxlite._making.context import REGION, user_origin
from spoxlite._ops.operators import ARGUMENT, INITIALIZER, SOURCES


class Move(Copier):
    """Copies `nodes` into `destination`, and all that their subgraphs hold into new regions.

    Weights stay where they are, and so do the bodies of functions.
    """

    def __init__(
        self,
        nodes: Iterable[NodeRecord],
        destination: Region | None,
        given: Mapping[ValueId, Value] = {},
        claims: Claims | None = None,
    ) -> None:
        super().__init__(given, claims)
        self.moving = {node for node in nodes if node.op not in SOURCES and not holds_data(node)}
        functions = {n.op.body.region for n in self.moving if isinstance(n.op, FunctionOp)}
        if functions:
            self.moving = {n for n in self.moving if nearest_of(functions, n.region) is None}
        self._destination = destination
        self._bodies = {body.region for node in self.moving for body in node.subgraphs}
        self._regions: dict[Region, Region] = {}

    def moves(self, node: NodeRecord) -> bool:
        """Whether the node is copied even if no operand changed."""
        if node in self.moving:
            return True
        stays = node.op is INITIALIZER or holds_data(node)
        return not stays and nearest_of(self._bodies, node.region) is not None

    def stamp(self, node: NodeRecord) -> Stamp | None:
        if not self.moves(node):
            return None
        return Stamp(
            node.origin.within(node.origin.prefix, self.place_of(node.region)), node.labels
        )

    def place_of(self, region: Region | None) -> Region | None:
        """The region for the copy of a node that was made in this one."""
        if region is None or nearest_of(self._bodies, region) is None:
            return self._destination
        return self.region_of(region)

    def region_of(self, region: Region) -> Region:
        if region not in self._regions:
            self._regions[region] = Region(self.place_of(region.parent), region.repeats)
        return self._regions[region]


def holds_data(node: NodeRecord) -> bool:
    """Whether the node is a large Constant, which all copies of a graph share."""
    return not node.inputs and node.op.is_a("Constant") and face.is_large(node.attrs[0])


def _does_work(node: NodeRecord) -> bool:
    return node.op not in SOURCES and not node.op.is_a("Constant")


def written_here(results: Seq[Value], old: set[NodeRecord]) -> list[Value]:
    """The results, with every node but the `old` ones in the region of the running callback."""
    here = REGION.get()
    if here is None:
        return list(results)
    strays = [n for n in walk(results, old) if not here.encloses(n.region) and _does_work(n)]
    return Move(strays, here).copy(results) if strays else list(results)


def with_helper_threads(body: Body) -> Body:
    """The callback, with the nodes that other threads made for it brought into its region.

    Those threads cannot know of the region, which is a context variable.
    """

    def gathering(*parameters: Value) -> Iterable[Value]:
        start, results = tick(), list(body(*parameters))
        here = REGION.get()
        if here is None or not here.repeats or Origin.latest_at_top_level[0] < start:
            return results
        return written_here(results, PassOver(lambda node: node.origin.serial < start))

    return gathering


class Additions:
    """Puts the nodes that an edit adds into the loop or function of the value that they replace."""

    def __init__(self, graph: Seq[NodeRecord], cut: Cut) -> None:
        """A new value may be computed from the graph as the user has it, from before the cut."""
        self.known = {*graph, *cut.copies}
        """The nodes that are no additions any more."""
        self.copies = dict(cut.copies)
        """What later additions read in place of these nodes."""
        self._given = cut.arguments
        self._loops = {
            body.region for node in graph for body in bodies_of(node) if body.region.repeats
        }

    def placed(self, values: Seq[Value], old: NodeRecord) -> list[Value]:
        """The new values, computed where `old` was."""
        added = walk(values, self.known, bodies=True)
        region = None if old.op is INITIALIZER or old.op is ARGUMENT else old.region
        loop = nearest_of(self._loops, region)
        # What lies in the subgraph or function of an added node goes wherever that node does.
        inner = {body.region for node in added for body in bodies_of(node)}
        outermost = [n for n in added if _does_work(n) and nearest_of(inner, n.region) is None]
        strays = [n for n in outermost if nearest_of(self._loops, n.region) is not loop]
        if not (strays or self.copies or self._given):
            return list(values)
        move = Move(strays, region, self._given)
        move.copies = self.copies
        values = move.copy(values, added)
        walk(values, self.known, bodies=True)
        return values


def with_operands(
    node: NodeRecord, inputs: Inputs, attrs: Attrs, labels: Labels | None
) -> NodeRecord:
    """A copy of one node, made by the user's current line. Its subgraphs are typed again."""
    origin = user_origin()
    stamp = Stamp(origin.within(node.origin.prefix, origin.region), labels)
    is_in_place = origin.region is node.region
    copier = Renewal({node}) if is_in_place else Move([node], origin.region)
    for old, new in zip(node.inputs, inputs, strict=False):
        if old is not None and new is not None:
            copier.claims.note(old.info, new.info)
    return copier.copy_node(node, inputs, attrs, stamp)
