"""One reader for each field of AttributeProto: a user's value in, a payload out."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from collections.abc import Sequence as Seq
from typing import Any, TypeAlias, TypeGuard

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
from spoxlite._types.text import ErrorsOf, show
from spoxlite.errors import BadTypeError, BadValueError

_FieldReader: TypeAlias = Callable[[object, str], Records]
_SHORT = 32


def _encoded(field: str, value: Any) -> list[bytes]:
    """A small value through protobuf, which costs less than NumPy's set-up."""
    return [onnx.AttributeProto(**{field: value}).SerializeToString()]


def _scalar(field: str, convert: Callable[[object], object], value: object, name: str) -> Records:
    try:
        return Records(field, _encoded(field, convert(value)), 1)
    except BadEntry as bad:
        raise bad.at(name, 0, ()) from None


def read_float(value: object, name: str) -> Records:
    """A float. It may round to float32, but not overflow."""
    return _scalar("f", lambda number: to_numbers([number], FLOAT32).item(), value, name)


def read_int(value: object, name: str) -> Records:
    """A whole number."""
    return _scalar("i", lambda number: to_numbers([number], INT64).item(), value, name)


def read_string(value: object, name: str) -> Records:
    """A str, or bytes."""
    return _scalar("s", utf8, value, name)


def read_dtype(value: Any, name: str) -> Records:
    """An element type, as a dtype or as ONNX's integer."""
    if isinstance(value, int | np.integer) and not isinstance(value, bool):
        # Zero is how schemas say "not set".
        if value and value not in DTYPE_OF_CODE:
            raise BadValueError(f"{name} is {show(value)}, which is no ONNX element type.")
        return read_int(value, name)
    with ErrorsOf(name):
        return read_int(CODE_OF_DTYPE[as_dtype(value)], name)


def _is_short(value: object) -> TypeGuard[Seq[object]]:
    return (type(value) is list or type(value) is tuple) and len(value) <= _SHORT


def read_floats(value: object, name: str) -> Records:
    """A list or column of floats."""
    if _is_short(value) and all(type(entry) is float and abs(entry) < 3e38 for entry in value):
        return Records("floats", _encoded("floats", value), len(value))
    return encode_floats(blocks_of(value, name), name)


def read_ints(value: object, name: str) -> Records:
    """A list or column of ints."""
    if _is_short(value) and all(type(entry) is int and abs(entry) < 2**63 for entry in value):
        return Records("ints", _encoded("ints", value), len(value))
    return encode_ints(blocks_of(value, name), name)


def read_strings(value: object, name: str) -> Records:
    """A list or column of strings."""
    if _is_short(value) and all(type(entry) is str and entry.isascii() for entry in value):
        return Records("strings", _encoded("strings", map(utf8, value)), len(value))
    return encode_strings(blocks_of(value, name), "strings", name)


def read_sparse(value: object, name: str) -> Records:
    """A sparse tensor."""
    sparse = _sparse(value, name)
    dense_type = Tensor(DTYPE_OF_CODE[sparse.values.data_type], sparse.dims)
    return Records("sparse_tensor", _encoded("sparse_tensor", sparse), 1, dense_type=dense_type)


def _sparse(value: object, name: str) -> onnx.SparseTensorProto:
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


def _sparse_message(value: object, name: str) -> bytes:
    return _sparse(value, name).SerializeToString()


def _type_message(value: object, name: str) -> bytes:
    return to_proto(checked_type(value, name)).SerializeToString()


def _tensor_message(value: object, name: str) -> bytes:
    return wire.joined(to_tensor(value, name).pieces())


def _graph_message(value: object, name: str) -> bytes:
    if not isinstance(value, onnx.GraphProto):
        raise BadTypeError(f"{name} must be an onnx.GraphProto, not {show(value)}.")
    return value.SerializeToString()


def _as_records(field: str, messages: list[bytes]) -> Records:
    blocks = [wire.delimited(field_number(field), message) for message in messages]
    return Records(field, blocks, len(blocks))


def _one_message(field: str, encode: Callable[[object, str], bytes]) -> _FieldReader:
    return lambda value, name: _as_records(field, [encode(value, name)])


def _many_messages(field: str, encode: Callable[[object, str], bytes]) -> _FieldReader:
    def read(value: object, name: str) -> Records:
        refuse_unordered(value, name)
        if isinstance(value, str | bytes) or not isinstance(value, Iterable):
            raise BadTypeError(f"{name} must be a list, not {show(value)}.")
        messages = [encode(entry, f"{name}[{i}]") for i, entry in enumerate(value)]
        return _as_records(field, messages)

    return read


read_graph = _one_message("g", _graph_message)
read_graphs = _many_messages("graphs", _graph_message)
read_sparses = _many_messages("sparse_tensors", _sparse_message)
read_tensors = _many_messages("tensors", _tensor_message)
read_type = _one_message("tp", _type_message)
read_types = _many_messages("type_protos", _type_message)
