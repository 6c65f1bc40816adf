"""ONNX's element types as NumPy dtypes."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
import onnx

from spoxlite._types.text import show
from spoxlite.errors import BadTypeError

DType: TypeAlias = np.dtype[Any]
Array: TypeAlias = npt.NDArray[Any]

STRING: DType = np.dtype(str)
BOOL: DType = np.dtype(bool)
INT64: DType = np.dtype(np.int64)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)

DTYPE_OF_CODE: dict[int, DType] = {
    code: onnx.helper.tensor_dtype_to_np_dtype(code)
    for code in onnx.TensorProto.DataType.values()
    if code != onnx.TensorProto.UNDEFINED
}
DTYPE_OF_CODE[onnx.TensorProto.STRING] = STRING
CODE_OF_DTYPE: dict[DType, int] = {dtype: code for code, dtype in DTYPE_OF_CODE.items()}

_PACKED_BITS = {
    "int2": 2,
    "uint2": 2,
    "int4": 4,
    "uint4": 4,
    "float4_e2m1fn": 4,
    "float6_e2m3fn": 6,
    "float6_e3m2fn": 6,
}
BITS: dict[DType, int] = {d: _PACKED_BITS.get(d.name, 8 * d.itemsize) for d in CODE_OF_DTYPE}
INTEGERS = frozenset(dtype for dtype in CODE_OF_DTYPE if "int" in dtype.name)
FLOATS = frozenset(dtype for dtype in CODE_OF_DTYPE if "float" in dtype.name)


_DTYPE_OF_CLASS: dict[type, DType] = {dtype.type: dtype for dtype in DTYPE_OF_CODE.values()}


def as_dtype(dtype: npt.DTypeLike | None) -> DType:
    """The one dtype that stands for an ONNX element type, in native byte order."""
    if type(dtype) is type and dtype in _DTYPE_OF_CLASS:
        return _DTYPE_OF_CLASS[dtype]
    # NumPy reads None as float64.
    if dtype is None:
        raise _no_element_type("None")
    try:
        found = np.dtype(dtype)
    except (TypeError, ValueError):
        raise _no_element_type(show(dtype)) from None
    if found.kind in "UT":
        return STRING
    code = CODE_OF_DTYPE.get(found if found.isnative else found.newbyteorder("="))
    if code is None and found.kind in "Mm":
        raise BadTypeError(f"{found} is not an ONNX element type. A time is int64 microseconds.")
    if code is None:
        raise _no_element_type(str(found))
    return DTYPE_OF_CODE[code]


def _no_element_type(shown: str) -> BadTypeError:
    return BadTypeError(
        f"{shown} is not an ONNX element type. Give a NumPy dtype, or str for text."
    )


def dtype_name(dtype: DType) -> str:
    """The dtype as messages show it."""
    return "str" if dtype == STRING else dtype.name


def integer_range(dtype: DType) -> tuple[int, int]:
    """The lowest and highest value of an integer or bool dtype."""
    if dtype == BOOL:
        return 0, 1
    bits = BITS[dtype]
    if dtype.name.startswith("u"):
        return 0, 2**bits - 1
    return -(2 ** (bits - 1)), 2 ** (bits - 1) - 1
