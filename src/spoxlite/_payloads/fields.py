"""One reader for each field of AttributeProto: a user's value in, a payload out."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx

from spoxlite._payloads import wire
from spoxlite._payloads.arrays import to_tensor
from spoxlite._payloads.blocks import BadEntry
from spoxlite._payloads.columns import blocks_of, refuse_unordered
from spoxlite._payloads.numbers import encode_floats, encode_ints, to_numbers
from spoxlite._payloads.records import Records, field_number
from spoxlite._payloads.strings import encode_strings, utf8
from spoxlite._types.dtypes import CODE_OF_DTYPE, DTYPE_OF_CODE, FLOAT32, INT64, as_dtype
from spoxlite._types.kinds import Tensor, checked_type
from spoxlite._types.protos import to_proto
from spoxlite._types.text import show
from spoxlite.errors import BadTypeError, BadValueError

_SHORT = 32


def _direct(field: str, value: Any, count: int = 1, **notes: Any) -> Records:
    """Encode a small value through protobuf, which costs less than NumPy's set-up."""
    encoded = onnx.AttributeProto(**{field: value}).SerializeToString()
    return Records(field, [encoded], count, **notes)


def _scalar(field: str, convert: Callable[[Any], Any], value: Any, name: str) -> Records:
    try:
        return _direct(field, convert(value))
    except BadEntry as bad:
        raise bad.at(name, 0, ()) from None


def read_float(value: Any, name: str) -> Records:
    return _scalar("f", lambda number: to_numbers([number], FLOAT32).item(), value, name)


def read_int(value: Any, name: str) -> Records:
    return _scalar("i", lambda number: to_numbers([number], INT64).item(), value, name)


def read_string(value: Any, name: str) -> Records:
    return _scalar("s", utf8, value, name)


def read_dtype(value: Any, name: str) -> Records:
    if isinstance(value, int | np.integer) and not isinstance(value, bool):
        # Zero is how schemas say "not set".
        if value and value not in DTYPE_OF_CODE:
            raise BadValueError(f"{name} is {show(value)}, which is no ONNX element type.")
        return _direct("i", int(value))
    try:
        return _direct("i", CODE_OF_DTYPE[as_dtype(value)])
    except BadTypeError as error:
        raise BadTypeError(f"{name}: {error}") from None


def _is_short(value: Any) -> bool:
    return type(value) in (list, tuple) and len(value) <= _SHORT


def read_floats(value: Any, name: str) -> Records:
    if _is_short(value) and all(type(entry) is float and abs(entry) < 3e38 for entry in value):
        return _direct("floats", value, len(value))
    return encode_floats(blocks_of(value, name), name)


def read_ints(value: Any, name: str) -> Records:
    if _is_short(value) and all(type(entry) is int and abs(entry) < 2**63 for entry in value):
        return _direct("ints", value, len(value), largest=max(value, default=None))
    return encode_ints(blocks_of(value, name), name)


def read_strings(value: Any, name: str) -> Records:
    if _is_short(value) and all(type(entry) is str and entry.isascii() for entry in value):
        return _direct("strings", map(str.encode, value), len(value))
    return encode_strings(blocks_of(value, name), "strings", name)


def type_message(value: Any, name: str) -> bytes:
    return to_proto(checked_type(value, name)).SerializeToString()


def tensor_message(value: Any, name: str) -> bytes:
    return wire.joined(to_tensor(value, name).pieces())


def graph_message(value: Any, name: str) -> bytes:
    if not isinstance(value, onnx.GraphProto):
        raise BadTypeError(f"{name} must be an onnx.GraphProto, not {show(value)}.")
    return value.SerializeToString()


def _sparse(value: Any, name: str) -> onnx.SparseTensorProto:
    if hasattr(value, "tocoo"):
        matrix = value.tocoo(copy=True)
        matrix.sum_duplicates()
        indices = np.ravel_multi_index(matrix.coords, matrix.shape).astype(np.int64)
        order = np.argsort(indices)
        value = onnx.SparseTensorProto(dims=matrix.shape)
        to_tensor(matrix.data[order], name).fill(value.values)
        to_tensor(indices[order], name).fill(value.indices)
    if not isinstance(value, onnx.SparseTensorProto) or not value.values.data_type:
        raise BadTypeError(
            f"{name} must be an onnx.SparseTensorProto with values, or a SciPy sparse array."
        )
    return value


def sparse_message(value: Any, name: str) -> bytes:
    return _sparse(value, name).SerializeToString()


def read_sparse(value: Any, name: str) -> Records:
    sparse = _sparse(value, name)
    dense_type = Tensor(DTYPE_OF_CODE[sparse.values.data_type], sparse.dims)
    return _direct("sparse_tensor", sparse, dense_type=dense_type)


def message_reader(
    field: str, encode: Callable[[Any, str], bytes], *, repeated: bool
) -> Callable[[Any, str], Records]:
    """The reader of a field that holds one nested message, or a list of them."""

    def read(value: Any, name: str) -> Records:
        if not repeated:
            return Records(field, [wire.delimited(field_number(field), encode(value, name))], 1)
        refuse_unordered(value, name)
        if isinstance(value, str | bytes) or not hasattr(value, "__iter__"):
            raise BadTypeError(f"{name} must be a list, not {show(value)}.")
        messages = [encode(entry, f"{name}[{i}]") for i, entry in enumerate(value)]
        blocks = [wire.delimited(field_number(field), message) for message in messages]
        return Records(field, blocks, len(blocks))

    return read
