"""Python's operators as they are inside Spox's `operator_overloading`."""

from __future__ import annotations

from collections.abc import Sequence as Seq
from contextvars import ContextVar
from typing import NamedTuple

import numpy as np

from spoxlite._graph.nodes import Value
from spoxlite._making.context import emit
from spoxlite._types.dtypes import CODE_OF_DTYPE, FLOAT64, FLOATS, DType
from spoxlite._types.kinds import Tensor


class Overloading(NamedTuple):
    """The arguments of `operator_overloading`."""

    type_promotion: bool
    constant_promotion: bool


OVERLOADING: ContextVar[Overloading | None] = ContextVar("overloading", default=None)

# Its other operators, where it has them, give what NumPy's do.
_OPERATORS: dict[np.ufunc, str] = {
    np.add: "Add",
    np.subtract: "Sub",
    np.multiply: "Mul",
    np.divide: "Div",
    np.floor_divide: "Div",
}


def as_in_spox(mode: Overloading | None, ufunc: np.ufunc, operands: Seq[object]) -> Value | None:
    """Spox's result, or None outside the block and wherever Spox has none."""
    if mode is None or ufunc not in _OPERATORS:
        return None
    dtype = _dtype_in_spox(mode, operands, divides=ufunc is np.divide)
    if dtype is None or dtype not in CODE_OF_DTYPE or dtype.kind in "bcU":
        return None
    values = []
    for operand in operands:
        if isinstance(operand, Value):
            values.append(emit.cast(operand, dtype))
            continue
        try:
            with np.errstate(all="ignore"):
                values.append(emit.constant(np.array(operand, dtype)))
        except OverflowError:
            return None
    result = emit(_OPERATORS[ufunc], *values)
    # Integers are left as Div rounds them, towards zero.
    return emit("Floor", result) if ufunc is np.floor_divide and dtype in FLOATS else result


def _dtype_in_spox(mode: Overloading, operands: Seq[object], *, divides: bool) -> DType | None:
    dtypes: list[DType] = []
    scalars: list[np.generic | float] = []
    for operand in operands:
        if isinstance(operand, Value) and isinstance(operand.type, Tensor):
            dtypes.append(operand.dtype)
        elif mode.constant_promotion and isinstance(operand, np.number | np.bool_ | int | float):
            scalars.append(operand)
        else:
            return None
    if not mode.type_promotion:
        has_fraction = any(isinstance(scalar, np.inexact | float) for scalar in scalars)
        is_refused = len(set(dtypes)) > 1 or (has_fraction and dtypes[0].kind in "iu")
        return None if is_refused else dtypes[0]
    try:
        promoted = np.result_type(*dtypes, *scalars)
    except TypeError:
        return None
    return FLOAT64 if divides and promoted.kind in "biuV" else promoted
