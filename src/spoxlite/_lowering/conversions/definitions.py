"""Our own definitions of operators, for which onnx has none that a runtime computes well.

Each gives all of the operator's outputs. `expansion` has widened float16 and bfloat16 operands
to float32 by then, and casts the results to the dtypes of the node's outputs.
"""

from __future__ import annotations

from collections.abc import Callable
from collections.abc import Sequence as Seq
from typing import NamedTuple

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
    variance: Value


def _moments(emit: Emitter, x: Value, axes: Seq[int]) -> _Moments:
    # Measured from one of its entries, a flat row has an exact mean, however large it is.
    top = _reduced(emit, "ReduceMax", x, axes)
    estimate = emit("Add", top, _reduced(emit, "ReduceMean", emit("Sub", x, top), axes))
    # A second pass takes out what the estimate has lost to rounding.
    deviation = emit("Sub", x, estimate)
    error = _reduced(emit, "ReduceMean", deviation, axes)
    centered = emit("Sub", deviation, error)
    return _Moments(emit("Add", estimate, error), centered, _mean_square(emit, centered, axes))


def _mean_square(emit: Emitter, x: Value, axes: Seq[int]) -> Value:
    return _reduced(emit, "ReduceMean", emit("Mul", x, x), axes)


def _reduced(emit: Emitter, name: str, x: Value, axes: Seq[int]) -> Value:
    return emit(name, x, axes=axes) if axes else emit(name, x)


def _root(draft: Draft, variance: Value) -> Value:
    return draft.emit("Sqrt", draft.emit("Add", variance, draft.attr("epsilon")))


def _stashed(draft: Draft) -> Value:
    """X in the precision of its statistics. As in the kernels, `stash_type` never lowers it."""
    is_double = draft.dtype(0) == FLOAT64 or draft.attr("stash_type") == CODE_OF_DTYPE[FLOAT64]
    return draft.emit.cast(draft.input(0), FLOAT64 if is_double else FLOAT32)


def _scaled(draft: Draft, normalized: Value, scale: Value, bias: Value | None = None) -> Value:
    scaled = draft.emit("Mul", draft.emit.cast(normalized, draft.dtype(1)), scale)
    return scaled if bias is None else draft.emit("Add", scaled, bias)


def _trailing_axes(draft: Draft) -> range | None:
    """The axes from `axis` on, unless it takes an unknown rank to list them."""
    axis, rank = draft.attr("axis"), draft.rank(0)
    if axis < 0:
        return range(axis, 0)
    return None if rank is None else range(axis, rank)


def _by_layer(draft: Draft, statistics: Callable[[Value, range], list[Value]]) -> list[Value]:
    """Apply a function of data and axes, which gives new data and then one number per layer."""
    emit, x, axis = draft.emit, _stashed(draft), draft.attr("axis")
    if axes := _trailing_axes(draft):
        return statistics(x, axes)
    data, *numbers = statistics(emit("Flatten", x, axis=axis), range(1, 2))
    ones = emit("Tile", [1], emit("Shape", draft.lengths(axis, END)))
    layers = emit("Concat", draft.lengths(0, axis), ones, axis=0)
    return [draft.reshape(data, emit("Shape", x)), *(draft.reshape(n, layers) for n in numbers)]


@DEFINITIONS.rule("LayerNormalization")
def _layer_normalization(draft: Draft) -> Seq[Value]:
    emit = draft.emit

    def statistics(x: Value, axes: range) -> list[Value]:
        mean, centered, variance = _moments(emit, x, axes)
        spread = _root(draft, variance)
        return [emit("Div", centered, spread), mean, emit("Reciprocal", spread)]

    normalized, *others = _by_layer(draft, statistics)
    return [_scaled(draft, normalized, draft.input(1), *draft.inputs[2:]), *others]


@DEFINITIONS.rule("RMSNormalization")
def _rms_normalization(draft: Draft) -> Seq[Value]:
    def statistics(x: Value, axes: range) -> list[Value]:
        return [draft.emit("Div", x, _root(draft, _mean_square(draft.emit, x, axes)))]

    return [_scaled(draft, _by_layer(draft, statistics)[0], draft.input(1))]


@DEFINITIONS.rule("GroupNormalization")
def _group_normalization(draft: Draft) -> Seq[Value]:
    emit, x, groups = draft.emit, _stashed(draft), draft.attr("num_groups")
    group_size = emit("Div", draft.lengths(1, 2), [groups])
    grid = emit("Concat", [0, groups], group_size, draft.count(2, END), axis=0)
    _, centered, variance = _moments(emit, emit("Reshape", x, grid), (2, 3))
    # This fits version 18's parameter for each group, and 21's for each channel.
    scale, bias = (emit("Reshape", draft.input(i), [groups, -1, 1]) for i in (1, 2))
    y = _scaled(draft, emit("Div", centered, _root(draft, variance)), scale, bias)
    return [draft.reshape(y, emit("Shape", x))]


@DEFINITIONS.rule("MeanVarianceNormalization")
def _mean_variance_normalization(draft: Draft) -> Seq[Value]:
    emit, epsilon = draft.emit, draft.attr("epsilon")
    _, centered, variance = _moments(emit, _stashed(draft), draft.attr("axes"))
    spread = emit("Add", emit("Sqrt", variance), 1e-9 if epsilon is None else epsilon)
    return [emit("Div", centered, spread)]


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


# Others


@DEFINITIONS.rule("Hardmax", since=13)
def _hardmax(draft: Draft) -> Seq[Value]:
    """For an unknown rank: the axes before `axis` become one, and so do those after it."""
    emit, x, axis = draft.emit, draft.input(0), draft.attr("axis")
    refuse_unless(draft.rank(0) is None and axis != -1, "the older version would do")
    cube = emit("Concat", [0], draft.lengths(axis, axis + 1), draft.count(axis + 1, END), axis=0)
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
