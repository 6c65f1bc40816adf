"""Operators whose operands share axes. Where one of those moves, the others must too."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TypeAlias

from spoxlite._graph.calls import Call
from spoxlite._inference.shape_rules import BROADCASTING
from spoxlite._passes.resizing.moving_axes import Axis, Length, dims_of
from spoxlite._passes.resizing.sites import FOLLOW, Site
from spoxlite._passes.resizing.stretching import stretched
from spoxlite._types import sizes
from spoxlite._types.equations import axis_labels, split_equation

_Group: TypeAlias = Iterable[tuple[int, int]]
"""The axes that have one length, each as an operand's position and its axis."""

MATRIX_PRODUCTS = {"MatMul": 1, "MatMulInteger": 1, "Gemm": 1, "QLinearMatMul": 3}
"""Each with the position of its second matrix."""


def align(site: Site, groups: Iterable[_Group], *, broadcasts: bool) -> list[Axis | None]:
    """Stretch the fixed axes of each group to its moving one, which is returned."""
    wanted: dict[int, dict[int, Axis]] = {}
    found = []
    for group in groups:
        ranks = {(p, at): len(site.dims(p)) for p, at in group}
        members = [(p, at % rank) for (p, at), rank in ranks.items() if -rank <= at < rank]
        moving = [site.moving(p)[at] for p, at in members if at in site.moving(p)]
        axis = moving[0] if moving else None
        for other in moving[1:]:
            if not site.axes.agree(site.axes.name(moving[0]), site.axes.name(other)):
                site.refuse(f"lines up {axis} with {other}. Give both one length or name.")
        for position, at in members:
            if axis and isinstance(site.dims(position)[at], int):
                wanted.setdefault(position, {})[at] = axis
        found.append(axis)
    for position, axes in wanted.items():
        site.inputs[position] = stretched(site, site.operand(position), axes, broadcasts=broadcasts)
    return found


def _broadcast(site: Site, positions: Iterable[int], last: int = -1) -> None:
    """Line up the operands from the back, up to their axis `last`."""
    positions, rank = list(positions), len(site.old_result())
    axes = range(-max(len(site.dims(p)) for p in positions), last + 1)
    found = align(site, [[(p, at) for p in positions] for at in axes], broadcasts=True)
    for at, axis in zip(axes, found, strict=True):
        if axis and rank == -axes.start:
            site.gives[0, rank + at] = site.axes.name(axis)


@FOLLOW.rule(*BROADCASTING, "PRelu")
def _elementwise(site: Site) -> None:
    if not site.call.has("axis"):
        _broadcast(site, range(len(site.inputs)))


@FOLLOW.rule(*MATRIX_PRODUCTS)
def _matrix_product(site: Site) -> None:
    second, call = MATRIX_PRODUCTS[site.node.op.name], site.call
    a, b = site.dims(0), site.dims(second)
    if not (a and b):
        return
    left = a[-2] if call.attr("transA") else a[-1]
    right = b[-1] if call.attr("transB") or len(b) == 1 else b[-2]
    # Even equal weights do not follow: they may be 1/S, to take a mean.
    if (axis := site.axes.get(left) or site.axes.get(right)) and not site.axes.agree(left, right):
        site.refuse(f"sums over {axis}, where its other operand has a length of its own.")
    if len(a) > 1 and len(b) > 1:
        _broadcast(site, [0, second], last=-3)
    if site.node.op.is_a("Gemm") and (rank := len(site.dims(2))):
        rows, columns = a[bool(call.attr("transA"))], b[not call.attr("transB")]
        wanted = {}
        for at, dim in enumerate((rows, columns)[2 - rank :]):
            if (axis := site.axes.get(dim)) and isinstance(site.dims(2)[at], int):
                wanted[at] = axis
        site.inputs[2] = stretched(site, site.operand(2), wanted, broadcasts=True)


@FOLLOW.rule("Einsum")
def _einsum(site: Site) -> None:
    terms, result = split_equation(site.call.attr("equation"))
    groups: dict[str | int, list[tuple[int, int]]] = {}
    for position, term in enumerate(terms):
        for at, label in enumerate(axis_labels(term, len(site.dims(position)))):
            groups.setdefault(label, []).append((position, at))
    for label, group in groups.items():
        dims = {site.dims(p)[at] for p, at in group if site.dims(p)} - {1}
        axis = next(filter(None, map(site.axes.get, dims)), None)
        is_summed = (label if isinstance(label, str) else "...") not in result
        if axis and is_summed and axis.rows:
            site.refuse_mixing(axis.rows[0])
        if axis and is_summed and len(dims) > 1:
            site.refuse(f"sums over {axis}, where another operand has a length of its own.")
    align(site, groups.values(), broadcasts=True)


def _align_but_for(site: Site, axis: int) -> None:
    rank, positions = len(site.old_result()), range(len(site.inputs))
    axes = [at for at in range(rank) if at != axis % rank]
    found = align(site, [[(p, at) for p in positions] for at in axes], broadcasts=False)
    for at, each in zip(axes, found, strict=True):
        if each:
            site.gives[0, at] = site.axes.name(each)


