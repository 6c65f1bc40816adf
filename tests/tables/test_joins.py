from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import strategies as st

import spoxlite
from spoxlite import Table, Tensor, lookup
from spoxlite.attributes import AttrFloat32s, AttrInt64, AttrInt64s, AttrStrings, AttrTensor
from spoxlite.errors import PitfallWarning, SpoxliteError
from tests.support import arg, assert_same, build, evaluate, given_often, op_types

LAYOUTS = ["encoder", "hashed"]
both_layouts = pytest.mark.parametrize("layout", LAYOUTS)

FORMS = {
    "pandas": lambda frame: frame,
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
    "batch": pa.RecordBatch.from_pandas,
    "dict": lambda frame: {name: frame[name].tolist() for name in frame},
}
PARTS = {
    str: st.sampled_from(["", "a", "b", "ab", "bc", "c", "a|", "|b", "\x1f", "é", "1"]),
    np.int64: st.sampled_from([0, 1, -1, 2**32, -(2**63), 2**63 - 1]),
    np.uint8: st.sampled_from([0, 1, 255]),
    np.float64: st.sampled_from([0.0, 0.1, 1.0, -1.0, np.inf, np.nan]),
    bool: st.booleans(),
}


def frame_of(rows, dtypes):
    columns = [[row[i] for row in rows] for i in range(len(dtypes))]
    return pd.DataFrame({f"k{i}": pd.Series(c, dtype=dtypes[i]) for i, c in enumerate(columns)})


def arguments_for(frame, dtypes):
    return {
        arg(dtype, "N"): frame[name].to_numpy(object if dtype is str else dtype)
        for name, dtype in zip(frame, dtypes, strict=True)
    }


@given_often(
    st.data(), st.lists(st.sampled_from(list(PARTS)), min_size=1, max_size=4), quick=60, deep=250
)
def test_a_lookup_is_a_left_merge(data, dtypes):
    key = st.tuples(*(PARTS[dtype] for dtype in dtypes))
    rows = data.draw(st.lists(key, min_size=1, max_size=12))
    asked = frame_of(data.draw(st.lists(key | st.sampled_from(rows), max_size=12)), dtypes)
    frame = frame_of(rows, dtypes).drop_duplicates().reset_index(drop=True)
    names = list(frame)
    frame = frame.assign(rate=frame.index * 0.5, group=[f"g{i % 3}" for i in frame.index])
    # The other libraries take pandas' NaN for a null.
    has_nan = frame.isna().any(axis=None)
    form = data.draw(st.sampled_from(["pandas", "dict"] if has_nan else list(FORMS)))
    layout = data.draw(st.sampled_from(LAYOUTS))
    table = Table.from_frame(FORMS[form](frame), key=names, layout=layout)

    feeds = arguments_for(asked, dtypes)
    row = lookup(list(feeds), table, default={"group": "none", "rate": -1})
    rate, group, known = evaluate([row["rate"], row["group"], table.contains(list(feeds))], feeds)
    merged = asked.merge(frame, "left", on=names, indicator=True)
    assert list(row) == ["rate", "group"]
    assert rate.tolist() == merged["rate"].fillna(-1).tolist()
    assert group.tolist() == merged["group"].fillna("none").tolist()
    assert known.tolist() == (merged["_merge"] == "both").tolist()


@both_layouts
def test_the_parts_of_a_key_never_run_together(layout):
    a, b = arg(str, "N"), arg(str, "N")
    for gap in ("", "\0", "|", "\x1f", "#"):
        table = Table({("a", f"b{gap}c"): 1, ("x", "y"): 2}, layout=layout)
        feeds = {a: np.array([f"a{gap}b", "a", "y", "x"], object)}
        feeds[b] = np.array(["c", f"b{gap}c", "x", "y"], object)
        assert evaluate(lookup([a, b], table, default=0), feeds).tolist() == [0, 1, 0, 2]


