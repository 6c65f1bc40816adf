import re

import numpy as np
import onnx
import pytest

import spoxlite
import spoxlite.opset.ai.onnx.ml.v3 as ml
import spoxlite.opset.ai.onnx.ml.v4 as ml4
import spoxlite.opset.ai.onnx.v17 as op17
import spoxlite.opset.ai.onnx.v21 as op
from tests.support import arg, evaluate

f32 = np.float32


def cat(*parts):
    return op.concat(parts, axis=0)


def dims(x, start, end):
    return op.shape(x, start=start, end=end)


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda x: op.reshape(x, cat(op.shape(x, end=2), [4, -1])), ("B", "S", 4, 16)),
        (lambda x: op.reshape(x, [0, 0, -1, 8]), ("B", "S", 8, 8)),
        (lambda x: op.reshape(x, [0, -1, 64]), ("B", "S", 64)),
        (lambda x: op.reshape(op.reshape(x, [-1, 64]), op.shape(x)), ("B", "S", 64)),
        (lambda x: op.reshape(x, cat(dims(x, 0, 1) * dims(x, 1, 2), [64])), (None, 64)),
        (lambda x: op.reshape(x, op.gather(op.shape(x), [1, 0, 2])), ("S", "B", 64)),
        (
            lambda x: op.reshape(x, cat(op.shape(x)[:2], op.shape(x)[2:] // 2, [2])),
            ("B", "S", 32, 2),
        ),
        (lambda x: op.expand(f32(1), op.unsqueeze(op.shape(x)[1], [0])), ("S",)),
        (lambda x: op.expand(x[:, :1, :1][:, 0][:, None], op.shape(x)), ("B", "S", 64)),
        (lambda x: op.range(0, op.squeeze(dims(x, 1, 2)), 1), ("S",)),
        (lambda x: op.range(3, op.shape(x)[1] + 3, 1), ("S",)),
        (lambda x: op.range(1, op.shape(x)[1], 1), (None,)),
        (lambda x: op.constant_of_shape(op.shape(x)[::-1] * 2 // 2), (64, "S", "B")),
        (
            lambda x: op.constant_of_shape(op.cast(op.cast(op.shape(x), to="i4"), to="i8")),
            ("B", "S", 64),
        ),
        (lambda x: op.resize(x, sizes=cat(dims(x, 0, 2), [8])), ("B", "S", 8)),
        (lambda x: op.tile(x, [1, 1, 2]), ("B", "S", 128)),
        (lambda x: op.pad(x, [0, 0, 1, 0, 0, 1]), ("B", "S", 66)),
        (lambda x: op.slice(x, [0], dims(x, 1, 2), [1]), ("B", "S", 64)),
        (lambda x: op.slice(x, [0], dims(x, 1, 2), [2]), ("B", "S", None)),
        (lambda x: op.mean_variance_normalization(x, axes=[0]), ("B", "S", 64)),
        (lambda x: ml.scaler(x[0], offset=[0], scale=[1]), ("S", 64)),
        (lambda x: ml.array_feature_extractor(x, [0, 1]), ("B", "S", 2)),
        (lambda x: ml.array_feature_extractor(x[0, 0], [0, 1]), (1, 2)),
        (lambda x: ml.linear_regressor(x[0, 0], coefficients=[1] * 64), (1, 1)),
        (lambda x: ml.normalizer(x[0, 0]), (64,)),
    ],
)
def test_names_survive_and_every_shape_is_true(make, shape):
    x = arg(f32, "B", "S", 64)
    y = make(x)
    assert y.shape == shape
    evaluate(y, {x: np.ones((2, 3, 64), f32)})


@pytest.mark.parametrize(
    ("make", "data", "rank"),
    [
        (lambda x, v: op.reduce_max(x, v), [0], 3),
        (lambda x, v: op.reduce_sum(x, v, keepdims=0), [0, 2], 1),
        (lambda x, v: op.squeeze(x, v), [1], 2),
        (lambda x, v: op.unsqueeze(x, v), [0, 2], 5),
        (lambda x, v: op.split(x, v, axis=2)[1], [1, 3], 3),
        (lambda x, v: op.pad(x, v), [1] * 6, 3),
        (lambda x, v: op.reshape(x, v), [4, 2], 2),
        (lambda x, v: op.expand(x, v), [2, 1, 1, 1], 4),
        (
            lambda x, v: op.max_unpool(x, np.zeros((2, 1, 4), "i8"), v, kernel_shape=[2]),
            [2, 1, 5],
            3,
        ),
    ],
)
def test_the_rank_survives_operands_that_are_not_constant(make, data, rank):
    x, vector = arg(f32, 2, 1, 4), arg(np.int64, len(data))
    assert evaluate(make(x, vector), {x: np.ones((2, 1, 4), f32), vector: data}).ndim == rank


def test_the_shape_of_an_older_ceil_mode_pool_is_true():
    x = arg(f32, 1, 1, 2, 2)
    y, _ = op17.max_pool(x, kernel_shape=[1, 1], strides=[2, 2], ceil_mode=1)
    assert y.shape == (1, 1, None, None)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda x: op.reshape(x, [4, 2]), "Reshape: the shape [4, 2] changes the number"),
        (lambda x: op.reshape(x, [4, -1]), "Reshape: "),
        (lambda x: op.reshape(arg(f32, "N", 6), [0, 4]), "changes the number of elements"),
        (lambda x: op.transpose(x, perm=[0]), "perm [0] must name each of the 2 axes once"),
        (lambda x: op.transpose(x, perm=[1, 1]), "perm [1, 1]"),
        (lambda x: op.gather(x, 2), "index 2 is out of range for axis 0 of length 2"),
        (lambda x: op.gather(x, [[0, -4]], axis=1), "index -4 is out of range"),
        (lambda x: op.gather(x, np.arange(1024) % 3), "index 2 is out of range"),
        (lambda x: op.gather_nd(x, [[1, 3]]), "index 3 is out of range for axis 1"),
        (lambda x: op.scatter_elements(x, [[5]], [[1]]), "index 5 is out of range"),
        (lambda x: op.gelu(x, approximate="TANH"), "'TANH'; the choices are 'none', 'tanh'"),
        (lambda x: op.pad(x, [0] * 4, mode="mirror"), "the choices are 'constant', 'reflect'"),
        (lambda x: op17.pad(x, [0] * 4, mode="wrap"), "mode is 'wrap'"),
        (lambda x: op.matmul(x, x), "(3 and 2). A: float32[2][3], B: float32[2][3]"),
        (lambda x: op.add(x, op.const(1)), "one element type. A: float32[2][3], B: int64"),
        (lambda x: op.add(x, arg(f32, 4)), "A: float32[2][3], B: float32[4]"),
        (lambda x: op.reduce_sum(x, 1), "axes must have rank 1, not 0"),
        (lambda x: op.clip(x, [1, 2]), "min must be a scalar"),
        (lambda x: op.constant_of_shape([2], value=[1, 2]), "value must have shape (1,)"),
        (
            lambda x: ml4.label_encoder(x, keys_floats=[1], values_tensor=[0.1], default_float=2),
            "runtimes ignore default_float for values of float64",
        ),
        (lambda x: op.not_(x), "Not: X cannot be tensor(float)"),
        (lambda x: op.split(x, [1, 2]), "Split: "),
        (lambda x: op.softmax(x, axis=2), "Softmax: "),
    ],
)
def test_mistakes_raise_at_the_call(make, words):
    with pytest.raises(onnx.shape_inference.InferenceError, match=re.escape(words)):
        make(arg(f32, 2, 3))


@pytest.mark.parametrize("axis", [0, 1])
def test_an_empty_placeholder_gives_a_concat_none_of_its_zeros(axis):
    x, empty = arg(f32, "N", "K"), np.zeros((0, 0), f32)
    joined = op.concat([empty, x], axis=axis)
    (grown,) = op.loop(2, None, [empty], body=lambda i, go, a: [go, op.concat([a, x], axis=axis)])
    wanted = [joined, grown, op.shape(grown), grown[:, :2]]
    twice = np.concatenate([data := np.ones((4, 3), f32)] * 2, axis)
    for graph in (wanted, spoxlite.simplify(wanted)):
        once, both, shape, columns = evaluate(graph, {x: data})
        assert (once.shape, both.shape, tuple(shape)) == (data.shape, twice.shape, twice.shape)
        assert columns.shape == (len(twice), 2)
    assert op.concat([empty, empty], axis=axis).shape == (0, 0)


def test_only_a_keepdims_of_one_keeps_the_axes():
    x = arg(f32, "N", 3)
    total = op.reduce_sum(x, keepdims=2)
    assert total.shape == spoxlite.run(total, {x: np.ones((2, 3))}).shape
