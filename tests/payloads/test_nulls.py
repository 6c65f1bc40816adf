"""The same column gives the same result from every library, in feeds and in tables."""

import io
from datetime import UTC, date, datetime, time, timedelta

import numpy as np
import pytest

import spoxlite
import spoxlite.opset.ai.onnx.v17 as op
from spoxlite import Model, Table, Tensor
from spoxlite.errors import SpoxliteError
from tests.support import arg, assert_enough

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")
pa = pytest.importorskip("pyarrow")
pc = pytest.importorskip("pyarrow.compute")
pq = pytest.importorskip("pyarrow.parquet")

NAT = np.datetime64("NaT", "us")
LOWEST = np.iinfo(np.int64).min
MOMENTS = [datetime(2024, 2, 29, 12, 30, 5), datetime(1969, 7, 20)]
# Arrow's type, two entries, the dtype in a graph, and a value to name.
KINDS = {
    "int64": (pa.int64(), [7, -(2**40)], np.int64, -1),
    "uint8": (pa.uint8(), [7, 200], np.uint8, 255),
    "bool": (pa.bool_(), [True, False], bool, False),
    "float64": (pa.float64(), [0.5, -1.25], np.float64, 9.0),
    "float32": (pa.float32(), [0.5, -1.25], np.float32, 9.0),
    "str": (pa.string(), ["é", ""], str, "?"),
    "date": (pa.date32(), [each.date() for each in MOMENTS], np.int64, date(2000, 1, 1)),
    "seconds": (pa.timestamp("s"), MOMENTS, np.int64, date(2000, 1, 1)),
    "zoned": (
        pa.timestamp("ns", "Europe/Oslo"),
        [each.replace(tzinfo=UTC) for each in MOMENTS],
        np.int64,
        datetime(2000, 1, 1, tzinfo=UTC),
    ),
    "duration": (pa.duration("ms"), [timedelta(1), timedelta(0, -5)], np.int64, timedelta(0)),
}
TIMES = ("date", "seconds", "zoned", "duration")
PATTERNS = [[0, None, 1, None, 0], [None, None, 1], [None]]


def parquet(table, **options):
    file = io.BytesIO()
    pq.write_table(table, file, **options)
    return file


def forms(column):
    """One Arrow column, as each library holds it."""
    table, entries = pa.table({"v": column}), column.to_pylist()
    yield "arrow", column
    yield "chunked", pa.chunked_array([column[:1], column[:0], column[1:]])
    yield "dictionary", column.dictionary_encode()
    yield "null in the dictionary", column.dictionary_encode(null_encoding="encode")
    yield "runs", pc.run_end_encode(column)
    yield "parquet", pq.read_table(parquet(table))["v"]
    yield "polars", pl.from_arrow(column)
    yield "polars from parquet", pl.read_parquet(parquet(table).getvalue())["v"]
    yield "pandas from parquet", pd.read_parquet(parquet(table))["v"]
    yield "pandas on arrow", pd.Series(column, dtype=pd.ArrowDtype(column.type))
    nullable = pd.read_parquet(parquet(table), dtype_backend="numpy_nullable")["v"]
    yield "nullable", nullable
    yield "categorical", nullable.astype("category")
    yield "list", entries
    for null in (pd.NA, np.nan):
        yield f"objects, {null}", pd.Series([null if e is None else e for e in entries], dtype="O")
    mask = [entry is None for entry in entries]
    yield "masked objects", np.ma.array(np.array(entries, object), mask=mask)
    if not pa.types.is_temporal(column.type):
        blank = "" if column.type == pa.string() else pa.scalar(0).cast(column.type)
        yield "masked", np.ma.array(np.array(column.fill_null(blank)), mask=mask)
    if column.type == pa.string():
        yield "views", column.cast(pa.string_view())
        yield "polars categorical", pl.Series(entries, dtype=pl.Categorical)
        yield "StringDType", np.array(entries, np.dtypes.StringDType(na_object=None))
        yield "python storage", pd.array(entries, pd.StringDtype("python"))