@both_layouts
def test_a_key_with_more_combinations_than_int64_has(layout):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({f"k{i}": random.permutation(3000) for i in range(12)})
    asked = pd.concat([frame, frame.assign(k0=frame["k1"]), frame.assign(k11=-1)])
    table = Table.from_frame(
        frame.assign(v=range(3000)), key=list(frame), values="v", layout=layout
    )
    feeds = arguments_for(asked, [np.int64] * 12)
    expected = asked.merge(frame.assign(v=range(3000)), "left")["v"].fillna(-1)
    assert evaluate(lookup(list(feeds), table, default=-1), feeds).tolist() == expected.tolist()


@both_layouts
def test_the_parts_of_x_and_a_default_broadcast(layout):
    table = Table({("a", 1): [1.0, 2.0], ("b", 2): [3.0, 4.0]}, layout=layout)
    text, number, default = arg(str, "N", 1), arg(np.int32, 2), arg(np.float32, "N", 1, 1)
    y = lookup([text, number], table, default=default)
    assert y.type == Tensor(np.float64, ("N", 2, 2))
    found = evaluate(y, {text: [["a"], ["b"]], number: [1, 2], default: [[[8]], [[9]]]})
    assert found.tolist() == [[[1, 2], [8, 8]], [[9, 9], [3, 4]]]


@both_layouts
def test_lookups_chain_through_their_defaults(layout):
    x = arg(str, "N")
    fallback = lookup(x, Table({"b": "second"}, layout=layout), default=x)
    for y in (
        lookup(x, Table({"a": ""}, layout=layout), default=fallback),
        lookup(x, {"a": ""}, default=fallback),
        lookup(x, Table({}, layout=layout), default=lookup(x, ["a"], [""], default=fallback)),
    ):
        assert evaluate(y, {x: ["a", "b", "c"]}).tolist() == ["", "second", "c"]


@pytest.mark.parametrize(
    ("layout", "search"), [("encoder", "LabelEncoder"), ("hashed", "MurmurHash3")]
)
def test_many_columns_take_one_search(layout, search):
    x, frame = arg(str, "N"), {"k": ["a"], **{f"v{i}": [i] for i in range(9)}}
    counts = []
    for values in (["v0"], None):
        row = lookup(x, Table.from_frame(frame, key="k", values=values, layout=layout), default=-1)
        counts.append(op_types(build({"x": x}, row).graph).count(search))
    assert counts[0] == counts[1] > 0


@both_layouts
@pytest.mark.parametrize("form", ["pandas", "polars", "arrow"])
def test_a_column_of_lists_gives_rows(layout, form):
    frame = pd.DataFrame({"k": [1, 2], "v": list(np.float32([[1, 2], [3, 4]]))})
    x, table = arg(np.int64, "N"), Table.from_frame(FORMS[form](frame), key="k", layout=layout)
    found = evaluate(lookup(x, table, default=0)["v"], {x: [2, 3]})
    assert_same(found, np.float32([[3, 4], [0, 0]]))


@both_layouts
def test_series_indexes_and_sets(layout):
    text, number = arg(str, "N"), arg(np.int64, "N")
    feeds = {text: ["b", "a"], number: [2, 2]}
    frame = pd.DataFrame({"t": pd.Categorical(["a", "b"]), "n": [1, 2], "v": [0.5, 1.5]})
    by_text, by_both = frame.set_index("t"), frame.set_index(["t", "n"])
    found = [
        lookup(text, by_text["v"], default=0),
        lookup(text, Table(by_text["v"], layout=layout), default=0),
        lookup(text, Table.from_frame(by_text, key="t", values="v", layout=layout), default=0),
        lookup([text, number], by_both["v"], default=0),
        lookup([text, number], Table(by_both["v"], layout=layout), default=0),
        lookup([text, number], Table(zip("ab", [1, 2], strict=True), frame["v"]), default=0),
        Table({"b", "c"}, layout=layout).contains(text),
        Table(pl.Series(["b"]), layout=layout).contains(text),
        Table([], layout=layout).contains(text),
    ]
    expected = [[1.5, 0.5]] * 3 + [[1.5, 0]] * 3 + [[True, False]] * 2 + [[False, False]]
    assert [each.tolist() for each in evaluate(found, feeds)] == expected


