"""An operator that the target lacks is written as its definition, and compared with itself."""

import numpy as np
import pytest

import spoxlite
import spoxlite.opset.ai.onnx.v21 as op
import spoxlite.opset.ai.onnx.v23 as v23
from spoxlite.errors import OpsetError
from tests.support import arg, assert_same, build, evaluate, needs_recent, op_types

pytestmark = needs_recent("some operators are missing")

f32 = np.float32
RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.normal(size=shape).astype(f32)


DATA, SCALE, BIAS, ANGLES = floats(2, 4, 3, 4), floats(4), floats(4), floats(2, 3, 2)
OPERATORS = {
    "Gelu": op.gelu,
    "Gelu tanh": lambda x: op.gelu(x, approximate="tanh"),
    "Mish": op.mish,
    "HardSwish": op.hard_swish,
    "LayerNormalization": lambda x: op.layer_normalization(x, SCALE, BIAS)[0],
    "GroupNormalization": lambda x: op.group_normalization(x, SCALE, BIAS, num_groups=2),
    "RMSNormalization": lambda x: v23.rmsnormalization(x, SCALE),
    "Attention": lambda x: v23.attention(x, x, x)[0],
    "Attention causal": lambda x: v23.attention(x, x, x, is_causal=1)[0],
    "RotaryEmbedding": lambda x: v23.rotary_embedding(x, np.cos(ANGLES), np.sin(ANGLES)),
}


def _in_a_branch(make, x):
    is_long = op.shape(x)[0] > 0
    return op.if_(is_long, then_branch=lambda: [make(x)], else_branch=lambda: [x])[0]


def _in_a_loop(make, x):
    return op.loop(2, None, [x], body=lambda i, go, v: [go, make(v)])[0]


def _in_a_function(make, x):
    return spoxlite.function("Layer", domain="demo")(lambda v: make(v))(x)


@pytest.mark.parametrize(
    "place", [lambda make, x: make(x), _in_a_branch, _in_a_loop, _in_a_function]
)
@pytest.mark.parametrize("name", OPERATORS)
@pytest.mark.parametrize("opset", [13, 17])
def test_the_definition_gives_what_the_operator_gives(name, place, opset):
    x = arg(f32, "N", 4, 3, 4)
    y = spoxlite.assume(place(OPERATORS[name], x), x.type)
    assert_same(evaluate(y, {x: DATA}, opset=opset), evaluate(y, {x: DATA}), 1e-4, 1e-5)


def test_an_operator_that_the_target_has_stays_whole():
    x = arg(f32, 3)
    assert op_types(build({"x": x}, {"y": op.gelu(x)}, opset=20).graph) == ["Gelu"]
    assert "Erf" in op_types(build({"x": x}, {"y": op.gelu(x)}, opset=19).graph)


def test_a_definition_that_gives_other_results_is_not_used():
    theta = arg(f32, 1, 2, 3)
    with pytest.raises(OpsetError, match=r"AffineGrid .* works is 20"):
        build({"theta": theta}, {"y": op.affine_grid(theta, [1, 1, 2, 1])}, opset=17)
