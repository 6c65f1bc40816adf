"""Reductions, and the operators that normalize or rank along an axis."""

from __future__ import annotations

import numpy as np

from spoxlite._graph.nodes import Value
from spoxlite._lowering.conversions.draft import Draft, refuse_unless
from spoxlite._lowering.conversions.steps import down, only_grew, reads_old_nodes, unchanged, up
from spoxlite._ops.standard import REDUCTIONS, standard_op
from spoxlite._types.dtypes import FLOAT32, FLOATS

only_grew(*REDUCTIONS, at=(13,))
only_grew("ReduceMax", "ReduceMin", at=(12, 20))
only_grew("ReduceLogSum", at=(28,))
only_grew("ArgMax", "ArgMin", at=(12, 13))
only_grew("CumSum", at=(14,))
only_grew("TopK", at=(11, 24))
only_grew("Unique", at=(28,))

reads_old_nodes(*REDUCTIONS, "ReduceSum", "ArgMax", "ArgMin", at=(11,))
reads_old_nodes("Hardmax", "LogSoftmax", "Softmax", at=(11,))
down(11, *REDUCTIONS, "ReduceSum", "ArgMax", "ArgMin")(Draft.positive_axes)


# Reductions

up(18, *(name for name in REDUCTIONS if name != "ReduceLogSumExp"))(Draft.axes_to_input)
up(13, "ReduceSum")(Draft.axes_to_input)


@down(18, *REDUCTIONS)
@down(13, "ReduceSum")
def _axes_to_attr(draft: Draft) -> None:
    axes, is_noop = draft.pop_ints(1), draft.pop_attr("noop_with_empty_axes")
    if axes:
        draft.set_attr("axes", axes)
    elif is_noop:
        # Reducing over a new axis of length one is reducing over none.
        draft.set_input(0, draft.emit("Unsqueeze", draft.input(0), [0]))
        draft.set_attr("axes", [0])
        draft.set_attr("keepdims", 0)


# onnxruntime 1.32 has no kernel of ReduceLogSumExp for float16 from version 18 on, and none
# at all for version 28. It then runs onnx's definition, which overflows before opset 29.

down(28, "ReduceLogSumExp")(unchanged)


@up(18, "ReduceLogSumExp")
def _float16_as_float32(draft: Draft) -> None:
    draft.axes_to_input()
    if draft.type(0) and draft.dtype(0) == np.float16:
        draft.set_input(0, draft.emit.cast(draft.input(0), FLOAT32))
        draft.then(lambda y: draft.emit.cast(y, np.dtype(np.float16)))


@up(28, "ReduceLogSumExp")
def _subtract_the_maximum(draft: Draft) -> None:
    if draft.opset > 28 or not draft.type(0) or draft.dtype(0) not in FLOATS:
        return
    emit, (x, *axes) = draft.emit, draft.inputs

    def maximum(data: Value | None, *attrs: str) -> Value:
        kept = tuple(draft.attrs[name] for name in attrs if name in draft.attrs)
        return emit.inferred(standard_op("ReduceMax", 20), (data, *axes), kept).value()

    top = maximum(x, "noop_with_empty_axes")
    shift = emit("Where", emit("IsInf", top), 0, top)
    reduced_shift = maximum(shift, "noop_with_empty_axes", "keepdims")
    draft.set_input(0, emit("Sub", x, shift))
    draft.then(lambda y: emit("Add", y, reduced_shift))


# Before version 13, Softmax and its kin covered every axis from `axis` on.


@down(11, "Hardmax", "LogSoftmax", "Softmax")
def _positive_first_axis(draft: Draft) -> None:
    if draft.attr("axis") < 0 and draft.rank(0) is None:
        draft.run_on_matrix(draft.attr("axis"))
        draft.set_attr("axis", 1)
    draft.positive_axes()


@up(13, "Hardmax", "LogSoftmax", "Softmax")
def _cover_trailing_axes(draft: Draft) -> None:
    axis = draft.attr("axis")
    if axis != -1 and axis + 1 != draft.rank(0):
        draft.run_on_matrix(axis)
    draft.set_attr("axis", -1)


@down(13, "Hardmax", "LogSoftmax", "Softmax")
def _move_axis_last(draft: Draft) -> None:
    axis = draft.attr("axis")
    if axis != -1 and axis + 1 != draft.needed_rank():
        swap = list(range(draft.needed_rank()))
        swap[axis], swap[-1] = swap[-1], swap[axis]
        draft.set_input(0, draft.emit("Transpose", draft.input(0), perm=swap))
        draft.then(lambda y: draft.emit("Transpose", y, perm=swap))
    draft.set_attr("axis", -1)


# TopK


@up(10, "TopK")
def _k_to_input(draft: Draft) -> None:
    draft.set_input(1, draft.emit.constant([draft.pop_attr("k")]))


@down(10, "TopK")
def _k_to_attr(draft: Draft) -> None:
    draft.scalar_to_attr(1, "k")
    refuse_unless(draft.attr("k"), "k must not be 0")