@both_layouts
def test_keys_are_converted_to_each_dtype_of_x(layout):
    table = Table([0.1, 2.0], [1, 2], layout=layout)
    for dtype in (np.float16, np.float32, np.float64):
        x = arg(dtype, "N")
        assert evaluate(lookup(x, table, default=0), {x: [0.1, 2, 3]}).tolist() == [1, 2, 0]
    x = arg(np.int64, "N")
    for keys in ([2**60 + 1, 2.0], [Decimal(2**60 + 1), Decimal(2)]):
        known = Table(keys, layout=layout).contains(x)
        assert evaluate(known, {x: [2**60 + 1, 2**60, 2]}).tolist() == [True, False, True]


@pytest.mark.parametrize("layout", [None, *LAYOUTS])
def test_ready_attributes_are_columns(layout):
    names, codes = AttrStrings(["a", "é"], "any"), AttrInt64s([7, 8], "any")
    text, number = arg(str, "N"), arg(np.int64, "N")

    def find(x, keys, values, default):
        table = (keys, values) if layout is None else (Table(keys, values, layout=layout),)
        return lookup(x, *table, default=default)

    found = [
        find(text, names, AttrFloat32s([0.5, 1.5], "any"), 0),
        find(text, AttrTensor(["a", "é"], "any"), codes, 0),
        find(number, codes, names, "?"),
        find(number, AttrTensor([7, 8], "any"), AttrTensor([[1], [2]], "any"), 0),
    ]
    results = evaluate(found, {text: ["é", "b"], number: [8, 9]})
    assert [each.tolist() for each in results] == [[1.5, 0], [8, 0], ["é", "?"], [[2], [0]]]
    assert results[0].dtype == np.float32


DAYS = [date(1969, 12, 31), date(2024, 2, 29)]
MOMENTS = [datetime(day.year, day.month, day.day) for day in DAYS]
IN_OSLO = [each.replace(tzinfo=UTC).astimezone(timezone(timedelta(hours=1))) for each in MOMENTS]
HOURS = [timedelta(hours=1), timedelta(hours=23, seconds=1)]
CLOCK = [time(1), time(23, 0, 1)]


@both_layouts
@pytest.mark.parametrize(
    ("meaning", "column"),
    [
        *[(DAYS, each) for each in (DAYS, MOMENTS, IN_OSLO, list(np.array(DAYS, "M8[D]")))],
        *[(DAYS, np.array(DAYS, f"M8[{unit}]")) for unit in ("D", "s", "ns")],
        *[
            (DAYS, form(each))
            for form in (pd.Series, pl.Series, pa.array)
            for each in (DAYS, MOMENTS, IN_OSLO)
        ],
        (DAYS, pd.Categorical(MOMENTS)),
        (DAYS, pa.array(DAYS, pa.date64())),
        (DAYS, pa.array([None, *MOMENTS], pa.timestamp("ns"))[1:]),
        *[
            (HOURS, form(each))
            for form in (list, pd.Series, pl.Series, pa.array)
            for each in (HOURS, CLOCK)
        ],
        (HOURS, pa.array(CLOCK, pa.time32("s"))),
    ],
)
def test_dates_and_times_are_microseconds(meaning, column, layout):
    counts = np.array(meaning, "M8[us]" if meaning is DAYS else "m8[us]").view(np.int64).tolist()
    x, table = arg(np.int64, "N"), Table(column, column, layout=layout)
    y = lookup(x, table, default=date(1970, 1, 2))
    assert evaluate(y, {x: [*counts, counts[0] + 1]}).tolist() == [*counts, 86_400_000_000]
    assert spoxlite.run(y, {x: column}).tolist() == counts


FRAME = {"region": ["n", "s", "n"], "band": [1, 1, 2], "base": [1.0, 2, 3], "group": list("abc")}
KEY = ["region", "band"]


