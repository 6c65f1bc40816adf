"""Old lengths that no shape gives away: each follows, by onnxruntime, or is refused."""

import numpy as np
import onnx
import pytest

import spoxlite
import spoxlite.opset.ai.onnx.v21 as op
from spoxlite import errors, with_shapes
from tests.passes.test_with_shapes import as_written, assert_follows, exported, f32, numbers, run


def parsed(inputs, body, **constants):
    text = f"""<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 3]>
        g ({inputs}) => (y) {{ {body} }}"""
    proto = onnx.parser.parse_model(text)
    for name, value in constants.items():
        array = np.asarray(value, f32 if isinstance(value, float) else None)
        proto.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return spoxlite.load(proto)


def assert_refused(model, shape, problem):
    for each in (shape, [11 if isinstance(dim, str) else dim for dim in shape]):
        with pytest.raises(errors.InferenceError, match=problem):
            with_shapes(model, {"x": each})


def assert_by_row(model, *rest):
    data = numbers(4, *rest)
    expected = np.concatenate([run(model, x=row[None]) for row in data])
    for rows in ("N", 4):
        actual = run(with_shapes(model, {"x": (rows, *rest)}), x=data)
        assert actual.shape == expected.shape
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    "program",
    [
        lambda x, *_: op.reshape(x @ numbers(4) + numbers(1, 1), [-1, 1]),
        lambda x, *_: op.reshape(x[None], [-1, 1, 4]),
        lambda x, *_: op.reshape(x @ numbers(4, 1), [1, -1]),
    ],
)
def test_a_rest_in_front_takes_the_rows_and_one_behind_does_not(program):
    assert_by_row(exported(program, (1, 4)), 4)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize(("start", "step"), [(-1, -1), (-2, -1), (-1, -2)])
def test_a_reversal_reaches_the_first_entry(start, step, dtype):
    def program(x, s):
        return op.slice(x, *(np.array([n], dtype) for n in (start, -s - 1, 0, step)))

    assert_follows(program, (7,), (11,))


def total(x, axis=0):
    return op.reduce_sum(x, [axis])


def variance(x):
    return op.reduce_mean((x - op.reduce_mean(x, [0])) ** 2, [0])


@pytest.mark.parametrize(
    "program",
    [
        lambda x: variance(x) * 7 / 6,
        lambda x: variance(x) * f32(7 / 6),
        lambda x: total(x * x) / 6,
        lambda x: total(x / 7),
        lambda x: total((x * f32(1 / 7)).astype(np.float64)),
        lambda x: total(x).astype(np.float16) * np.float16(1 / 7),
        lambda x: op.reshape(total(x), [2, 2]) / 7,
        lambda x: total(x) / np.full(4, 7, f32),
        lambda x: total(total(x, 1)) / 28,
        lambda x: op.reduce_sum(x) / 7,
        lambda x: op.reduce_l2(x, [0]) / f32(7**0.5),
        lambda x: 7 / total(1 / x),
        lambda x: x / total(x) * 7,
        lambda x: op.transpose(x) @ x / 6,
        lambda x: op.gemm(x, x, transA=1, alpha=1 / 7),
        lambda x: op.einsum([x, x], equation="si,sj->ij") / 7,
    ],
)
def test_a_factor_that_fits_a_sum_is_named(program):
    assert_refused(exported(lambda x, *_: program(x), (7, 4)), ("S", 4), "may hold the old length")


def test_a_function_does_not_hide_a_number():
    @spoxlite.function("seventh", domain="my")
    def seventh(a):
        return [a / 7]

    model = as_written(lambda x, _: seventh(total(x))[0], (7,))
    assert_refused(model, ("S",), "the constant 7")
    model = as_written(lambda x, _: x * seventh(op.size(x).astype(f32))[0], (1,))
    assert_refused(model, ("N",), "as a number")


@pytest.mark.parametrize("function", [np.std, np.var])
def test_a_numpy_variance_follows_before_it_is_exported(function):
    assert_follows(lambda x, *_: function(x, axis=0, ddof=1), (7, 4), (11, 4), as_written)


@pytest.mark.parametrize(
    "program",
    [
        lambda x, s, e: total(x).astype(np.float64) / s,
        lambda x, s, e: variance(x) * op.cast(op.shape(x, end=1), to=f32),
        lambda x, s, e: total(x / 8, 1) * 8,
        lambda x, s, e: total(x * 8) / 5,
        lambda x, s, e: op.softmax(x @ op.transpose(x) / 8) @ x,
        lambda x, s, e: op.reduce_mean(x / 8, [0]) @ numbers(e, 3) / 8,
    ],
)
def test_other_factors_follow_or_stay(program):
    assert_follows(program, (8, 4), (11, 4))


def rows_of(x):
    return op.shape(x)[0]


