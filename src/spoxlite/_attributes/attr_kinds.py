"""The one table of attribute kinds: what each is in protobuf, in Python and as a tensor."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import AttributeProto

from spoxlite._payloads import fields
from spoxlite._payloads.arrays import to_tensor
from spoxlite._payloads.records import Records
from spoxlite._payloads.tensors import TensorData, decoded
from spoxlite._types import dtypes
from spoxlite._types.dtypes import DTYPE_OF_CODE, DType
from spoxlite._types.kinds import Type
from spoxlite._types.protos import from_proto


def _unchanged(entry: object) -> object:
    return entry


class Kind(NamedTuple):
    """One kind of attribute."""

    code: AttributeProto.AttributeType
    field: str
    """The field of AttributeProto that holds it."""
    read: Callable[[object, str], Records | TensorData]
    """From a user's value, and its name for errors, to a payload."""
    python: tuple[type, ...]
    """The classes of a value, or of a list's entries, that mean this kind without a schema."""
    is_list: bool = False
    decode: Callable[[Any], object] = _unchanged
    """From an entry as protobuf gives it to the entry as users see it."""
    dtype: DType | None = None
    constant_attribute: str | None = None
    """The attribute of Constant that makes a tensor of it."""

    def listed(
        self,
        code: AttributeProto.AttributeType,
        field: str,
        read: Callable[[object, str], Records],
    ) -> Kind:
        """The kind of a list of these."""
        constant = f"value_{field}" if self.dtype is not None else None
        return self._replace(
            code=code, field=field, read=read, is_list=True, constant_attribute=constant
        )


STRING = Kind(
    AttributeProto.STRING,
    "s",
    fields.read_string,
    python=(str, bytes),
    decode=decoded,
    dtype=dtypes.STRING,
    constant_attribute="value_string",
)
FLOAT = Kind(
    AttributeProto.FLOAT,
    "f",
    fields.read_float,
    python=(float, np.floating),
    dtype=dtypes.FLOAT32,
    constant_attribute="value_float",
)
INT = Kind(
    AttributeProto.INT,
    "i",
    fields.read_int,
    python=(int, np.integer, np.bool_),
    dtype=dtypes.INT64,
    constant_attribute="value_int",
)
TENSOR = Kind(
    AttributeProto.TENSOR,
    "t",
    to_tensor,
    python=(np.ndarray,),
    decode=onnx.numpy_helper.to_array,
    constant_attribute="value",
)
TYPE = Kind(AttributeProto.TYPE_PROTO, "tp", fields.read_type, python=(Type,), decode=from_proto)
SPARSE = Kind(
    AttributeProto.SPARSE_TENSOR,
    "sparse_tensor",
    fields.read_sparse,
    python=(onnx.SparseTensorProto,),
)
GRAPH = Kind(AttributeProto.GRAPH, "g", fields.read_graph, python=(onnx.GraphProto,))
DTYPE = Kind(
    AttributeProto.INT,
    "i",
    fields.read_dtype,
    python=(np.dtype, type),
    decode=DTYPE_OF_CODE.get,
    dtype=dtypes.INT64,
    constant_attribute="value_int",
)

STRINGS = STRING.listed(AttributeProto.STRINGS, "strings", fields.read_strings)
FLOATS = FLOAT.listed(AttributeProto.FLOATS, "floats", fields.read_floats)
INTS = INT.listed(AttributeProto.INTS, "ints", fields.read_ints)
TENSORS = TENSOR.listed(AttributeProto.TENSORS, "tensors", fields.read_tensors)
TYPES = TYPE.listed(AttributeProto.TYPE_PROTOS, "type_protos", fields.read_types)
SPARSES = SPARSE.listed(AttributeProto.SPARSE_TENSORS, "sparse_tensors", fields.read_sparses)
GRAPHS = GRAPH.listed(AttributeProto.GRAPHS, "graphs", fields.read_graphs)