@both_layouts
@pytest.mark.parametrize(
    ("frame", "options", "words"),
    [
        (FRAME | {"band": [1, 1, 1]}, {}, r"Rows 0 and 2 of .*'region'.*'band'.* \('n', 1\)"),
        (pa.table(FRAME), {"key": "region"}, r"\['region'\]\[0\] and .*\[2\] are both 'n'"),
        (pl.DataFrame(FRAME | {"band": [1, None, 2]}), {}, r"\['band'\]\[1\] is null"),
        (pd.DataFrame(FRAME | {"region": ["n", "s", None]}), {}, r"\['region'\]\[2\] is"),
        (pd.DataFrame(FRAME | {"group": [None, "b", "c"]}), {}, r"\['group'\]\[0\] is"),
        (pa.table(FRAME | {"base": [1, 2, None]}), {}, r"\['base'\]\[2\] is null"),
        (FRAME | {"band": np.array([0, "NaT", 1], "M8[s]")}, {}, r"\['band'\]\[1\] is NaT"),
        (FRAME | {"band": [DAYS[0], pd.NaT, DAYS[1]]}, {}, r"\['band'\]\[1\] is NaT"),
        (FRAME | {"band": np.array([0, 1000, 1], "M8[ns]")}, {}, r"\[2\] is .* microseconds"),
        (FRAME | {"band": [pd.Timestamp(1)] * 3}, {}, r"\[0\] is .* microseconds"),
        (FRAME | {"band": np.array([0, 1, 2], "m8[M]")}, {}, "microseconds"),
        (FRAME | {"band": ["x", 1, 2]}, {}, r"\['band'\]\[1\] is 1, not a str"),
        (FRAME | {"band": [1, 2]}, {}, r"3 entries, but frame\['band'\] has 2"),
        (FRAME | {"base": [1]}, {}, r"3 entries, but frame\['base'\] has 1"),
        (FRAME | {"base": AttrInt64(1, "a")}, {}, "holds no column"),
        (FRAME, {"key": "Region"}, "no column 'Region'. It has 'region', 'band'"),
        (FRAME, {"values": ["base", "size"]}, "no column 'size'"),
        (FRAME, {"key": []}, "key names no column"),
        (FRAME, {"key": set(KEY)}, "no order"),
        (FRAME, {"layout": "hash"}, "layout must be"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), {"key": "a"}, "several columns named 'a'"),
        (pl.LazyFrame(FRAME), {}, "collect"),
        ([FRAME], {}, "frame must be"),
    ],
)
def test_bad_frames_are_refused(frame, options, words, layout):
    with pytest.raises(SpoxliteError, match=words) as caught:
        Table.from_frame(frame, **{"key": KEY, "layout": layout} | options)
    assert len(str(caught.value)) < 300


TEXT, NUMBER = arg(str, 3), arg(np.int64, 3)
FITTING = {"base": 0, "group": ""}


@both_layouts
@pytest.mark.parametrize(
    ("x", "default", "words"),
    [
        ([TEXT, NUMBER], {"base": "x", "group": ""}, r"default\['base'\] is 'x', not a number"),
        ([TEXT, NUMBER], 0, "the default for 'group' is 0, not a str"),
        ([TEXT, NUMBER], {"base": 0}, "nothing for the column 'group'"),
        ([TEXT, NUMBER], {"base": 0, "group": "", "bse": 1}, "default has 'bse'"),
        ([TEXT, NUMBER], {"base": NUMBER, "group": ""}, r"\['base'\] is a Var of int64"),
        (
            [TEXT, NUMBER],
            {"base": 0, "group": arg(str, 2)},
            r"str\[2\], but the result is str\[3\]",
        ),
        ([TEXT, NUMBER], {"base": 0, "group": arg(str, 2, 3)}, "but the result is"),
        ([NUMBER, TEXT], FITTING, r"\['region'\] holds str, but .* int64"),
        ([TEXT, arg(bool, 3)], FITTING, r"\['band'\]\[2\] is 2, which bool cannot hold"),
        ([TEXT, arg(np.int64, 2)], 0, "do not fit together"),
        ([TEXT, 1], 0, "entry 1 must be a Var"),
        (TEXT, FITTING, "one Var for each of .*'region'.*'band'"),
    ],
)
def test_bad_lookups_are_refused(x, default, words, layout):
    with pytest.raises(SpoxliteError, match=words):
        lookup(x, Table.from_frame(FRAME, key=KEY, layout=layout), default=default)


