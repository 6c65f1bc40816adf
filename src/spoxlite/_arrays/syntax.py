"""Python's operators, each as the ufunc that NumPy gives it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Self, TypeVar

import numpy as np

_Array = TypeVar("_Array", bound="Operators")


def _unary(ufunc: np.ufunc) -> Callable[[_Array], _Array]:
    return lambda self: self._operate(ufunc, self)


def _binary(ufunc: np.ufunc) -> Callable[[_Array, object], _Array]:
    return lambda self, other: self._operate(ufunc, self, other)


def _reflected(ufunc: np.ufunc) -> Callable[[_Array, object], _Array]:
    return lambda self, other: self._operate(ufunc, other, self)


class Operators:
    """All but `==` and `!=`. There is no `__iadd__` or its like, so `x += 1` rebinds."""

    __slots__ = ()

    def _operate(self, ufunc: np.ufunc, *operands: object) -> Self:
        raise NotImplementedError

    __add__, __radd__ = _binary(np.add), _reflected(np.add)
    __sub__, __rsub__ = _binary(np.subtract), _reflected(np.subtract)
    __mul__, __rmul__ = _binary(np.multiply), _reflected(np.multiply)
    __truediv__, __rtruediv__ = _binary(np.divide), _reflected(np.divide)
    __floordiv__, __rfloordiv__ = _binary(np.floor_divide), _reflected(np.floor_divide)
    __mod__, __rmod__ = _binary(np.remainder), _reflected(np.remainder)
    __pow__, __rpow__ = _binary(np.power), _reflected(np.power)
    __matmul__, __rmatmul__ = _binary(np.matmul), _reflected(np.matmul)
    __and__, __rand__ = _binary(np.bitwise_and), _reflected(np.bitwise_and)
    __or__, __ror__ = _binary(np.bitwise_or), _reflected(np.bitwise_or)
    __xor__, __rxor__ = _binary(np.bitwise_xor), _reflected(np.bitwise_xor)
    __lshift__, __rlshift__ = _binary(np.left_shift), _reflected(np.left_shift)
    __rshift__, __rrshift__ = _binary(np.right_shift), _reflected(np.right_shift)
    __lt__, __le__ = _binary(np.less), _binary(np.less_equal)
    __gt__, __ge__ = _binary(np.greater), _binary(np.greater_equal)
    __neg__, __pos__ = _unary(np.negative), _unary(np.positive)
    __abs__, __invert__ = _unary(np.absolute), _unary(np.invert)

    def __divmod__(self, other: object) -> tuple[Self, Self]:
        return self // other, self % other

    def __rdivmod__(self, other: object) -> tuple[Self, Self]:
        return other // self, other % self