@pytest.mark.parametrize(
    "program",
    [
        lambda x: x / op.size(x).astype(f32),
        lambda x: x * op.sqrt(rows_of(x).astype(f32)),
        lambda x: x + op.reduce_max(op.shape(x).astype(f32)),
        lambda x: x + op.range(0, rows_of(x), 1).astype(f32)[:, None],
        lambda x: op.expand(rows_of(x), op.shape(x)),
        lambda x: op.gather(x, rows_of(x), axis=1),
        lambda x: op.slice(x, [0], op.shape(x, end=1), [1]),
        lambda x: op.if_(rows_of(x) > 1, then_branch=lambda: [x], else_branch=lambda: [-x])[0],
        lambda x: 1 / op.size(x).astype(f32),
    ],
)
def test_the_number_of_rows_is_not_read_as_a_number(program):
    model = exported(lambda x, *_: program(x), (1, 4))
    assert_refused(model, ("N", 4), "as a number|number of rows")


@pytest.mark.parametrize(
    "program",
    [
        lambda x: x / op.sqrt(op.shape(x)[1].astype(f32)),
        lambda x: op.reshape(x, op.concat([op.shape(x, end=1), [2, 2]], axis=0)),
        lambda x: x + op.constant_of_shape(op.shape(x)),
        lambda x: op.slice(x, [0], op.shape(x, end=1), [0]),
    ],
)
def test_the_number_of_rows_may_be_read_as_a_length(program):
    assert_by_row(exported(lambda x, *_: program(x), (1, 4)), 4)


QUANTIZED = """m = ReduceMax<keepdims=0>(x, one) s = Abs(m)
    q = QuantizeLinear<axis={0}>(x, s, zero) y = DequantizeLinear<axis={0}>(q, s, zero)"""


def test_a_scale_for_each_row_must_lie_along_the_rows():
    constants = {"one": [1], "zero": np.int8([3])}
    assert_by_row(parsed("float[1,4] x", QUANTIZED.format(0), **constants), 4)
    assert_refused(parsed("float[1,4] x", QUANTIZED.format(1), **constants), (4, 4), "may mix")


@pytest.mark.parametrize(
    "last",
    ["ai.onnx.ml.Normalizer(m)", "LayerNormalization(x, m)", "Clip(x, m)"],
)
def test_rows_do_not_become_features(last):
    model = parsed("float[1,4] x", f"m = ReduceMax<keepdims=0>(x, one) y = {last}", one=[1])
    assert_refused(model, (4, 4), "may mix")


@pytest.mark.parametrize(
    ("body", "default"),
    [
        ("y = Reshape(x, s)", [7, 4]),
        ("t = Identity(s) y = Reshape(x, t)", [7, -1]),
        ("y = Expand(x, s)", [7, 4]),
        ("y, z = Split(x, s)", [1, 6]),
    ],
)
def test_a_default_that_holds_an_old_length_is_named(body, default):
    assert_refused(parsed("float[7,4] x, int64[2] s", body, s=default), ("S", 4), "'s'.* default")


def test_a_default_shape_must_leave_the_rows_open():
    def model(default):
        return parsed("float[1,4] x, int64[2] s", "y = Reshape(x, s)", s=default)

    assert_refused(model([1, 4]), ("N", 4), "'s'.* default")
    assert_by_row(model([-1, 4]), 4)
    assert_by_row(model([0, -1]), 4)


@pytest.mark.parametrize("pool", ["AveragePool", "LpPool", "MaxPool"])
def test_a_window_over_a_whole_axis_is_named(pool):
    model = parsed("float[1,1,7] x", f"y = {pool}<kernel_shape=[7]>(x)")
    assert_refused(model, (1, 1, "S"), "spans all of axis 2")
    assert_by_row(model, 1, 7)


def test_a_padded_window_slides():
    def program(x, *_):
        return op.max_pool(x, kernel_shape=[3, 3], pads=[1, 1, 1, 1])[0]

    assert_follows(program, (1, 2, 3, 3), (1, 2, 5, 6))


def summed(x, limit, index=lambda i, k: i, onward=None, start=0):
    """A Loop over `x`, with its own counter `i` and one that it carries, `k`."""

    def step(i, on, k, state):
        on = on if onward is None else onward(i)
        return [on, k + 1, state * 0.5 + op.gather(x, op.reshape(index(i, k), [1]))]

    return op.loop(limit, True, [op.const(start), np.zeros(1, f32)], body=step)[1]


@pytest.mark.parametrize(
    "program",
    [
        lambda x: summed(x, 2**62, onward=lambda i: i + 1 < 7),
        lambda x: summed(x, None, onward=lambda i: i < 6),
        lambda x: summed(x, 7, lambda i, k: 6 - i),
        lambda x: summed(x, 7, lambda i, k: k, start=-7),
        lambda x: summed(x, 6, lambda i, k: i + 1),
        lambda x: summed(x, 7, lambda i, k: op.gather(np.arange(7)[::-1], i)),
        lambda x: summed(x, 7) / 7,
    ],
)
def test_a_loop_that_counts_by_an_old_length_is_named(program):
    assert_refused(exported(lambda x, _: program(x), (7,)), ("S",), "the constant -?[4-7]")


@pytest.mark.parametrize(
    "program",
    [
        lambda x, s: summed(x, s, lambda i, k: k),
        lambda x, s: summed(x, s, lambda i, k: -1 - i),
        lambda x, s: summed(x, op.size(x), lambda i, k: op.size(x) - 1 - i),
        lambda x, s: summed(x, 3),
    ],
)
def test_other_loops_follow_or_stay(program):
    assert_follows(program, (7,), (11,))
