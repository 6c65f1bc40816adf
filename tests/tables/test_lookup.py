import ml_dtypes
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import spoxlite
from spoxlite import lookup
from spoxlite._tables import duplicates
from spoxlite.errors import SpoxliteError
from tests.support import arg, assert_same, evaluate, external_attributes, given_often, run_model

NUMBERS = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]


def entries(dtype):
    return st.text("aé \0", max_size=20) if dtype is str else hnp.from_dtype(np.dtype(dtype))


def array(data, dtype):
    return np.array(data, object if dtype is str else dtype)


def as_key(entry):
    return "NaN" if entry != entry else entry


@given_often(
    st.data(),
    st.sampled_from([str, *NUMBERS]),
    st.sampled_from([str, *NUMBERS]),
    st.sampled_from([(), (), (1,), (3,)]),
    hnp.array_shapes(min_dims=0, min_side=0, max_side=3),
    st.sampled_from([None, "encoder", "hashed", "hashed"]),
    quick=220,
    deep=900,
)
def test_lookup_agrees_with_a_dict(data, key_dtype, value_dtype, row, shape, layout):
    def draw(elements, *size):
        count = int(np.prod(size))
        return data.draw(st.lists(elements, min_size=count, max_size=count))

    keys = data.draw(st.lists(entries(key_dtype), unique_by=as_key, max_size=5))
    values = array(draw(entries(value_dtype), len(keys), *row), value_dtype).reshape(-1, *row)
    values = values.astype(str) if value_dtype is str and not keys else values
    default = data.draw(entries(value_dtype))
    asked = draw(entries(key_dtype) | st.sampled_from(keys) if keys else entries(key_dtype), *shape)
    table = dict(zip(map(as_key, keys), values.tolist(), strict=True))
    fallback = [default] * row[0] if row else default
    expected = array([table.get(as_key(key), fallback) for key in asked], value_dtype)
    x = arg(key_dtype, *shape)
    feeds = {x: array(asked, key_dtype).reshape(shape)}
    if layout is None:
        found = evaluate(lookup(x, keys, values, default=default), feeds)
    else:
        made = spoxlite.Table(keys, values, layout=layout)
        found, known = evaluate([lookup(x, made, default=default), made.contains(x)], feeds)
        assert known.ravel().tolist() == [as_key(key) in table for key in asked]
    assert_same(found, expected.reshape(shape + row), 0, 0)


@pytest.mark.parametrize("form", [list, iter, np.array, pd.Series, pl.Series, pa.array])
def test_columns_of_any_library(form):
    x = arg(str, "N")
    y = lookup(x, form(["", "NA"]), form([0.1, 2.0]), default=-1)
    assert evaluate(y, {x: ["NA", "", "b"]}).tolist() == [2.0, 0.1, -1]


def test_mappings_rows_and_empty_tables():
    x = arg(np.int32, "N")
    for table, default, expected in [
        ({1: "a"}, "?", ["a", "?"]),
        ({1: [1, 2]}, [8, 9], [[1, 2], [8, 9]]),
        ({1: np.ones(2, np.float32)}, 0, [[1, 1], [0, 0]]),
        ({}, "none", ["none", "none"]),
    ]:
        assert evaluate(lookup(x, table, default=default), {x: [1, 2]}).tolist() == expected


def test_bfloat16_values_keep_their_dtype():
    x, values = arg(np.int64, 2), np.array([1.5], ml_dtypes.bfloat16)
    found = spoxlite.run(lookup(x, [7], values, default=0), {x: [7, 8]})
    assert (found.dtype, found.tolist()) == (values.dtype, [1.5, 0])


@pytest.mark.parametrize("row", [(), (2,)])
@external_attributes
def test_a_large_numeric_table_goes_to_external_data(row, tmp_path):
    x, values = arg(np.int32, 1), np.arange(50_000.0 * np.prod(row)).reshape(-1, *row)
    y = lookup(x, range(50_000), values, default=0)
    spoxlite.export({"x": x}, {"y": y}, tmp_path / "m.onnx", external_data=True)
    assert (tmp_path / "m.onnx").stat().st_size < 2000
    assert_same(run_model(tmp_path / "m.onnx", x=np.int32([777]))[0], values[[777]])


@pytest.mark.parametrize(
    ("dtype", "keys", "values", "default", "words"),
    [
        (str, ["a", "é" * 99, "é" * 99], [1, 2, 3], 0, r"keys\[1\] and keys\[2\] are both 'éé"),
        (str, [*map(str, range(40_000)), "7"], range(40_001), 0, r"keys\[40000\] are both '7'"),
        ("i4", [5, 1, 5], [1, 2, 3], 0, "are both 5"),
        ("f8", [np.nan, 1, np.nan], [1, 2, 3], 0, "are both nan"),
        ("f8", [0.0, -0.0], [1, 2], 0, "are both 0"),
        ("f4", [2**25, 2**25 + 1], [1, 2], 0, "33554432.0 as float32"),
        ("u1", [1, 300], [1, 2], 0, r"keys\[1\] is 300, which uint8 cannot hold"),
        ("i8", [1.5], [1], 0, r"keys\[0\] is 1.5"),
        ("i8", ["1"], [1], 0, "not a number"),
        (str, [1], [1], 0, "not a str"),
        (str, ["a"], np.uint8([1]), -1, "default is -1, which uint8 cannot hold"),
        (str, ["a"], [1], 0.5, "default is 0.5"),
        (str, ["a"], ["b"], 0, "default is 0"),
        (str, ["a"], [1], None, "default is None"),
        (str, ["a"], [[1, 2]], [1, 2, 3], "default has shape"),
        (str, ["a", "b"], [1], 0, "keys has 2 entries, but values has 1"),
        (str, ["a", "b"], [1, None], 0, r"values\[1\] is None"),
        (str, ["a"], None, 0, "keys and values, or one mapping"),
    ],
)
def test_bad_tables_are_refused(dtype, keys, values, default, words):
    with pytest.raises(SpoxliteError, match=words) as caught:
        lookup(arg(dtype), keys, values, default=default)
    assert len(str(caught.value)) < 300


def test_keys_whose_hashes_collide_are_not_duplicates(monkeypatch):
    monkeypatch.setattr(duplicates, "_MULTIPLIER", np.uint64(0))
    x = arg(str)
    assert evaluate(lookup(x, ["a", "b", "c"], [1, 2, 3], default=0), {x: "b"}) == 2


def test_values_are_a_snapshot_even_if_they_are_read_only():
    x, values = arg(np.int64, 1), np.arange(1000, dtype=np.float32)
    values.flags.writeable = False
    y = spoxlite.lookup(x, range(1000), values, default=0)
    values.flags.writeable = True
    values[:] = -1
    assert evaluate(y, {x: [7]}).tolist() == [7]
