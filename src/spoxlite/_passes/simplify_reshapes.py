"""Reshapes, and the arithmetic on lengths that feeds them.

In Reshape's shape a 0 means "as before", and a -1 "the rest". The rest of an empty tensor is
anyone's guess, so a rule only brings in a -1 beside lengths that are fixed and not 0.
"""

from __future__ import annotations

from collections.abc import Sequence as Seq

from spoxlite._attributes.classes import AttrInt64
from spoxlite._graph.nodes import Value
from spoxlite._inference.slicing import bounds_by_axis, python_slice
from spoxlite._ops.standard import standard_op
from spoxlite._passes.simplify_noops import permutation
from spoxlite._passes.simplify_site import SIMPLER, VIEWS, Answer, RuleSite, is_plain
from spoxlite._types import sizes
from spoxlite._types.dtypes import INT64
from spoxlite._types.kinds import Shape
from spoxlite._types.sizes import Size

_FIRST_OPSET_WITH_PARTS_OF_SHAPES = 15


def _constant_shape(old: Shape | None, new: Seq[Size]) -> list[int] | None:
    """What a Reshape needs to go from `old` to `new`, whatever the names stand for."""
    before = [sizes.of_dim(dim) for dim in old or ()]
    target = []
    for axis, length in enumerate(new):
        if isinstance(length, int) and length > 0:
            target.append(length)
        else:
            is_as_before = length is not None and before[axis : axis + 1] == [length]
            target.append(0 if is_as_before else -1)
    return target if -1 not in target or (target.count(-1) == 1 and 0 not in target) else None


def _reshaped(site: RuleSite, x: Value, target: list[int]) -> Value:
    shape = site.emit.constant(target, INT64)
    if site.op.is_a("Reshape"):
        return site.changed([x, shape], allowzero=None)
    return site.emit("Reshape", x, shape)


def _sizes_of(shape: Shape) -> list[Size]:
    return [sizes.of_dim(dim) for dim in shape]


@SIMPLER.rule("Reshape", since=5)
def constant_shape(site: RuleSite) -> Answer:
    """The shape is computed, and a constant says the same."""
    asked, old, new = site.sizes(1), site.shape(0), site.result_shape
    if asked is None or new is None or not site.operand(1).node.inputs:
        return None
    allows_zero = site.attr("allowzero")
    # Without allowzero, a literal 0 is the old length, which the result's shape has too.
    lengths = [
        n if a == 0 and not allows_zero else a for a, n in zip(asked, _sizes_of(new), strict=True)
    ]
    target = _constant_shape(old, lengths) or _constant_shape(old, _sizes_of(new))
    if target is None and -1 in lengths and not allows_zero:
        # The -1 that was there already may stay, since a length of 0 was read as a 0 before too.
        rest = lengths.index(-1)
        target = _constant_shape(old, [1 if length == -1 else length for length in lengths])
        target = None if not target or -1 in target else [*target[:rest], -1, *target[rest + 1 :]]
    return None if target is None else _reshaped(site, site.operand(), target)


def _is_view(site: RuleSite) -> bool:
    """Whether the node leaves the entries in their order, as a Transpose of axes of 1 does."""
    if not site.op.is_a("Transpose"):
        return site.op.version >= 5 or not site.op.is_a("Reshape")
    shape, order = site.shape(0), permutation(site)
    if shape is None or order is None:
        return False
    moved = [axis for axis in order if shape[axis] != 1]
    return moved == sorted(moved)


