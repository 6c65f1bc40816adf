"""Written-out operators against NumPy, where onnx's own definitions lose the result.

onnxruntime has no kernel for some of them, and hides the roundings of float16 by computing in
float32. So they also run in onnx's reference evaluator, which rounds after every node.
"""

import math

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import spoxlite
import spoxlite.opset.ai.onnx.v24 as op
import spoxlite.opset.ai.onnx.v29 as v29
from tests.support import arg, assert_same, build, evaluate, needs_recent, parse, run_model

pytestmark = needs_recent("some operators are missing")

f16, f32, f64 = np.float16, np.float32, np.float64
NOISE = np.random.default_rng(0).normal(size=(3, 4, 768))
ROWS = {
    "ordinary": NOISE,
    "large mean": NOISE + 1000,
    "flat": np.full_like(NOISE, 1000.1),
    "outlier": np.where(np.arange(768) == 5, 30000, NOISE),
    "tiny": NOISE / 1000,
    # float16 holds only infinities of these.
    "huge": NOISE * 1e30,
    "not finite": np.where(NOISE > 3.4, np.inf, np.where(NOISE < -3.6, np.nan, NOISE)),
}
EPSILON = float(f32(1e-5))


def _in_both_runtimes(y, x, data, opset):
    model = build({"x": x}, {"y": y}, opset=opset)
    return run_model(model, x=data) + ReferenceEvaluator(model).run(None, {"x": data})


def _centered(x, axes):
    x = x - x.max(axes, keepdims=True)
    return x - x.mean(axes, keepdims=True)


def _over_rms(x, axes, inside=EPSILON, outside=0):
    return x / (np.sqrt((x * x).mean(axes, keepdims=True) + inside) + outside)


def _by_groups(x):
    return _over_rms(_centered(x.reshape(3, 2, -1), 2), 2).reshape(x.shape)


def _neutral(x, count):
    return np.ones(count, x.dtype), np.zeros(count, x.dtype)


def _group_normalization_18(x):
    """The version is deprecated, so only a file can hold it."""
    t = {"float32": "float", "float64": "double"}.get(x.dtype.name, x.dtype.name)
    graph = f"g ({t}[] x, {t}[] s, {t}[] b) => ({t}[] y)"
    node = "y = GroupNormalization<num_groups = 2>(x, s, b)"
    model = parse(f'<ir_version: 8, opset_import: ["": 18]> {graph} {{ {node} }}')
    return spoxlite.assume(spoxlite.inline(model)(x, *map(op.const, _neutral(x, 2)))["y"], x.type)


NORMALIZATIONS = {
    "Layer": (
        lambda x: op.layer_normalization(x, *_neutral(x, 768))[0],
        lambda x: _over_rms(_centered(x, 2), 2),
    ),
    "RMS": (lambda x: op.rmsnormalization(x, _neutral(x, 768)[0]), lambda x: _over_rms(x, 2)),
    "Group-18": (_group_normalization_18, _by_groups),
    "Group-21": (lambda x: op.group_normalization(x, *_neutral(x, 4), num_groups=2), _by_groups),
    "MeanVariance": (
        lambda x: v29.mean_variance_normalization(x, axes=[0, 2]),
        lambda x: _over_rms(_centered(x, (0, 2)), (0, 2), 0, float(f32(1e-9))),
    ),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", [f16, f32, f64])
@pytest.mark.parametrize("rows", ROWS)
@pytest.mark.parametrize("name", NORMALIZATIONS)
def test_a_normalization_is_right_to_a_few_roundings(name, rows, dtype):
    make, formula = NORMALIZATIONS[name]
    x, data = arg(dtype, "N", 4, 768), ROWS[rows].astype(dtype)
    exact = formula(data.astype(np.longdouble))
    tolerance = np.finfo(dtype).eps * (1 if dtype == f16 else 16)
    for result in _in_both_runtimes(make(x), x, data, opset=16):
        assert_same(result, exact.astype(dtype), tolerance, tolerance)


def test_an_empty_batch_is_normalized():
    x, data = arg(f32, "N", 4, 768), np.zeros((0, 4, 768), f32)
    results = evaluate([make(x) for make, _ in NORMALIZATIONS.values()], {x: data}, opset=13)
    assert_same(results, [data] * len(NORMALIZATIONS))


def test_a_functions_attribute_reaches_our_definition():
    @spoxlite.function("Norm", domain="demo")
    def norm(v, *, epsilon: float):
        return op.rmsnormalization(v, f32([1]), epsilon=epsilon)

    x, data = arg(f32, 3), f32([1, 2, 3])
    results = evaluate([norm(x, epsilon=1.0), norm(x, epsilon=9.0)], {x: data}, opset=17)
    assert_same(results, [_over_rms(data, 0, 1), _over_rms(data, 0, 9)])


def _softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def _sigmoid(x):
    return np.exp(-np.logaddexp(0, -x))


def _gelu(x):
    return x * np.vectorize(math.erfc)(-x / math.sqrt(2)) / 2


IN_FLOAT16 = {
    "Gelu": (op.gelu, _gelu, 1),
    "Mish": (op.mish, lambda x: x * np.tanh(np.logaddexp(0, x)), 4),
    "Swish": (lambda x: op.swish(x, alpha=1.7), lambda x: x * _sigmoid(1.7 * x), 2),
    "HardSwish": (op.hard_swish, lambda x: x * np.clip(x / 6 + 0.5, 0, 1), 2),
    # These scores are past float16's largest number.
    "Attention": (lambda x: op.attention(x, x, x)[0], lambda x: _softmax(x @ x.mT / 4) @ x, 200),
}


@pytest.mark.parametrize("name", IN_FLOAT16)
def test_float16_is_rounded_once(name):
    make, formula, size = IN_FLOAT16[name]
    data = (NOISE.reshape(-1, 2, 6, 16) * size).astype(f16)
    x = arg(f16, *data.shape)
    for result in _in_both_runtimes(make(x), x, data, opset=13):
        assert_same(result, formula(data.astype(f64)).astype(f16), 1e-3, 1e-6)


def test_softplus_of_bfloat16_does_not_overflow():
    x, bfloat16 = arg(f32, 3), onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.BFLOAT16)
    y = op.cast(op.softplus(op.cast(x, to=bfloat16)), to=f32)
    data = f32([-20, 1, 128])
    assert_same(evaluate(y, {x: data}, opset=21), np.logaddexp(0, data), 2**-8, 0)


