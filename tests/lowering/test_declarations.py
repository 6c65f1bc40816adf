"""The types that we write do not change what the runtime computes."""

from collections import Counter

import numpy as np
import pytest

import spoxlite
import spoxlite.opset.ai.onnx.ml.v3 as ml
import spoxlite.opset.ai.onnx.v21 as op
from spoxlite import Tensor
from spoxlite._attributes.choosing import attribute_of
from spoxlite._authoring.apply import apply
from spoxlite.errors import SpoxliteError
from tests.oracle.recipes import ML, RECIPES
from tests.oracle.trials import depths, truths
from tests.support import arg, assert_enough, assert_same, build, evaluate, needs_recent

f32 = np.float32


def _through_another_node(y):
    """A node with a buffer of its own, which no optimizer removes."""
    if not isinstance(y.type, Tensor) or y.dtype.kind == "U":
        return y
    return op.cast(-op.cast(y, to=np.float64), to=y.dtype)


def _negated(result):
    return -result if isinstance(result, np.ndarray) and result.dtype != object else result


def _in_a_constant_branch(make):
    return op.if_(op.const(True), then_branch=make, else_branch=make)


# The test puts a tensor's nodes before the operator, and CastMap and DictVectorizer take a map.
ML_ON_TENSORS = [
    name
    for name, (domain, _) in RECIPES.items()
    if domain == ML and name not in ("CastMap", "DictVectorizer")
]


@needs_recent("the recipes keep clear of the crashes of onnxruntime 1.32 only")
@pytest.mark.parametrize("place", [lambda make: make(), _in_a_constant_branch])
@pytest.mark.parametrize("name", ML_ON_TENSORS)
@depths(quick=10, deep=150)
def test_an_ml_operator_between_two_others(name, place, count):
    if name == "ZipMap" and place is _in_a_constant_branch:
        pytest.skip("a branch cannot give maps")
    compared = Counter()
    for d, drawn, truth in truths(name, count, only=lambda d, drawn: not d.is_wild):
        data, *others = drawn.inputs
        x = arg(
            str if data.dtype == object else data.dtype, *d.choice([data.shape, "ABC"[: data.ndim]])
        )
        attrs = tuple(attribute_of(value, key) for key, value in drawn.attrs.items())

        def make(x=x, drawn=drawn, others=others, attrs=attrs):
            return apply(drawn.op, (_through_another_node(x), *others), attrs, drawn.outputs)

        try:
            outputs = [_through_another_node(y) for y in place(make)]
        except SpoxliteError:
            continue
        assert_same(spoxlite.run(outputs, {x: _negated(data)}), list(map(_negated, truth)))
        compared["results"] += 1
    assert_enough(compared, results=count / 2)


@pytest.mark.parametrize("shape", [("N", 2), (1, 2)])
def test_a_normalizer_keeps_the_signs(shape):
    x = arg(f32, *shape)
    normalize = lambda v: ml.normalizer(ml.scaler(v, offset=[0], scale=[1]), norm="L2")  # noqa: E731
    places = [
        normalize(x),
        spoxlite.function("F", domain="demo")(normalize)(x),
        _in_a_constant_branch(lambda: [normalize(x)])[0],
        op.loop(1, None, [x], body=lambda i, go, v: [go, normalize(v)])[0],
    ]
    assert_same(evaluate([-y for y in places], {x: [[3, -4]]}), [f32([[-0.6, 0.8]])] * 4)


def _stacks(n, x):
    return op.loop(n, None, [x], body=lambda i, go, v: [go, -v, abs(v)])[1]


def _grows(n, x):
    return op.loop(n, None, [x], body=lambda i, go, v: [go, op.concat([v, v[::-1]], axis=0)])[0]


def _sums(n, x):
    return op.scan([x[0], x], body=lambda total, row: [total + row] * 2, num_scan_inputs=1)[1]


def _branches(n, x):
    return op.if_(n > 0, then_branch=lambda: [x[:1]], else_branch=lambda: [-x])[0]


def _maps(n, x):
    (rows,) = op.sequence_map(op.split_to_sequence(x), body=lambda row: [row + row])
    return op.concat_from_sequence(rows, axis=0)


def _stacks_in_a_branch(n, x):
    return op.if_(n >= 0, then_branch=lambda: [_stacks(n, x)], else_branch=lambda: [x[None]])[0]


FLOWS = [_grows, _sums, _branches, _maps, _stacks, _stacks_in_a_branch]


@pytest.mark.parametrize("steps", [0, 2])
@pytest.mark.parametrize("second", FLOWS)
@pytest.mark.parametrize("first", FLOWS[:4])
def test_control_flow_behaves_in_a_function_as_it_does_outside(first, second, steps):
    def program(n, x):
        return second(n, first(n, x))

    function = spoxlite.function("F", domain="demo")(program)
    n, a, b = arg(np.int64), arg(f32, "N", 3), arg(np.int64, 2, 4)
    feeds = {n: steps, a: np.arange(6, dtype=f32).reshape(2, 3), b: np.arange(8).reshape(2, 4)}
    outside = evaluate([program(n, a), program(n, b)], feeds)
    assert_same(evaluate([function(n, a), function(n, b)], feeds), outside)


def test_a_body_that_needs_no_declarations_serves_every_type():
    function = spoxlite.function("F", domain="demo")(_branches)
    inputs = {"n": arg(np.int64), "a": arg(f32, 2), "b": arg(np.int64, 3, 3)}
    outputs = {name: function(inputs["n"], inputs[name.lower()]) for name in "AB"}
    assert len(build(inputs, outputs).functions) == 1
