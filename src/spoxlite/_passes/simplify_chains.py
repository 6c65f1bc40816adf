"""Two nodes in a row that one can stand for."""

from __future__ import annotations

import math
from collections import Counter

import numpy as np

from spoxlite._attributes.classes import AttrInt64
from spoxlite._graph.calls import Call
from spoxlite._graph.nodes import NodeRecord, Value
from spoxlite._inference.slicing import bounds_by_axis
from spoxlite._ops.standard import REDUCTIONS, plainest_op
from spoxlite._passes.simplify_guards import holds
from spoxlite._passes.simplify_noops import permutation
from spoxlite._passes.simplify_site import MOST_SIBLINGS, SIMPLER, Answer, RuleSite, is_plain
from spoxlite._types.dtypes import FLOAT32
from spoxlite._types.kinds import Dim

_ENDLESS = 2**63 - 1
_LARGEST = float(np.finfo(np.float32).max)
_Spans = dict[int, tuple[int, int, int]]
"""The start, end and step of each axis that is sliced."""


@SIMPLER.rule("Transpose")
def transposes(site: RuleSite) -> Answer:
    """One permutation after another."""
    inner = site.producer(0, "Transpose")
    first, second = permutation(inner) if inner else None, permutation(site)
    if inner is None or first is None or second is None:
        return None
    order = [first[axis] for axis in second]
    return (
        inner.operand() if order == sorted(order) else site.changed([inner.operand()], perm=order)
    )


@SIMPLER.rule("Cast", since=6)
def casts(site: RuleSite) -> Answer:
    """The first Cast loses nothing, so the second may start from its operand."""
    inner = site.producer(0, "Cast")
    if inner is None or inner.type(0) is None:
        return None
    source, middle, target = inner.dtype(0), site.dtype(0), site.node.value().dtype
    if not (holds(middle, source) and is_plain(target)):
        return None
    # An integer that does not fit wraps, and a float does not.
    if (
        source.kind != "f"
        and middle.kind == "f"
        and target.kind in "iu"
        and not holds(target, source)
    ):
        return None
    return inner.operand() if source == target else site.changed([inner.operand()])


@SIMPLER.rule("Neg", "Not")
def undone(site: RuleSite) -> Answer:
    """`-(-x)` and `~~x`."""
    inner = site.producer(0, site.op.name)
    return inner.operand() if inner else None


@SIMPLER.rule("Abs", "Ceil", "Floor", "Relu", "Round", "Sign")
def done_twice(site: RuleSite) -> Answer:
    """The second time changes nothing."""
    return site.operand() if site.producer(0, site.op.name) else None


@SIMPLER.rule("Clip", "Max", "Min", "Relu")
def clips(site: RuleSite) -> Answer:
    """Two pairs of bounds that overlap are one Clip, which passes NaN on as they do."""
    inner = site.producer(0, "Clip", "Max", "Min", "Relu", read_once=True)
    first, second = (_bounds(inner), _bounds(site)) if inner else (None, None)
    if inner is None or first is None or second is None:
        return None
    low, high = max(first[0], second[0]), min(first[1], second[1])
    if low > high or _LARGEST in (-low, high):
        return None
    return site.emit("Clip", inner.operand(), np.float32(low), np.float32(high))


def _bounds(site: RuleSite) -> tuple[float, float] | None:
    """A Clip that lacks a bound may stop at the largest float, and the others let infinity pass."""
    if site.type(0) is None or site.dtype(0) != FLOAT32:
        return None
    numbers = [site.uniform(p) if site.shape(p) == () else None for p in range(1, len(site.infos))]
    if site.op.is_a("Clip"):
        numbers = [_bound(site, 1, "min", -_LARGEST), _bound(site, 2, "max", _LARGEST)]
    match site.op.name, numbers:
        case "Relu", _:
            return 0.0, math.inf
        case "Clip", [float(low), float(high)] if low <= high:
            return low, high
        case "Max", [float(low)] if not math.isnan(low):
            return low, math.inf
        case "Min", [float(high)] if not math.isnan(high):
            return -math.inf, high
    return None


def _bound(clip: RuleSite, position: int, name: str, default: float) -> float | None:
    if not clip.has(name):
        return default
    return clip.uniform(position) if clip.optional(position) else clip.attr(name)


@SIMPLER.rule("Concat", since=4)
def concats(site: RuleSite) -> Answer:
    """The parts of a part, along the same axis."""
    rank, parts = site.rank(0), list[Value | None]()
    counts = Counter(part.node for part in site.node.inputs if part)
    for position, part in enumerate(site.node.inputs):
        inner = site.producer(position, "Concat", read_once=True)
        if (
            inner
            and rank
            and counts[inner.node] == 1
            and (inner.attr("axis") - site.attr("axis")) % rank == 0
        ):
            parts += inner.node.inputs
        else:
            parts.append(part)
    return site.changed(parts) if len(parts) > len(site.infos) else None


def _spans(call: Call) -> _Spans | None:
    rank = call.rank(0)
    by_axis = None if rank is None else bounds_by_axis(call, rank)
    spans = {}
    for axis, (start, end, step) in (by_axis or {}).items():
        if not (isinstance(start, int) and isinstance(end, int) and isinstance(step, int)):
            return None
        spans[axis] = start, end, step
    return spans or None


