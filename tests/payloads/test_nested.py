"""Dicts, columns of lists and extension types arrive unchanged or are refused, at every entry."""

import collections
import datetime
import itertools
import re
import types
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse

import spoxlite
import spoxlite.opset.ai.onnx.ml.v4 as ml
import spoxlite.opset.ai.onnx.v21 as op
from spoxlite import Sequence, Table, Tensor, interp, lookup, searchsorted
from spoxlite._payloads.blocks import BLOCK
from spoxlite.attributes import AttrFloat32s, AttrInt64s, AttrStrings, AttrTensor
from spoxlite.errors import EntryError, SpoxliteError
from tests.support import arg, assert_enough, assert_same, evaluate, in_new_process


def fed(data, like):
    x = arg(like.dtype, *[None] * like.ndim)
    return spoxlite.run(op.identity(x), {x: data})


def as_default(data, like):
    x = spoxlite.argument(Tensor(like.dtype, like.shape), default=data)
    return spoxlite.run(op.identity(x), {})


def looked_up(data, like, layout="encoder"):
    x, rows = arg(np.int64, "N"), range(len(like))
    table = Table.from_frame({"k": rows, "v": data}, key="k", values="v", layout=layout)
    return evaluate(lookup(x, table, default=np.zeros((), like.dtype)), {x: rows})


# Each takes data, and an array with the dtype and shape that the data is to have.
ENTRIES = {
    "const": lambda data, like: op.const(data).value,
    "operand": lambda data, like: op.identity(data).value,
    "weight": lambda data, like: spoxlite.initializer(data).value,
    "attribute": lambda data, like: AttrTensor(data, "a").value,
    "default": as_default,
    "feed": fed,
    "values": looked_up,
    "hashed values": lambda data, like: looked_up(data, like, "hashed"),
}
every_entry = pytest.mark.parametrize("enter", ENTRIES.values(), ids=ENTRIES)


def arrow(rows, like, wrap=lambda typ, length: pa.list_(typ)):
    typ = pa.from_numpy_dtype(like.dtype)
    for length in like.shape[:0:-1]:
        typ = wrap(typ, length)
    return pa.array(rows, typ)


def sliced(rows, like, wrap=pa.list_):
    return arrow([None, *rows, None], like, wrap)[1:-1]


def chunked(rows, like):
    whole = sliced(rows, like)
    return pa.chunked_array([whole[:0], whole[:1], whole[1:]])


TYPED_FORMS = {
    "Arrow list": arrow,
    "Arrow large list": lambda *given: sliced(*given, lambda typ, _: pa.large_list(typ)),
    "Arrow list view": lambda *given: sliced(*given, lambda typ, _: pa.list_view(typ)),
    "Arrow fixed size": sliced,
    "Arrow chunked": chunked,
    "polars List": lambda rows, like: pl.Series(arrow([None, *rows], like))[1:],
    "polars Array": lambda *given: pl.from_arrow(chunked(*given), rechunk=False),
    "pandas Arrow": lambda *given: pd.Series(pd.arrays.ArrowExtensionArray(chunked(*given))),
}
FORMS = TYPED_FORMS | {
    "pandas lists": lambda rows, like: pd.Series(rows),
    "object array": lambda rows, like: pd.Series(rows).to_numpy(),
}
DTYPES = ["int64", "float64", "bool", "str", "int8", "uint64", "float32"]


def drawn(random, dtype):
    shape = random.integers(2, 4, random.integers(2, 4))
    return random.integers(2**62, 2**63, shape).astype(dtype)


@every_entry
def test_a_column_of_lists_is_the_array(enter):
    random, compared = np.random.default_rng(0), collections.Counter()
    for (name, form), dtype in itertools.product(FORMS.items(), DTYPES):
        if name in TYPED_FORMS or dtype in DTYPES[:4]:
            array = drawn(random, dtype)
            assert_same(enter(form(array.tolist(), array), array), array, 0, 0)
            compared[f"rank_{array.ndim}"] += 1
    assert_enough(compared, rank_2=20, rank_3=20)


@every_entry
def test_a_column_of_arrays_is_the_array(enter):
    array = np.arange(12, dtype=np.float32).reshape(3, 2, 2)
    # This is how pandas reads a Parquet file's lists.
    for column in (pd.Series(list(array)), arrow(array.tolist(), array).to_pandas()):
        assert_same(enter(column, array), array, 0, 0)


