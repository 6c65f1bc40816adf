"""Reshape, Flatten and Squeeze: where each changing length lies in the result.

These keep the elements in order. So a length keeps its *offset*, the product of all old factors
before it, and lies in the axis of the result whose factors span that offset.
"""

from __future__ import annotations

from collections.abc import Sequence as Seq
from typing import NamedTuple

from spoxlite._attributes.classes import AttrInt64
from spoxlite._passes.resizing.moving_axes import Axis, Length, Mark
from spoxlite._passes.resizing.sites import FOLLOW, Part, Site
from spoxlite._types import sizes
from spoxlite._types.kinds import Shape
from spoxlite._types.sizes import Size


class _Found(NamedTuple):
    """A changing length in the operand."""

    length: Length
    at: int
    offset: Size


def _offset(shape: Shape, at: int) -> Size:
    return sizes.product(map(sizes.of_dim, shape[:at]))


def _lengths(site: Site) -> list[_Found]:
    return [
        _Found(length, at, sizes.multiply(_offset(site.old_dims(0), at), outer))
        for at, axis in site.moving().items()
        for length, outer in axis.marks
    ]


def _places(found: _Found, result: Shape) -> dict[int, Size]:
    """The axes that can hold the whole length, each with the factor before it there.

    There is at most one, unless the length was 1.
    """
    places = {}
    for at, dim in enumerate(result):
        outer = sizes.divide_exactly(found.offset, _offset(result, at))
        spanned = sizes.multiply(outer, found.length.old)
        if spanned == 1 or sizes.divide_exactly(sizes.of_dim(dim), spanned) is not None:
            places[at] = outer
    return places


def _likeliest_first(found: _Found, places: list[int], site: Site, target: Seq[Size]) -> list[int]:
    """An axis of its own, then the -1, then in front of the heads but not of the features."""
    result = site.old_result()

    def rank(at: int) -> tuple[object, ...]:
        if result[at] == 1:
            # A -1 behind the rows is more likely the rest, as in `x.view(batch, -1)`.
            return 0, not (target[at] == -1 and at <= found.at), abs(at - found.at)
        return 1, target[at] != -1, at == len(result) - 1, -at

    return sorted(places, key=rank)


def _regrouped(site: Site, target: Seq[Size]) -> dict[int, Axis]:
    """The result's moving axes. `target` is the shape that the node asks for now."""
    result, last = site.old_result(), 0
    marks: dict[int, list[Mark]] = {}
    vague: set[int] = set()
    for found in _lengths(site):
        length, places = found.length, _places(found, result)
        # An entry that is computed from a length says where that goes.
        asked = [at for at, entry in enumerate(target) if length in site.axes.lengths_in(entry)]
        free = [at for at, entry in enumerate(target) if isinstance(entry, int | None)]
        fitting = [at for at in places if at >= last and at in (asked or free)]
        if len(fitting) == 1 or (fitting and length.is_rows):
            options = _likeliest_first(found, fitting, site, target)
            last = site.choose((result, tuple(target), found), options)
            marks.setdefault(last, []).append(Mark(length, places[last]))
            continue
        # The model's own arithmetic may split a length. A -1 does so only for some lengths.
        own = asked or [at for at, entry in enumerate(target) if entry is None]
        own = own or [at for at, entry in enumerate(target) if entry == -1 and length.is_fixed]
        if length.is_rows or not own:
            site.refuse(
                f"turns {list(site.old_dims(0))} into {list(result)}, "
                f"where no one axis takes {length}."
            )
        vague.update(own)
    axes = {at: Axis(sizes.of_dim(result[at]), tuple(each)) for at, each in marks.items()}
    for at, axis in axes.items():
        site.gives[0, at] = None if at in vague else site.axes.name(axis)
    return axes


def _is_fixed(axes: dict[int, Axis]) -> bool:
    """Whether all new lengths are numbers, and not 0."""
    lengths = [mark.length for axis in axes.values() for mark in axis.marks]
    return all(each.is_fixed and all(root.new for root in each.roots) for each in lengths)


