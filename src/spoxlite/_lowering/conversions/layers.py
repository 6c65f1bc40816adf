"""Matrix products, recurrent layers, attention, losses and normalization."""

from __future__ import annotations

from spoxlite._inference.shape_rules import attention_shape
from spoxlite._lowering.conversions.draft import Draft, refuse_unless
from spoxlite._lowering.conversions.steps import (
    default_attr,
    down,
    only_grew,
    reads_old_nodes,
    unchanged,
    up,
)
from spoxlite._types.algebra import dims_differ
from spoxlite._types.dtypes import FLOAT64
from spoxlite._types.kinds import Dim

only_grew("Gemm", at=(9, 11, 13))
only_grew("MatMul", at=(9, 13))
only_grew("Det", at=(22,))
only_grew("Einsum", at=(28,))
only_grew("GRU", "LSTM", "RNN", at=(14, 22))
only_grew("Attention", at=(25,))
only_grew("CausalConvWithState", "LinearAttention", at=(29,))
only_grew("NegativeLogLikelihoodLoss", at=(13, 22))
only_grew("SoftmaxCrossEntropyLoss", at=(13,))

reads_old_nodes("Gemm", at=(6, 29))

# The first version misspelt its default.
up(3, "GRU")(default_attr("direction", "forward"))
up(7, "GRU", "LSTM", "RNN")(lambda draft: draft.pop_attr("output_sequence"))
up(7, "Gemm")(lambda draft: draft.pop_attr("broadcast"))


def _columns_and_keys(draft: Draft) -> tuple[Dim, Dim]:
    """The last dimension of Attention's mask, and that of its scores."""
    mask, scores = draft.shape("attn_mask"), attention_shape(draft, 3, None)
    return (mask[-1] if mask else None), (scores[-1] if scores else None)


def _mask_may_be_stretched(draft: Draft) -> bool:
    """Whether the mask may have one column for many keys.

    Version 23 repeats that column, and 24 pads it, so that the other keys are not attended.
    """
    if not draft.has("attn_mask"):
        return False
    columns, keys = _columns_and_keys(draft)
    return not dims_differ(columns, 1) and (columns is None or columns != keys)


@up(24, "Attention")
def _stretch_the_mask(draft: Draft) -> None:
    if not _mask_may_be_stretched(draft):
        return
    emit = draft.emit
    keys = emit("Gather", emit("Shape", draft.input(1)), [-2])
    if draft.has("past_key"):
        keys = emit("Add", keys, emit("Gather", emit("Shape", draft.input(4)), [-2]))
    draft.set_input(3, emit("Expand", draft.input(3), keys))


@down(24, "Attention")
def _mask_covers_the_keys(draft: Draft) -> None:
    is_short = dims_differ(*_columns_and_keys(draft))
    refuse_unless(not is_short and not _mask_may_be_stretched(draft), "it does not pad the mask")


@down(29, "Gemm")
def _no_batch_axes(draft: Draft) -> None:
    """Other ranks are written out. With transA that takes the rank, so the runtime checks it."""
    is_left_to_runtime = draft.rank(0) is None and draft.attr("transA")
    refuse_unless(draft.rank(0) == 2 or is_left_to_runtime, "A must have rank 2")


# Normalization

only_grew("BatchNormalization", at=(15,))
only_grew("InstanceNormalization", "LpNormalization", at=(22,))
only_grew("LRN", at=(13,))
only_grew("MeanVarianceNormalization", at=(13,))

reads_old_nodes("BatchNormalization", "InstanceNormalization", at=(6,))
# Version 29 computes the variance in a way that loses less. Going down, it is written out.
reads_old_nodes("MeanVarianceNormalization", at=(29,))


# BatchNormalization

up(7, "BatchNormalization")(lambda draft: draft.pop_attr("is_test"))
down(9, "BatchNormalization")(unchanged)
down(14, "BatchNormalization")(unchanged)


@up(9, "BatchNormalization")
def _each_position_as_a_channel(draft: Draft) -> None:
    if draft.pop_attr("spatial"):
        return
    for position in range(1, 5):
        draft.set_input(position, draft.emit("Reshape", draft.input(position), [-1]))
    draft.run_on_matrix(1)


@up(14, "BatchNormalization")
def _state_training(draft: Draft) -> None:
    """Before, having more outputs than one is what selected training."""
    refuse_unless(not any(draft.keep[3:]), "it has no saved_mean and saved_var outputs")
    if len(draft.keep) > 1:
        draft.set_attr("training_mode", 1)
        draft.keep = [True] * 3


# GroupNormalization


@up(21, "GroupNormalization")
def _parameters_by_channel(draft: Draft) -> None:
    """Version 18 has one scale and bias for each group, and 21 one for each channel."""
    if draft.type(0) is not None and draft.dtype(0) == FLOAT64:
        # By default, version 21 computes in float32.
        draft.set_attr("stash_type", FLOAT64)
    emit = draft.emit
    channels = emit("Gather", emit("Shape", draft.input(0)), [1])
    group_size = emit("Div", channels, [draft.attr("num_groups")])
    grid = emit("Concat", [1], group_size, axis=0)
    for position in (1, 2):
        column = emit("Unsqueeze", draft.input(position), [1])
        draft.set_input(position, emit("Reshape", emit("Expand", column, grid), channels))
