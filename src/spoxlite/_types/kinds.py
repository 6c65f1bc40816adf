"""The four kinds of type: Tensor, Sequence, Optional and Map."""

from __future__ import annotations

import operator
from collections.abc import Hashable, Iterable
from typing import SupportsIndex, TypeAlias, TypeVar

import numpy.typing as npt

from spoxlite._types.dtypes import CODE_OF_DTYPE, STRING, DType, as_dtype, dtype_name
from spoxlite._types.shared import Shared
from spoxlite._types.text import checked_text, show
from spoxlite.errors import BadTypeError, BadValueError

Dim: TypeAlias = int | str | None
Shape: TypeAlias = tuple[Dim, ...]
PRODUCT_MARK = "\x01product "
"""What starts the name of a dimension that is a product of names. Users see it as unknown."""

_Kind = TypeVar("_Kind", bound="Type")


class Type(Shared):
    """The type of a Var. Types are compared and hashed by value."""

    __slots__ = ("_key",)
    _key: Hashable

    def __init__(self) -> None:
        self._key = ()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Type) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def _unwrap(self, kind: type[_Kind]) -> _Kind:
        if not isinstance(self, kind):
            raise BadTypeError(f"Expected a {kind.__name__} type, not {self}.")
        return self

    def unwrap_tensor(self) -> Tensor:
        """This type, which must be a Tensor."""
        return self._unwrap(Tensor)

    def unwrap_sequence(self) -> Sequence:
        """This type, which must be a Sequence."""
        return self._unwrap(Sequence)

    def unwrap_optional(self) -> Optional:
        """This type, which must be an Optional."""
        return self._unwrap(Optional)

    def unwrap_map(self) -> Map:
        """This type, which must be a Map."""
        return self._unwrap(Map)


def is_product(dim: Dim) -> bool:
    """Whether the dimension is a product of names, such as B * S, which users see as unknown."""
    return isinstance(dim, str) and dim.startswith(PRODUCT_MARK)


def key_of(typ: Type) -> Hashable:
    """A cache key that is equal for equal types, and is hashed without a call into Python."""
    return typ._key


def checked_type(typ: object, what: str) -> Type:
    """`typ`, if it is a Type. `what` names it in the error."""
    if not isinstance(typ, Tensor | Sequence | Optional | Map):
        raise BadTypeError(
            f"{what} must be a type, such as Tensor(np.float32, ('N',)), not {show(typ)}."
        )
    return typ


def _checked_dim(dim: object) -> Dim:
    dim = getattr(dim, "dimension", dim)  # np.shape gives a Var for a name.
    if dim is None:
        return None
    if isinstance(dim, str):
        return checked_text(dim, "A dimension's name", empty=True) or None
    if isinstance(dim, bool) or not isinstance(dim, SupportsIndex):
        raise BadTypeError(f"A dimension is an int, a name or None, not {show(dim)}.")
    size = operator.index(dim)
    if not 0 <= size < 2**63:
        raise BadValueError(f"A dimension cannot be {show(size)}. Use None for any length.")
    return size


class Tensor(Type):
    """A tensor. Each dimension is an int, a name or None; `shape=None` is any rank."""

    __slots__ = ("_dtype", "_shape")

    def __init__(
        self, dtype: npt.DTypeLike, shape: Iterable[Dim | SupportsIndex] | None = None
    ) -> None:
        if isinstance(shape, str | bytes | set) or not isinstance(shape, Iterable | None):
            raise BadTypeError(f"A shape is a tuple of dimensions or None, not {show(shape)}.")
        dims = None if shape is None else map(_checked_dim, shape)
        self._fill(as_dtype(dtype), dims)

    def _fill(self, dtype: DType, shape: Iterable[Dim] | None) -> None:
        self._dtype = dtype
        self._shape = None if shape is None else tuple(shape)
        self._key = (CODE_OF_DTYPE[dtype], self._shape)

    @property
    def dtype(self) -> DType:
        """The element type."""
        return self._dtype

    @property
    def shape(self) -> Shape | None:
        """The dimensions, or None if the rank is unknown."""
        return self._shape

    def __repr__(self) -> str:
        return f"Tensor(dtype={dtype_name(self._dtype)}, shape={self._shape})"

    def __str__(self) -> str:
        dims = ("...",) if self._shape is None else self._shape
        shown = ["[?]" if dim is None or is_product(dim) else f"[{dim}]" for dim in dims]
        return dtype_name(self._dtype) + "".join(shown)


def tensor(dtype: DType, shape: Iterable[Dim] | None) -> Tensor:
    """A Tensor from parts that need no check."""
    made = Tensor.__new__(Tensor)
    made._fill(dtype, shape)
    return made


class _Container(Type):
    __slots__ = ("_elem_type",)

    def __init__(self, elem_type: Type) -> None:
        self._elem_type = checked_type(elem_type, "elem_type")
        self._key = (type(self).__name__, elem_type._key)

    @property
    def elem_type(self) -> Type:
        """The type of what it holds."""
        return self._elem_type

    def __repr__(self) -> str:
        return f"{type(self).__name__}(elem_type={self._elem_type!r})"


class Sequence(_Container):
    """Any number of values of one type."""

    __slots__ = ()

    def __str__(self) -> str:
        return f"[{self._elem_type}]"


class Optional(_Container):
    """A value that may be absent."""

    __slots__ = ()

    def __str__(self) -> str:
        return f"{self._elem_type}?"


class Map(Type):
    """A mapping from strings or integers to values of one type."""

    __slots__ = ("_key_dtype", "_value_type")

    def __init__(self, key_dtype: npt.DTypeLike, value_type: Type) -> None:
        self._key_dtype = as_dtype(key_dtype)
        if self._key_dtype != STRING and self._key_dtype.kind not in "iu":
            raise BadTypeError(f"A Map's keys are strings or integers, not {self._key_dtype}.")
        self._value_type = checked_type(value_type, "value_type")
        self._key = ("Map", CODE_OF_DTYPE[self._key_dtype], value_type._key)

    @property
    def key_dtype(self) -> DType:
        """The dtype of the keys."""
        return self._key_dtype

    @property
    def value_type(self) -> Type:
        """The type of the values."""
        return self._value_type

    def __repr__(self) -> str:
        return f"Map(key_dtype={dtype_name(self._key_dtype)}, value_type={self._value_type!r})"

    def __str__(self) -> str:
        return f"{{{dtype_name(self._key_dtype)}: {self._value_type}}}"
