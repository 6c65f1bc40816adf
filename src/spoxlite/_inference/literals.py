"""Which dtype a scalar, list or array takes where an operator expects a Var."""

from __future__ import annotations

from collections.abc import Sequence as Seq
from functools import cache

import numpy as np

from spoxlite._attributes.classes import Attr
from spoxlite._graph.nodes import Value
from spoxlite._inference.mixed import MixedList
from spoxlite._ops.operators import Op
from spoxlite._ops.rules import RuleTable
from spoxlite._ops.signature import Formal
from spoxlite._payloads.arrays import to_tensor
from spoxlite._payloads.foreign import as_numpy, has_dtype
from spoxlite._payloads.times import holds_times
from spoxlite._types.algebra import innermost
from spoxlite._types.dtypes import FLOAT32, FLOAT64, FLOATS, INT64, STRING, DType
from spoxlite._types.protos import DTYPE_OF_SCHEMA_NAME
from spoxlite.errors import BadTypeError

FOLLOWS: RuleTable[dict[str, str]] = RuleTable("a literal takes the dtype of another input")
FOLLOWS.add({"tensor": "input_sequence"}, "SequenceInsert")

PREFERS_FLOAT: RuleTable[str] = RuleTable("a whole number takes the dtype of a float Var")
# The base sets the dtype of a power, so `pow(2, x)` would round to an int.
PREFERS_FLOAT.add("X", "Pow")


def natural_dtype(literal: object, name: str) -> DType | None:
    """The dtype that NumPy would give, or None for an empty list."""
    if isinstance(literal, MixedList):
        return literal.dtype
    literal = literal.value if isinstance(literal, Attr) else as_numpy(literal, name)
    if holds_times(literal):
        return INT64
    if isinstance(literal, np.ndarray) and literal.dtype.kind != "O":
        literal = np.empty(0, literal.dtype)
    data = to_tensor(literal, name)
    return data.dtype if data.size or hasattr(literal, "dtype") else None


def literal_dtype(op: Op, operands: Seq[object], position: int) -> DType | None:
    """The dtype for the literal at `position`. The other operands are Values or literals."""
    formal = op.signature.input_at(position)
    if formal is None or formal.group is None:
        return None
    allowed = _dtypes_among(formal.allowed)
    if not allowed:
        raise BadTypeError(f"{formal.name} must be a Var, since it is not a tensor.")
    partners = _partners(op, formal, operands)
    if fixed := _dtypes_of_values(partners):
        return fixed[0]
    if len(allowed) == 1:
        return allowed[0]

    # As in NumPy 2, an array's dtype prevails over Python's numbers.
    literals = [partner for partner in partners if not isinstance(partner, Value)]
    arrays = [literal for literal in literals if has_dtype(literal)]
    natural = _common_dtype(arrays or literals, formal.name)
    is_flexible = natural == FLOAT64 or natural not in allowed
    if not arrays and (is_flexible or PREFERS_FLOAT.find(op) == formal.name):
        # An exponent or a scale follows the data, which spares runtimes a mixed kernel.
        for dtype in _dtypes_of_values(operands):
            if dtype in FLOATS and dtype in allowed:
                return dtype
    return _nearest_allowed(natural, allowed)


@cache
def _dtypes_among(types: frozenset[str]) -> list[DType]:
    return [dtype for name, dtype in DTYPE_OF_SCHEMA_NAME.items() if name in types]


def _partners(op: Op, formal: Formal, operands: Seq[object]) -> list[object]:
    """The operands that must have the dtype of this input, itself among them."""
    followed = (FOLLOWS.find(op) or {}).get(formal.name)
    partners = []
    for position, operand in enumerate(operands):
        other = op.signature.input_at(position)
        if operand is None or other is None:
            continue
        if other.group == formal.group or other.name == followed:
            partners.append(operand)
    return partners


def _dtypes_of_values(operands: Seq[object]) -> list[DType]:
    types = [operand.type for operand in operands if isinstance(operand, Value)]
    return [innermost(typ).dtype for typ in types if typ is not None]


def _common_dtype(literals: Seq[object], name: str) -> DType:
    found = [natural_dtype(literal, name) for literal in literals]
    dtypes = [dtype for dtype in found if dtype is not None]
    if STRING in dtypes:
        return STRING
    return np.result_type(*dtypes) if dtypes else INT64


def _nearest_allowed(natural: DType, allowed: list[DType]) -> DType:
    fallbacks = (FLOAT32, FLOAT64, INT64) if natural in FLOATS else (INT64, FLOAT64, FLOAT32)
    for dtype in (natural, *fallbacks):
        if dtype in allowed:
            return dtype
    return allowed[0]
