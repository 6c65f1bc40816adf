"""Matrix products, recurrent layers, attention and losses."""

from __future__ import annotations

from spoxlite._lowering.conversions.draft import Draft, refuse_unless
from spoxlite._lowering.conversions.steps import default_attr, down, drop_attr, only_grew, up

only_grew("Gemm", at=(9, 11, 13))
only_grew("MatMul", at=(9, 13))
only_grew("Det", at=(22,))
only_grew("Einsum", at=(28,))
only_grew("GRU", "LSTM", "RNN", at=(14, 22))
only_grew("Attention", at=(24, 25))
only_grew("CausalConvWithState", "LinearAttention", at=(29,))
only_grew("NegativeLogLikelihoodLoss", at=(13, 22))
only_grew("SoftmaxCrossEntropyLoss", at=(13,))

# The first version misspelt its default.
up(3, "GRU")(default_attr("direction", "forward"))
up(7, "GRU", "LSTM", "RNN")(drop_attr("output_sequence"))
up(7, "Gemm")(drop_attr("broadcast"))


@down(29, "Gemm")
def _no_batch_axes(draft: Draft) -> None:
    refuse_unless(draft.believed.rank(0) == 2, "A must have rank 2")