def column_of(kind, pattern):
    typ, entries, _, _ = KINDS[kind]
    return pa.array([None if each is None else entries[each] for each in pattern], typ)


def expected_of(kind, column, missing):
    """Arrow does the filling."""
    if missing is not None:
        is_moment = kind == "seconds"
        column = column.fill_null(datetime.combine(missing, time()) if is_moment else missing)
    if kind in TIMES:
        unit = pa.duration("us") if kind == "duration" else pa.timestamp("us")
        return column.cast(unit).to_numpy(zero_copy_only=False).view(np.int64)
    return column.to_numpy(zero_copy_only=False).astype(KINDS[kind][2])


def passing(dtype, *shape, **options):
    x = spoxlite.argument(Tensor(dtype, shape or ("N",)), **options)
    return Model({"v": x}, {"out": op.identity(x)})


def values_of(column, **options):
    frame = {"k": range(len(column)), "v": column}
    return Table.from_frame(frame, key="k", **options).columns()["v"]


def cases(kind):
    has_own = kind in TIMES or "float" in kind
    for pattern in PATTERNS:
        column = column_of(kind, pattern)
        for missing in [KINDS[kind][3], None][: 1 + has_own]:
            for form, data in forms(column):
                # Nulls alone, in a column without a dtype, cannot tell that they are times.
                is_untyped = form.startswith(("list", "objects", "masked objects")) or (
                    kind == "date" and form in ("pandas from parquet", "nullable", "categorical")
                )
                if not (is_untyped and pattern == [None] and missing is None and kind in TIMES):
                    yield form, data, missing, expected_of(kind, column, missing)


@pytest.mark.parametrize("kind", KINDS)
def test_a_feed_is_the_same_from_every_library(kind):
    _, _, dtype, named = KINDS[kind]
    models = {missing: passing(dtype, missing=missing) for missing in (named, None)}
    compared = 0
    for form, data, missing, expected in cases(kind):
        fed = models[missing].feeds({"v": data})["v"]
        assert fed.dtype == (object if dtype is str else dtype), form
        np.testing.assert_array_equal(fed, expected, form)
        compared += 1
    assert compared >= 45


@pytest.mark.parametrize("kind", KINDS)
def test_a_column_of_values_is_the_same_from_every_library(kind):
    compared = 0
    for form, data, missing, expected in cases(kind):
        found = values_of(data, missing=missing)
        np.testing.assert_array_equal(found, expected, form)
        # pandas and Python forget the width, and pandas' None and NaN also that it was a bool.
        if kind not in ("uint8", "float32") and len(data) > 1:
            assert found.dtype.kind == expected.dtype.kind, form
        compared += 1
    assert compared >= 45


@pytest.mark.parametrize("kind", ["int64", "bool", "str"])
def test_a_null_without_a_value_is_refused_with_its_column_and_row(kind):
    model, refused = passing(KINDS[kind][2]), {"feeds": 0, "tables": 0}
    for form, data in forms(column_of(kind, [0, 1, None, None])):
        with pytest.raises(SpoxliteError, match=r"'v'\[2\] is .*argument\(\.\.\., missing="):
            model.feeds({"v": data})
        refused["feeds"] += 1
        # To a table, numbers beside a NaN are floats.
        is_float = form == "objects, nan" or (form, kind) == ("pandas from parquet", "int64")
        if kind == "str" or not is_float:
            with pytest.raises(SpoxliteError, match=r"\['v'\]\[2\] is .*from_frame\(\.\.\., miss"):
                values_of(data)
            refused["tables"] += 1
    assert_enough(refused, feeds=16, tables=14)


@pytest.mark.parametrize("kind", ["int64", "float64", "str", "date"])
@pytest.mark.parametrize("role", ["key", "asof"])
def test_a_null_key_is_refused_whatever_missing_is(kind, role):
    table = pa.table({"k": column_of(kind, [0, 1, None]), "v": [1, 2, None]})
    for frame in (table, pl.from_arrow(table), table.to_reader(2)):
        with pytest.raises(SpoxliteError, match=r"\['k'\]\[2\] is null|holds text"):
            Table.from_frame(frame, missing=0, **{role: "k"})


