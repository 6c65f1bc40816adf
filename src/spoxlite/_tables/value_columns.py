"""A column of a table's values, and the nodes that pick from it."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from spoxlite._arrays.picking import kernel_dtype, take, where
from spoxlite._arrays.workarounds import rounded
from spoxlite._authoring.var import unwrap
from spoxlite._graph.nodes import Value
from spoxlite._inference.broadcasting import may_broadcast_to
from spoxlite._inference.mixed import MixedList
from spoxlite._making.context import emit
from spoxlite._payloads.arrays import to_tensor
from spoxlite._payloads.blocks import word_for_null
from spoxlite._payloads.fill_values import Filling, checked_missing, to_filled, to_literal
from spoxlite._payloads.records import Records
from spoxlite._payloads.tensors import TensorData, held
from spoxlite._payloads.times import NAT, holds_times
from spoxlite._tables.search import Found, Stored, Weights
from spoxlite._tables.string_columns import (
    StringsInPieces,
    WholeStrings,
    read_strings,
    store_strings,
)
from spoxlite._tables.table_data import Column
from spoxlite._types.algebra import shape_within
from spoxlite._types.dtypes import FLOATS, INTEGERS, STRING, DType, dtype_name
from spoxlite._types.kinds import Tensor
from spoxlite.errors import BadTypeError, BadValueError


class ValueColumn:
    """A snapshot of one column. Its weights are made when they are first needed, and once."""

    def __init__(self, column: Column, weight_name: str, weights: Weights) -> None:
        column = column.repeatable()
        self.name = column.name
        self.data = column.filled()
        self._weight_name = weight_name
        self._weights = weights
        source = column.data
        has_dtype = str(getattr(source, "dtype", getattr(source, "type", "object"))) != "object"
        self._is_typed = self.data.shape != (0,) or has_dtype or isinstance(source, Records)
        self._missing: object = NAT if holds_times(source) else None
        if column.missing is not None:
            # Whether it fits must not depend on whether this month's data has a null.
            dtype = self.data.dtype if self._is_typed and self.data.size else None
            self._missing = checked_missing(column.missing, column.missing_name, dtype).array()

    def typed_by(self, default: object) -> ValueColumn:
        """This column, or for an empty list, an empty column with the dtype of the default."""
        if self._is_typed:
            return self
        value = unwrap(default)
        if isinstance(value, Value):
            empty = np.empty(0, _checked_dtype(value, "default"))
        else:
            like = to_filled(default, "default", None, Filling(self._missing))
            empty = np.empty((0, *like.shape), like.dtype)
        return ValueColumn(Column(self.name, empty), self._weight_name, self._weights)

    def checked_default(self, default: object, name: str) -> TensorData | Value:
        """The default in the values' dtype. `name` is what errors call it."""
        dtype, row_shape = self.data.dtype, self.data.shape[1:]
        value = unwrap(default)
        if isinstance(value, MixedList):
            return emit.constant(value, dtype, name)
        if isinstance(value, Value):
            if not _widens(_checked_dtype(value, name), dtype):
                raise BadTypeError(
                    f"{name} is a Var of {dtype_name(value.dtype)}, but {self.name} holds "
                    f"{dtype_name(dtype)}. Cast it."
                )
            return value if value.dtype == dtype else emit.cast(rounded(value), dtype)
        if holds_times(default) and not word_for_null(default):
            default = to_literal(default, name).array()
        constant = to_filled(default, name, dtype, Filling(self._missing, "Give another default."))
        if constant.shape not in ((), row_shape):
            raise BadValueError(f"{name} has shape {constant.shape}, but a value has {row_shape}.")
        return constant

    def uncut(self) -> ValueColumn:
        """This column with its strings whole, however many they are."""
        if self.data.dtype != STRING:
            return self
        column = Column(self.name, self.data)
        return ValueColumn(column, self._weight_name, self._weights._replace(may_cut=False))

    @cached_property
    def _stored(self) -> Value | WholeStrings | StringsInPieces:
        data = self.data
        if not data.shape[0]:
            data = to_tensor(np.zeros((1, *data.shape[1:]), data.dtype), self.name)
        if data.dtype == STRING:
            return store_strings(data, self._weights, self._weight_name, "values")
        return self._weights.store(data, self._weight_name, "values")

    def pick(self, found: Found, default: TensorData | Value, name: str) -> Value:
        """The value in each row that was found, and the default elsewhere."""
        (row, is_present), row_shape = found, self.data.shape[1:]
        if isinstance(default, Value):
            shape = shape_within(row.type)
            result = Tensor(self.data.dtype, None if shape is None else (*shape, *row_shape))
            if not may_broadcast_to(shape_within(default.type), result.shape):
                raise BadValueError(f"{name} is {default.type}, but the result is {result}.")
        if row_shape:
            is_present = emit("Unsqueeze", is_present, list(range(-len(row_shape), 0)))
        if not isinstance(self._stored, Value):
            return self._stored.pick(row, is_present, default)
        if isinstance(default, TensorData):
            # A Cast of a constant would be folded by some rule, and the table be lost with it.
            bridge = kernel_dtype(default.dtype) or default.dtype
            default = emit.constant(
                default if bridge == default.dtype else default.array().astype(bridge)
            )
        return where(is_present, take(self._stored, row), default)


def read_values(stored: Stored, dtype: DType, shape: tuple[int, ...]) -> TensorData:
    """A column of this dtype and shape, from what a file stores of it."""
    data = stored.get("values")
    if data and "values/codes" not in stored and (data.dtype, data.shape) == (dtype, shape):
        return data
    if dtype == STRING:
        return read_strings(stored, "values", shape)
    # There may be one more row: the default, or a stand-in for none.
    return held(stored["values"].array().ravel()[: math.prod(shape)].reshape(shape).astype(dtype))


def _checked_dtype(value: Value, name: str) -> DType:
    if not isinstance(value.type, Tensor):
        raise BadTypeError(f"{name} must be a tensor, not {value.type or 'of unknown type'}.")
    return value.dtype


def _widens(own: DType, target: DType) -> bool:
    """Whether every number of one dtype is one of the other, and of the same kind."""
    is_same_kind = {own, target} <= FLOATS or {own, target} <= INTEGERS
    return own == target or (is_same_kind and np.can_cast(own, target))
