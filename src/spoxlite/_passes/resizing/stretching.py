"""An operand that has an old length where another operand now moves.

Exporters fold masks, initial states and class tokens into constants of the batch's shape. Such a
constant follows where it is used, so one that several nodes share may follow in several ways.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NoReturn, TypeAlias

import numpy as np

from spoxlite._graph.calls import Call
from spoxlite._graph.nodes import Value
from spoxlite._inference.slicing import bounds_by_axis
from spoxlite._ops.operators import ARGUMENT
from spoxlite._passes.resizing.moving_axes import Axis, dims_of
from spoxlite._passes.resizing.sites import Site
from spoxlite._runtime.values import value_of
from spoxlite._types.dtypes import Array
from spoxlite._types.kinds import Dim
from spoxlite.settings import ValuePropBackend

Wanted: TypeAlias = Mapping[int, Axis]
"""By position, the moving axes that a value must have in place of fixed ones."""

# Two entries in a row are no evidence of a rule.
_SHORTEST_PATTERN = 3


def stretched(site: Site, value: Value, wanted: Wanted, *, broadcasts: bool) -> Value:
    """The value with these axes. If its user `broadcasts`, a length of 1 serves for any."""
    if broadcasts:
        wanted = {at: axis for at, axis in wanted.items() if dims_of(value)[at] != 1}
    if not wanted:
        return value
    if any(dims_of(value)[at] != axis.old for at, axis in wanted.items()):
        _refuse(site, value, wanted)
    shared = site.attempt.shared if site.node.region is None else {}
    key = value.identity, tuple(wanted.items()), broadcasts
    if key not in shared:
        shared[key] = _stretched(site, value, wanted, broadcasts)
    return shared[key]


def _stretched(site: Site, value: Value, wanted: Wanted, broadcasts: bool) -> Value:
    if all(mark.length.old == 1 for axis in wanted.values() for mark in axis.marks):
        return _repeated(site, value, wanted)
    array = value_of(value, ValuePropBackend.REFERENCE)
    if not isinstance(array, np.ndarray):
        core = _without_repeats(site, value, wanted) or _refuse(site, value, wanted)
        return core if broadcasts else _expanded(site, core, wanted)

    even = {at: axis for at, axis in wanted.items() if _is_even(array, at)}
    uneven = {at: axis for at, axis in wanted.items() if at not in even}
    for at in even:
        array = array.take([0], at)
    if not uneven:
        made = site.emit.constant(array)
    elif (period := _one_period(array, uneven)) is not None:
        made = _repeated(site, site.emit.constant(period), uneven)
    else:
        grown = _counting(site, array, uneven) or _triangular(site, array, uneven)
        grown = grown or _from_its_operands(site, value, wanted) or _refuse(site, value, uneven)
        made = _named(site, grown, uneven)
    return made if broadcasts else _expanded(site, made, even)


def _refuse(site: Site, value: Value, wanted: Wanted) -> NoReturn:
    axis = next(iter(wanted.values()))
    what = repr(value.given_name) if value.given_name else f"the result of {value.node}"
    advice = "Give it a new shape too." if value.node.op is ARGUMENT else "Substitute it first."
    site.refuse(f"reads {what}, {value.believed.type}, which cannot follow {axis}. {advice}")


def _named(site: Site, value: Value, wanted: Wanted) -> Value:
    dims = [
        site.axes.name(wanted[at]) if at in wanted else d for at, d in enumerate(dims_of(value))
    ]
    return site.with_dims(value, tuple(dims))


# Values that are the same all along a length


def _is_even(array: Array, axis: int) -> bool:
    first = np.broadcast_to(array.take([0], axis), array.shape) if array.size else None
    return first is not None and _are_same(first, array)


def _are_same(a: Array, b: Array) -> bool:
    return np.array_equal(a, b) if a.dtype.kind in "OTU" else a.tobytes() == b.tobytes()


def _factors(axis: Axis) -> list[int | Axis]:
    """The axis of a batch of 2 between 3 and 4 is [3, batch, 4]."""
    factors: list[int | Axis] = []
    done = 1
    for length, outer in axis.marks:
        assert isinstance(outer, int)
        factors += [outer // done, Axis.of(length)]
        done = outer * length.old
    assert isinstance(axis.old, int)
    return [*factors, axis.old // done]


def _one_period(array: Array, wanted: Wanted) -> Array | None:
    """The array for lengths of 1, if it only repeats that: a bias for each head in each row."""
    for at, axis in wanted.items():
        factors, before, after = _factors(axis), array.shape[:at], array.shape[at + 1 :]
        old = [each.marks[0].length.old if isinstance(each, Axis) else each for each in factors]
        array = array.reshape(*before, *old, *after)
        for inner in range(at + 1, at + len(factors), 2):
            if not _is_even(array, inner):
                return None
            array = array.take([0], inner)
        array = array.reshape(*before, -1, *after)
    return array


def _expanded(site: Site, value: Value, wanted: Wanted) -> Value:
    """From a length of 1 at each of these axes."""
    if not wanted:
        return value
    lengths = [site.length(wanted[at]) if at in wanted else 1 for at in range(len(dims_of(value)))]
    return _named(site, site.emit("Expand", value, site.vector(lengths)), wanted)


def _repeated(site: Site, value: Value, wanted: Wanted) -> Value:
    """From a value in which each changing length is 1."""
    if all(dims_of(value)[at] == 1 for at in wanted):
        return _expanded(site, value, wanted)
    apart: list[Dim | Axis] = []
    for at, dim in enumerate(dims_of(value)):
        apart += _factors(wanted[at]) if at in wanted else [dim]
    ones = [1 if isinstance(each, Axis) else site.length(each) for each in apart]
    lengths = [site.length(each) if isinstance(each, Axis) else 1 for each in apart]
    # Reshape would read the length of an empty batch as "keep", so -1 is better where it serves.
    merged = [
        -1 if wanted.keys() == {at} else site.length(wanted.get(at, dim))
        for at, dim in enumerate(dims_of(value))
    ]
    spread = site.emit(
        "Expand", site.emit("Reshape", value, site.vector(ones)), site.vector(lengths)
    )
    dims = [
        site.axes.name(wanted[at]) if at in wanted else d for at, d in enumerate(dims_of(value))
    ]
    return site.with_dims(site.emit("Reshape", spread, site.vector(merged)), tuple(dims))


def _without_repeats(site: Site, value: Value, wanted: Wanted) -> Value | None:
    """One entry along these axes, if Expand or Tile made all the others from it."""
    node = value.node
    if not (node.op.is_a("Expand") or node.op.is_a("Tile")) or site.axes.of(node.inputs[0]):
        return None
    own, rank = Call.of(node).shape(0), len(dims_of(value))
    if own is None or any(((1,) * (rank - len(own)) + own)[at] != 1 for at in wanted):
        return None
    return site.emit("Slice", value, [0] * len(wanted), [1] * len(wanted), list(wanted))


# Values that depend on the position


def _positions(site: Site, axis: Axis, at: int, rank: int) -> Value:
    """0, 1, 2 and so on, along one axis of a tensor of this rank."""
    emit = site.emit
    counted = emit("Range", 0, emit("Squeeze", site.length(axis), [0]), 1)
    others = [each for each in range(rank) if each != at]
    return emit("Unsqueeze", counted, others) if others else counted


def _is_long(axis: Axis) -> bool:
    return axis.is_plain and axis.marks[0].length.old >= _SHORTEST_PATTERN


def _counting(site: Site, array: Array, wanted: Wanted) -> Value | None:
    """Position ids, which count up from some integer."""
    (at, axis), *others = wanted.items()
    if others or not _is_long(axis) or array.dtype.kind != "i" or array.size != axis.old:
        return None
    if (np.diff(array.ravel()) != 1).any():
        return None
    counted, first = _positions(site, axis, at, array.ndim), array.item(0)
    return site.emit.cast(site.emit("Add", counted, first) if first else counted, array.dtype)


def _triangular(site: Site, array: Array, wanted: Wanted) -> Value | None:
    """A causal mask: one value above the diagonal, one on it, and one below."""
    if len(wanted) != 2:
        return None
    (down, axis), (across, other) = sorted(wanted.items())
    length = array.shape[down]
    if axis != other or not _is_long(axis) or array.size != length**2:
        return None
    square, counted = array.reshape(length, length), np.arange(length)
    three = square[[0, 0, 1], [1, 0, 0]]
    if not _are_same(three[np.sign(counted[:, None] - counted) + 1], square):
        return None
    emit = site.emit
    row, column = (_positions(site, axis, at, array.ndim) for at in (down, across))
    return emit(
        "Gather", emit.constant(three), emit("Add", emit("Sign", emit("Sub", row, column)), 1)
    )


def _from_its_operands(site: Site, value: Value, wanted: Wanted) -> Value | None:
    """Position embeddings, where the graph still has the table that they come from."""
    node, call = value.node, Call.of(value.node)
    operands = list(filter(None, node.inputs))
    (at, axis), *others = wanted.items()
    if node.op.is_a("Gather") and call.attr("axis") == 0:
        if max(wanted) >= len(dims_of(operands[1])):
            return None
        return site.emit(
            "Gather", operands[0], stretched(site, operands[1], wanted, broadcasts=False)
        )
    if node.op.is_a("Unsqueeze") and (added := call.ints("axes")):
        kept = [
            a for a in range(len(dims_of(value))) if not {a, a - len(dims_of(value))} & {*added}
        ]
        if not wanted.keys() <= set(kept):
            return None
        inner = {kept.index(at): axis for at, axis in wanted.items()}
        return site.emit("Unsqueeze", stretched(site, operands[0], inner, broadcasts=False), added)
    if node.op.is_a("Slice") and not others and axis.is_plain:
        bounds = bounds_by_axis(call, len(dims_of(value))) or {}
        if bounds == {at: (0, axis.old, 1)}:
            # Slice would cut a length past the table's short, where Gather fails.
            return site.emit("Gather", operands[0], _positions(site, axis, 0, 1), axis=at)
    return None