@both_layouts
def test_other_mistakes_with_tables(layout):
    for mistake, words in [
        (lambda: lookup(TEXT, Table(["a"], layout=layout), default=0), "no values"),
        (lambda: lookup(TEXT, Table({"a": 1}, layout=layout), [1], default=0), "keys and values"),
        (
            lambda: Table([2**25, 2**25 + 1], layout=layout).contains(arg("f4")),
            "collide as float32",
        ),
        (lambda: Table([0.0, -0.0], layout=layout), r"keys\[0\] and keys\[1\]"),
        (lambda: Table(iter(["a", "b", "a"]), layout=layout), r"keys\[2\] are both 'a'"),
        (lambda: Table(pd.DataFrame(FRAME), layout=layout), "from_frame"),
        (lambda: Table([("a", 1), ("b",)], layout=layout), r"keys\[1\] is not a tuple of 2"),
        (lambda: Table("abc", layout=layout), "Give a list"),
        (lambda: Table([1j], layout=layout), "cannot be complex"),
        (lambda: Table(5, layout=layout), "must be a list"),
    ]:
        with pytest.raises(SpoxliteError, match=words):
            mistake()


@both_layouts
@pytest.mark.parametrize("first", [2**53 + 1, 1, True, "a", datetime(2024, 1, 1)])
@pytest.mark.parametrize("names", [["a", "b"], [1, 0]])
def test_a_gap_in_a_multiindex_is_refused(first, names, layout):
    index = pd.MultiIndex.from_tuples([("x", first), ("y", None)], names=names)
    frame = pd.DataFrame({"v": [10, 20]}, index)
    for make in (
        lambda: Table(index, layout=layout),
        lambda: Table(frame["v"], layout=layout),
        lambda: Table.from_frame(frame, key=names, layout=layout),
        lambda: Table.from_frame(frame, key="v", values=names, layout=layout),
    ):
        with pytest.raises(SpoxliteError, match=r"\[1\] is NA"):
            make()


@both_layouts
def test_a_multiindex_may_have_nan_among_floats_and_ints_as_names(layout):
    frame = pd.DataFrame({1: [0.5, np.nan, np.nan], 0: [2**53 + 1, 3, 3], "v": [1, 2, 3]})
    sums = frame.groupby([1, 0], dropna=False)["v"].sum()
    a, b = arg(np.float64, "N"), arg(np.int64, "N")
    found = lookup([a, b], Table(sums, layout=layout), default=0)
    expected = frame.groupby([1, 0], dropna=False)["v"].transform("sum")
    assert_same(evaluate(found, {a: frame[1], b: frame[0]}), expected.to_numpy())


IDS = pd.DataFrame({"id": [1001, 1002, 1003, 1004], "v": [5, 6, 7, 8]})


@pytest.mark.parametrize(
    "series", [IDS["id"], IDS["id"].iloc[[3, 0, 1]], pd.Series([1001, 1002], np.arange(2))]
)
def test_contains_warns_of_row_numbers_and_tests_them(series):
    x, asked = arg(np.int64, "N"), [0, 2, 1001]
    with pytest.warns(PitfallWarning, match=r"Table\(series.array\)") as said:
        found = Table(series).contains(x)
    assert [each.filename for each in said] == [__file__]
    assert evaluate(found, {x: asked}).tolist() == [each in series for each in asked]


@pytest.mark.filterwarnings("error")
def test_an_index_that_is_meant_does_not_warn():
    x, ids = arg(np.int64, "N"), IDS["id"]
    tables = [Table(IDS.set_index("id")["v"]), Table(pd.Series({1001: 5})), Table(ids.array)]
    outputs = [table.contains(x) for table in (*tables, Table(ids.index, ids))]
    results = evaluate([*outputs, lookup(x, ids, default=0)], {x: [1001, 0]})
    assert [result.tolist() for result in results] == [[1, 0]] * 3 + [[0, 1], [0, 1001]]