@FOLLOW.rule("Concat")
def _concat(site: Site) -> None:
    _align_but_for(site, at := site.call.attr("axis"))
    if not all(site.dims(p) for p in range(len(site.inputs))):
        return
    parts, old = tuple(site.dims(p)[at] for p in range(len(site.inputs))), site.old_result()[at]
    moving = list(filter(None, map(site.axes.get, parts)))
    if moving and len(parts) > 1 and isinstance(old, int) and not any(a.rows for a in moving):
        roots = frozenset(r for axis in moving for mark in axis.marks for r in mark.length.roots)
        name = site.axes.name(Axis.of(Length(old, roots)))
        site.gives[0, at % len(site.old_result())] = name
        site.attempt.joined[name] = parts


@FOLLOW.rule("GatherElements", "Scatter", "ScatterElements")
def _by_element(site: Site) -> None:
    _align_but_for(site, at := site.call.attr("axis"))
    align(site, [[(1, at), (2, at)]], broadcasts=False)


@FOLLOW.rule("GRU", "LSTM", "RNN")
def _recurrent(site: Site) -> None:
    batch = 0 if site.call.attr("layout") else 1
    steps = site.moving().get(1 - batch)
    if steps and set(site.call.ints("sequence_lens") or ()) == {steps.old}:
        # Each row is as long as the axis, which is the default.
        site.inputs[4] = None
    align(site, [[(0, batch), (4, 0), (5, batch), (6, batch)]], broadcasts=False)


@FOLLOW.rule("Attention")
def _attention(site: Site) -> None:
    align(site, [[(position, 0) for position in (0, 1, 2, 4, 5)]], broadcasts=False)
    mask, wanted = site.dims(3), {}
    if mask and site.dims(0) and site.dims(1):
        scores = (site.dims(0)[0], None, site.dims(0)[-2], site.dims(1)[-2])
        for at, dim in enumerate(scores[4 - len(mask) :]):
            if (axis := site.axes.get(dim)) and isinstance(mask[at], int):
                wanted[at] = axis
        site.inputs[3] = stretched(site, site.operand(3), wanted, broadcasts=True)


@FOLLOW.rule("GridSample")
def _grid_sample(site: Site) -> None:
    align(site, [[(0, 0), (1, 0)]], broadcasts=False)


@FOLLOW.rule("ReverseSequence")
def _reverse_sequence(site: Site) -> None:
    steps = site.moving().get(site.call.attr("time_axis"))
    if steps and not steps.rows and steps.old in (site.call.ints("sequence_lens") or ()):
        site.refuse(f"has the old length of {steps} in sequence_lens.")
    align(site, [[(0, site.call.attr("batch_axis")), (1, 0)]], broadcasts=False)


@FOLLOW.rule("RotaryEmbedding")
def _rotary_embedding(site: Site) -> None:
    """Without position ids, the caches have an entry for each row and position."""
    others = [3] if site.call.has("position_ids") else [1, 2]
    groups = [[(0, own), *((p, at) for p in others)] for at, own in enumerate([0, -2])]
    align(site, groups, broadcasts=False)


@FOLLOW.rule("Div", "Mul")
def _mean_by_hand(site: Site) -> None:
    """`x.sum(1) / x.shape[1]`, whose divisor an exporter has folded."""
    is_division = site.node.op.is_a("Div")
    for own, other in [(0, 1)] if is_division else [(0, 1), (1, 0)]:
        total, number = site.operand(own), site.call.constant(other) or ()
        source = total.node
        while source.op.is_a("Cast") and source.inputs[0]:
            source = source.inputs[0].node
        if not source.op.is_a("ReduceSum") or len(number) != 1:
            continue
        dims = dims_of(source.inputs[0])
        summed = [dims[at] for at in Call.of(source).ints("axes") or range(len(dims)) if dims]
        axes = list(map(site.axes.get, summed))
        olds = (a.old if a else sizes.of_dim(dim) for a, dim in zip(axes, summed, strict=True))
        count = sizes.product(olds)
        if not any(axes) or not isinstance(count, int) or count < 2:
            continue
        if math.isclose(number[0], count if is_division else 1 / count, rel_tol=1e-6):
            length = site.emit(
                "ReduceProd", site.vector(list(map(site.length, summed))), keepdims=0
            )
            divisor = site.emit("Reshape", length, site.dims(other)) if site.dims(other) else length
            site.becomes = site.emit("Div", total, site.emit.cast(divisor, total.dtype))


@FOLLOW.rule("DequantizeLinear", "QuantizeLinear")
def _quantization(site: Site) -> None:
    """A scale of one entry serves the whole tensor, and a longer one the entries along `axis`."""
    dims, scale, at = site.dims(0), site.dims(1), site.call.attr("axis")
    if len(scale) != 1 or site.call.attr("block_size"):
        return
    own = dims[at] if at is not None and -len(dims) <= at < len(dims) else None
    for axis in (*site.moving(1).values(), *site.moving(2).values()):
        if axis.rows and own != site.axes.name(axis):
            site.refuse_mixing(axis.rows[0])
    if own is not None and (scale != (1,) or site.moving(2)):
        align(site, [[(0, at), (1, 0), (2, 0)]], broadcasts=False)


@FOLLOW.rule("LayerNormalization", "RMSNormalization")
def _normalization(site: Site) -> None:
    """The scale and the bias are broadcast, so their rows must meet those of the data."""
    for position in (1, 2):
        behind = dict(enumerate(reversed(site.dims(0)), 1))
        for at, axis in site.moving(position).items():
            if axis.rows and behind.get(len(site.dims(position)) - at) != site.axes.name(axis):
                site.refuse_mixing(axis.rows[0])
