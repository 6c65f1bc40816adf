"""Types to and from onnx's own descriptions of them."""

from __future__ import annotations

from collections.abc import Sequence as Seq

import onnx

from spoxlite._types.dtypes import CODE_OF_DTYPE, DTYPE_OF_CODE, DType
from spoxlite._types.kinds import Dim, Map, Optional, Sequence, Tensor, Type, tensor


def to_proto(typ: Type) -> onnx.TypeProto:
    """The type as models store it."""
    proto = onnx.TypeProto()
    if isinstance(typ, Tensor):
        _fill_tensor_type(proto.tensor_type, typ)
    elif isinstance(typ, Sequence):
        proto.sequence_type.elem_type.CopyFrom(to_proto(typ.elem_type))
    elif isinstance(typ, Optional):
        proto.optional_type.elem_type.CopyFrom(to_proto(typ.elem_type))
    else:
        mapping = typ.unwrap_map()
        proto.map_type.key_type = CODE_OF_DTYPE[mapping.key_dtype]
        proto.map_type.value_type.CopyFrom(to_proto(mapping.value_type))
    return proto


def _fill_tensor_type(proto: onnx.TypeProto.Tensor, typ: Tensor) -> None:
    proto.elem_type = CODE_OF_DTYPE[typ.dtype]
    if typ.shape is None:
        return
    proto.shape.SetInParent()
    dims = proto.shape.dim
    for dim in typ.shape:
        added = dims.add()
        if isinstance(dim, int):
            added.dim_value = dim
        elif dim is not None:
            added.dim_param = dim


def text_of(field: str | bytes) -> str:
    """A string of a model. Protobuf gives bytes for one that is not UTF-8."""
    return field.decode(errors="backslashreplace") if isinstance(field, bytes) else field


def texts_of(field: Seq[str]) -> tuple[str, ...]:
    """A list of a model's strings."""
    # A slice is several times faster than protobuf's iterator.
    strings = field[:]
    return tuple(map(text_of, strings) if bytes in map(type, strings) else strings)


def _dim(proto: onnx.TensorShapeProto.Dimension) -> Dim:
    size = proto.dim_value
    if size > 0 or (size == 0 and proto.HasField("dim_value")):
        return size
    # Some exporters write -1 for any length.
    return text_of(proto.dim_param) or None


def from_proto(proto: onnx.TypeProto) -> Type | None:
    """The type, or None if the proto is incomplete or of a kind that has no Type."""
    kind = proto.WhichOneof("value")
    if kind == "tensor_type":
        found = proto.tensor_type
        dtype = DTYPE_OF_CODE.get(found.elem_type)
        if dtype is None:
            return None
        return tensor(dtype, map(_dim, found.shape.dim) if found.HasField("shape") else None)
    if kind == "sequence_type":
        inner = from_proto(proto.sequence_type.elem_type)
        return inner and Sequence(inner)
    if kind == "optional_type":
        inner = from_proto(proto.optional_type.elem_type)
        return inner and Optional(inner)
    key_dtype = DTYPE_OF_CODE.get(proto.map_type.key_type)
    if key_dtype is not None and key_dtype.kind in "iuU":
        inner = from_proto(proto.map_type.value_type)
        return inner and Map(key_dtype, inner)
    return None


def _element(dtype: DType) -> str:
    return onnx.TensorProto.DataType.Name(CODE_OF_DTYPE[dtype]).lower()


DTYPE_OF_SCHEMA_NAME = {f"tensor({_element(dtype)})": dtype for dtype in CODE_OF_DTYPE}
_SCHEMA_NAME_OF_DTYPE = {dtype: name for name, dtype in DTYPE_OF_SCHEMA_NAME.items()}


def schema_name(typ: Type) -> str:
    """The type as operator schemas spell it, without spaces: `seq(tensor(float))`."""
    if isinstance(typ, Tensor):
        return _SCHEMA_NAME_OF_DTYPE[typ.dtype]
    if isinstance(typ, Sequence):
        return f"seq({schema_name(typ.elem_type)})"
    if isinstance(typ, Optional):
        return f"optional({schema_name(typ.elem_type)})"
    key, value = typ.unwrap_map().key_dtype, typ.unwrap_map().value_type
    inner = _element(value.dtype) if isinstance(value, Tensor) else schema_name(value)
    return f"map({_element(key)},{inner})"
