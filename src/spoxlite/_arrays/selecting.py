"""NumPy's indexing by one array of positions or one mask, on top of its basic indexing."""

from __future__ import annotations

from collections.abc import Sequence as Seq
from types import EllipsisType

from spoxlite._arrays.advice import ONE_ARRAY_INDEX
from spoxlite._arrays.indexing import index
from spoxlite._arrays.picking import gather_loses_strings
from spoxlite._graph.nodes import Value
from spoxlite._inference.literals import natural_dtype
from spoxlite._inference.mixed import MixedList
from spoxlite._making.context import emit
from spoxlite._making.expressions import expressed
from spoxlite._types.algebra import dims_differ, shape_within
from spoxlite._types.dtypes import BOOL, INT64
from spoxlite._types.kinds import Tensor
from spoxlite.errors import BadIndexError, BadTypeError


def select(x: Value, key: Seq[object]) -> Value:
    """`x[*key]`, for any key."""
    return expressed(selected, x, *key)


def selected(x: Value, *key: object) -> Value:
    """The nodes of `x[*key]`."""
    places = [place for place, part in enumerate(key) if _is_array(part)]
    if not places:
        return index(x, key)
    if len(places) > 1:
        raise BadTypeError(ONE_ARRAY_INDEX)
    (place,) = places
    selector = _as_selector(key[place])
    is_mask = selector.dtype == BOOL
    taken = _rank(selector, "a mask") if is_mask else 1
    x = index(x, [*key[:place], *[slice(None)] * taken, *key[place + 1 :]])

    if any(isinstance(part, EllipsisType) for part in key[:place]):
        axis = -taken - sum(map(_gives_an_axis, key[place + 1 :]))
    else:
        axis = sum(map(_gives_an_axis, key[:place]))
    result = _masked(x, selector, axis, taken) if is_mask else _gathered(x, selector, axis)

    # NumPy counts ints among the arrays, and puts the new axes first if those stand apart.
    picks = [i for i, part in enumerate(key) if not _gives_an_axis(part) and part is not Ellipsis]
    if picks[-1] - picks[0] < len(picks):
        return result
    first = axis % _rank(x, "the tensor")
    count = 1 if is_mask else _rank(selector, "the index")
    return _moved(result, range(first, first + count), to_front=True)


def _is_array(part: object) -> bool:
    if isinstance(part, Value):
        return shape_within(part.info.believed.type) != ()
    return isinstance(part, list | tuple | range | MixedList) or getattr(part, "ndim", 0) > 0


def _gives_an_axis(part: object) -> bool:
    return part is None or isinstance(part, slice)


def _as_selector(part: object) -> Value:
    if not isinstance(part, Value):
        part = emit.constant(part, natural_dtype(part, "the index") or INT64, "the index")
    if not isinstance(part.type, Tensor) or part.dtype.kind not in "biu":
        raise BadTypeError(f"An index holds integers or bools, and is not {part.type}.")
    return part if part.dtype == BOOL else emit.cast(part, INT64)


def _rank(value: Value, what: str) -> int:
    shape = shape_within(value.info.believed.type)
    if shape is None:
        raise BadTypeError(f"This index needs the rank of {what}. `assume` can state it.")
    return len(shape)


def _moved(x: Value, axes: range, *, to_front: bool) -> Value:
    others = [axis for axis in range(_rank(x, "the tensor")) if axis not in axes]
    order = [*axes, *others] if to_front else [*others, *axes]
    return x if order == sorted(order) else emit("Transpose", x, perm=order)


def _gathered(x: Value, positions: Value, axis: int) -> Value:
    if not gather_loses_strings(x, axis):
        return emit("Gather", x, positions, axis=axis)
    rank = _rank(x, "the tensor")
    axis %= rank
    gathered = emit("Gather", _moved(x, range(axis, axis + 1), to_front=False), positions, axis=-1)
    return _moved(gathered, range(axis, rank - 1), to_front=False)


def _masked(x: Value, mask: Value, axis: int, taken: int) -> Value:
    # The end of a slice that counts from the back cannot be 0.
    end = (axis + taken) or None
    covered, own = (shape_within(x.type) or ())[axis:end], shape_within(mask.type) or (None,)
    if any(map(dims_differ, covered, own)):
        raise BadIndexError(f"The mask {mask.type} does not fit those axes of {x.type}.")
    if taken > 1 or covered != own or None in own:
        # Compress would pass over a mask of the wrong length, and this Reshape fails on one.
        lengths = emit("Shape", x)
        parts = [index(lengths, [slice(axis)]), emit("Unsqueeze", emit("Size", mask), [0])]
        parts += [] if end is None else [index(lengths, [slice(end, None)])]
        x = emit("Reshape", x, emit("Concat", *parts, axis=0), allowzero=1)
        mask = emit("Reshape", mask, [-1])
    return emit("Compress", x, mask, axis=axis if axis >= 0 else axis + taken - 1)