@pytest.mark.parametrize("nulls", [pa.nulls(2), pl.Series([None, None]), pd.Series([None, None])])
def test_a_column_without_a_type_takes_that_of_missing(nulls):
    assert np.isnan(values_of(nulls)).all()
    for missing, expected in [("?", "?"), (-1, -1), (True, True), (pd.NaT, LOWEST)]:
        found = values_of(nulls, missing=missing)
        assert found.tolist() == [expected] * 2 and type(found[0].item()) is type(expected)
    assert passing(np.int64, missing=NAT).feeds({"v": nulls})["v"].tolist() == [LOWEST] * 2


def test_a_blank_column_of_a_csv_file_may_be_text():
    frame = pd.read_csv(io.StringIO("k,v\n1,\n2,"))
    assert values_of(frame["v"], missing="?").tolist() == ["?", "?"]


def test_an_int_for_missing_gives_back_the_integers_that_pandas_made_floats():
    whole, broken = pd.Series([1, None, 3]), pd.Series([1.5, None, 3])
    assert values_of(whole, missing=0).dtype == np.int64
    assert values_of(whole, missing=0.0).dtype == values_of(broken, missing=0).dtype == np.float64


def test_one_value_fills_every_column_but_leaves_times_their_nat():
    frame = pa.table({"k": [1], **{kind: column_of(kind, [None]) for kind in KINDS}})
    found = Table.from_frame(frame, key="k", values=["int64", "float32", "date"], missing=-1)
    assert [each.item() for each in found.columns().values()] == [1, -1, -1, LOWEST]


@pytest.mark.parametrize("layout", ["encoder", "hashed", "sorted"])
@pytest.mark.parametrize("how", ["key", "asof", "intervals", "stream"])
def test_a_join_agrees_with_pandas(layout, how, tmp_path):
    rng = np.random.default_rng(0)
    pattern = [None] * 8 + rng.choice([0, 1, None], 32).tolist()
    kinds = ["int64", "float32", "str", "seconds"]
    table = pa.table({"k": np.arange(40), **{kind: column_of(kind, pattern) for kind in kinds}})
    pq.write_table(table, tmp_path / "t.parquet")
    frame = read = pd.read_parquet(tmp_path / "t.parquet")
    if how == "intervals":
        frame = read.assign(k=pd.IntervalIndex.from_breaks(range(41), closed="left"))
    elif how == "stream":
        frame = pq.ParquetFile(tmp_path / "t.parquet").iter_batches(4)
    missing = {"int64": -1, "str": "?"}
    options = {"asof" if how == "asof" else "key": "k"}
    made = Table.from_frame(frame, layout=layout, missing=missing, **options)
    x, asked = arg(np.int64, "N"), np.arange(-3, 40)
    found = spoxlite.run(spoxlite.lookup(x, made, default=None), {x: asked})
    joined = pd.DataFrame({"k": asked}).merge(read, how="left").fillna(missing)
    joined["seconds"] = joined["seconds"].to_numpy("M8[us]").view(np.int64)
    assert list(found) == kinds and found["int64"].dtype == np.int64
    for kind in kinds:
        np.testing.assert_array_equal(found[kind], joined[kind].to_numpy())


ROWS = [None, None, [1.0, None], None, [3.0, 4.0], None]
FILLED = [[0, 0], [0, 0], [1, 0], [0, 0], [3, 4], [0, 0]]


@pytest.mark.parametrize("typ", [pa.list_(pa.float32()), pa.list_(pa.float32(), 2)])
def test_a_null_row_is_a_row_of_nulls(typ):
    column, model = pa.array(ROWS, typ), passing(np.float32, "N", 2, missing=0)
    for data in (column, pl.from_arrow(column), column.to_pandas(), ROWS):
        assert model.feeds({"v": data})["v"].tolist() == FILLED
        assert model.feeds({"v": data[:1]})["v"].tolist() == FILLED[:1]
        assert np.nan_to_num(values_of(data)).tolist() == FILLED
    stream = pa.table({"k": range(6), "v": column}).to_reader(1)
    found = Table.from_frame(stream, key="k", missing=0).columns()["v"]
    assert found.tolist() == FILLED and found.dtype == np.float32


