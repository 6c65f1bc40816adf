"""Arithmetic, comparisons, activations and random draws."""

from __future__ import annotations

from spoxlite._graph.nodes import Value
from spoxlite._lowering.conversions.draft import END, Draft, refuse_unless
from spoxlite._lowering.conversions.steps import (
    OPSET_IF_UNTYPED,
    down,
    only_grew,
    reads_old_nodes,
    unchanged,
    up,
)
from spoxlite._lowering.workarounds import dropout_mask_differs
from spoxlite._types.dtypes import FLOAT32, FLOATS, INT64

only_grew("Abs", "Ceil", "Erf", "Exp", "Floor", "Log", "Neg", "Reciprocal", at=(13,))
only_grew("Mean", "Mod", "Sigmoid", "Sign", "Sqrt", "Sum", "Tanh", at=(13,))
only_grew("Add", "Div", "Mul", "Relu", "Sub", at=(13, 14))
only_grew("Clip", "Max", "Min", at=(12, 13))
only_grew("Pow", at=(12, 13, 15))
only_grew("Equal", at=(11, 13, 19))
only_grew("Greater", "Less", at=(9, 13))
only_grew("GreaterOrEqual", "LeakyRelu", "LessOrEqual", "Where", at=(16,))
only_grew("PRelu", at=(9, 16))
only_grew("IsInf", at=(20,))
only_grew("IsNaN", at=(13, 20))
only_grew("Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", at=(22,))
only_grew("Cos", "Cosh", "Round", "Sin", "Sinh", "Tan", at=(22,))
only_grew("Elu", "HardSigmoid", "HardSwish", "Mish", "Selu", at=(22,))
only_grew("Softplus", "Softsign", "ThresholdedRelu", at=(22,))
only_grew("BitShift", "Celu", at=(28,))
only_grew("Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", at=(22,))
only_grew("RandomUniform", "RandomUniformLike", at=(22,))
only_grew("Dropout", at=(13, 22))

# Version 6 dropped a hint for memory planning.
reads_old_nodes("Abs", "Add", "Ceil", "Clip", "Div", "Dropout", "Elu", "Exp", "Floor", at=(6,))
reads_old_nodes("HardSigmoid", "LeakyRelu", "Log", "Mul", "Neg", "PRelu", "Reciprocal", at=(6,))
reads_old_nodes("Relu", "Selu", "Sigmoid", "Sqrt", "Sub", "Tanh", at=(6,))
reads_old_nodes("Max", "Mean", "Min", "Sum", at=(6, 8))
reads_old_nodes("Mod", at=(28,))


# Broadcasting


@up(7, "Add", "And", "Div", "Equal", "Greater", "Less", "Mul", "Or", "Pow", "Sub", "Xor")
def _numpy_broadcast(draft: Draft) -> None:
    broadcast, axis = draft.pop_attr("broadcast"), draft.pop_attr("axis")
    if broadcast and axis is not None:
        _align(draft, axis)


@up(7, "PRelu")
def _slope_by_channel(draft: Draft) -> None:
    """A slope of rank 1 has an entry for each channel."""
    emit, whole, part = draft.emit, draft.rank(0), draft.rank(1)
    if part not in (1, None) or whole in (0, 1, 2):
        return
    if whole and part:
        _align(draft, 1)
    else:
        is_vector = emit("Equal", emit("Shape", emit("Shape", draft.input(1))), 1)
        after_channels = emit("Shape", draft.lengths(2, END))
        _append_axes(draft, emit("Mul", after_channels, emit.cast(is_vector, INT64)))


def _align(draft: Draft, axis: int) -> None:
    """Line the second operand up with the first at `axis`, as NumPy's rules need."""
    emit, whole, part = draft.emit, draft.rank(0), draft.rank(1)
    if whole is None or part is None:
        covered = emit("Shape", emit("Shape", draft.input(1)))
        _append_axes(draft, emit("Sub", emit("Shape", draft.lengths(axis, END)), covered))
    elif trailing := whole - axis % whole - part:
        draft.set_input(1, emit("Unsqueeze", draft.input(1), range(part, part + trailing)))


def _append_axes(draft: Draft, count: Value) -> None:
    """Give the second operand `count` more axes of length 1."""
    emit, operand = draft.emit, draft.input(1)
    shape = emit("Concat", emit("Shape", operand), emit("Tile", [1], count), axis=0)
    draft.set_input(1, emit("Reshape", operand, shape))


@down(8, "Max", "Mean", "Min", "Sum")
def _no_broadcast(draft: Draft) -> None:
    shape, *others = {draft.shape(position) for position in range(len(draft.inputs))}
    refuse_unless(not others and shape is not None and None not in shape, "shapes must be equal")


# Clip

# Its bounds become inputs of a dtype that only CastLike, of opset 15, can give.
OPSET_IF_UNTYPED.add(15, "Clip", before=11)


@up(11, "Clip")
def _bounds_to_inputs(draft: Draft) -> None:
    draft.attr_to_scalar_like_data("min", 1)
    draft.attr_to_scalar_like_data("max", 2)


@down(11, "Clip")
def _bounds_to_attrs(draft: Draft) -> None:
    refuse_unless(draft.dtype(0) == FLOAT32, "input must be float32")
    draft.scalar_to_attr(1, "min")
    draft.scalar_to_attr(2, "max")
    low, high = draft.attr("min"), draft.attr("max")
    if low is not None and high is not None and low > high:
        # Every result is then the upper bound, and the older version refuses to load.
        draft.set_attr("min", high)


# Mod


@down(28, "Mod")
def _floats_need_fmod(draft: Draft) -> None:
    refuse_unless(draft.attr("fmod") or draft.dtype(0) not in FLOATS, "floats need fmod=1")


# Dropout

up(7, "Dropout")(lambda draft: draft.pop_attr("is_test"))
down(10, "Dropout")(unchanged)


@up(10, "Dropout")
def _mask_of_bools(draft: Draft) -> None:
    if any(draft.keep[1:]):
        dtype = draft.dtype(0)
        draft.then(lambda mask: draft.emit.cast(mask, dtype), output=1)


@up(12, "Dropout")
def _ratio_to_input(draft: Draft) -> None:
    draft.attr_to_input("ratio", 1, FLOAT32)
    if dropout_mask_differs(draft.keep):
        draft.then(lambda mask: draft.emit("Not", mask), output=1)


@down(12, "Dropout")
def _never_training(draft: Draft) -> None:
    refuse_unless(not any(draft.pop_constant(2) or ()), "training_mode must be false")
    refuse_unless(not dropout_mask_differs(draft.keep), "its mask has another meaning")
    draft.pop_attr("seed")
    draft.set_input(1, None)
