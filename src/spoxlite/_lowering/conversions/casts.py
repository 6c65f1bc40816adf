"""Casts and quantization."""

from __future__ import annotations

import onnx

from spoxlite._lowering.conversions.draft import Draft, refuse_unless
from spoxlite._lowering.conversions.steps import down, only_grew, reads_old_nodes, up

only_grew("Cast", at=(9, 13, 21, 23, 25, 28))
only_grew("CastLike", at=(21, 23, 25))
only_grew("DequantizeLinear", at=(19, 21, 24, 25, 28))
only_grew("QuantizeLinear", at=(23, 24, 25, 28))
only_grew("QLinearMatMul", at=(21,))

reads_old_nodes("Cast", "CastLike", at=(19, 24))
reads_old_nodes("DequantizeLinear", at=(13, 23))
reads_old_nodes("QuantizeLinear", at=(13, 19, 21))


@up(6, "Cast")
def _dtype_by_number(draft: Draft) -> None:
    draft.set_attr("to", onnx.TensorProto.DataType.Value(draft.attr("to").upper()))


def _result_dtype_name(draft: Draft) -> str:
    """An unknown result may be any float8."""
    typ = draft.node.outputs[0].type
    return "float8" if typ is None else typ.unwrap_tensor().dtype.name


@down(19, "Cast", "CastLike", "QuantizeLinear")
def _saturate_only_for_float8(draft: Draft) -> None:
    if not _result_dtype_name(draft).startswith("float8"):
        draft.pop_attr("saturate")


@down(24, "Cast", "CastLike")
def _saturated_infinity(draft: Draft) -> None:
    # It matters only for float8_e8m0fnu, which the older version's types refuse.
    draft.pop_attr("round_mode")
    # So says the specification. Runtimes give the largest value in every version.
    saturates = _result_dtype_name(draft).endswith("fnuz") and draft.attr("saturate")
    refuse_unless(not saturates, "it would cast infinity to NaN, not to the largest value")


@down(13, "DequantizeLinear", "QuantizeLinear")
def _one_scale(draft: Draft) -> None:
    refuse_unless(draft.shape(1) in ((), (1,)), "the scale must be a scalar")
    draft.pop_attr("axis")


@down(21, "QuantizeLinear")
def _implied_output_dtype(draft: Draft) -> None:
    if draft.has("y_zero_point") or draft.attr("output_dtype") == onnx.TensorProto.UINT8:
        draft.pop_attr("output_dtype")


# If it is not the scale's dtype, the older version's type constraints refuse it.
down(23, "DequantizeLinear")(lambda draft: draft.pop_attr("output_dtype"))