@pytest.mark.parametrize("null", [None, pd.NA, pd.NaT, NAT, np.nan, np.ma.masked])
def test_a_null_default_is_nan_or_nat(null):
    x = arg(np.int64, "N")
    floats = spoxlite.lookup(x, {1: 0.5}, default=null)
    times = spoxlite.lookup(x, {1: pd.NaT, 2: timedelta(0, 1)}, default=null)
    found = spoxlite.run([floats, times], {x: [0, 1, 2]})
    np.testing.assert_array_equal(found[0], [np.nan, 0.5, np.nan])
    assert found[1].tolist() == [LOWEST, LOWEST, 10**6]


def test_an_inputs_default_is_filled_like_a_feed():
    np.testing.assert_array_equal(passing(float, default=[1, None]).run()["out"], [1, np.nan])
    assert passing(str, default=["a", None], missing="?").run()["out"].tolist() == ["a", "?"]
    assert passing(np.int64, default=[None, date(1970, 1, 1)]).run()["out"].tolist() == [LOWEST, 0]


FRAME = {"k": [1, 2], "n": np.int8([1, 2]), "s": ["a", "b"]}
LATE = pa.table({"k": range(5), "n": [1, 2, 3, 4, None]})


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: Table.from_frame(FRAME, key="k", missing={"m": 0}), "has 'm', but the values"),
        (lambda: Table.from_frame(FRAME, key="k", missing={"k": 0}), "has 'k', but the values"),
        (lambda: Table.from_frame(FRAME, key="k", missing=0), r"for frame\['s'\] is 0, not a str"),
        (lambda: Table.from_frame(FRAME, key="k", missing={"n": 300}), "int8 cannot hold"),
        (lambda: Table.from_frame(FRAME, key="k", missing={"n": [1]}), "must be one value"),
        (lambda: Table.from_frame(LATE.to_reader(2), key="k"), r"\['n'\]\[4\] is null"),
        (lambda: values_of(pa.array([1, None]), missing="?"), "not a number"),
        (lambda: values_of([None, [1.0], [1.0, 2.0]]), r"\[2\] has length 2"),
        (lambda: passing(np.int8).feeds({"v": [None, None, 300]}), r"\[2\] is 300"),
        (lambda: passing(float, "N", 2).feeds({"v": [None, [None, "a"]]}), r"\[1, 1\] is 'a'"),
        (
            lambda: passing(np.int64, missing=0).feeds({"v": pd.Series([None, 0.5])}),
            r"\[1\] is 0.5",
        ),
        (lambda: spoxlite.lookup(arg(str), {"a": 1}, default=None), "default is None, for which"),
    ],
)
def test_mistakes_are_refused(call, words):
    with pytest.raises(SpoxliteError, match=words):
        call()


@pytest.mark.parametrize("layout", ["encoder", "hashed", "sorted"])
def test_a_table_without_a_frame_takes_missing_too(layout):
    pd = pytest.importorskip("pandas")
    x = arg(np.int64, "N")
    for data, missing, default, expected in [
        (([1, 2], [5, None]), -1, 0, [5, -1, 0]),
        (({1: "a", 2: None},), "?", "", ["a", "?", ""]),
        ((pd.Series([5, None], index=[1, 2]),), -1, 0, [5, -1, 0]),
    ]:
        y = spoxlite.lookup(x, Table(*data, layout=layout, missing=missing), default=default)
        assert y.dtype.kind != "f" and spoxlite.run(y, {x: [1, 2, 3]}).tolist() == expected
    with pytest.raises(SpoxliteError, match=r"Table\(\.\.\., missing=\)"):
        Table([1, 2], [5, None], layout=layout)
