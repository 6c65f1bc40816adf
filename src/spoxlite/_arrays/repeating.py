"""The functions that make a tensor longer from its own entries."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from spoxlite._arrays.axes import (
    Length,
    at,
    checked_length,
    expanded,
    flat_unless,
    is_several,
    length,
    lengths,
    listed,
    positions,
    reshaped,
    shape_from,
    unsqueezed,
    vector,
    with_rank,
)
from spoxlite._arrays.kernels import carried
from spoxlite._arrays.searching import searchsorted
from spoxlite._arrays.sums import cumsum, sum_
from spoxlite._arrays.terms import Term, compute, has_terms, node, recipe, term
from spoxlite._types.dtypes import FLOAT32, INT64
from spoxlite._types.text import show
from spoxlite.errors import BadValueError


def _counts(given: list[Length], name: str) -> list[Length]:
    if any(isinstance(count, int) and count < 0 for count in given):
        raise BadValueError(f"{name} cannot be negative.")
    return given


@recipe("tile")
def tile(A: object, reps: object) -> Term:
    x = term(A)
    counts = _counts(shape_from(reps), "reps")
    x = with_rank(x, len(counts))
    if not x.ndim:
        return x
    # onnxruntime 1.32 has no Tile for float16.
    wide = x.astype(FLOAT32) if x.dtype == np.float16 else x
    return node("Tile", wide, vector([1] * (x.ndim - len(counts)) + counts)).astype(x.dtype)


@recipe("repeat")
def repeat(a: object, repeats: Any, axis: int | None = None) -> Term:
    x, axis = flat_unless(term(a), axis)
    if is_several(repeats) and has_terms(repeats):
        counts = expanded(term(repeats, INT64), [length(x, axis)])
        return x[at(axis, searchsorted(cumsum(counts), positions(sum_(counts)), "right"))]
    if len(given := _counts(shape_from(repeats), "repeats")) != 1:
        # The Reshape fails unless there is a count for each entry.
        x = reshaped(x, [*lengths(x)[:axis], len(given), *lengths(x)[axis + 1 :]])
        return x[at(axis, np.repeat(np.arange(len(given)), np.array(given, INT64)))]
    (count,) = given
    copies = expanded(unsqueezed(x, [axis + 1]), [count, *[1] * (x.ndim - axis - 1)])
    shape = lengths(x)
    shape[axis] *= count
    return reshaped(copies, shape)


def _bounced(place: Term, period: Length, last: Length) -> Term:
    turned = place % period
    return compute(np.minimum, turned, last - turned)


# Where each mode reads, for a place that may lie outside an axis of n entries. Pad has no
# mode "symmetric", and its other modes cannot go round an axis twice.
_SOURCES: dict[str, Callable[[Term, Length], Term]] = {
    "edge": lambda place, n: compute(np.minimum, compute(np.maximum, place, 0), n - 1),
    "wrap": lambda place, n: place % n,
    "reflect": lambda place, n: _bounced(place, 2 * n - 2, 2 * n - 2),
    "symmetric": lambda place, n: _bounced(place, 2 * n, 2 * n - 1),
}


def _for_each_side(given: Any, rank: int, name: str) -> list[list[Any]]:
    """A pair for each axis, from one entry, one pair or a pair for each."""
    rows = listed(given)
    pairs = [listed(row) for row in rows] if rows and is_several(rows[0]) else [rows]
    if len(pairs) not in (1, rank) or any(len(pair) not in (1, 2) for pair in pairs):
        raise BadValueError(f"{name} is one entry, one pair, or a pair for each of {rank} axes.")
    return [[pair[0], pair[-1]] for pair in (pairs * rank)[:rank]]


@recipe("pad")
def pad(
    array: object, pad_width: object, mode: str = "constant", *, constant_values: object = None
) -> Term:
    x = term(array)
    widths = [
        _counts([checked_length(width, "pad_width") for width in pair], "pad_width")
        for pair in _for_each_side(pad_width, x.ndim, "pad_width")
    ]
    if mode == "constant":
        return _with_borders(x, widths, 0 if constant_values is None else constant_values)
    if mode not in _SOURCES or constant_values is not None:
        raise BadValueError(
            f"mode is 'constant', or without constant_values one of {', '.join(_SOURCES)}. "
            f"It cannot be {show(mode)}."
        )
    for axis, (before, after) in enumerate(widths):
        if has_terms([before, after]) or before or after:
            count = length(x, axis)
            x = x[at(axis, _SOURCES[mode](positions(before + count + after) - before, count))]
    return x


def _with_borders(x: Term, widths: list[list[Length]], fill: object) -> Term:
    def padded(x: Term, pads: list[Length], entry: object) -> Term:
        border = term(entry).astype(x.dtype)
        result = node("Pad", carried("Pad", x), vector(pads), carried("Pad", border))
        return result.astype(x.dtype)

    pads = [pair[side] for side in (0, 1) for pair in widths]
    if not is_several(fill):
        return padded(x, pads, fill) if pads else x
    for axis, entries in enumerate(_for_each_side(fill, x.ndim, "constant_values")):
        for place, entry in zip((axis, axis + x.ndim), entries, strict=True):
            x = padded(x, [width if each == place else 0 for each, width in enumerate(pads)], entry)
    return x
