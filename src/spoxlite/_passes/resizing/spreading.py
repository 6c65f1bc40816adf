"""Expand, Tile and Resize, whose constants say how long the result is."""

from __future__ import annotations

from spoxlite._passes.resizing.moving_axes import Axis, Length, Mark
from spoxlite._passes.resizing.sites import FOLLOW, Part, Site
from spoxlite._passes.resizing.stretching import stretched
from spoxlite._types import sizes


def _spread_to(site: Site, at: int, count: int) -> Axis | None:
    """The axis that an entry is repeated along, if `count` is an old length and no coincidence."""
    options = site.axes.that_were(count) if count > 1 and site.moving() else []
    if not options:
        return None
    doubt = f"repeats an entry {count} times, which may or may not be {options[0]}."
    return site.choose((site.old_result(), at), [None, *options], doubt)


@FOLLOW.rule("Expand")
def _expand(site: Site) -> None:
    target, own = site.call.sizes("shape"), site.call.shape(0)
    if target is None or own is None:
        return
    changes: dict[int, Part] = {}
    wanted = {}
    for at, entry in enumerate(target):
        back = at - len(target)
        dim = own[back] if -back <= len(own) else 1
        axis, asked = site.axes.get(dim), site.axes.get(sizes.to_dim(entry))
        if axis and isinstance(entry, int) and entry != 1:
            if entry != axis.old:
                site.refuse(f"spreads {axis} to {entry} entries.")
            changes[at] = 1
        elif dim == 1 and isinstance(entry, int) and (axis := _spread_to(site, at, entry)):
            changes[at] = site.length(axis)
        elif asked and isinstance(dim, int) and dim != 1:
            wanted[len(own) + back] = axis = asked
        if axis:
            site.gives[0, max(len(own), len(target)) + back] = site.axes.name(axis)
    site.inputs[0] = stretched(site, site.operand(0), wanted, broadcasts=True)
    site.change("shape", changes)


@FOLLOW.rule("Tile", since=6)
def _tile(site: Site) -> None:
    changes = {}
    for at, (dim, count) in enumerate(zip(site.dims(0), site.call.sizes(1) or (), strict=False)):
        if not isinstance(count, int):
            continue
        if axis := site.axes.get(dim):
            marks = (Mark(length, sizes.multiply(outer, count)) for length, outer in axis.marks)
            site.gives[0, at] = site.axes.name(Axis(sizes.multiply(axis.old, count), tuple(marks)))
        elif dim == 1 and (axis := _spread_to(site, at, count)):
            changes[at] = site.length(axis)
    site.change("repeats", changes)


@FOLLOW.rule("Resize", "Upsample")
def _resize(site: Site) -> None:
    call, moving, rank = site.call, site.moving(), len(site.dims(0))
    if not moving:
        return
    axes = [at % rank for at in call.attr("axes") or range(rank)]
    # Inference keeps no name here, not even under a scale of 1.
    scales = dict(zip(axes, call.constant("scales") or (), strict=False))
    lengths = dict(zip(axes, call.sizes("sizes") or (), strict=False))
    changes = {}
    for at, axis in moving.items():
        size, result = lengths.get(at), None
        if at not in axes or scales.get(at) == 1:
            result = axis
        elif isinstance(size, int):
            if result := _resized(site, at, axis, size):
                is_scaled = result != axis and result not in site.axes.that_were(size)
                length = site.length(axis if is_scaled else result)
                factor = sizes.divide_exactly(size, axis.old)
                changes[axes.index(at)] = (
                    site.emit("Mul", length, [factor]) if is_scaled else length
                )
        else:
            result = site.axes.get(sizes.to_dim(size))
        if result:
            site.gives[0, at] = site.axes.name(result)
    for at, dim in enumerate(site.old_result()):
        is_own = at in scales or isinstance(lengths.get(at, 0), int)
        if is_own and (at not in moving or (at in lengths and (0, at) not in site.gives)):
            site.gives[0, at] = dim
    site.change("sizes", changes)


def _resized(site: Site, at: int, axis: Axis, size: int) -> Axis | None:
    """The axis that a constant size stands for: its own, or that of a skip connection."""
    if size == axis.old:
        return axis
    roots = axis.marks[0].length.roots
    if not axis.is_plain or axis.rows:
        return None
    earlier = [each for each in site.axes.that_were(size) if each.marks[0].length.roots == roots]
    if earlier:
        return site.choose((size, at), [earlier[0], None])
    if sizes.divide_exactly(size, axis.old) is None:
        return None
    doubt = f"resizes {axis.old} entries to {size}, which may or may not change with {axis}."
    return site.choose((size, at), [None, Axis.of(Length(size, roots))], doubt)