@every_entry
def test_a_null_at_any_depth_is_refused_with_its_place(enter):
    random, compared = np.random.default_rng(1), collections.Counter()
    # Feeds, defaults and a table's values take a null among floats for NaN.
    fills = enter in (fed, as_default, looked_up, ENTRIES["hashed values"])
    dtypes = [dtype.replace("float", "int") if fills else dtype for dtype in DTYPES]
    for form, dtype in itertools.product(FORMS.values(), dtypes):
        array = drawn(random, dtype)
        place = random.integers(array.shape[: random.integers(1, array.ndim + 1)]).tolist()
        rows = inner = array.tolist()
        for index in place[:-1]:
            inner = inner[index]
        inner[place[-1]] = None
        with pytest.raises(EntryError, match=re.escape(f"{place} is ") + "(null|None)"):
            enter(form(rows, array), array)
        compared["entries" if len(place) == array.ndim else "rows"] += 1
    assert_enough(compared, entries=15, rows=15)


@pytest.mark.parametrize("form", [list, pa.array, pl.Series, pd.Series])
def test_a_late_row_that_is_short_or_has_a_null_is_refused(form):
    rows = [[1, 2]] * (BLOCK + 1)
    with pytest.raises(EntryError, match=rf"value\[{BLOCK + 1}\] has length 1, not 2"):
        op.const(form([*rows, [1], [1, 2, 3]]))
    with pytest.raises(EntryError, match=rf"value\[{BLOCK + 1}, 1\] is (null|None)"):
        op.const(form([*rows, [1, None]]))


@pytest.mark.parametrize("form", [pa.array, pl.Series, pd.Series])
def test_lists_may_be_empty_or_hold_dates(form):
    assert op.const(form([[], []]), np.int64).shape == (2, 0)
    days = [[datetime.date(2024, 1, day)] for day in (1, 2)]
    expected = np.array(days, "M8[us]").view(np.int64)
    for enter in (fed, looked_up):
        assert_same(enter(form(days), expected), expected)


@pytest.mark.parametrize("count", [0, 2])
@pytest.mark.parametrize("frame", [pl.from_arrow, pa.Table.to_pandas, lambda table: table])
def test_a_frame_feeds_its_lists_to_tensors_and_sequences(frame, count):
    table = pa.table({"x": [[1, 2], [3, 4]], "s": [[5], [6, 7]]})[:count]
    x, s = arg(np.int64, "N", 2), spoxlite.argument(Sequence(Tensor(np.int64, (None,))))
    model = spoxlite.Model({"x": x, "s": s}, {"y": x + 1, "t": op.identity(s)})
    results = model.run(frame(table))
    assert_same(results["y"], np.array([[2, 3], [4, 5]])[:count])
    assert_same(results["t"], [np.array([5]), np.array([6, 7])][:count])


def test_polars_lists_need_no_pyarrow():
    found = in_new_process("""
        import sys
        sys.modules["pyarrow"] = None
        import polars as pl, spoxlite.opset.ai.onnx.v21 as op
        for dtype in pl.List(pl.Int8), pl.Array(pl.Int8, 2):
            print(op.const(pl.Series([[1, 2]], dtype=dtype)).type, end=" ")
    """)
    assert found == "int8[1][2] int8[1][2]"


def test_whole_numbers_beside_floats_are_not_rounded():
    big, like = 2**53 + 1, np.array([[2**53 + 1], [2]])
    assert_same(fed([np.array([big]), np.array([2.0])], like), like)
    for data in ([big, 2.0], [Decimal(big), Decimal(2)]):
        assert_same(op.const(iter(data), np.int64).value, np.array(data, np.int64))


# Extension types


def through_polars(column):
    return pl.from_arrow(pa.table({"a": column}))["a"]


HOLDERS = {
    "Arrow": lambda column: column,
    "chunked": lambda column: pa.chunked_array([column[:1], column[1:]]),
    "pandas": lambda column: pd.Series(pd.arrays.ArrowExtensionArray(column)),
    "polars": through_polars,
}
every_holder = pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)


@every_entry
@every_holder
def test_arrow_tensors_keep_their_shape_and_order_of_axes(enter, hold):
    stored = np.arange(72, dtype=np.float32).reshape(3, 2, 3, 4)
    for axes in itertools.permutations([1, 2, 3]):
        array = stored.transpose(0, *axes)
        column = hold(pa.FixedShapeTensorArray.from_numpy_ndarray(array)[1:])
        if axes in [(2, 3, 1), (3, 1, 2)]:
            with pytest.raises(SpoxliteError, match="permuted"):
                enter(column, array[1:])
        else:
            assert_same(enter(column, array[1:]), array[1:], 0, 0)


