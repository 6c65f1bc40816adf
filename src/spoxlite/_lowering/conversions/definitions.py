"""Our own definitions of operators, for which onnx has none that a runtime computes well.

Each gives all of the operator's outputs. `expansion` has widened float16 and bfloat16 operands
to float32 by then, and casts the results to the dtypes of the node's outputs.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from collections.abc import Sequence as Seq
from typing import NamedTuple

import numpy as np

from spoxlite._graph.nodes import Value
from spoxlite._inference.emitting import Emitter
from spoxlite._lowering.conversions.draft import END, Draft, refuse_unless
from spoxlite._ops.rules import RuleTable
from spoxlite._types.dtypes import CODE_OF_DTYPE, FLOAT32, FLOAT64, FLOATS

DEFINITIONS: RuleTable[Callable[[Draft], Seq[Value]]] = RuleTable("our own definition")


# Normalization. onnx takes the variance as E[x²] - E[x]², which cancels and may be negative.


class _Moments(NamedTuple):
    mean: Value
    centered: Value
    spread: Value
    """sqrt(variance + epsilon)"""


def _moments(emit: Emitter, x: Value, axes: Seq[int], epsilon: float) -> _Moments:
    # Measured from one of its entries, a flat row has an exact mean, however large it is.
    top = _reduced(emit, "ReduceMax", x, axes)
    drop = _reduced(emit, "ReduceMean", emit("Sub", top, x), axes)
    estimate = emit("Sub", top, drop)
    # A second pass takes out what the estimate has lost to rounding.
    deviation = emit("Sub", x, estimate)
    error = _reduced(emit, "ReduceMean", deviation, axes)
    centered = emit("Sub", deviation, error)
    spread = _root_mean_square(emit, centered, axes, epsilon, magnitude=drop)
    return _Moments(emit("Add", estimate, error), centered, spread)


def _root_mean_square(
    emit: Emitter, x: Value, axes: Seq[int], epsilon: float, magnitude: Value
) -> Value:
    """sqrt(mean(x²) + epsilon), in units of x's rough magnitude, so that no square overflows."""
    # Any factor gives the same result. The two small numbers keep it finite and above 0.
    factor = emit("Reciprocal", emit("Add", magnitude, 1e-12))
    factor = emit("Add", factor, float(np.finfo(x.dtype).tiny))
    scaled = emit("Mul", x, factor)
    square = _reduced(emit, "ReduceMean", emit("Mul", scaled, scaled), axes)
    if epsilon:
        square = emit("Add", square, emit("Mul", emit("Mul", factor, epsilon), factor))
    return emit("Div", emit("Sqrt", square), factor)


def _reduced(emit: Emitter, name: str, x: Value, axes: Seq[int]) -> Value:
    return emit(name, x, axes=axes) if axes else emit(name, x)


def _stashed(draft: Draft) -> Value:
    """X in the precision of its statistics. As in the kernels, `stash_type` never lowers it."""
    is_double = draft.dtype(0) == FLOAT64 or draft.attr("stash_type") == CODE_OF_DTYPE[FLOAT64]
    return draft.emit.cast(draft.input(0), FLOAT64 if is_double else FLOAT32)


def _scaled(draft: Draft, normalized: Value, scale: Value, bias: Value | None = None) -> Value:
    scaled = draft.emit("Mul", draft.emit.cast(normalized, draft.dtype(1)), scale)
    return scaled if bias is None else draft.emit("Add", scaled, bias)


def _by_layer(draft: Draft, statistics: Callable[[Value, range], list[Value]]) -> list[Value]:
    """Apply `statistics` to the axes from `axis` on. It gives new data, then reduced values."""
    emit, x, axis = draft.emit, _stashed(draft), draft.attr("axis")
    if axes := range(axis, 0 if axis < 0 else draft.rank(0) or 0):
        return statistics(x, axes)
    # It would take the rank to list the axes.
    data, *numbers = statistics(emit("Flatten", x, axis=axis), range(1, 2))
    ones = emit("Tile", [1], emit("Shape", draft.lengths(axis, END)))
    layers = emit("Concat", draft.lengths(0, axis), ones, axis=0)
    return [draft.reshape(data, emit("Shape", x)), *(draft.reshape(n, layers) for n in numbers)]