@SIMPLER.rule("Slice")
def slices(site: RuleSite) -> Answer:
    """On different axes, or on one if both count forwards from its start."""
    inner = site.producer(0, "Slice")
    spans, later = (_spans(inner), _spans(site)) if inner else (None, None)
    if inner is None or spans is None or later is None:
        return None
    if any(each.op is not site.op for each in site.context.survey.readers[site.operand().identity]):
        return None
    for axis, (start, end, step) in later.items():
        if axis in spans:
            offset, limit, stride = spans[axis]
            if min(offset, limit, start, end) < 0 or stride != 1 or step < 1:
                return None
            start, end = min(offset + start, _ENDLESS), min(offset + end, limit)
        spans[axis] = start, end, step
    starts, ends, steps = map(list, zip(*spans.values(), strict=True))
    strides = [steps] if set(steps) != {1} else []
    return site.emit("Slice", inner.operand(), starts, ends, list(spans), *strides)


@SIMPLER.rule("Squeeze")
def one_item(site: RuleSite) -> Answer:
    """`x[i:i + 1]` without that axis is `x[i]`. onnxruntime's Gather loses strings."""
    inner = site.producer(0, "Slice", read_once=True)
    spans, axes = _spans(inner) if inner else None, site.ints("axes")
    if inner is None or not spans or not axes or not is_plain(site.dtype(0)):
        return None
    shape, axis = inner.shape(0) or (), next(iter(spans))
    if len(spans) != 1 or [each % len(shape) for each in axes] != [axis]:
        return None
    taken = _taken(shape[axis], spans[axis])
    if taken is None or len(taken) != 1:
        return None
    return site.emit("Gather", inner.operand(), site.emit.constant(taken[0]), axis=axis)


def _taken(length: Dim, span: tuple[int, int, int]) -> range | None:
    """The positions that a Slice takes from an axis of fixed length, one after another."""
    start, end, step = span
    return range(length)[start:end] if isinstance(length, int) and step == 1 else None


@SIMPLER.rule("Slice")
def slices_that_tile(site: RuleSite) -> Answer:
    """Slices that cut one axis into its parts are one Split. Each makes it, and those merge."""
    survey, shape, own = site.context.survey, site.shape(0), _spans(site)
    if shape is None or own is None or len(own) != 1:
        return None
    ((axis, span),) = own.items()
    parts, readers = set(), survey.readers[site.operand().identity]
    for reader in readers if 1 < len(readers) <= MOST_SIBLINGS else ():
        if reader.op is not site.op or reader in survey.kept or reader in survey.conditional:
            continue
        spans = _spans(Call.of(reader)) or {}
        # With its Squeeze, a Slice becomes a Gather.
        is_item = any(each.op.is_a("Squeeze") for each in survey.readers[reader, 0])
        is_beside = survey.region_of(reader) is survey.region_of(site.node)
        if list(spans) == [axis] and is_beside and not is_item:
            parts.add(_taken(shape[axis], spans[axis]))
    ordered = sorted(filter(None, parts), key=lambda part: part.start)
    starts, stops = [part.start for part in ordered], [part.stop for part in ordered]
    taken = _taken(shape[axis], span)
    if len(ordered) < 2 or [0, *stops] != [*starts, shape[axis]] or taken not in ordered:
        return None
    return _split(site, axis, list(map(len, ordered)))[ordered.index(taken)]


def _split(site: RuleSite, axis: int, lengths: list[int]) -> list[Value]:
    op = plainest_op("Split", [site.type(0)])
    inputs = site.emit.with_literals(op, [site.operand(), lengths])
    return site.emit.inferred(op, inputs, (AttrInt64(axis, "axis"),), len(lengths)).values()


@SIMPLER.rule("Unsqueeze")
def kept_axes(site: RuleSite) -> Answer:
    """The Unsqueeze puts back the axes that a reduction dropped."""
    inner = site.producer(0, *REDUCTIONS, "ReduceSum", "ArgMax", "ArgMin", read_once=True)
    if inner is None or inner.attr("keepdims") or not (rank := inner.rank(0)):
        return None
    dropped = (inner.attr("axis"),) if inner.op.name.startswith("Arg") else inner.ints("axes")
    added = site.ints("axes")
    if not dropped or not added or len(dropped) != len(added):
        return None
    if {axis % rank for axis in dropped} != {axis % rank for axis in added}:
        return None
    return site.changed(inner.node.inputs, inner, keepdims=1)


@SIMPLER.rule("SequenceAt")
def item_of_a_list(site: RuleSite) -> Answer:
    """The sequence was made of known tensors."""
    inner, position = site.producer(0, "SequenceConstruct"), site.ints(1)
    if inner is None or not position or not -len(inner.infos) <= position[0] < len(inner.infos):
        return None
    return inner.operand(position[0])


@SIMPLER.rule("ConcatFromSequence")
def concat_of_a_list(site: RuleSite) -> Answer:
    """The sequence was made of known tensors."""
    inner = site.producer(0, "SequenceConstruct")
    if inner is None or site.attr("new_axis"):
        return None
    return site.emit("Concat", *inner.node.inputs, axis=site.attr("axis"))


@SIMPLER.rule("SplitToSequence")
def split_to_a_list(site: RuleSite) -> Answer:
    """A Split gives the parts, if their lengths are fixed and each reader picks a fixed one."""
    shape, lengths = site.shape(0), site.ints(1) if site.has("split") else None
    if not shape or not lengths or site.is_result() or not all(map(_picks, site.readers())):
        return None
    axis = site.attr("axis")
    if site.rank(1) == 0:
        total, (each,) = shape[axis], lengths
        if not isinstance(total, int) or not 0 < total <= 1024 * each:
            return None
        lengths = tuple(min(each, total - start) for start in range(0, total, each))
    return site.emit("SequenceConstruct", *_split(site, axis, list(lengths)))


def _picks(reader: NodeRecord) -> bool:
    return reader.op.is_a("SequenceAt") and Call.of(reader).ints(1) is not None
