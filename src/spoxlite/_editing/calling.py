"""Adding a graph's nodes to the caller's, on the caller's values."""

from __future__ import annotations

from collections.abc import Mapping
from collections.abc import Sequence as Seq
from functools import cached_property

from spoxlite._attributes.classes import AttrRef
from spoxlite._attributes.face import resolved_by_name
from spoxlite._editing.claims import Claims
from spoxlite._editing.copier import Copier, Stamp
from spoxlite._editing.cutting import Cut
from spoxlite._editing.moving import Move
from spoxlite._editing.order import all_reads
from spoxlite._graph.info import Info
from spoxlite._graph.labels import Labels
from spoxlite._graph.nodes import Attrs, FunctionOp, Inputs, NamedValue, NodeRecord, Value, ValueId
from spoxlite._graph.origin import Origin
from spoxlite._graph.walk import walk
from spoxlite._making.context import made_at, user_origin
from spoxlite._making.functions import nodes_inside
from spoxlite._making.repairs import REPAIRS
from spoxlite._making.tracing import note_height


def called(results: Seq[Value], given: Mapping[ValueId, Value], claims: Claims) -> list[Value]:
    """The results, from copies of all nodes after `given`, under the current scope and region."""
    nodes = Copier(given).order(results)
    return _ModelCall(results, nodes, given, claims).copy(results, nodes)


class _ModelCall(Move):
    def __init__(
        self,
        results: Seq[Value],
        nodes: Seq[NodeRecord],
        given: Mapping[ValueId, Value],
        claims: Claims,
    ) -> None:
        self._origin = user_origin()
        super().__init__(nodes, self._origin.region, given, claims)
        self._results = results
        self._origins: dict[Origin, Origin] = {}
        for node in nodes:
            if isinstance(node.op, FunctionOp):
                # A small constant may stand in a function too, and that is to stay one function.
                self.moving.difference_update(nodes_inside(node.op.body))
            for body in node.subgraphs:
                note_height(body.height)

    def stamp(self, node: NodeRecord) -> Stamp | None:
        """A file's nodes get the caller's line, and keep only their names."""
        if not self.moves(node):
            return None
        labels, old = node.labels, node.origin
        if (origin := self._origins.get(old)) is None:
            caller = self._origin if labels and labels.is_loaded else old
            origin = caller.within(self._origin.prefix + old.prefix, self.place_of(old.region))
            self._origins[old] = origin
        return Stamp(origin, labels and Labels(labels.name, labels.outputs))

    def named_as(self, old: Value, new: Value) -> Value:
        """A model may be called twice, so its names are not firm."""
        if not self.moves(old.node):
            return super().named_as(old, new)
        assert old.labels is not None
        labels = Labels(old.labels.name, old.labels.outputs).under(self._origin.prefix)
        return NamedValue(new, labels)

    def remade_on(
        self, node: NodeRecord, inputs: Inputs, attrs: Attrs, stamp: Stamp | None
    ) -> NodeRecord | Seq[Value]:
        if (repair := REPAIRS.find(node.op)) is not None and node.labels and stamp:
            with made_at(stamp.origin):
                inputs, attrs = repair(inputs, attrs)
        return super().remade_on(node, inputs, attrs, stamp)

    def decides(self, old: Value, new: Value) -> bool:
        return True

    def first_guess(self, loop: NodeRecord, inputs: Inputs) -> Seq[Info]:
        return ()

    def excuses(self, node: NodeRecord, fault: str) -> bool:
        """A subgraph may never be reached with the caller's shapes."""
        return node not in self._surely_run or super().excuses(node, fault)

    @cached_property
    def _surely_run(self) -> set[NodeRecord]:
        found: set[NodeRecord] = set()
        stack = [value.node for value in self._results]
        while stack:
            if (node := stack.pop()) not in found:
                found.add(node)
                reads = filter(None, node.inputs) if node.subgraphs else all_reads(node)
                stack += [value.node for value in reads]
        return found


def without_functions(graph: Cut) -> list[Value]:
    """The graph's outputs, with each function's nodes in place of its calls."""
    nodes = walk(graph.outputs.values())
    return _Expansion((), None).copy(list(graph.outputs.values()), nodes)


class _Expansion(Move):
    def attrs_of(self, node: NodeRecord) -> Attrs:
        if not any(isinstance(attr, AttrRef) for attr in node.attrs):
            return node.attrs
        return tuple(resolved_by_name(node.attrs).values())

    def remade(self, node: NodeRecord) -> NodeRecord | Seq[Value]:
        if not isinstance(node.op, FunctionOp):
            return super().remade(node)
        body, stamp = node.op.body, self.stamp(node)
        inputs = [self.read(value, node) for value in node.inputs if value is not None]
        given = {old.identity: new for old, new in zip(body.parameters, inputs, strict=True)}
        nodes = nodes_inside(body)
        return _Expansion(nodes, (stamp or node).origin.region, given).copy(body.results, nodes)
