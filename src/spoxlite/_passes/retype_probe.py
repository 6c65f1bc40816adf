"""Running a graph once, to find the values that the narrow dtype cannot hold.

Each value's greatest magnitude, its peak, is computed in the graph. A subgraph hands the peaks of
its values out as one more result, so that every step of a loop is seen.
"""

from __future__ import annotations

from collections.abc import Mapping
from collections.abc import Sequence as Seq
from dataclasses import replace

import numpy as np

from spoxlite._attributes.classes import AttrInt64s
from spoxlite._editing.copier import Copier, Stamp
from spoxlite._graph.info import Info
from spoxlite._graph.nodes import (
    Attrs,
    FunctionOp,
    Inputs,
    NodeRecord,
    SubgraphRecord,
    Value,
    ValueId,
)
from spoxlite._graph.origin import nearest_of
from spoxlite._graph.walk import bodies_of, nodes_within
from spoxlite._lowering.plan import Options
from spoxlite._making.context import REGION, emit, setting
from spoxlite._models.feeds import Feeds, Runnable
from spoxlite._models.graphs import Graph
from spoxlite._models.model import parts_of
from spoxlite._passes.retype_steps import Steps, is_literal
from spoxlite._runtime.sessions import SessionSettings
from spoxlite._types.dtypes import FLOAT64, FLOATS, DType


def peaks_on(graph: Graph, steps: Steps, feeds: Feeds) -> dict[ValueId, float]:
    """The greatest finite magnitude of each value on these feeds."""
    probe = _Probe(steps)
    (peaks,) = graph.cut().uncut([probe.peaks()])
    inputs = parts_of(graph.model)[0] if graph.model else {}
    runnable = Runnable.of("retype", inputs, {"retype/peaks": peaks}, Options(), feeds)
    (found,) = runnable.results(SessionSettings(optimize=False))
    pairs = zip(probe.watched(None), np.asarray(found).tolist(), strict=True)
    return {value: peak for value, peak in pairs if value}


def overflowing(peaks: Mapping[ValueId, float], dtype: DType) -> set[ValueId]:
    """The values that are too large for `dtype`, or so small that they would lose digits."""
    is_float = dtype in FLOATS
    least = float(np.finfo(dtype).smallest_normal) if is_float else 0
    most = float((np.finfo if is_float else np.iinfo)(dtype).max)
    return {value for value, peak in peaks.items() if peak > most or 0 < peak < least}


class _Probe(Copier):
    def __init__(self, steps: Steps) -> None:
        super().__init__()
        self._steps = steps
        self._regions = {body.region for node in steps.nodes for body in bodies_of(node)}

    def peaks(self) -> Value:
        """A vector with a peak for each of `watched(None)`."""
        self.copy(self._steps.results, self._steps.nodes)
        return self._peaks_in(None)

    def watched(self, body: SubgraphRecord | None) -> list[ValueId | None]:
        """The values of a subgraph or the main graph, then of those in it. None is a filler."""
        nodes = self._nodes_in(body)
        inner = [each for node in nodes if _is_watched(node) for each in bodies_of(node)]
        own = [value.identity for value in self._values_of(nodes)]
        return [None, *own, *(value for each in inner for value in self.watched(each))]

    def _nodes_in(self, body: SubgraphRecord | None) -> list[NodeRecord]:
        nodes = self._steps.nodes if body is None else nodes_within([body])
        region = None if body is None else body.region
        return [node for node in nodes if nearest_of(self._regions, node.region) is region]

    def _values_of(self, nodes: Seq[NodeRecord]) -> list[Value]:
        values = [value for node in nodes if not is_literal(node) for value in node.values()]
        return list(filter(self._steps.is_old, values))

    def _peaks_in(self, body: SubgraphRecord | None) -> Value:
        nodes = self._nodes_in(body)
        parts = [_zeros(1), *(_peak(self.read(value, None)) for value in self._values_of(nodes))]
        for node in filter(_is_watched, nodes):
            width = sum(len(self.watched(each)) for each in bodies_of(node))
            # A loop gives a row for each step, and so may give none.
            rows = emit("Reshape", self.copies[node][-1], [-1, width])
            rows = emit("Concat", rows, _zeros(1, width), axis=0)
            parts.append(emit("ReduceMax", rows, axes=[0], keepdims=0))
        return emit("Concat", *parts, axis=0)

    def remade(self, node: NodeRecord) -> NodeRecord | Seq[Value]:
        return self._on_new_operands(node)

    def owner(
        self, node: NodeRecord, inputs: Inputs, attrs: Attrs, stamp: Stamp | None
    ) -> NodeRecord:
        if _is_watched(node):
            node = replace(node, outputs=(*node.outputs, Info(None)), labels=None)
            attrs = tuple(
                AttrInt64s([*attr.value, 0], attr.name) if "scan_output" in attr.name else attr
                for attr in attrs
            )
        return super().owner(node, inputs, attrs, stamp)

    def _body(
        self, owner: NodeRecord, body: SubgraphRecord, is_stamped: bool, infos: Seq[Info]
    ) -> SubgraphRecord:
        new = super()._body(owner, body, is_stamped, infos)
        if not _is_watched(owner):
            return new
        with setting(REGION, new.region):
            # A branch gives zeros for the values of the other one.
            parts = [
                self._peaks_in(body) if each is body else _zeros(len(self.watched(each)))
                for each in bodies_of(owner)
            ]
            peaks = emit("Concat", *parts, axis=0)
        return new._replace(results=(*new.results, peaks), names=())


def _is_watched(node: NodeRecord) -> bool:
    return isinstance(node.op, FunctionOp) or any(map(node.op.is_a, ("If", "Loop", "Scan")))


def _zeros(*shape: int) -> Value:
    return emit.constant(np.zeros(shape))


def _peak(value: Value) -> Value:
    """The greatest finite magnitude, as a vector of one float64."""
    sizes = emit("Abs", emit.cast(emit("Reshape", value, [-1]), FLOAT64))
    finite = emit("Where", emit("Less", sizes, np.inf), sizes, 0.0)
    return emit("ReduceMax", emit("Concat", finite, _zeros(1), axis=0))
