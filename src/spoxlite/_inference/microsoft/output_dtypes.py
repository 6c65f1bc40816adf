"""The dtypes of the outputs that a schema of com.microsoft leaves open."""

from __future__ import annotations

import numpy as np
from onnx import TensorProto

from spoxlite._graph.calls import Call
from spoxlite._graph.nodes import types_of
from spoxlite._inference.onnx_rules import OPEN_DTYPES
from spoxlite._ops.domains import MICROSOFT
from spoxlite._types.dtypes import DTYPE_OF_CODE, FLOAT32, DType

_INT32, _UINT32, _UINT8 = map(np.dtype, (np.int32, np.uint32, np.uint8))


def _like(which: int | str, otherwise: DType | None, *names: str) -> None:
    """These operators give the dtype of an input, or `otherwise` if that input is left out."""
    OPEN_DTYPES.add(
        lambda call: call.dtype(which) if call.type(which) else otherwise, *names, domain=MICROSOFT
    )


def _stated_by(attribute: str, name: str) -> None:
    OPEN_DTYPES.add(lambda call: DTYPE_OF_CODE.get(call.attr(attribute)), name, domain=MICROSOFT)


_like(0, None, "DecoderMaskedMultiHeadAttention", "GroupQueryAttention", "MultiHeadAttention")
_like(0, None, "GridSample", "LinearAttention")
_like("y_zero_point", FLOAT32, "QGemm")
_like("y_zero_point", _UINT8, "QuantizeLinear")
_like("length_penalty", FLOAT32, "BeamSearch", "WhisperBeamSearch")

_stated_by("dtype", "DequantizeBFP")
_stated_by("dtype", "GemmFloat8")
_stated_by("output_dtype", "GatherPacked")
_stated_by("to", "DequantizeWithOrder")


@OPEN_DTYPES.rule("MurmurHash3", domain=MICROSOFT)
def _signed_unless_positive(call: Call) -> DType:
    return _UINT32 if call.attr("positive") else _INT32


@OPEN_DTYPES.rule("MatMulInteger16", "ReduceSumInteger", domain=MICROSOFT)
def _signed_if_any_operand_is(call: Call) -> DType:
    kinds = {typ.unwrap_tensor().dtype.kind for typ in types_of(call.infos) if typ}
    return _INT32 if "i" in kinds else _UINT32


@OPEN_DTYPES.rule("RMSNormRotary", domain=MICROSOFT)
def _either_half(call: Call) -> DType:
    code = TensorProto.FLOAT16 if call.attr("output_fp16") else TensorProto.BFLOAT16
    return DTYPE_OF_CODE[code]


@OPEN_DTYPES.rule("DynamicSparseAttention", domain=MICROSOFT)
def _as_query_unless_asked(call: Call) -> DType | None:
    if call.attr("output_bf16"):
        return DTYPE_OF_CODE[TensorProto.BFLOAT16]
    return call.dtype(0) if call.type(0) else None