@DEFINITIONS.rule("LayerNormalization")
def _layer_normalization(draft: Draft) -> Seq[Value]:
    emit = draft.emit

    def statistics(x: Value, axes: range) -> list[Value]:
        mean, centered, spread = _moments(emit, x, axes, draft.attr("epsilon"))
        # The passes make NaN of an infinite mean. Where and IsNaN came with opset 9.
        plain = _reduced(emit, "ReduceMean", x, axes)
        mean = emit("Where", emit("IsNaN", mean), plain, mean) if draft.opset >= 9 else plain
        return [emit("Div", centered, spread), mean, emit("Reciprocal", spread)]

    normalized, *others = _by_layer(draft, statistics)
    return [_scaled(draft, normalized, draft.input(1), *draft.inputs[2:]), *others]


@DEFINITIONS.rule("RMSNormalization")
def _rms_normalization(draft: Draft) -> Seq[Value]:
    emit = draft.emit

    def statistics(x: Value, axes: range) -> list[Value]:
        largest = _reduced(emit, "ReduceMax", emit("Abs", x), axes)
        return [emit("Div", x, _root_mean_square(emit, x, axes, draft.attr("epsilon"), largest))]

    return [_scaled(draft, _by_layer(draft, statistics)[0], draft.input(1))]


@DEFINITIONS.rule("GroupNormalization")
def _group_normalization(draft: Draft) -> Seq[Value]:
    emit, x, groups = draft.emit, _stashed(draft), draft.attr("num_groups")
    group_size = emit("Div", draft.lengths(1, 2), [groups])
    grid = emit("Concat", [0, groups], group_size, draft.count(2, END), axis=0)
    _, centered, spread = _moments(emit, emit("Reshape", x, grid), (2, 3), draft.attr("epsilon"))
    # This fits version 18's parameter for each group, and 21's for each channel.
    scale, bias = (emit("Reshape", draft.input(i), [groups, -1, 1]) for i in (1, 2))
    y = _scaled(draft, emit("Div", centered, spread), scale, bias)
    return [draft.reshape(y, emit("Shape", x))]


@DEFINITIONS.rule("MeanVarianceNormalization")
def _mean_variance_normalization(draft: Draft) -> Seq[Value]:
    emit, epsilon = draft.emit, draft.attr("epsilon")
    _, centered, spread = _moments(emit, _stashed(draft), draft.attr("axes"), epsilon=0)
    # Its epsilon stands outside the root, and became an attribute in version 29.
    return [emit("Div", centered, emit("Add", spread, 1e-9 if epsilon is None else epsilon))]


# Reductions whose axes are computed. Before opset 18, only ReduceSum takes those.


def _sum(draft: Draft, x: Value, keepdims: int) -> Value:
    is_noop = draft.attr("noop_with_empty_axes")
    axes = draft.inputs[1:]
    return draft.emit("ReduceSum", x, *axes, keepdims=keepdims, noop_with_empty_axes=is_noop)


@DEFINITIONS.rule("ReduceL2", since=18)
def _l2(draft: Draft) -> Seq[Value]:
    """onnx takes the root in float32, whatever the dtype."""
    refuse_unless(draft.dtype(0) in FLOATS, "data must be a float")
    squares = draft.emit("Mul", draft.input(0), draft.input(0))
    return [draft.emit("Sqrt", _sum(draft, squares, draft.attr("keepdims")))]


