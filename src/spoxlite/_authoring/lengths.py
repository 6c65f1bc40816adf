"""`np.shape`, `np.ndim` and `np.size`: Python's ints where those are known, and else Vars."""

from __future__ import annotations

import operator
from functools import reduce
from typing import Any

import numpy as np

from spoxlite._arrays.advice import NO_FIXED_LENGTH, refusing
from spoxlite._arrays.axes import Axes, all_axes, listed
from spoxlite._arrays.numpy_calls import apply_operator
from spoxlite._authoring.var import QUESTIONS, Var, remember, unwrap
from spoxlite._graph.nodes import Value
from spoxlite._making.context import emit
from spoxlite._types.dtypes import BOOL, FLOATS
from spoxlite._types.text import ErrorsOf


class WeakNumber(Var):
    """A length, or arithmetic on lengths, where NumPy would have one of Python's numbers.

    Like those, it does not widen a float32. A length also equals its `dimension` in `x.shape`.
    """

    __slots__ = ("dimension",)

    dimension: str | None

    def __new__(cls, value: Value) -> WeakNumber:
        made = object.__new__(cls)
        made._graph_value = value
        remember(made, value)
        return made

    def _operate(self, ufunc: np.ufunc, *operands: object) -> Any:
        result = apply_operator(ufunc, *map(unwrap, _yielded(operands)))
        are_weak = all(type(each) in (WeakNumber, int, float) for each in operands)
        return WeakNumber(result) if are_weak and result.dtype != BOOL else Var(result)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        given = _yielded(operands) if method == "__call__" else operands
        return super().__array_ufunc__(ufunc, method, *given, **options)

    def _is(self, other: object) -> bool:
        own, given = (getattr(each, "dimension", each) for each in (self, other))
        are_dimensions = isinstance(own, str | None) and isinstance(given, str | None)
        return self is other or (are_dimensions and own == given)

    def __eq__(self, other: object) -> Any:
        return self._is(other) if isinstance(other, str | None) else super().__eq__(other)

    def __ne__(self, other: object) -> Any:
        return not self._is(other) if isinstance(other, str | None) else super().__ne__(other)

    __hash__ = object.__hash__
    __index__ = __array__ = refusing(NO_FIXED_LENGTH)


def _yielded(operands: tuple[Any, ...]) -> tuple[Any, ...]:
    """The operands, with each WeakNumber in the dtype of the floats beside it."""
    for other in operands:
        is_strong = (
            isinstance(other, Var | np.ndarray | np.generic) and type(other) is not WeakNumber
        )
        if is_strong and other.dtype in FLOATS:
            return tuple(
                each.astype(other.dtype) if type(each) is WeakNumber else each for each in operands
            )
    return operands


def _shape(a: Var) -> tuple[int | Var, ...] | Var:
    if a.shape is None:
        return Var(emit("Shape", unwrap(a)))

    def length(axis: int, dimension: str | None) -> Var:
        made = WeakNumber(emit("Gather", emit("Shape", unwrap(a)), axis))
        made.dimension = dimension
        return made

    dims = enumerate(a.shape)
    return tuple(dim if isinstance(dim, int) else length(axis, dim) for axis, dim in dims)


def _ndim(a: Var) -> int | Var:
    return WeakNumber(emit("Size", emit("Shape", unwrap(a)))) if a.ndim is None else a.ndim


def _size(a: Var, axis: Axes = None) -> int | Var:
    shape = _shape(a)
    if isinstance(shape, Var):
        return WeakNumber(emit("Size", unwrap(a))) if axis is None else shape[listed(axis)].prod()
    with ErrorsOf("np.size"):
        return reduce(operator.mul, [shape[each] for each in all_axes(axis, len(shape))] or [1])


QUESTIONS.update(shape=_shape, ndim=_ndim, size=_size)
