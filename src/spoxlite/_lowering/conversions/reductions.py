"""Reductions, and the operators that normalize or rank along an axis."""

from __future__ import annotations

from spoxlite._lowering.conversions.draft import Draft
from spoxlite._lowering.conversions.steps import down, only_grew, reads_old_nodes, up
from spoxlite._ops.standard import REDUCTIONS

only_grew(*REDUCTIONS, at=(13,))
only_grew("ReduceMax", "ReduceMin", at=(12, 20))
only_grew("ReduceLogSum", "ReduceLogSumExp", at=(28,))
only_grew("ArgMax", "ArgMin", at=(12, 13))
only_grew("CumSum", at=(14,))
only_grew("TopK", at=(11, 24))
only_grew("Unique", at=(28,))

reads_old_nodes(*REDUCTIONS, "ReduceSum", "ArgMax", "ArgMin", at=(11,))
reads_old_nodes("Hardmax", "LogSoftmax", "Softmax", at=(11,))
down(11, *REDUCTIONS, "ReduceSum", "ArgMax", "ArgMin")(Draft.positive_axes)


# Reductions

up(18, *REDUCTIONS)(Draft.axes_to_input)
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