@DEFINITIONS.rule("ReduceLogSumExp", since=18)
def _log_sum_exp(draft: Draft) -> Seq[Value]:
    """onnx's Exp overflows. This gathers each result's entries on a last axis, for the kernel."""
    emit, x = draft.emit, draft.input(0)
    whole, kept = (emit("Concat", emit("Shape", v), [1], axis=0) for v in (x, _sum(draft, x, 1)))
    reduced = emit("Where", emit("Equal", kept, 1), whole, 1)
    # Each entry's flat position. An empty axis counts as one entry, since it has a result too.
    grid = emit("Max", whole, 1)
    positions = emit("Range", 0, emit("ReduceProd", grid, keepdims=0), 1)
    positions, origin = emit("Reshape", positions, grid), emit("Mul", grid, 0)
    starts = emit("Slice", positions, origin, kept)
    offsets = emit("Reshape", emit("Slice", positions, origin, reduced), [-1])
    rows = emit("Gather", emit("Reshape", x, [-1]), emit("Add", starts, offsets))
    y = emit("ReduceLogSumExp", rows, axes=[-1], keepdims=0)
    # The reduced axes have length 1 by now, so a sum only drops them.
    return [y if draft.attr("keepdims") else _sum(draft, y, 0)]


# Windows

_COSINE_WEIGHTS = {
    "BlackmanWindow": (0.42, -0.5, 0.08),
    "HammingWindow": (25 / 46, -21 / 46),
    "HannWindow": (0.5, -0.5),
}


@DEFINITIONS.rule(*_COSINE_WEIGHTS)
def _window(draft: Draft) -> Seq[Value]:
    """onnx computes in float32, whatever the dtype."""
    emit, weights = draft.emit, _COSINE_WEIGHTS[draft.op.name]
    if draft.attr("alpha") is not None:
        weights = draft.attr("alpha"), -draft.attr("beta")
    is_double = draft.attr("output_datatype") == CODE_OF_DTYPE[FLOAT64]
    size = emit.cast(draft.input(0), FLOAT64 if is_double else FLOAT32)
    period = size if draft.attr("periodic") else emit("Sub", size, 1)
    turns = emit("Div", emit("Range", 0, size, 1), period)
    y = emit.constant(weights[0], size.dtype)
    for order, weight in enumerate(weights[1:], 1):
        y = emit("Add", y, emit("Mul", emit("Cos", emit("Mul", turns, order * math.tau)), weight))
    return [y]


# Others


@DEFINITIONS.rule("Hardmax", since=13)
def _hardmax(draft: Draft) -> Seq[Value]:
    """For an unknown rank: the axes before `axis` become one, and so do those after it."""
    emit, x, axis = draft.emit, draft.input(0), draft.attr("axis")
    refuse_unless(draft.rank(0) is None and axis != -1, "the older version would do")
    sides = draft.count(0, axis), draft.lengths(axis, axis + 1), draft.count(axis + 1, END)
    cube = emit("Concat", *sides, axis=0)
    rows = emit("Transpose", emit("Reshape", emit("Flatten", x, axis=axis), cube), perm=[0, 2, 1])
    y = emit("Transpose", emit("Hardmax", rows), perm=[0, 2, 1])
    return [draft.reshape(y, emit("Shape", x))]


@DEFINITIONS.rule("Celu")
def _celu(draft: Draft) -> Seq[Value]:
    """onnx's alpha * Elu(x / alpha) overflows, and is wrong for a negative alpha."""
    emit, alpha = draft.emit, draft.attr("alpha")
    x = emit.cast(draft.input(0), draft.dtype(0))
    exponent = emit("Div", emit("Relu", emit("Neg", x)), -alpha)
    curve = emit("Elu", exponent) if alpha > 0 else emit("Sub", emit("Exp", exponent), 1)
    return [emit("Add", emit("Relu", x), emit("Mul", curve, alpha))]


@DEFINITIONS.rule("Bernoulli")
def _bernoulli(draft: Draft) -> Seq[Value]:
    """onnx's gives 1 with probability 1 - p."""
    seed = {"seed": draft.attr("seed")} if draft.has("seed") else {}
    p = draft.input(0)
    return [draft.emit("Less", draft.emit("RandomUniformLike", p, **seed), p)]
