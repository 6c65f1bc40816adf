"""Conversions in which the two versions look alike, and differ in a corner."""

import numpy as np
import pytest

import spoxlite
import spoxlite.opset.ai.onnx.v21 as op
from spoxlite.errors import OpsetError
from tests.support import arg, assert_same, evaluate, parse, run_model

f32 = np.float32
IMAGE = np.arange(20, dtype=f32).reshape(1, 1, 4, 5)


def _model(opset, graph):
    return parse(f'<ir_version: 8, opset_import: ["": {opset}, "ai.onnx.ml": 1]> {graph}')


@pytest.mark.parametrize("is_constant", [True, False])
@pytest.mark.parametrize("scales", [(0.5, 1.1), (1.1, 0.3), (0.7, 2.5), (1.1, 1.1), (0.6, 0.7)])
def test_an_old_nearest_resize(scales, is_constant):
    old = _model(10, "g (float[1,1,4,5] x, float[4] s) => (float[1,1,?,?] y) { y = Resize(x, s) }")
    x, s, scales = arg(f32, *IMAGE.shape), arg(f32, 4), f32([1, 1, *scales])
    y = spoxlite.inline(old)(x, op.const(scales) if is_constant else s)["y"]
    results = evaluate(y, {x: IMAGE, s: scales}, opset=17)
    assert_same([results], run_model(old, x=IMAGE, s=scales))


def test_the_first_label_encoder_with_a_repeated_class():
    node = 'y = ai.onnx.ml.LabelEncoder<classes_strings = ["a", "b", "a"]>(x)'
    old = _model(9, f"g (string[2] x) => (int64[2] y) {{ {node} }}")
    x, data = arg(str, 2), np.array(["a", "b"])
    result = evaluate(spoxlite.inline(old)(x)["y"], {x: data}, opset={"ai.onnx.ml": 2})
    assert_same([result], run_model(old, x=data))


def test_a_clip_whose_bounds_cross():
    x = arg(f32, 3)
    assert evaluate(op.clip(x, 2, 1), {x: [0, 1.5, 3]}, opset=10).tolist() == [1, 1, 1]


def test_a_pad_of_no_axes():
    x, none = arg(f32, 2), np.array([], np.int64)
    assert evaluate(op.pad(x, none, None, none), {x: [1, 2]}, opset=17).tolist() == [1, 2]


def test_what_opset_10_cannot_say_is_refused():
    c, n = arg(bool), arg(np.int64)
    (v,) = op.if_(c, then_branch=lambda: [op.const([1])], else_branch=lambda: [op.const([1, 2])])
    (steps,) = op.loop(n, None, [], body=lambda i, go: [go, i])
    for y, name in ((v, "If"), (steps, "Loop")):
        with pytest.raises(OpsetError, match=f"{name} .* works is 11"):
            spoxlite.build({"c": c, "n": n}, {"y": y}, opset=10)


@pytest.mark.parametrize("lengths", [(2, 3), (0, 3), (2, 0), (0, 0)])
def test_a_reshape_that_keeps_its_named_axes_needs_no_allowzero(lengths):
    x, data = arg(np.float32, "B", "S", 8), np.random.default_rng(0).random((*lengths, 8), "f")
    heads = x.reshape(*x.shape[:2], 2, 4)
    assert_same(evaluate(heads, {x: data}, opset=13), data.reshape(*lengths, 2, 4))
    for shape in [("S", "B", 8), ("B", -1)]:
        with pytest.raises(OpsetError, match="allowzero"):
            spoxlite.build({"x": x}, {"y": x.reshape(shape)}, opset=13)
