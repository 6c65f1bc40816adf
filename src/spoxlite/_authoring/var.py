"""Var: a user's handle on one value of a graph."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from collections.abc import Sequence as Seq
from typing import Any, NoReturn, TypeAlias

import numpy as np
import numpy.typing as npt

from spoxlite import settings
from spoxlite._authoring import arithmetic
from spoxlite._authoring.indexing import index
from spoxlite._graph.nodes import Node, Value
from spoxlite._graph.pickling import prelude
from spoxlite._inference.values import value_of
from spoxlite._types.dtypes import DType
from spoxlite._types.kinds import Map, Optional, Sequence, Shape, Tensor, Type
from spoxlite._types.shared import Shared
from spoxlite._types.text import shorten, show
from spoxlite.errors import BadTypeError


def _binary(ufunc: np.ufunc, *, reflected: bool = False) -> Callable[[Var, VarLike], Var]:
    def method(self: Var, other: VarLike) -> Var:
        operands = (self._value, unwrap(other))
        return Var(arithmetic.apply_ufunc(ufunc, *(operands[::-1] if reflected else operands)))

    return method


def _unary(ufunc: np.ufunc) -> Callable[[Var], Var]:
    return lambda self: Var(arithmetic.apply_ufunc(ufunc, self._value))


class Var(Shared):
    """A value in a graph. It never changes, and is compared and hashed by identity.

    Get one from `argument`, `initializer` or an operator. Python's arithmetic,
    comparisons and indexing work as they do on a NumPy array, except `==`.
    """

    __slots__ = ("__weakref__", "_value")

    # NumPy and pandas then leave `array + var` to `__radd__`.
    __array_ufunc__ = None
    __pandas_priority__ = 5000

    def __init__(self, value: Value) -> None:
        self._value = value

    @property
    def type(self) -> Type | None:
        """What is known of the value's type, or None if nothing is."""
        return self._value.info.type

    def unwrap_type(self) -> Type:
        """The type, which must be known."""
        if self.type is None:
            raise BadTypeError("The type of this Var is unknown. `assume` can state it.")
        return self.type

    def unwrap_tensor(self) -> Tensor:
        """The type, which must be a Tensor."""
        return self.unwrap_type().unwrap_tensor()

    def unwrap_sequence(self) -> Sequence:
        """The type, which must be a Sequence."""
        return self.unwrap_type().unwrap_sequence()

    def unwrap_optional(self) -> Optional:
        """The type, which must be an Optional."""
        return self.unwrap_type().unwrap_optional()

    def unwrap_map(self) -> Map:
        """The type, which must be a Map."""
        return self.unwrap_type().unwrap_map()

    @property
    def dtype(self) -> DType:
        """The dtype of a tensor."""
        return self.unwrap_tensor().dtype

    @property
    def shape(self) -> Shape | None:
        """The shape of a tensor, or None if its rank is unknown."""
        return self.unwrap_tensor().shape

    @property
    def value(self) -> Any:
        """The read-only constant value, computed on first use, or None if it is unknown."""
        return value_of(self._value, settings._BACKEND.get())

    def __repr__(self) -> str:
        return f"<Var from {self._value.node.op.name} of {shorten(str(self.type or '?'), 200)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (prelude(self._value), self._value)

    def __bool__(self) -> NoReturn:
        raise BadTypeError(
            "A Var has no truth value while the graph is being written. "
            "Use op.if_ to branch, or op.where to choose elementwise."
        )

    def __iter__(self) -> NoReturn:
        raise BadTypeError("A Var cannot be iterated. Index it, or use op.split or op.scan.")

    def __array__(self, *args: object, **kwargs: object) -> NoReturn:
        raise BadTypeError("A Var is not data. Use its .value, or an operator such as op.concat.")

    def __getitem__(self, key: Any) -> Var:
        parts = key if isinstance(key, tuple) else (key,)
        return Var(index(self._value, [_unwrap_index(part) for part in parts]))

    __add__, __radd__ = _binary(np.add), _binary(np.add, reflected=True)
    __sub__, __rsub__ = _binary(np.subtract), _binary(np.subtract, reflected=True)
    __mul__, __rmul__ = _binary(np.multiply), _binary(np.multiply, reflected=True)
    __truediv__, __rtruediv__ = _binary(np.divide), _binary(np.divide, reflected=True)
    __floordiv__ = _binary(np.floor_divide)
    __rfloordiv__ = _binary(np.floor_divide, reflected=True)
    __mod__, __rmod__ = _binary(np.remainder), _binary(np.remainder, reflected=True)
    __pow__, __rpow__ = _binary(np.power), _binary(np.power, reflected=True)
    __matmul__, __rmatmul__ = _binary(np.matmul), _binary(np.matmul, reflected=True)
    __and__, __rand__ = _binary(np.bitwise_and), _binary(np.bitwise_and, reflected=True)
    __or__, __ror__ = _binary(np.bitwise_or), _binary(np.bitwise_or, reflected=True)
    __xor__, __rxor__ = _binary(np.bitwise_xor), _binary(np.bitwise_xor, reflected=True)
    __lt__, __le__ = _binary(np.less), _binary(np.less_equal)
    __gt__, __ge__ = _binary(np.greater), _binary(np.greater_equal)
    __neg__, __pos__ = _unary(np.negative), _unary(np.positive)
    __abs__, __invert__ = _unary(np.absolute), _unary(np.invert)


VarLike: TypeAlias = "Var | npt.ArrayLike | Seq[Any]"
"""A Var, or a scalar, list or array that becomes a constant."""


def _restore(prelude: object, value: Value) -> Var:
    return Var(value)


def unwrap(operand: Any) -> Any:
    """A Var's Value. Anything else is a literal, and stays as it is."""
    return operand._value if isinstance(operand, Var) else operand


def _unwrap_index(part: Any) -> Any:
    if isinstance(part, slice):
        return slice(unwrap(part.start), unwrap(part.stop), unwrap(part.step))
    return unwrap(part)


def checked_value(var: object, what: str) -> Value:
    if not isinstance(var, Var):
        raise BadTypeError(f"{what} must be a Var, not {show(var)}.")
    return var._value


def checked_values(variables: object, what: str) -> list[Value]:
    """The Values of an ordered iterable of Vars."""
    if isinstance(variables, Var | str | set | dict) or not isinstance(variables, Iterable):
        shown = "one Var" if isinstance(variables, Var) else show(variables)
        raise BadTypeError(f"{what} must be a list of Vars, not {shown}.")
    return [checked_value(var, f"{what}: entry {i}") for i, var in enumerate(variables)]


def outputs_of(node: Node) -> tuple[Var, ...]:
    return tuple([Var(Value(node, position, info)) for position, info in enumerate(node.outputs)])