@every_entry
@every_holder
def test_arrows_bytes_for_bools_are_bools(enter, hold):
    column = pa.ExtensionArray.from_storage(pa.bool8(), pa.array([0, 1, 2], pa.int8()))
    array = np.array(column.to_pylist())
    assert_same(enter(hold(column), array), array)


X = arg(np.int64, "N")
COLUMN_ENTRIES = {
    **{
        name: lambda data, enter=enter: enter(data, np.arange(2)) for name, enter in ENTRIES.items()
    },
    "right of +": lambda data: X + data,
    "left of +": lambda data: X.__radd__(data),
    "==": lambda data: ~X.__eq__(data),
    "ints": lambda data: AttrInt64s(data, "values_int64s"),
    "floats": lambda data: AttrFloat32s(data, "scale"),
    "keys": lambda data: Table.from_frame({"k": data}, key="k"),
    "lookup's values": lambda data: lookup(X, [1, 2], data, default=0),
    "lookup's default": lambda data: lookup(X, [1], [[1, 2]], default=data),
    "edges": lambda data: searchsorted(data, X),
    "xp": lambda data: interp(X, data, [1, 2]),
    "fp": lambda data: interp(X, [1, 2], data),
    "replacement": lambda data: spoxlite.substitute(X + 1, {X: data}),
}
every_column_entry = pytest.mark.parametrize("enter", COLUMN_ENTRIES.values(), ids=COLUMN_ENTRIES)
MONTHS = pd.Series(pd.period_range("2024-01", periods=2, freq="M"))


@every_column_entry
@every_holder
def test_periods_are_no_numbers(enter, hold):
    with pytest.raises(SpoxliteError, match="Period"):
        enter(hold(pa.array(MONTHS)))


def test_periods_are_known_before_pandas_has_registered_their_type():
    field = pa.field("x", pa.int64(), metadata={"ARROW:extension:name": "pandas.period"})
    table = pa.table([[648, 649]], pa.schema([field]))
    with pytest.raises(EntryError, match="Period"):
        Table.from_frame(table, key="x")
    with pytest.raises(EntryError, match="Period"):
        spoxlite.Model({"x": X}, {"y": X + 1}).run(table)


def test_an_interval_is_no_row():
    with pytest.raises(EntryError, match="not a number"):
        op.const(pa.array([(1, 2, 3)], pa.month_day_nano_interval()))


# Dicts


@every_column_entry
@pytest.mark.parametrize("form", [dict, types.MappingProxyType, collections.UserDict])
def test_a_dict_is_no_data(enter, form):
    with pytest.raises(SpoxliteError, match=form.__name__):
        enter(form({0: 5, 1: 6}))


def test_a_dict_is_no_sequence_and_a_sparse_array_no_tensor():
    s = spoxlite.argument(Sequence(Tensor(np.int64, ())))
    with pytest.raises(SpoxliteError, match="is a dict"):
        spoxlite.run(op.identity(s), {s: {0: 5}})
    with pytest.raises(SpoxliteError, match="toarray"):
        op.const(scipy.sparse.csr_array(np.eye(2)))


def test_a_dict_gives_its_keys_where_nothing_else_can_be_meant():
    codes, ids, text = {"a": 7, "b": 8}, {1: 7, 2: 8}, arg(str, "N")
    outputs = [
        ml.label_encoder(text, keys_strings=codes, values_int64s=codes.values()),
        ml.label_encoder(X, keys_int64s=ids, values_strings=codes),
        ml.one_hot_encoder(X, cats_int64s=ids),
    ]
    results = evaluate(outputs, {text: ["b"], X: [2]})
    assert [result.tolist() for result in results] == [[8], ["b"], [[0, 1]]]
    with pytest.raises(SpoxliteError, match="values_strings is a dict"):
        AttrStrings({"a": "b"}, "values_strings")


@pytest.mark.parametrize(
    "column",
    [
        pa.array([[(1, 2)], [(3, 4)]], pa.map_(pa.int64(), pa.int64())),
        pd.Series([np.array(["a"]), np.array([1])]),
        [pd.Categorical([1, None]), pd.Categorical([1, 2])],
    ],
)
def test_rows_that_would_arrive_changed_are_refused(column):
    with pytest.raises(spoxlite.errors.SpoxliteError):
        spoxlite.initializer(column)
