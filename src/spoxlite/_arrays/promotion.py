"""Python's operators: NumPy 2's promotion picks the dtype, and `arithmetic` the nodes."""

from __future__ import annotations

from collections.abc import Callable
from collections.abc import Sequence as Seq
from functools import cache, partial
from typing import TypeAlias

import numpy as np

from spoxlite._arrays.arithmetic import COMPARISONS, compare, compare_integers, compute
from spoxlite._arrays.overloading import OVERLOADING, Overloading, as_in_spox
from spoxlite._attributes.classes import Attr
from spoxlite._graph.nodes import Value
from spoxlite._inference.literals import natural_dtype
from spoxlite._making.context import emit
from spoxlite._making.expressions import expressed
from spoxlite._payloads.arrays import to_tensor
from spoxlite._payloads.tensors import TensorData
from spoxlite._types.dtypes import FLOAT64, STRING, DType, dtype_name
from spoxlite._types.kinds import Tensor
from spoxlite._types.text import ErrorsOf
from spoxlite.errors import BadTypeError

_OperandType: TypeAlias = DType | type
"""A dtype, or for a Python number its type, which yields to any dtype of its kind."""


def apply_ufunc(ufunc: np.ufunc, *operands: object) -> Value:
    """`ufunc(*operands)`, where each is a Value or a literal."""
    snapshots = [_snapshot(operand, ufunc.__name__) for operand in operands]
    return expressed(_maker(ufunc, OVERLOADING.get()), *snapshots)


def _snapshot(operand: object, name: str) -> object:
    """An array is copied once, for both its Constant and the record of the expression."""
    is_array = type(operand) is np.ndarray and operand.dtype.kind in "biuf" and operand.ndim
    return to_tensor(operand, f"{name}: the operand") if is_array else operand


@cache
def _maker(ufunc: np.ufunc, mode: Overloading | None) -> Callable[..., Value]:
    return partial(_applied, ufunc, mode)


def _applied(ufunc: np.ufunc, mode: Overloading | None, *operands: object) -> Value:
    name = ufunc.__name__
    kinds = [_kind_of(operand, name) for operand in operands]
    if (overloaded := as_in_spox(mode, ufunc, operands)) is not None:
        return overloaded
    if all(kind == STRING for kind in kinds):
        if ufunc is np.add:
            return emit("StringConcat", *operands)
        if ufunc in (np.equal, np.not_equal):
            return compare(ufunc, *(_as_dtype(operand, STRING, name) for operand in operands))
    if ufunc in COMPARISONS and all(map(_is_integer, kinds)):
        return compare_integers(ufunc, *operands)
    dtype = _promoted(ufunc, kinds)
    values = [_as_dtype(operand, dtype, name) for operand in operands]
    if ufunc in COMPARISONS:
        return compare(ufunc, *values)
    return compute(ufunc, *values)


def _kind_of(operand: object, name: str) -> _OperandType:
    if isinstance(operand, Value):
        if not isinstance(operand.type, Tensor):
            raise BadTypeError(f"{name} needs tensors, not {operand.type or 'an unknown type'}.")
        return operand.dtype
    literal = operand.value if isinstance(operand, Attr) else operand
    if type(literal) in (int, float, complex):
        return type(literal)
    dtype = natural_dtype(literal, f"{name}: the operand")
    return FLOAT64 if dtype is None else dtype


def _is_integer(kind: _OperandType) -> bool:
    return kind.kind in "iu" if isinstance(kind, np.dtype) else kind is int


def _promoted(ufunc: np.ufunc, kinds: Seq[_OperandType]) -> DType:
    """The dtype in which NumPy would compute."""
    if STRING not in kinds:
        try:
            return ufunc.resolve_dtypes((*kinds, None))[0]
        except TypeError:
            pass
    names = [dtype_name(kind) if isinstance(kind, np.dtype) else kind.__name__ for kind in kinds]
    raise BadTypeError(f"{ufunc.__name__} is not defined for {' and '.join(names)}.")


def _as_dtype(operand: object, dtype: DType, name: str) -> Value:
    if isinstance(operand, Value):
        return emit.cast(operand, dtype)
    if isinstance(operand, TensorData) and operand.dtype != dtype:
        operand = operand.array()
    with ErrorsOf(name):
        return emit.constant(operand, dtype, "the operand")
