"""Binary search in constant, sorted numbers."""

from __future__ import annotations

import numpy as np

from spoxlite._arrays.picking import take, where
from spoxlite._arrays.workarounds import rounded, widened, with_two_lines
from spoxlite._graph.nodes import Value
from spoxlite._making.context import emit
from spoxlite._payloads.tensors import TensorData, held
from spoxlite._types.dtypes import BOOL, FLOAT32, FLOAT64, FLOATS, INT64, Array, DType
from spoxlite._types.kinds import Tensor
from spoxlite._types.text import show
from spoxlite.errors import BadTypeError, BadValueError


def count_passed(edges: TensorData, x: Value, side: str) -> Value:
    """`np.searchsorted`."""
    dtype = _compared_as(edges.dtype, fit_for_search(x).dtype)
    array = edges.array().astype(dtype, copy=False)
    # Only where it is needed, since `widened` takes a later opset than a Cast.
    is_wide = x.dtype == np.uint32 or (array < -(2**31)).any() or (array >= 2**31).any()
    x = (widened if is_wide else emit.cast)(rounded(x), dtype)
    numbers = array[: np.count_nonzero(array == array)]
    last = _last_passed(emit.weight(held(numbers)), x, -1, len(numbers), side)
    count = emit("Add", last, 1)
    if side == "right" and len(numbers) < len(array):
        count = emit("Where", emit("Equal", x, x), count, len(array))
    return count


def interpolated(x: Value, xp: TensorData, fp: TensorData) -> Value:
    """`np.interp`."""
    x = emit.cast(rounded(fit_for_search(x)), FLOAT64)
    xs, ys = with_two_lines(xp.array(), fp.array())
    if len(xs) == 1:
        return emit("Expand", ys[0], emit("Shape", x))
    stored_xs, stored_ys = emit.weight(held(xs)), emit.weight(held(ys))
    lower = _last_passed(stored_xs, x, 0, len(xs) - 1, "right")
    upper = emit("Add", lower, 1)
    y = on_lines(x, stored_xs, stored_ys, lower, upper, may_give_nan=_may_give_nan(xs, ys))
    return emit("Where", emit("GreaterOrEqual", x, xs[-1]), ys[-1], y)


def on_lines(
    x: Value, xs: Value, ys: Value, lower: Value, upper: Value, *, may_give_nan: bool
) -> Value:
    """The height at `x` of the line between two points, or before it that of the `lower` one."""
    x0, x1 = (take(xs, end) for end in (lower, upper))
    y0, y1 = (take(ys, end) for end in (lower, upper))
    slope = emit("Div", emit("Sub", y1, y0), emit("Sub", x1, x0))

    def along_from(start: Value, height: Value) -> Value:
        return emit("Add", emit("Mul", slope, emit("Sub", x, start)), height)

    y = along_from(x0, y0)
    if may_give_nan:
        # NumPy then goes from the other end, and if that fails too, keeps a level line level.
        y = where(emit("Equal", y, y), y, along_from(x1, y1))
        is_level = emit("And", emit("Equal", y0, y1), emit("Equal", x, x))
        y = emit("Where", is_level, emit("Where", emit("Equal", y, y), y, y0), y)
    return emit("Where", emit("LessOrEqual", x, x0), y0, y)


def _may_give_nan(xs: Array, ys: Array) -> bool:
    """Whether a line between two points has an infinity in it, or overflows to one."""
    with np.errstate(all="ignore"):
        widths = np.diff(xs)
        slopes = (np.diff(ys) / widths)[widths != 0]
    return not (np.isfinite(widths).all() and np.isfinite(slopes).all())


def _last_passed(edges: Value, x: Value, start: int, stop: int, side: str) -> Value:
    """The last position before `stop` whose edge comes before `x`, or else `start`."""
    position, candidates = emit.constant(start), stop - start
    if candidates == 1:
        return emit("Expand", position, emit("Shape", x))
    # NaN fails either test, and so passes every edge.
    stops_short = "LessOrEqual" if side == "left" else "Less"
    while candidates > 1:
        probe = emit("Add", position, candidates // 2)
        position = emit("Where", emit(stops_short, x, take(edges, probe)), position, probe)
        candidates -= candidates // 2
    return position


def is_real(dtype: DType) -> bool:
    """Whether its numbers can be searched."""
    return dtype.kind in "biu" or (dtype in FLOATS and dtype.itemsize > 1)


def fit_for_search(value: Value) -> Value:
    """The value, which must hold real numbers."""
    if not isinstance(value.type, Tensor) or not is_real(value.dtype):
        raise BadTypeError(f"x must be a tensor of numbers, not {value.type or 'of unknown type'}.")
    return value


def checked_order(name: str, array: Array) -> Array:
    """The array, which must be sorted."""
    before, after = array[:-1], array[1:]
    is_in_order = (before <= after) | (after != after)
    if not is_in_order.all():
        at = int(is_in_order.argmin())
        raise BadValueError(
            f"{name} must be sorted, but {name}[{at}] is {show(array[at])} "
            f"and {name}[{at + 1}] is {show(array[at + 1])}."
        )
    return array


def _compared_as(a: DType, b: DType) -> DType:
    """A dtype that runtimes have comparisons for, and that orders as NumPy's choice does."""
    common = np.promote_types(*(FLOAT32 if d in FLOATS and d.itemsize < 4 else d for d in (a, b)))
    return INT64 if common == BOOL or (common.kind in "iu" and common != np.uint64) else common


def check_side(side: str) -> None:
    """Refuse what is no side of `searchsorted`."""
    if side not in ("left", "right"):
        raise BadValueError(f"side must be 'left' or 'right', not {show(side)}.")


def check_points(xs: Array, ys: Array) -> None:
    """Refuse what `interp` cannot draw lines through."""
    checked_order("xp", xs)
    if len(xs) != len(ys) or not len(xs):
        raise BadValueError(f"xp has {len(xs)} entries and fp {len(ys)}. Give a point or more.")
    if np.isnan(xs[-1]):
        raise BadValueError(f"xp[{np.isnan(xs).argmax()}] is NaN, which is no place for a point.")