@SIMPLER.rule(*VIEWS, "Transpose")
def views(site: RuleSite) -> Answer:
    """One Reshape for two nodes that only change the shape, or none if the second undoes it."""
    inner = site.producer(0, *VIEWS, "Transpose")
    if inner is None or not (_is_view(site) and _is_view(inner)):
        return None
    x, old, new = inner.operand(), inner.shape(0), site.result_shape
    if new is not None and new == old:
        return x
    if site.op.is_a("Reshape"):
        asked = site.sizes(1)
        has_no_zero = asked is not None and all(n == -1 or sizes.at_least(n, 1) for n in asked)
        if has_no_zero or site.attr("allowzero"):
            return site.changed([x, site.operand(1)])
    if new is None or not site.is_read_once(site.operand()):
        return None
    if old is not None and (axes := _axes_of_one(old, new)):
        return site.emit("Unsqueeze", x, axes)
    if old is not None and (axes := _axes_of_one(new, old)):
        return site.emit("Squeeze", x, axes)
    target = _constant_shape(old, _sizes_of(new))
    return None if target is None else _reshaped(site, x, target)


def _axes_of_one(short: Shape, long: Shape) -> list[int] | None:
    """The axes of length 1 that make one shape of another, if that is all that they differ in."""
    axes, matched = [], 0
    for axis, dim in enumerate(long):
        if short[matched : matched + 1] == (dim,):
            matched += 1
        elif dim == 1:
            axes.append(axis)
        else:
            return None
    return axes if matched == len(short) else None


@SIMPLER.rule("Reshape", since=5)
def only_axes_of_one(site: RuleSite) -> Answer:
    """A Reshape that only adds or drops axes of length 1 needs no computed shape."""
    old, new = site.shape(0), site.result_shape
    if old is None or new is None or not site.operand(1).node.inputs:
        return None
    if axes := _axes_of_one(old, new):
        return site.emit("Unsqueeze", site.operand(), axes)
    axes = _axes_of_one(new, old)
    return site.emit("Squeeze", site.operand(), axes) if axes else None


@SIMPLER.rule("Expand")
def constant_expansion(site: RuleSite) -> Answer:
    """A 1 in the shape keeps a length, so only the lengths that change need be known."""
    old, new = site.shape(0), site.result_shape
    if old is None or new is None or not site.operand(1).node.inputs:
        return None
    padded = (1,) * (len(new) - len(old)) + old
    target = [1 if was == now else now for was, now in zip(padded, new, strict=True)]
    is_fixed = target and all(isinstance(length, int) for length in target)
    return site.changed([site.operand(), target]) if is_fixed else None


@SIMPLER.rule("Reshape", "Unsqueeze")
def picked_as_a_vector(site: RuleSite) -> Answer:
    """`v[i][None]` is `v[[i]]`."""
    inner = site.producer(0, "Gather") if site.shape(0) == () else None
    index = inner.ints(1) if inner and site.result_shape == (1,) else None
    if inner is None or index is None or not is_plain(site.dtype(0)):
        return None
    return site.emit("Gather", inner.operand(), list(index))


@SIMPLER.rule("Gather", "Slice")
def part_of_a_shape(site: RuleSite) -> Answer:
    """Shape can give a run of axes by itself."""
    inner, opset = site.producer(0, "Shape"), site.context.opset
    rank = inner.rank(0) if inner else None
    if inner is None or rank is None or opset < _FIRST_OPSET_WITH_PARTS_OF_SHAPES:
        return None
    axes = _picked(site, range(rank)[inner.attr("start") : inner.attr("end")])
    if not axes or axes != list(range(axes[0], axes[-1] + 1)):
        return None
    op = standard_op("Shape", max(inner.op.version, _FIRST_OPSET_WITH_PARTS_OF_SHAPES))
    bounds = AttrInt64(axes[0], "start"), AttrInt64(axes[-1] + 1, "end")
    return site.emit.inferred(op, inner.node.inputs, bounds).value()


def _picked(site: RuleSite, items: range) -> list[int] | None:
    """The items that a Gather or Slice takes from a vector, if they make a vector again."""
    if site.op.is_a("Gather"):
        indices = site.ints(1) if site.rank(1) == 1 else None
        return [items[index] for index in indices or ()]
    bounds = (bounds_by_axis(site, 1) or {}).get(0)
    part = bounds and python_slice(len(items), bounds)
    return list(items[part]) if part else None
