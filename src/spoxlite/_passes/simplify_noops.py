"""Nodes that give back an operand, and operands that change nothing."""

from __future__ import annotations

import math

from spoxlite._attributes.classes import AttrDtype
from spoxlite._graph.nodes import Value
from spoxlite._inference.broadcasting import broadcast
from spoxlite._inference.slicing import bounds_by_axis
from spoxlite._ops.operators import SOURCES
from spoxlite._passes.simplify_site import SIMPLER, Answer, RuleSite, is_plain
from spoxlite._types.dtypes import FLOAT64, INT64
from spoxlite._types.kinds import Shape

_SUMS_OF_PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
_HIDE_THE_SIGN_OF_ZERO = {*_SUMS_OF_PRODUCTS, "Exp", "LogSoftmax", "Shape", "Sigmoid", "Softmax"}
_HIDE_THE_SIGN_OF_ZERO |= {"InstanceNormalization", "LayerNormalization", "ReduceMean"}
_PASS_IT_ON = {"Add", "Concat", "Flatten", "Gather", "MaxPool", "Mul", "Relu", "Reshape", "Slice"}
_PASS_IT_ON |= {"Split", "Squeeze", "Sub", "Transpose", "Unsqueeze"}
_MOST_FOLLOWED = 64
_COMPARISONS = ("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")


@SIMPLER.rule("Identity")
def identity(site: RuleSite) -> Answer:
    """An output that is an input, a weight, an outer value or another output needs its node."""
    x, survey = site.operand(), site.context.survey
    is_foreign = x.node.op in SOURCES or survey.region_of(x.node) is not survey.region_of(site.node)
    return None if site.is_result() and (is_foreign or x.identity in survey.results) else x


@SIMPLER.rule("Dropout", since=7)
def dropout(site: RuleSite) -> Answer:
    """Outside training, if nothing reads the mask."""
    if site.has("training_mode") and site.constant("training_mode") != (False,):
        return None
    if site.output_count > 1 and (site.readers(1) or site.is_result(1)):
        return None
    return [site.operand(), *site.node.values()[1:]]


@SIMPLER.rule("Cast", "CastLike")
def cast_to_own_dtype(site: RuleSite) -> Answer:
    """A Cast to a float of 8 bits may turn its infinities into numbers."""
    dtype = site.dtype(0)
    may_saturate = dtype.itemsize == 1 and not is_plain(dtype)
    return site.operand() if dtype == site.node.value().dtype and not may_saturate else None


@SIMPLER.rule("CastLike")
def cast_like(site: RuleSite) -> Answer:
    """A Cast does not need the second operand. `searchsorted` has a CastLike to int64 for tract."""
    dtype = site.dtype(1)
    if not (is_plain(dtype) and is_plain(site.dtype(0))) or (dtype == INT64 and site.data(1)):
        return None
    return site.emit("Cast", site.operand(), to=AttrDtype(dtype, "to"))


@SIMPLER.rule("Expand", "Flatten", "Reshape", "Squeeze", "Tile")
def same_shape(site: RuleSite) -> Answer:
    """These only move or repeat entries if the shape changes."""
    return site.operand() if site.keeps_shape_of(0) else None


@SIMPLER.rule("Concat", "Max", "Mean", "Min", "Split", "Sum")
def single_operand(site: RuleSite) -> Answer:
    """One operand and one output."""
    count = 1 if site.op.is_a("Split") else len(site.infos)
    return site.operand() if count == site.output_count == 1 else None


@SIMPLER.rule("Concat")
def empty_parts(site: RuleSite) -> Answer:
    """A part without entries along the axis adds none."""
    shapes = [site.shape(position) for position in range(len(site.infos))]
    parts = zip(site.node.inputs, shapes, strict=True)
    full = [part for part, shape in parts if not shape or shape[site.attr("axis")] != 0]
    return site.changed(full) if 0 < len(full) < len(shapes) else None


@SIMPLER.rule("Transpose")
def transpose_in_order(site: RuleSite) -> Answer:
    """The axes stay in their order."""
    order = permutation(site)
    return site.operand() if order is not None and order == sorted(order) else None


def permutation(site: RuleSite) -> list[int] | None:
    """A Transpose's `perm`, which by default reverses the axes."""
    if site.has("perm"):
        return list(site.attr("perm"))
    rank = site.rank(0)
    return None if rank is None else list(reversed(range(rank)))


@SIMPLER.rule("Slice")
def whole_slice(site: RuleSite) -> Answer:
    """Forwards, and over all of each axis."""
    rank = site.rank(0)
    by_axis = None if rank is None else bounds_by_axis(site, rank)
    if by_axis is None or any(bounds.step != 1 for bounds in by_axis.values()):
        return None
    return site.operand() if site.keeps_shape_of(0) else None


@SIMPLER.rule("Gather")
def gather_in_order(site: RuleSite) -> Answer:
    """The indices count up through the whole axis."""
    indices = site.ints(1) if site.rank(1) == 1 and site.keeps_shape_of(0) else None
    return site.operand() if indices and indices == tuple(range(len(indices))) else None


