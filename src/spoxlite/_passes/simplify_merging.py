"""Finding an earlier node that computes the same as a later one."""

from __future__ import annotations

from collections.abc import Hashable
from collections.abc import Sequence as Seq

from spoxlite._attributes import face
from spoxlite._editing.order import all_reads
from spoxlite._graph.nodes import FunctionOp, NodeRecord, Value
from spoxlite._graph.origin import Region
from spoxlite._graph.walk import bodies_of, nodes_within
from spoxlite._ops.operators import PARAMETER, SOURCES
from spoxlite._ops.random import may_draw
from spoxlite._ops.standard import StandardOp
from spoxlite._passes.simplify_site import Context, is_large


class Merger:
    """Remembers the nodes of one sweep by what they compute."""

    def __init__(self, context: Context, *, merges_lengths: bool) -> None:
        """With `merges_lengths`, values that are proven to hold the same lengths are equal too."""
        self._survey, self._lengths = context.survey, context.lengths
        self._merges_lengths = merges_lengths
        self._seen: dict[tuple[Region | None, Hashable], NodeRecord] = {}
        self._constants: dict[NodeRecord, Hashable] = {}
        self._parameters: dict[NodeRecord, frozenset[NodeRecord]] = {}

    def equal_to(self, node: NodeRecord, old: NodeRecord) -> Seq[Value] | None:
        """The outputs of an earlier node that may stand for this one, which is a copy of `old`."""
        survey = self._survey
        is_trivial = not node.inputs or node.op.is_a("Identity")
        if is_trivial and (old, 0) in survey.results:
            # An output needs a node of its own.
            return None
        keys = [key for key in (self._by_structure(node), self._by_entries(node)) if key]
        regions = survey.regions_around(node)
        for key in keys:
            for region in regions:
                earlier = self._seen.get((region, key))
                if earlier is not None and earlier is not node:
                    return earlier.values()
        # One more reader would lift a node out of the branch that keeps it from failing.
        if old not in survey.conditional:
            self._seen.update(((regions[0], key), node) for key in keys)
        return None

    def _by_structure(self, node: NodeRecord) -> Hashable:
        """None for a node that must not be merged."""
        if node.op.is_a("Constant"):
            return self._constant(node)
        inner = nodes_within(bodies_of(node)) if bodies_of(node) else []
        if not all(map(self._is_pure, [*inner, node])):
            return None
        # Inside subgraphs a node goes by its place, and outside them by itself.
        places: dict[NodeRecord, int] = {}
        for each in [node, *inner] if node.subgraphs else ():
            for body in each.subgraphs:
                for parameter in body.parameters:
                    places.setdefault(parameter.node, len(places))
        steps = [each for each in inner if node.subgraphs and each.op not in SOURCES]
        for each in steps:
            places[each] = len(places)
        return tuple([self._step(each, places) for each in [*steps, node]])

    def _is_pure(self, node: NodeRecord) -> bool:
        if node.op in SOURCES or isinstance(node.op, FunctionOp):
            return node not in self._survey.kept
        is_standard = isinstance(node.op, StandardOp) and node not in self._survey.kept
        is_training = node.op.is_a("BatchNormalization") and len(node.outputs) > 1
        return is_standard and not may_draw(node.op) and not is_training

    def _step(self, node: NodeRecord, places: dict[NodeRecord, int]) -> Hashable:
        def key_of(value: Value) -> Hashable:
            source = value.node
            if source in places:
                return places[source], value.index
            return (not source.inputs and self._constant(source)) or (source, value.index)

        bodies = [
            (body.name, body.names, len(body.parameters), *map(key_of, body.results))
            for body in node.subgraphs
        ]
        # A large attribute goes by its payload, which is not read.
        attrs = [(a.name, face.small_encoding(a) or id(face.payload_of(a))) for a in node.attrs]
        absent = [info.is_absent for info in node.outputs]
        operands = [(place, key_of(value)) for place, value in enumerate(node.inputs) if value]
        return node.op, frozenset(attrs), tuple(absent), tuple(bodies), *operands

    def _constant(self, node: NodeRecord) -> Hashable:
        """The contents of a small weight or Constant, and None for any other node."""
        if node not in self._constants:
            data, key = node.tensor, None
            if node not in self._survey.kept and (data or node.op.is_a("Constant")):
                is_small = not (data and is_large(data))
                key = face.small_encoding(node.attrs[0]) if is_small else None
            self._constants[node] = key
        return self._constants[node]

    def _by_entries(self, node: NodeRecord) -> Hashable:
        if not self._merges_lengths:
            return None
        parameters = self._parameters_of(node)
        if len(node.outputs) != 1 or not node.inputs or bodies_of(node):
            return None
        info = self._lengths.of(node.value())
        if not info.sizes or None in info.sizes:
            return None
        # The copier may trace one body several times, each time with other parameters.
        return info.key, parameters

    def _parameters_of(self, node: NodeRecord) -> frozenset[NodeRecord]:
        """The parameters of subgraphs and functions on which a node depends."""
        found: frozenset[NodeRecord] = frozenset()
        if self._survey.region_of(node) is not None:
            for source in {value.node for value in all_reads(node)}:
                if source.op is PARAMETER or source.region is not None:
                    found |= self._parameters.get(source, {source})
        self._parameters[node] = found
        return found
