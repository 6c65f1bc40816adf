"""Combining types. None stands for a type of which nothing is known."""

from __future__ import annotations

from collections.abc import Callable
from typing import cast

from spoxlite._types.kinds import (
    Dim,
    Map,
    Optional,
    Sequence,
    Shape,
    Tensor,
    Type,
    is_product,
    tensor,
)


def innermost(typ: Type) -> Tensor:
    """The tensor type inside any containers."""
    while not isinstance(typ, Tensor):
        if isinstance(typ, Sequence | Optional):
            typ = typ.elem_type
        else:
            typ = typ.unwrap_map().value_type
    return typ


def shape_within(typ: Type | None) -> Shape | None:
    """The shape of the innermost tensor, if its rank is known."""
    return None if typ is None else innermost(typ).shape


def lacks_rank(typ: Type | None) -> bool:
    """Whether the type is unknown, or is a tensor of unknown rank."""
    return typ is None or (isinstance(typ, Tensor) and typ.shape is None)


def with_shape(typ: Type, shape: Shape | None) -> Type:
    """`typ` with another shape for its innermost tensor."""
    if isinstance(typ, Sequence | Optional):
        return type(typ)(with_shape(typ.elem_type, shape))
    if isinstance(typ, Map):
        return Map(typ.key_dtype, with_shape(typ.value_type, shape))
    return tensor(typ.unwrap_tensor().dtype, shape)


def map_dims(typ: Type, change: Callable[[Dim], Dim]) -> Type:
    """`typ` with each of its dimensions changed."""
    shape = innermost(typ).shape
    return typ if shape is None else with_shape(typ, tuple(map(change, shape)))


def visible(typ: Type | None) -> Type | None:
    """`typ` as it is shown and written: a dimension such as B * S becomes unknown."""
    if typ is None or not any(map(is_product, innermost(typ).shape or ())):
        return typ
    return map_dims(typ, lambda dim: None if is_product(dim) else dim)


def without_lengths(typ: Type | None) -> Type | None:
    """`typ` with its rank, and nothing more of its shape."""
    return None if typ is None else map_dims(typ, lambda dim: None)


def same_elements(a: Type | None, b: Type | None) -> bool:
    """Whether two types can be equal once their shapes are set aside."""
    return a is None or b is None or a == b or with_shape(a, None) == with_shape(b, None)


def dims_differ(a: Dim, b: Dim) -> bool:
    """Whether two dimensions are sure to be unequal."""
    return isinstance(a, int) and isinstance(b, int) and a != b


def may_be_single(shape: Shape | None) -> bool:
    """Whether a tensor of this shape can have exactly one element."""
    return not any(dims_differ(dim, 1) for dim in shape or ())


def compatible(a: Type | None, b: Type | None) -> bool:
    """Whether one value can have both types."""
    if a is None or b is None or a == b:
        return True
    if not same_elements(a, b):
        return False
    left, right = innermost(a).shape, innermost(b).shape
    if left is None or right is None:
        return True
    return len(left) == len(right) and not any(map(dims_differ, left, right))


def most_exact(a: Dim, b: Dim) -> Dim:
    """The better of two descriptions of one dimension: a number, else `a`'s name, else `b`'s."""
    return b if a is None or isinstance(b, int) else a


def narrow(
    a: Type | None, b: Type | None, pick: Callable[[Dim, Dim], Dim] = most_exact
) -> Type | None:
    """All that two compatible types say about one value."""
    if a is None or b is None or a == b:
        return a or b
    left, right = innermost(a).shape, innermost(b).shape
    if left is None:
        return b
    if right is None:
        return a
    return with_shape(a, tuple(map(pick, left, right)))


def widen(a: Type | None, b: Type | None) -> Type | None:
    """What holds for a value of either type. Both have the same elements."""
    if a is None or b is None:
        either = a or b
        return None if either is None else with_shape(either, None)
    return with_shape(a, common_shape(innermost(a).shape, innermost(b).shape))


def common_shape(a: Shape | None, b: Shape | None) -> Shape | None:
    """What two shapes agree on."""
    if a is None or b is None or len(a) != len(b):
        return None
    return tuple(left if left == right else None for left, right in zip(a, b, strict=True))


def static_shape(typ: Type | None) -> tuple[int, ...] | None:
    """The shape of a tensor type, if every dimension is a number."""
    if not isinstance(typ, Tensor) or typ.shape is None:
        return None
    for dim in typ.shape:
        if not isinstance(dim, int):
            return None
    return cast("tuple[int, ...]", typ.shape)
