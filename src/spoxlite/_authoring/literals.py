"""Which dtype a scalar, list or array takes where an operator expects a Var."""

from __future__ import annotations

from collections.abc import Sequence as Seq
from functools import cache
from typing import Any

import numpy as np

from spoxlite._graph.nodes import Value
from spoxlite._graph.ops import Formal, StandardOp, formal_at
from spoxlite._payloads.arrays import to_tensor
from spoxlite._types.algebra import innermost
from spoxlite._types.dtypes import FLOAT32, FLOAT64, FLOATS, INT64, STRING, DType
from spoxlite._types.protos import DTYPE_OF_SCHEMA_NAME
from spoxlite.attributes import Attr
from spoxlite.errors import BadTypeError

# Inputs that have a type constraint of their own, and still go with another input.
_FOLLOWS = {("SequenceInsert", "tensor"): "input_sequence"}


def natural_dtype(literal: Any, name: str) -> DType | None:
    """The dtype that NumPy would give, or None for an empty list."""
    if isinstance(literal, Attr):
        literal = literal.value
    if isinstance(literal, np.ndarray) and literal.dtype.kind != "O":
        literal = np.empty(0, literal.dtype)
    data = to_tensor(literal, name)
    return data.dtype if data.size or hasattr(literal, "dtype") else None


def literal_dtype(op: StandardOp, operands: Seq[Any], position: int) -> DType | None:
    """The dtype for the literal at `position`. The other operands are Values or literals."""
    formal = formal_at(op.inputs, position)
    if formal is None or formal.group is None:
        return None
    allowed = _dtypes_among(formal.allowed)
    if not allowed:
        raise BadTypeError(f"{formal.name} must be a Var, since it is not a tensor.")
    partners = [
        operand
        for index, operand in enumerate(operands)
        if operand is not None and _shares_type(op, formal, formal_at(op.inputs, index))
    ]
    for partner in partners:
        if isinstance(partner, Value) and partner.type is not None:
            return innermost(partner.type).dtype
    if len(allowed) == 1:
        return allowed[0]
    literals = [partner for partner in partners if not isinstance(partner, Value)]
    # The base sets the dtype of a power, so `pow(2, x)` would round to an int.
    is_base = op.name == "Pow" and position == 0
    return _chosen(literals, operands, allowed, formal.name, is_base)


@cache
def _dtypes_among(types: frozenset[str]) -> list[DType]:
    return [dtype for name, dtype in DTYPE_OF_SCHEMA_NAME.items() if name in types]


def _shares_type(op: StandardOp, formal: Formal, other: Formal | None) -> bool:
    return other is not None and (
        other.group == formal.group or _FOLLOWS.get((op.name, formal.name)) == other.name
    )


def _chosen(
    literals: list[Any], operands: Seq[Any], allowed: list[DType], name: str, prefers_float: bool
) -> DType:
    """A dtype for literals that no Var constrains."""
    # As in NumPy 2, an array's dtype prevails over Python's numbers.
    arrays = [literal for literal in literals if hasattr(literal, "dtype")]
    found = [d for literal in arrays or literals if (d := natural_dtype(literal, name)) is not None]
    natural = STRING if STRING in found else np.result_type(*found) if found else INT64
    if not arrays and (prefers_float or natural == FLOAT64 or natural not in allowed):
        # An exponent or a scale follows the data, which spares runtimes a mixed kernel.
        for operand in operands:
            if isinstance(operand, Value) and operand.type is not None:
                dtype = innermost(operand.type).dtype
                if dtype in FLOATS and dtype in allowed:
                    return dtype
    fallbacks = (FLOAT32, FLOAT64) if natural in FLOATS else (INT64, FLOAT64, FLOAT32)
    return next((d for d in (natural, *fallbacks, INT64) if d in allowed), allowed[0])
