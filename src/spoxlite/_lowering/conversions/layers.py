"""Matrix products, recurrent layers, attention and losses."""

from __future__ import annotations

from spoxlite._inference.attention import attention_shape
from spoxlite._lowering.conversions.draft import Draft, refuse_unless
from spoxlite._lowering.conversions.steps import (
    default_attr,
    down,
    drop_attr,
    only_grew,
    reads_old_nodes,
    up,
)
from spoxlite._types.algebra import dims_differ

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
up(7, "GRU", "LSTM", "RNN")(drop_attr("output_sequence"))
up(7, "Gemm")(drop_attr("broadcast"))


def _mask_may_be_stretched(draft: Draft) -> bool:
    """Whether the mask may have one column for many keys.

    Version 23 repeats that column, and 24 pads it, so that the other keys are not attended.
    """
    if not draft.has("attn_mask"):
        return False
    columns = (draft.shape("attn_mask") or (None,))[-1]
    keys = (attention_shape(draft, 3) or (None,))[-1]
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
    columns = (draft.shape("attn_mask") or (None,))[-1]
    is_short = dims_differ(columns, (attention_shape(draft, 3) or (None,))[-1])
    refuse_unless(not is_short and not _mask_may_be_stretched(draft), "it does not pad the mask")


@down(29, "Gemm")
def _no_batch_axes(draft: Draft) -> None:
    refuse_unless(draft.believed.rank(0) == 2, "A must have rank 2")
