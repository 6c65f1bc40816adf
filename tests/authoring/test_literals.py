import ml_dtypes
import numpy as np
import pytest

import spoxlite.opset.ai.onnx.v21 as op
from spoxlite.errors import InferenceError, SpoxliteError
from tests.support import arg, assert_same, evaluate

DATA = np.array([[-3, 0, 5]])


@pytest.mark.parametrize(
    ("dtype", "make", "expected"),
    [
        ("f2", lambda x: op.mul(x, 0.5), lambda a: a * 0.5),
        ("f8", lambda x: op.mul(0.1, x), lambda a: a * 0.1),
        ("f4", lambda x: op.add(x, np.array([0.1, 2, 3])), lambda a: a + np.float32([0.1, 2, 3])),
        ("i4", lambda x: op.add(x, 2.0), lambda a: a + 2),
        ("f4", lambda x: op.clip(x, -1, 2), lambda a: a.clip(-1, 2)),
        ("i4", lambda x: op.clip(x, None, 2), lambda a: a.clip(None, 2)),
        ("f4", lambda x: op.reshape(x, [0, -1, 1]), lambda a: a[..., None]),
        ("f4", lambda x: op.reshape(x[0, :1], []), lambda a: a[0, 0]),
        ("f4", lambda x: op.where(x > 0, x, -np.inf), lambda a: np.where(a > 0, a, -np.inf)),
        ("f4", lambda x: op.where(x > 0, 1, 0), lambda a: np.where(a > 0, 1, 0)),
        ("f4", lambda x: op.where(x > 0, "a", "b"), lambda a: np.where(a > 0, "a", "b")),
        ("f4", lambda x: op.pow(x, 2), lambda a: a**2),
        ("f4", lambda x: op.pow(2, x), lambda a: 2**a),
        ("f4", lambda x: op.gather(x, [2, 0], axis=1), lambda a: a[:, [2, 0]]),
        ("i4", lambda x: op.concat([x, [[1]]], axis=1), lambda a: np.int32([[-3, 0, 5, 1]])),
        ("f4", lambda x: op.max([x, 0]), lambda a: np.maximum(a, 0)),
        ("f4", lambda x: op.resize(x, None, [1, 2]), lambda a: a.repeat(2, 1)),
    ],
)
def test_a_literal_takes_the_dtype_of_its_partners_or_of_the_schema(dtype, make, expected):
    x, data = arg(dtype, 1, 3), DATA.astype(dtype)
    assert_same(evaluate(make(x), {x: data}), expected(data), rtol=0)


@pytest.mark.parametrize(
    ("dtype", "literal", "shown"),
    [
        (np.int32, 0.25, "0.25"),
        (np.uint8, 300, "300"),
        (np.uint8, [1, -1], "-1"),
        (np.int64, np.nan, "nan"),
        (np.float16, 1e6, "1000000.0"),
        (ml_dtypes.bfloat16, 1e39, "1e+39"),
        (np.float32, "1", "'1'"),
        (np.int32, np.array([0.5]), "0.5"),
    ],
)
def test_a_literal_that_does_not_fit_is_refused_with_its_value(dtype, literal, shown):
    with pytest.raises(SpoxliteError, match=r"^Add: B") as caught:
        op.add(arg(dtype), literal)
    assert f"is {shown}" in str(caught.value)


def test_an_operator_function_never_promotes_a_var():
    with pytest.raises(InferenceError, match="one element type"):
        op.add(arg(np.float32), arg(np.float64))


def test_equal_literals_of_different_types_stay_different():
    x = arg(np.float32)
    signs = evaluate([op.div(x, 0.0), op.div(x, -0.0)], {x: 1})
    assert signs == [np.inf, -np.inf]
    assert [op.const(one).dtype for one in (1, 1.0, True)] == [np.int64, np.float64, bool]