@SIMPLER.rule("Pad", since=2)
def no_padding(site: RuleSite) -> Answer:
    """All pads are 0. The shape alone would not tell, since a pad may be negative."""
    pads = site.ints("pads")
    return site.operand() if pads is not None and not any(pads) else None


def _beside(site: RuleSite, neutral: float, *, commutes: bool) -> tuple[Value, float] | None:
    """The operand beside one that is all `neutral` and does not enlarge it, and that number."""
    for own, other in ((0, 1), (1, 0))[: 1 + commutes]:
        fits = site.keeps_shape_of(own) or site.shape(other) == ()
        if fits and (number := site.uniform(other)) == neutral and number is not None:
            return site.operand(own), number
    return None


@SIMPLER.rule("And", "Div", "Mul", "Pow", since=7)
def times_one(site: RuleSite) -> Answer:
    """`x * 1`, `x / 1`, `x ** 1` and `x & True`."""
    if site.op.is_a("Pow") and site.dtype(0).kind != "f":
        # onnxruntime takes integers through floats.
        return None
    found = _beside(site, 1, commutes=site.op.name in ("And", "Mul"))
    return found[0] if found else None


@SIMPLER.rule("Add", "Or", "Sub", since=7)
def plus_zero(site: RuleSite) -> Answer:
    """`x + 0`, `x - 0` and `x | False`.

    -0.0 + 0.0 is 0.0, which a division tells from -0.0. So that Add only goes if nothing after it
    can tell, or if it follows a sum, whose zeros have no certain sign anyway.
    """
    found = _beside(site, 0, commutes=not site.op.is_a("Sub"))
    if found is None:
        return None
    x, zero = found
    is_exact = x.dtype.kind in "biu" or (math.copysign(1, zero) < 0) == site.op.is_a("Add")
    return x if is_exact or _is_a_sum(x) or not _shows_the_sign_of_zero(site) else None


def _is_a_sum(value: Value | None) -> bool:
    """Whether it is a sum of products, with or without a bias."""
    if value is None:
        return False
    terms = value.node.inputs if value.node.op.is_a("Add") else (value,)
    return any(term and term.node.op.name in _SUMS_OF_PRODUCTS for term in terms)


def _shows_the_sign_of_zero(site: RuleSite) -> bool:
    """An output shows it too, unless the zeros are a bias, which nobody adds for that effect."""
    survey, waiting = site.context.survey, [site.old]
    is_bias = any(data and data.size > 1 for data in map(site.data, (0, 1)))
    for node in waiting:
        for value in node.values():
            if (value.identity in survey.results and not is_bias) or len(waiting) > _MOST_FOLLOWED:
                return True
            for reader in survey.readers[value.identity]:
                name = "" if reader.op.domain else reader.op.name
                others = [each for each in reader.inputs if each and each.node is not node]
                if name in _HIDE_THE_SIGN_OF_ZERO or (
                    name == "Add" and any(map(_is_a_sum, others))
                ):
                    continue
                if name not in _PASS_IT_ON:
                    return True
                waiting.append(reader)
    return False


@SIMPLER.rule("Conv", "ConvTranspose", "GRU", "LSTM", "RNN")
def zeros_by_default(site: RuleSite) -> Answer:
    """A bias or a first state that nodes fill with zeros may be left out."""
    inputs = list(site.node.inputs)
    for name in ("B", "initial_h", "initial_c"):
        position = site.op.signature.position_of(name)
        is_computed = position and (value := site.optional(position)) and value.node.inputs
        if position and is_computed and site.uniform(position) == 0:
            inputs[position] = None
    if tuple(inputs) == site.node.inputs:
        return None
    while inputs[-1] is None:
        inputs.pop()
    return site.changed(inputs).node.values()


@SIMPLER.rule("Where")
def decided_where(site: RuleSite) -> Answer:
    """The condition is the same everywhere. A Where of strings is how a Loop copies them."""
    condition = site.uniform(0) if is_plain(site.dtype(1)) else None
    taken = 1 if condition else 2
    return site.operand(taken) if condition is not None and site.keeps_shape_of(taken) else None


@SIMPLER.rule("Add", "And", "Div", "Mul", "Or", "Sub", "Where", "Xor", *_COMPARISONS, since=7)
def needless_expand(site: RuleSite) -> Answer:
    """An Expand does nothing if the other operands broadcast its operand as far."""
    for position in range(len(site.infos)):
        if expand := site.producer(position, "Expand"):
            inputs = [site.operand(each) for each in range(len(site.infos))]
            inputs[position] = expand.operand()
            shape = _broadcast([site.shape_of(value) for value in inputs])
            # onnxruntime drops a float64 scalar that is nearly neutral, and no larger tensor.
            is_safe = site.dtype(position) != FLOAT64
            if is_safe and shape is not None and shape == site.result_shape:
                return site.changed(inputs)
    return None


def _broadcast(shapes: list[Shape | None]) -> Shape | None:
    result: Shape = ()
    for shape in shapes:
        if shape is None:
            return None
        result = broadcast(result, shape)
    return result
