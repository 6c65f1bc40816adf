# mypy: disable-error-code="empty-body"
"""An array's methods. Each is declared for editors, and is the function of the same name."""

from __future__ import annotations

from collections.abc import Callable
from collections.abc import Sequence as Seq
from functools import wraps
from typing import Any, Literal, Self, SupportsIndex, TypeAlias, TypeVar, cast

import numpy.typing as npt

from spoxlite._arrays.axes import Axes
from spoxlite._arrays.syntax import Operators

_Method = TypeVar("_Method", bound=Callable[..., Any])
_DType: TypeAlias = npt.DTypeLike | None
_Axis: TypeAlias = SupportsIndex | None
_Dim: TypeAlias = "SupportsIndex | str | ArrayMethods | None"


def _as_function(declared: _Method) -> _Method:
    @wraps(declared)
    def method(self: ArrayMethods, *args: object, **options: object) -> object:
        return self._call(declared.__name__, (self, *args), options)

    return cast(_Method, method)


class ArrayMethods(Operators):
    """The part of `Var` that NumPy's arrays have too."""

    __slots__ = ()

    def _call(self, name: str, args: Any, options: dict[str, Any]) -> Any:
        raise NotImplementedError

    @_as_function
    def sum(
        self,
        axis: Axes = None,
        dtype: _DType = None,
        *,
        keepdims: bool = False,
        initial: object = None,
    ) -> Self:
        """The sum along `axis`, or of all entries. Bools and small integers add up as 64 bits."""

    @_as_function
    def prod(
        self,
        axis: Axes = None,
        dtype: _DType = None,
        *,
        keepdims: bool = False,
        initial: object = None,
    ) -> Self:
        """The product along `axis`, or of all entries."""

    @_as_function
    def mean(self, axis: Axes = None, dtype: _DType = None, *, keepdims: bool = False) -> Self:
        """The mean along `axis`, or of all entries. That of no entries is NaN."""

    @_as_function
    def var(
        self, axis: Axes = None, dtype: _DType = None, *, ddof: float = 0, keepdims: bool = False
    ) -> Self:
        """The variance along `axis`, divided by the count less `ddof`."""

    @_as_function
    def std(
        self, axis: Axes = None, dtype: _DType = None, *, ddof: float = 0, keepdims: bool = False
    ) -> Self:
        """The standard deviation, which is the root of `var`."""

    @_as_function
    def min(self, axis: Axes = None, *, keepdims: bool = False, initial: object = None) -> Self:
        """The smallest entry along `axis`, or NaN if there is one."""

    @_as_function
    def max(self, axis: Axes = None, *, keepdims: bool = False, initial: object = None) -> Self:
        """The largest entry along `axis`, or NaN if there is one."""

    @_as_function
    def argmin(self, axis: _Axis = None, *, keepdims: bool = False) -> Self:
        """Where the first smallest entry or the first NaN is, along `axis` or in the flat Var."""

    @_as_function
    def argmax(self, axis: _Axis = None, *, keepdims: bool = False) -> Self:
        """Where the first largest entry or the first NaN is, along `axis` or in the flat Var."""

    @_as_function
    def any(self, axis: Axes = None, *, keepdims: bool = False) -> Self:
        """Whether an entry along `axis` is not zero."""

    @_as_function
    def all(self, axis: Axes = None, *, keepdims: bool = False) -> Self:
        """Whether no entry along `axis` is zero."""

    @_as_function
    def cumsum(self, axis: _Axis = None, dtype: _DType = None) -> Self:
        """The running sum along `axis`, or of the flat Var."""

    @_as_function
    def cumprod(self, axis: _Axis = None, dtype: _DType = None) -> Self:
        """The running product along `axis`, or of the flat Var."""

    @_as_function
    def clip(self, min: object = None, max: object = None) -> Self:
        """The entries, kept between two bounds. None is no bound."""

    @_as_function
    def round(self, decimals: int = 0) -> Self:
        """The entries rounded to `decimals` places, with halves to the even side."""

    @_as_function
    def dot(self, b: object) -> Self:
        """The sums of products over the last axis, and the last but one of `b`."""

    @_as_function
    def ravel(self, order: Literal["C", "F"] = "C") -> Self:
        """All entries on one axis."""

    @_as_function
    def copy(self) -> Self:
        """The same entries."""

    @_as_function
    def squeeze(self, axis: Axes = None) -> Self:
        """Without `axis`, or without all axes whose length is fixed at 1."""

    @_as_function
    def swapaxes(self, axis1: SupportsIndex, axis2: SupportsIndex) -> Self:
        """With two axes in each other's place."""

    @_as_function
    def repeat(self, repeats: object, axis: _Axis = None) -> Self:
        """Each entry `repeats` times over, along `axis` or in the flat Var."""

    @_as_function
    def take(
        self,
        indices: object,
        axis: _Axis = None,
        *,
        mode: Literal["raise", "wrap", "clip"] = "raise",
    ) -> Self:
        """The entries at `indices`, along `axis` or in the flat Var."""

    @_as_function
    def argsort(
        self, axis: _Axis = -1, kind: str | None = None, *, stable: bool | None = None
    ) -> Self:
        """The positions that would sort `axis`. Ties keep their order, and NaN comes last."""

    @_as_function
    def searchsorted(
        self, v: object, side: Literal["left", "right"] = "left", sorter: object = None
    ) -> Self:
        """Where each entry of `v` would go in this sorted vector."""

    @_as_function
    def nonzero(self) -> tuple[Self, ...]:
        """For each axis, the positions of the entries that are not zero."""

    def flatten(self, order: Literal["C", "F"] = "C") -> Self:
        """All entries on one axis."""
        return cast(Self, self._call("ravel", (self,), {"order": order}))

    def reshape(self, *shape: _Dim | Seq[_Dim], order: Literal["C", "F"] = "C") -> Self:
        """The entries in another shape, which may have -1, scalar Vars and this Var's names."""
        given = shape[0] if len(shape) == 1 else shape
        return cast(Self, self._call("reshape", (self, given), {"order": order}))

    def transpose(self, *axes: Axes) -> Self:
        """With the axes in this order, or else reversed."""
        given = axes[0] if len(axes) == 1 else axes or None
        return cast(Self, self._call("transpose", (self, given), {}))