@pytest.mark.parametrize("keepdims", [0, 1])
@pytest.mark.parametrize("axes", [[1], [-1, 0], [0, 1, 2], []])
@pytest.mark.parametrize("shape", [(2, 3, 4), (2, 0, 4), (2, 1, 0)])
def test_log_sum_exp_over_computed_axes(shape, axes, keepdims):
    data = NOISE.ravel()[: math.prod(shape)].reshape(shape) * 1000
    x, given = arg(f64, *shape), arg(np.int64, None)
    exact = np.logaddexp.reduce(data, tuple(axes) or None, keepdims=bool(keepdims))
    y = op.reduce_log_sum_exp(x, given, keepdims=keepdims)
    y = spoxlite.assume(y, spoxlite.Tensor(f64, [None] * exact.ndim))
    assert_same(evaluate(y, {x: data, given: axes}, opset=13), exact, 1e-14, 0)


@pytest.mark.parametrize("dtype", [f16, f32, f64])
def test_bernoulli_gives_one_with_probability_p(dtype):
    p, chances = arg(dtype, 20000, 4), np.array([0, 0.1, 0.9, 1], dtype)
    y = op.bernoulli(p, dtype=np.int64, seed=1.0)
    means = evaluate(y, {p: np.tile(chances, (20000, 1))}, opset=14).mean(0)
    assert means[[0, 3]].tolist() == [0, 1]
    assert_same(means, chances.astype(f64), 0, 0.01)


def test_a_window_in_float64():
    n = arg(np.int64)
    windows = op.hann_window, op.blackman_window
    results = [make(n, periodic=0, output_datatype=f64) for make in windows]
    results.append(v29.hamming_window(n, periodic=0, output_datatype=f64, alpha=0.5, beta=0.5))
    expected = [np.hanning(400), np.blackman(400), np.hanning(400)]
    assert_same(evaluate(results, {n: 400}, opset=13), expected, 0, 1e-14)


@pytest.mark.parametrize("beta", [0.0, 2.0])
@pytest.mark.parametrize("shape", [(3,), (2, 3), (2, 4, 3)])
def test_a_gemm_of_any_rank(shape, beta):
    """With a beta of 0, not even a NaN in C counts."""
    a, b, c = arg(f32, *shape), f32([[1, 2], [3, 4], [5, 6]]), f32([1 if beta else np.nan, 2])
    data = np.resize(NOISE, shape).astype(f32)
    result = evaluate(v29.gemm(a, b, c, alpha=0.5, beta=beta), {a: data}, opset=17)
    assert_same(result, 0.5 * data @ b + (beta * c if beta else 0))
