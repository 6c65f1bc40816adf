"""The dtype in which NumPy 2 computes, where Python's numbers yield to any dtype of their kind."""

from __future__ import annotations

from collections.abc import Sequence as Seq
from typing import TypeAlias

import numpy as np

from spoxlite._attributes.classes import Attr
from spoxlite._graph.nodes import Value
from spoxlite._inference.literals import natural_dtype
from spoxlite._making.context import emit
from spoxlite._payloads.fill_values import not_beside, to_literal
from spoxlite._payloads.tensors import TensorData
from spoxlite._payloads.times import holds_times
from spoxlite._types.dtypes import (
    BOOL,
    FLOAT64,
    INT64,
    STRING,
    DType,
    as_dtype,
    dtype_name,
    integer_range,
)
from spoxlite._types.kinds import Tensor
from spoxlite._types.text import ErrorsOf
from spoxlite.errors import BadTypeError

_Kind: TypeAlias = DType | type
"""A dtype, or for a Python number its type."""

_COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)
_ON_TEXT = (np.add, np.equal, np.not_equal)


def promoted(ufunc: np.ufunc, operands: Seq[object], result: DType | None = None) -> list[Value]:
    """Values and literals, in the dtypes of the loop that NumPy would choose for `ufunc`."""
    name = ufunc.__name__
    operands = with_microseconds(operands, f"{name}: the operand")
    kinds = [kind_of(operand, name) for operand in operands]
    if ufunc in _COMPARISONS and int in kinds:
        operands = _without_unfit_integer(operands, kinds)
        kinds = [kind_of(operand, name) for operand in operands]
    dtypes = _loop(ufunc, kinds, result)
    with ErrorsOf(name):
        return list(map(as_value, operands, dtypes))


def common_dtype(*operands: object) -> DType:
    """`np.result_type` of Values and literals."""
    kinds = [kind_of(operand, "it") for operand in with_microseconds(operands)]
    if all(kind == STRING for kind in kinds):
        return STRING
    if STRING in kinds:
        raise BadTypeError(f"text does not mix with numbers, and it has {_listed(kinds)}.")
    return as_dtype(np.result_type(*(kind() if isinstance(kind, type) else kind for kind in kinds)))


def with_microseconds(operands: Seq[object], name: str = "an operand") -> Seq[object]:
    """Values and literals, with each date, time or duration as int64, which the others must be."""
    are_times = [not isinstance(each, Value) and holds_times(each) for each in operands]
    if not any(are_times):
        return operands
    for operand in operands:
        if (kind := kind_of(operand, name)) is not int and kind != INT64:
            raise not_beside(name, _listed([kind]))
    pairs = zip(operands, are_times, strict=True)
    return [to_literal(each, name).array() if is_time else each for each, is_time in pairs]


def kind_of(operand: object, name: str) -> _Kind:
    """What promotion sees of a Value or a literal."""
    if isinstance(operand, Value):
        if not isinstance(operand.type, Tensor):
            raise BadTypeError(f"{name} needs tensors, not {operand.type or 'an unknown type'}.")
        return operand.dtype
    literal = operand.value if isinstance(operand, Attr) else operand
    if type(literal) in (int, float, complex):
        return type(literal)
    dtype = natural_dtype(literal, f"{name}: the operand")
    return FLOAT64 if dtype is None else dtype


def as_value(operand: object, dtype: DType) -> Value:
    """A Value cast to `dtype`, or a literal as a constant of it."""
    if isinstance(operand, Value):
        return emit.cast(operand, dtype)
    if dtype == BOOL and kind_of(operand, "it") != BOOL and not holds_times(operand):
        return emit.cast(emit.constant(operand), BOOL)
    if isinstance(operand, TensorData) and operand.dtype != dtype:
        operand = operand.array()
    return emit.constant(operand, dtype, "the operand")


def _without_unfit_integer(operands: Seq[object], kinds: Seq[_Kind]) -> Seq[object]:
    """An int beyond the dtype that it is compared with is as good as an infinity."""
    dtype = kinds[1 - kinds.index(int)]
    if not isinstance(dtype, np.dtype) or dtype.kind not in "biu":
        return operands
    low, high = integer_range(dtype if dtype.kind != "b" else np.dtype(int))
    return [
        np.float64(np.inf if each > 0 else -np.inf)
        if type(each) is int and not low <= each <= high
        else each
        for each in operands
    ]


def _loop(ufunc: np.ufunc, kinds: Seq[_Kind], result: DType | None) -> Seq[DType]:
    if STRING not in kinds:
        signature = (None,) * ufunc.nin + (result,) * ufunc.nout
        try:
            return ufunc.resolve_dtypes((*kinds, *[None] * ufunc.nout), signature=signature)
        except TypeError:
            pass
    elif ufunc in _ON_TEXT and result is None and all(kind == STRING for kind in kinds):
        return [STRING, STRING]
    wanted = "" if result is None else f" with dtype={dtype_name(result)}"
    has_name = STRING in kinds and len(set(kinds)) > 1
    hint = " If the text is a length from x.shape, write np.shape(x) there." if has_name else ""
    raise BadTypeError(f"{ufunc.__name__} is not defined for {_listed(kinds)}{wanted}.{hint}")


def _listed(kinds: Seq[_Kind]) -> str:
    names = [dtype_name(kind) if isinstance(kind, np.dtype) else kind.__name__ for kind in kinds]
    return " and ".join(names[:4])
