"""Python's operators and indexing on Vars, in onnxruntime, against NumPy."""

import operator as python

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import spoxlite.opset.ai.onnx.v21 as op
from spoxlite import Tensor, argument
from tests.support import SHORTEST_AXIS, arg, assert_same, build, evaluate, given_often, opsets

DTYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]
BINARY = "add sub mul truediv floordiv mod pow lt le gt ge and_ or_ xor".split()  # noqa: SIM905


def telling_values(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        return np.array([0, 1, -1, 0.1, -2.5, 7, 300, np.inf, -np.inf, np.nan], dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return np.array([v for v in (0, 1, -1, 2, -3, 7, low, high, high - 1) if v >= low], dtype)


def assert_as_numpy(function, *operands, as_var, named=False):
    shapes = [[f"n{size}" if named else size for size in np.shape(each)] for each in operands]
    given = [
        arg(each.dtype, *shape) if is_var else each
        for each, shape, is_var in zip(operands, shapes, as_var, strict=True)
    ]
    try:
        with np.errstate(all="ignore"):
            expected = np.asarray(function(*operands))
    except (TypeError, OverflowError, ValueError):
        with pytest.raises((TypeError, ValueError)):
            function(*given)
        return
    feeds = {var: each for var, each, is_var in zip(given, operands, as_var, strict=True) if is_var}
    tolerance = 2e-3 if expected.dtype == np.float16 else 1e-6
    assert_same(evaluate(function(*given), feeds), expected, tolerance, 0)


def _usable_exponents(name, base, exponents):
    """A negative integer in a Var cannot be refused."""
    is_integer = np.result_type(base, exponents).kind != "f"
    return exponents[exponents >= 0] if name == "pow" and is_integer else exponents


@pytest.mark.parametrize("name", BINARY)
@pytest.mark.parametrize("dtype", DTYPES)
def test_each_operator_on_each_dtype(name, dtype):
    a = telling_values(dtype)
    b = _usable_exponents(name, a, a)
    assert_as_numpy(getattr(python, name), a[:, None], b, as_var=(True, True))


@pytest.mark.parametrize("name", ["neg", "pos", "abs", "invert"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_unary_operators(name, dtype):
    assert_as_numpy(getattr(python, name), telling_values(dtype), as_var=[True])


@given_often(
    st.sampled_from(BINARY),
    st.sampled_from(DTYPES),
    st.sampled_from(DTYPES),
    st.sampled_from([(True, True), (True, False), (False, True)]),
    st.booleans(),
    quick=100,
    deep=400,
)
def test_promotion_between_vars_and_arrays(name, left, right, as_var, named):
    a = telling_values(left)
    b = _usable_exponents(name, a, telling_values(right))
    assert_as_numpy(getattr(python, name), a[:, None], b, as_var=as_var, named=named)


@given_often(
    st.sampled_from(BINARY),
    st.sampled_from(DTYPES),
    st.sampled_from([0, 1, 2, 3, -1, -3, 300, 0.5, -2.0, True, np.float32(2), np.int8(3)]),
    st.booleans(),
    quick=120,
    deep=500,
)
def test_promotion_with_scalars(name, dtype, scalar, reflected):
    array = telling_values(dtype)
    if reflected:
        array = _usable_exponents(name, scalar, array)
        assert_as_numpy(getattr(python, name), scalar, array, as_var=(False, True))
    else:
        assert_as_numpy(getattr(python, name), array, scalar, as_var=(True, False))


@given(
    hnp.mutually_broadcastable_shapes(signature=np.matmul.signature, max_dims=2, max_side=3),
    st.sampled_from(DTYPES),
    st.sampled_from(DTYPES),
    st.booleans(),
)
def test_matmul(shapes, left, right, reflected):
    a, b = (
        (np.arange(np.prod(shape)) % 5).astype(dtype).reshape(shape)
        for shape, dtype in zip(shapes.input_shapes, (left, right), strict=True)
    )
    assert_as_numpy(python.matmul, a, b, as_var=(not reflected, True))


BOUND = st.none() | st.integers(-7, 7) | st.sampled_from([2**31 - 1, 2**63 - 1, -(2**63), 10**30])
SLICE = st.builds(slice, BOUND, BOUND, st.none() | st.sampled_from([1, 2, -1, -2, 9, -(10**30)]))


@given_often(
    st.data(),
    hnp.array_shapes(min_dims=0, min_side=SHORTEST_AXIS, max_side=4),
    st.booleans(),
    quick=120,
    deep=500,
)
def test_indexing(data, shape, named):
    parts = [data.draw(SLICE | st.integers(-n, n - 1) if n else SLICE) for n in shape]
    start = data.draw(st.integers(0, len(parts)))
    parts[start : data.draw(st.integers(start, len(parts)))] = data.draw(st.sampled_from([[...]]))
    for _ in range(data.draw(st.integers(0, 2))):
        parts.insert(data.draw(st.integers(0, len(parts))), None)
    key = tuple(parts[:-1] if parts[-1] is ... else parts)
    array = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    array = array.astype(data.draw(st.sampled_from(["f4", "i8", "U3"])))
    x = arg(array.dtype, *(f"n{axis}" if named else n for axis, n in enumerate(shape)))
    assert_same(evaluate(x[key], {x: array}), array[key])
    assert named or x[key].shape == np.shape(array[key])


@pytest.mark.parametrize("step", [1, -1, 2, -2])
def test_vars_as_bounds(step):
    x, start, stop = arg(np.int64, "N"), arg(np.int32), arg(np.int64)
    for a, b in [(1, 3), (3, -9), (-9, 2), (9, 0), (-1, -3)]:
        feeds = {x: range(5), start: a, stop: b}
        assert evaluate(x[start:stop:step], feeds).tolist() == list(range(5))[a:b:step]


def test_indexing_needs_no_rank():
    x = argument(Tensor(np.float32))
    assert x[..., 0, None].type == Tensor(np.float32)


@pytest.mark.parametrize(
    ("key", "error"),
    [
        (3, IndexError),
        ((0, 0, 0), IndexError),
        ((..., ...), IndexError),
        (1.0, TypeError),
        (True, TypeError),
        (slice(None, None, 0), ValueError),
    ],
)
def test_bad_indices_are_refused(key, error):
    with pytest.raises(error):
        arg(np.float32, 3, 2)[key]


def test_operators_raise_the_opset_only_as_far_as_they_need():
    x, n = arg(np.float32, 3), arg(np.int64, 3)
    plain = [x // 2 % x**2, (x @ x)[None][::-1], ~((x < 1) & (x >= 0)), ~n // n, n**n]
    outputs = {str(i): y for i, y in enumerate(plain)}
    assert opsets(build({"x": x, "n": n}, outputs)) == {"": 14}
    assert opsets(build({"n": n}, {"y": n & 1})) == {"": 18}


def test_a_var_is_neither_a_truth_value_nor_a_collection():
    x = arg(bool, 2)
    assert (x == x, x == op.identity(x), x != ~x) == (True, False, True)
    with pytest.raises(TypeError, match="if_"):
        bool(x)
    with pytest.raises(TypeError, match="cannot be iterated"):
        list(x)
