"""A list that mixes scalar values of the graph with numbers, where a literal may stand."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from spoxlite._graph.nodes import Value
from spoxlite._payloads.times import holds_times
from spoxlite._types.dtypes import FLOATS, INT64, STRING, DType, as_dtype, dtype_name
from spoxlite._types.kinds import Tensor
from spoxlite.errors import BadTypeError


class MixedList:
    """Its entries are Values, numbers, lists of numbers and other MixedLists."""

    def __init__(self, entries: list[Any]) -> None:
        self.entries = entries

    @property
    def dtype(self) -> DType:
        """As in NumPy's arithmetic, Python's numbers yield to the values' dtype."""
        kinds = [_scalar_dtype(leaf) if isinstance(leaf, Value) else leaf for leaf in _leaves(self)]
        if any(map(holds_times, kinds)):
            return INT64
        if any(isinstance(kind, str) or kind is STRING for kind in kinds):
            return STRING
        try:
            return as_dtype(np.result_type(*kinds))
        except (TypeError, ValueError):
            raise BadTypeError("A list with Vars in it may otherwise hold only numbers.") from None


def _leaves(entry: Any) -> Iterator[Any]:
    entries = entry.entries if isinstance(entry, MixedList) else entry
    if not isinstance(entries, list | tuple):
        yield entry
        return
    for each in entries:
        yield from _leaves(each)


def _scalar_dtype(value: Value) -> DType:
    typ = value.info.believed.type
    if not isinstance(typ, Tensor) or typ.shape != ():
        raise BadTypeError(
            f"A Var in a list must be a scalar, not {typ}. Join tensors with op.concat. "
            "If this is an operator's tuple of outputs, pick one, as in `op.max_pool(...)[0]`."
        )
    return typ.dtype


def check_entry(value: Value, dtype: DType, name: str) -> None:
    """Refuse a Var in a list if casting it to `dtype` could do more than round a float."""
    own = _scalar_dtype(value)
    may_round = dtype in FLOATS and own.kind != "c"
    if own != dtype and (STRING in (own, dtype) or not (may_round or np.can_cast(own, dtype))):
        wanted, given = dtype_name(dtype), dtype_name(own)
        raise BadTypeError(f"{name} must be {wanted}, but has a Var of {given}. Cast it.")
