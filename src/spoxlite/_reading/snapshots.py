"""Tensors and attributes of a model as payloads that share nothing with its protos."""

from __future__ import annotations

import math
from copy import deepcopy

import numpy as np
import onnx

from spoxlite._attributes import attr_kinds, face
from spoxlite._attributes.classes import CLASS_OF_CODE, Attr, AttrSparseTensor
from spoxlite._payloads import wire
from spoxlite._payloads.marks import MAPPED_MARK, STAMP_IN_DATA, STAMP_IN_MODEL
from spoxlite._payloads.records import FLOAT_RECORD, STRING_DATA, Records
from spoxlite._payloads.regions import FileRegion
from spoxlite._payloads.tensors import TensorData, frozen, raw_size
from spoxlite._reading.opening import DataFolder
from spoxlite._types.dtypes import DTYPE_OF_CODE, STRING, Array, DType
from spoxlite._types.protos import text_of
from spoxlite._types.text import checked_text, show
from spoxlite.errors import ModelFileError


def _only(message: onnx.TensorProto | onnx.AttributeProto, field: str, folder: DataFolder) -> bytes:
    """One field of a message as wire bytes, with no Python object for each entry."""
    # What was parsed from a file is nobody else's, and is read once.
    copy = message if folder.has_file else deepcopy(message)
    copy.DiscardUnknownFields()
    for other in message.DESCRIPTOR.fields:
        if other.name != field:
            copy.ClearField(other.name)
    return bytes(copy.SerializeToString())


def read_tensor(proto: onnx.TensorProto, folder: DataFolder) -> TensorData:
    """A tensor. A large external one stays in its file."""
    dtype, shape = DTYPE_OF_CODE.get(proto.data_type), tuple(proto.dims[:])
    if dtype is None or (shape and min(shape) < 0):
        raise _broken(proto)
    doc = text_of(proto.doc_string)
    is_mapped = doc == MAPPED_MARK
    source = _source(proto, dtype, math.prod(shape), folder)
    return TensorData(dtype, shape, source, "" if is_mapped else doc, is_mapped)


def _source(
    proto: onnx.TensorProto, dtype: DType, count: int, folder: DataFolder
) -> Array | Records | bytes | FileRegion:
    if dtype == STRING:
        if len(proto.string_data) != count:
            raise _broken(proto)
        return Records(STRING_DATA, [_only(proto, STRING_DATA, folder)], count)
    size = raw_size(dtype, count)
    if proto.data_location == proto.EXTERNAL:
        region = folder.region(proto, size)
        return region if size > wire.LARGE else b"".join(region.blocks(wire.LARGE))
    if proto.HasField("raw_data"):
        raw = proto.raw_data
        if len(raw) != size:
            raise _broken(proto)
        return raw
    try:
        return frozen(onnx.numpy_helper.to_array(proto))
    except (ValueError, TypeError):
        raise _broken(proto) from None


def _broken(proto: onnx.TensorProto) -> ModelFileError:
    name = show(proto.name)
    return ModelFileError(f"The tensor {name} does not hold what its type and shape say.")


def check_guard(graph: onnx.GraphProto, folder: DataFolder) -> None:
    """A tool that read the wrong data file has left the guard as the only sign, and we drop it."""
    stamps = [each for each in graph.initializer if each.name in (STAMP_IN_DATA, STAMP_IN_MODEL)]
    if len({read_tensor(stamp, folder).raw() for stamp in stamps}) > 1:
        raise ModelFileError(
            "The model's tables were read from a data file that is from another export. "
            "Copy the model and its data file again, both from one export."
        )


def read_sparse(proto: onnx.SparseTensorProto, name: str, folder: DataFolder) -> Attr:
    """A sparse tensor, as the attribute `name`."""
    loaded = onnx.SparseTensorProto(dims=proto.dims)
    read_tensor(proto.values, folder).fill(loaded.values)
    read_tensor(proto.indices, folder).fill(loaded.indices)
    return AttrSparseTensor(loaded, name)


def read_attribute(proto: onnx.AttributeProto, folder: DataFolder) -> Attr:
    """Any attribute but a subgraph or a reference."""
    name, cls = text_of(proto.name), CLASS_OF_CODE.get(proto.type)
    if cls is None:
        raise ModelFileError(f"The attribute {show(name)} has no type.")
    kind = face.kind_of(cls)
    value = getattr(proto, kind.field)
    if kind is attr_kinds.TENSOR:
        return face.from_payload(
            cls, read_tensor(value, folder), checked_text(name, "An attribute's name")
        )
    if kind is attr_kinds.TENSORS:
        return cls([read_tensor(each, folder) for each in value], name)
    if kind is attr_kinds.SPARSE:
        return read_sparse(value, name, folder)
    if kind in (attr_kinds.FLOAT, attr_kinds.INT, attr_kinds.STRING):
        return cls(value, name)
    if kind is attr_kinds.INTS and len(value) <= 8:
        return cls(value[:], name)

    encoded = _only(proto, kind.field, folder)
    has_nan = (
        kind is attr_kinds.FLOATS and np.isnan(np.frombuffer(encoded, FLOAT_RECORD)["value"]).any()
    )
    count = len(value) if kind.is_list else 1
    return face.from_payload(
        cls, Records(kind.field, [encoded], count, has_nan=bool(has_nan)), name
    )