def _shape_entries(site: Site, axes: dict[int, Axis], target: Seq[Size]) -> dict[int, Part]:
    """New entries for those of the target that are old lengths."""
    stale = [at for at in axes if isinstance(target[at], int) and target[at] != -1]
    others = {at: dim for at, dim in enumerate(site.old_result()) if at not in stale}
    numbers = {at: dim for at, dim in others.items() if isinstance(dim, int) and dim}
    are_others_known = len(numbers) == len(others) and all(isinstance(e, int) for e in target)
    if len(axes) == len(stale) == 1 and are_others_known and not _is_fixed(axes):
        # That takes no node, and serves an empty batch too, whose 0 Reshape would read as "keep".
        return {**numbers, stale[0]: -1}
    return {at: site.length(axes[at]) for at in stale}


@FOLLOW.rule("Reshape")
def _reshape(site: Site) -> None:
    entries, dims = site.call.sizes("shape"), site.dims(0)
    if entries is not None and not site.moving():
        _require_known(site, entries)
    if entries is None or not site.moving() or len(entries) != len(site.old_result()):
        return
    keeps = not site.call.attr("allowzero")
    target = [sizes.of_dim(dims[at]) if keeps and e == 0 else e for at, e in enumerate(entries)]
    axes = _regrouped(site, target)
    changes = _shape_entries(site, axes, target)
    site.change("shape", changes)
    are_lengths = all(e != 0 and sizes.at_least(e, 0) for e in site.call.sizes("shape") or ())
    if changes and keeps and are_lengths and site.node.op.version >= 14 and not _is_fixed(axes):
        # A computed length may be 0, which must not be read as "keep".
        site.attrs = (AttrInt64(1, "allowzero"),)
    _keep_the_rest(site, axes, target)


def _require_known(site: Site, entries: Seq[Size]) -> None:
    """After a custom operator, nothing may be known of the axes that a constant speaks of."""
    shape, numbers = site.call.shape(0), [e for e in entries if isinstance(e, int) and e > 0]
    if shape is not None and None not in shape:
        return
    if len(numbers) == len(entries) or any(map(site.axes.that_were, set(numbers) - {1})):
        site.refuse("has a constant shape, and nothing tells which axes of its operand change.")


def _keep_the_rest(site: Site, axes: dict[int, Axis], target: Seq[Size]) -> None:
    """If each length has found its axis, the others are as before. Inference may not see it."""
    if sum(len(axis.marks) for axis in axes.values()) == len(_lengths(site)):
        for at, dim in enumerate(site.old_result()):
            if at not in axes and not site.axes.lengths_in(target[at]):
                site.gives[0, at] = dim


@FOLLOW.rule("Flatten")
def _flatten(site: Site) -> None:
    old, result = site.old_dims(0), site.old_result()
    split = len(old[: site.call.attr("axis")])
    marks: dict[int, list[Mark]] = {}
    for at, axis in site.moving().items():
        side = int(at >= split)
        before = _offset(old[side * split :], at - side * split)
        for length, outer in axis.marks:
            marks.setdefault(side, []).append(Mark(length, sizes.multiply(before, outer)))
    for side, each in marks.items():
        site.gives[0, side] = site.axes.name(Axis(sizes.of_dim(result[side]), tuple(each)))


@FOLLOW.rule("Squeeze")
def _squeeze(site: Site) -> None:
    """Without axes it would take a batch of 1 away. If it did, that is merged with a neighbour."""
    old, result, moving = site.old_dims(0), site.old_result(), site.moving()
    named = site.call.ints("axes") if site.call.has("axes") else ()
    if named is None or not moving:
        return
    gone = [at % len(old) for at in named] or [at for at, dim in enumerate(old) if dim == 1]
    if len(old) - len(gone) != len(result):
        return
    if moving.keys().isdisjoint(gone):
        if not named:
            data = site.operand(0)
            site.becomes = site.emit("Squeeze", data, gone) if gone else site.emit("Identity", data)
        return
    target = [dim if isinstance(dim, int) else None for dim in result]
    axes = _regrouped(site, target)
    parts = [site.length(axes.get(at, dim)) for at, dim in enumerate(result)]
    site.becomes = site.emit("Reshape", site.operand(0), site.vector(parts))
    _keep_the_rest(site, axes, target)
