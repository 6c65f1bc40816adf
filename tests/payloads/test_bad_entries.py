import re

import numpy as np
import pytest

import spoxlite
import spoxlite.opset.ai.onnx.ml.v4 as ml
import spoxlite.opset.ai.onnx.v21 as op
from spoxlite import Tensor
from spoxlite.errors import SpoxliteError
from tests.support import arg

N = 40_000


def column(fill, entry):
    return [fill] * 33_333 + [entry] + [fill] * (N - 33_334)


GOOD = {"keys_strings": ["a"] * N, "values_floats": [1.0] * N}


@pytest.mark.filterwarnings("ignore:.*converting a masked element")
@pytest.mark.parametrize(
    ("name", "data", "error", "words"),
    [
        ("keys_strings", "abc" * N, TypeError, "keys_strings is one str"),
        ("keys_strings", set(map(str, range(N))), TypeError, "keys_strings is a set"),
        ("keys_strings", 5, TypeError, "keys_strings must be a list"),
        ("keys_strings", column("a", None), TypeError, "keys_strings[33333] is None"),
        ("keys_strings", column("a", np.nan), TypeError, "keys_strings[33333] is NaN"),
        ("keys_strings", column("a", 7), TypeError, "keys_strings[33333] is 7"),
        ("keys_strings", column("a" * 300, None), TypeError, "keys_strings[33333] is None"),
        ("keys_strings", column("a", "\ud800" * N), ValueError, "keys_strings[33333]"),
        ("keys_strings", column(b"a", b"\xff"), ValueError, "keys_strings[33333] is not valid"),
        ("keys_strings", np.array(column("a", "\ud800")), ValueError, "keys_strings[33333]"),
        ("keys_strings", np.arange(N), TypeError, "keys_strings[0] is 0"),
        ("keys_strings", ["a"] * 5, ValueError, "has 5 entries, but values_floats has 40000"),
        ("values_floats", column(1.0, 1e39), ValueError, "values_floats[33333] is 1e+39"),
        ("values_floats", column(1.0, 10**400), ValueError, "values_floats[33333]"),
        ("values_floats", np.array(column(1.0, -1e39)), ValueError, "values_floats[33333]"),
        ("values_floats", column(1.0, "1"), TypeError, "values_floats[33333] is '1'"),
        ("values_floats", column(1.0, None), TypeError, "values_floats[33333] is None"),
        ("values_floats", column(1.0, 1j), ValueError, "values_floats[33333]"),
        ("values_floats", column(1.0, np.ma.masked), ValueError, "values_floats[33333] is masked"),
        ("values_int64s", column(1, 1.5), TypeError, "values_int64s[33333] is 1.5"),
        ("values_int64s", np.array(column(1, 1.5)), TypeError, "values_int64s[33333] is 1.5"),
        ("values_int64s", column(1, 2**63), ValueError, "values_int64s[33333]"),
        ("values_int64s", np.array(column(1, 2**63), "u8"), ValueError, "values_int64s[33333]"),
        ("values_int64s", column(1, np.nan), ValueError, "values_int64s[33333] is nan"),
        ("default_float", 1e39, ValueError, "default_float is 1e+39"),
        ("default_int64", 1.5, TypeError, "default_int64 is 1.5"),
        ("default_string", 1, TypeError, "default_string is 1"),
        ("default_tensor", [[1], [2, 3]], ValueError, "default_tensor[1] has length 2, not 1"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 60 else "",
)
def test_the_error_names_operator_attribute_and_place_and_is_short(name, data, error, words):
    with pytest.raises(error, match=re.escape(words)) as caught:
        ml.label_encoder(arg(str, "N"), **GOOD | {name: data})
    assert isinstance(caught.value, SpoxliteError)
    assert str(caught.value).startswith("LabelEncoder: ")
    assert len(str(caught.value)) < 300


@pytest.mark.parametrize("make", [op.const, spoxlite.initializer])
@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        (1, None),
        (1.5, None),
        (True, None),
        ("text", None),
        ([], None),
        ([[], []], np.int64),
        ([1, 2.5], None),
        ([True, 2], None),
        ([2**63], None),
        ([[1, 2], [3, 4]], np.float16),
        ([1.7, -1.7], np.int32),
        ([0, 2], bool),
        ([1, 2], str),
        ([np.float32(1), np.float32(2)], None),
        ([np.arange(2, dtype="i2")] * 2, None),
        (np.array([300]), np.uint8),
        (range(3), None),
    ],
    ids=str,
)
def test_constants_follow_numpys_dtype_rules(make, data, dtype):
    expected, value = np.array(data, dtype), make(data, dtype).value
    assert Tensor(value.dtype, value.shape) == Tensor(expected.dtype, expected.shape)
    assert value.tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("data", "dtype"), [([1, None], None), (300, np.uint8), (1e39, np.float32), (2**64, None)]
)
def test_constants_refuse_what_would_be_lost(data, dtype):
    with pytest.raises(SpoxliteError, match="value"):
        op.const(data, dtype)
