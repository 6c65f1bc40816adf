"""The shapes that onnxruntime's fused and quantized matrix products give."""

from __future__ import annotations

from spoxlite._graph.calls import Call
from spoxlite._inference.broadcasting import broadcast
from spoxlite._inference.checks import require, require_inner
from spoxlite._inference.microsoft.shapes import Lengths, as_lengths, lengths_of, shapes, with_last
from spoxlite._types.kinds import Shape


def _product(a: Shape | None, b: Shape | None) -> Lengths:
    """As `np.matmul`."""
    if a is None or b is None:
        return None
    require(a and b, "a scalar is no operand of a matrix product")
    require_inner(a[-1], b[-2:][0])
    columns = b[-1:] if len(b) > 1 else ()
    return as_lengths((*broadcast(a[:-2], b[:-2]), *a[-2:-1], *columns))


def _arranged(call: Call, position: int, side: str) -> Shape | None:
    """An operand after the transposes that the attributes ask for."""
    shape = call.shape(position)
    if shape is None or len(shape) < 2:
        return shape
    if call.attr(f"transBatch{side}"):
        shape = (*shape[1:-1], shape[0], shape[-1])
    return (*shape[:-2], shape[-1], shape[-2]) if call.attr(f"trans{side}") else shape


@shapes("DynamicQuantizeMatMul", "MatMulInteger16", "MatMulIntegerToFloat")
@shapes("FusedMatMul", "FusedMatMulActivation", "GemmFastGelu", "TransposeMatMul")
def _matmul(call: Call) -> list[Lengths]:
    return [_product(_arranged(call, 0, "A"), _arranged(call, 1, "B"))]


@shapes("FusedGemm", "GemmFloat8", "QGemm")
def _gemm(call: Call) -> list[Lengths]:
    a, b = (_arranged(call, call.op.signature.position_of(side) or 0, side) for side in "AB")
    if (a is not None and len(a) != 2) or (b is not None and len(b) != 2):
        # The kernels take a vector for a matrix of one row.
        return [[None, None]]
    return [_product(a or (None, None), b or (None, None))]


@shapes("MatMulNBits", "MatMulNBitsMlp", "MatMulNBitsQLoRA", "MatMulPacked", "MatMulBnb4")
def _with_stated_weights(call: Call) -> list[Lengths]:
    inner, columns = call.attr("K"), call.attr("N")
    require(min(inner, columns) >= 0, "K and N must not be negative")
    if call.attr("transB") == 0:
        inner, columns = columns, inner
    return [_product(call.shape(0), (inner, columns)), lengths_of(call, 0)]


@shapes("MatMulNBitsQkv")
def _three_projections(call: Call) -> list[Lengths]:
    data = lengths_of(call, 0)
    return [*(with_last(data, call.attr(name)) for name in ("Nq", "Nkv", "Nkv")), data]


@shapes("MatMulBlockQuantizedFp4Weight", "MatMulBlockQuantizedFp8Weight", "QOrderedMatMul")
def _with_opaque_weights(call: Call) -> list[Lengths]:
    return [with_last(lengths_of(call, 0), None)]
