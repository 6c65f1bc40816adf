"""Numbers, text, types and small arrays as Python, in their shortest exact form."""

from __future__ import annotations

import math
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
import onnx

import spoxlite
from spoxlite import Map, Optional, Sequence, Tensor, Type, Var
from spoxlite._inspection.source.snippets import Code, called, listed, mapped, quoted, written
from spoxlite.attributes import Attr, AttrFloat32, AttrFloat32s
from spoxlite.errors import SpoxliteError

Entries: TypeAlias = npt.NDArray[Any]

LARGE = 1024
"""Data of more bytes goes to the side file."""


class Unspellable(Exception):
    """No literal has the value exactly, as for a graph, or a NaN with a payload."""


def spelled(value: Any) -> Code:
    """A scalar, dtype, type, array or sparse tensor, or a list or dict of these."""
    if isinstance(value, np.generic | float | complex):
        return _number(value)
    if isinstance(value, str | bytes):
        return Code(value, quoted(value))
    if value is None or value is ... or isinstance(value, int):
        return Code(value, "..." if value is ... else repr(value))
    if isinstance(value, list | tuple):
        return listed(map(spelled, value))
    if isinstance(value, dict):
        return mapped((spelled(key), spelled(entry)) for key, entry in value.items())
    if isinstance(value, np.dtype):
        return _dtype(value)
    if isinstance(value, Type):
        return _type(value)
    if isinstance(value, np.ndarray):
        return _array(value)
    if isinstance(value, onnx.SparseTensorProto):
        arrays = map(onnx.numpy_helper.to_array, (value.values, value.indices))
        parts = [written(None, "onnx.numpy_helper.from_array", [_array(a)]) for a in arrays]
        return written(value, "onnx.helper.make_sparse_tensor", [*parts, spelled([*value.dims])])
    raise Unspellable


def _number(number: Any) -> Code:
    """A float gets the fewest digits that give it back in its own dtype."""
    plain = number.item() if isinstance(number, np.generic) else number
    if isinstance(plain, complex):
        return written(plain, "complex", map(_number, (number.real, number.imag)))
    if not isinstance(plain, float):
        return spelled(plain)
    if not math.isfinite(plain):
        sign = math.copysign(1, plain)
        name = "nan" if math.isnan(plain) else "inf"
        return Code(math.copysign(float(name), sign), f"{'-' * (sign < 0)}np.{name}")
    with np.errstate(over="ignore"):
        rounded = (float(f"{plain:.{digits}g}") for digits in range(1, 18))
        shortest = next((each for each in rounded if type(number)(each) == number), plain)
    # 448 reads better than 450, which is the same float8.
    shortest = plain if len(repr(plain)) <= len(repr(shortest)) else shortest
    return Code(shortest, repr(shortest))


def _dtype(dtype: np.dtype[Any]) -> Code:
    if dtype.kind in "OU":
        return Code(str, "str")
    if dtype.kind == "b":
        return Code(bool, "bool")
    return Code(dtype, f"{'np' if hasattr(np, dtype.name) else 'ml_dtypes'}.{dtype.name}")


def _type(typ: Type) -> Code:
    if isinstance(typ, Tensor):
        dims = tuple(map(spelled, typ.shape or ()))
        shape = Code(None, "(", dims, ")") if len(dims) != 1 else Code(None, f"({dims[0].text},)")
        return written(typ, "Tensor", [_dtype(typ.dtype), *[shape] * (typ.shape is not None)])
    if isinstance(typ, Map):
        return written(typ, "spoxlite.Map", [_dtype(typ.key_dtype), _type(typ.value_type)])
    assert isinstance(typ, Sequence | Optional)
    return written(typ, f"spoxlite.{type(typ).__name__}", [_type(typ.elem_type)])


def nested(array: Entries) -> Code:
    """The entries as nested lists, or as one scalar."""
    if array.ndim == 0:
        return spelled(array[()])
    return listed(map(nested if array.ndim > 1 else spelled, array))


def _array(array: Entries) -> Code:
    # NumPy's own strings lose a NUL at their end.
    is_text = array.dtype.kind in "OU" and array.size
    dtype = Code(object, "object") if is_text else _dtype(array.dtype)
    if array.size == 0:
        code = called(Code(np.empty, "np.empty"), spelled(array.shape), dtype)
    else:
        code = called(Code(np.array, "np.array"), nested(array), dtype)
    if not _are_equal(code.value, array):
        raise Unspellable
    return code


def data_arguments(attr: Attr) -> list[Code]:
    """What `const` and `initializer` take for a small tensor: entries, and a dtype if needed."""
    if attr.nbytes > LARGE:
        raise Unspellable
    array = attr.value
    entries = nested(array) if array.size or array.shape == (0,) else _array(array)
    for arguments in ([entries], [entries, _dtype(array.dtype)]):
        with suppress(SpoxliteError):
            if holds(spoxlite.initializer(*(each.value for each in arguments)), array):
                return arguments
    raise Unspellable


def holds(var: Var | None, array: Entries) -> bool:
    """Whether the Var is a constant with just this dtype, shape and bits."""
    return var is not None and var.value is not None and _are_equal(var.value, array)


def _are_equal(a: Entries, b: Entries) -> bool:
    if a.dtype.kind in "OU" and b.dtype.kind in "OU":
        return a.shape == b.shape and bool(a.tolist() == b.tolist())
    return (a.dtype, a.shape, a.tobytes()) == (b.dtype, b.shape, b.tobytes())


def attribute_value(attr: Attr) -> Code:
    """The value of a small attribute."""
    if attr.nbytes > LARGE:
        raise Unspellable
    is_float = isinstance(attr, AttrFloat32 | AttrFloat32s)
    code = nested(np.array(attr.value, np.float32)) if is_float else spelled(attr.value)
    try:
        again = type(attr)(code.value, attr.name)
    except SpoxliteError:
        raise Unspellable from None
    if is_float and again.proto.SerializeToString() != attr.proto.SerializeToString():
        raise Unspellable
    return code
