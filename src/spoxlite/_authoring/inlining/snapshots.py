"""Tensors and attributes of a model as payloads that share nothing with its protos."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import onnx

from spoxlite._authoring.inlining.loading import DataFolder
from spoxlite._payloads import wire
from spoxlite._payloads.records import FLOAT_RECORD, STRING_DATA, Records
from spoxlite._payloads.tensors import TensorData, frozen, raw_size
from spoxlite._types.dtypes import DTYPE_OF_CODE, STRING
from spoxlite._types.text import show
from spoxlite.attributes import CLASS_OF_KIND, Attr, AttrSparseTensor, AttrTensor
from spoxlite.errors import ModelFileError

_A = onnx.AttributeProto
_FIELD_OF_KIND: dict[int, str] = {
    _A.FLOAT: "f",
    _A.INT: "i",
    _A.STRING: "s",
    _A.TYPE_PROTO: "tp",
    _A.FLOATS: "floats",
    _A.INTS: "ints",
    _A.STRINGS: "strings",
    _A.TENSORS: "tensors",
    _A.GRAPHS: "graphs",
    _A.SPARSE_TENSORS: "sparse_tensors",
    _A.TYPE_PROTOS: "type_protos",
}


def _only(message: Any, field: str) -> bytes:
    """One field of a message as wire bytes, with no Python object for each entry."""
    copy = type(message)()
    copy.CopyFrom(message)
    copy.DiscardUnknownFields()
    for other in message.DESCRIPTOR.fields:
        if other.name != field:
            copy.ClearField(other.name)
    return bytes(copy.SerializeToString())


def read_tensor(proto: onnx.TensorProto, folder: DataFolder) -> TensorData:
    dtype, shape = DTYPE_OF_CODE.get(proto.data_type), tuple(proto.dims)
    broken = f"The tensor {show(proto.name)} does not hold what its type and shape say."
    if dtype is None or min(shape, default=0) < 0:
        raise ModelFileError(broken)
    if dtype == STRING:
        if len(proto.string_data) != math.prod(shape):
            raise ModelFileError(broken)
        return TensorData(
            dtype, shape, Records(STRING_DATA, [_only(proto, STRING_DATA)], math.prod(shape))
        )
    size = raw_size(dtype, math.prod(shape))
    if proto.data_location == proto.EXTERNAL:
        region = folder.region(proto, size)
        return TensorData(
            dtype, shape, region if size > wire.LARGE else b"".join(region.blocks(wire.LARGE))
        )
    if proto.HasField("raw_data"):
        if len(raw := proto.raw_data) != size:
            raise ModelFileError(broken)
        return TensorData(dtype, shape, raw)
    try:
        return TensorData(dtype, shape, frozen(onnx.numpy_helper.to_array(proto)))
    except ValueError:
        raise ModelFileError(broken) from None


def read_sparse(proto: onnx.SparseTensorProto, name: str, folder: DataFolder) -> Attr:
    loaded = onnx.SparseTensorProto(dims=proto.dims)
    read_tensor(proto.values, folder).fill(loaded.values)
    read_tensor(proto.indices, folder).fill(loaded.indices)
    return AttrSparseTensor(loaded, name)


def read_attribute(proto: onnx.AttributeProto, folder: DataFolder) -> Attr:
    name, kind = proto.name, proto.type
    if kind == _A.TENSOR:
        return AttrTensor(read_tensor(proto.t, folder), name)
    if kind == _A.SPARSE_TENSOR:
        return read_sparse(proto.sparse_tensor, name, folder)
    if kind not in _FIELD_OF_KIND:
        raise ModelFileError(f"The attribute {show(name)} has no type.")
    field, attr_class = _FIELD_OF_KIND[kind], CLASS_OF_KIND[kind]
    value = getattr(proto, field)
    if field in ("f", "i", "s"):
        return attr_class(value, name)
    if field == "ints" and len(value) <= 8:
        return attr_class(value[:], name)
    if field == "tensors":
        return attr_class([read_tensor(each, folder) for each in value], name)
    encoded, count = _only(proto, field), len(value) if attr_class._is_list else 1
    floats = np.frombuffer(encoded if field == "floats" else b"", FLOAT_RECORD)["value"]
    return attr_class._of(
        Records(field, [encoded], count, has_nan=bool(np.isnan(floats).any())), name
    )
