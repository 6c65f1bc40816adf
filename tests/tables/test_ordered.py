"""The sorted layout, as-of joins and intervals, against pandas."""

import datetime

import numpy as np
import pandas as pd
import pytest

import spoxlite
from spoxlite import Model, Table, diff, load, lookup, substitute
from spoxlite.errors import SpoxliteError
from tests.support import arg, assert_same, op_types

DAY = pd.Timedelta(days=1)


def reading(table, xs):
    outputs = {"y": lookup(xs, table, default=-1), "known": table.contains(xs)}
    return Model(xs, outputs)


def assert_gives(model, feeds, expected):
    """In a file too, and on one row and on none."""
    for each, rows in ((model, None), (load(model.build()), None), (model, 1), (model, 0)):
        results = each.run({name: column[:rows] for name, column in feeds.items()})
        assert_same(list(results.values()), [expected[:rows], expected[:rows] >= 0])


HARD = {
    np.int64: [0, -1, 2**53, 2**53 + 1, -(2**63), 2**63 - 1, 7],
    np.uint64: [0, 1, 2**63, 2**64 - 1, 2**64 - 2],
    np.int8: [-128, 127, 0, 3],
    np.float64: [0.0, np.nan, np.inf, -np.inf, 5e-324, 0.1, -2.5],
    np.float16: [0.0, np.nan, 0.1, 65504, -1],
    bool: [False, True],
}


@pytest.mark.parametrize("seed", range(12))
def test_the_sorted_layout_is_a_left_join(seed):
    rng, dtypes = np.random.default_rng(seed), list(HARD)
    parts = {f"k{n}": dtypes[(seed + n) % 6] for n in range(1 + seed // 6)}
    asked = pd.DataFrame({k: rng.choice(np.array(HARD[t], t), 60) for k, t in parts.items()})
    frame = asked[: rng.integers(1, 12)].drop_duplicates()
    frame = frame.assign(v=np.arange(len(frame)))
    wide = {name: np.float64 for name, dtype in parts.items() if dtype is np.float16}
    expected = asked.astype(wide).merge(frame.astype(wide), how="left")["v"].fillna(-1)
    table = Table.from_frame(frame, key=list(parts), values="v", layout="sorted", name="t")
    model = reading(table, {name: arg(dtype, "N") for name, dtype in parts.items()})
    assert_gives(model, {k: asked[k].to_numpy() for k in parts}, expected.to_numpy(np.int64))
    assert [each.domain for each in model.build(opset=14).opset_import] == [""]
    assert "LabelEncoder" not in op_types(model.build().graph)


def history(rng, count):
    return pd.DataFrame(
        {
            "shop": rng.choice(["", "Łódź", "Oslo", "Lima"][: 3 + (count > 50)], count),
            "till": rng.integers(2, size=count),
            "time": pd.Timestamp("1969-12-20") + rng.integers(30, size=count) * DAY,
        }
    )


@pytest.mark.parametrize("tolerance", [None, 0 * DAY, datetime.timedelta(days=3)])
@pytest.mark.parametrize(
    ("by", "layout"),
    [([], "encoder"), (["till"], "sorted"), (["shop"], "hashed"), (["shop", "till"], "encoder")],
)
def test_asof_is_merge_asof(by, layout, tolerance):
    rng = np.random.default_rng(len(by))
    xs = {name: arg(str if name == "shop" else np.int64, "N") for name in [*by, "time"]}
    asked, model = history(rng, 200).sort_values("time"), None
    for count in (25, 1, 0):
        frame = history(rng, count).drop_duplicates(list(xs))
        frame = frame.assign(v=np.arange(len(frame))).astype(asked.dtypes)
        joined = pd.merge_asof(
            asked, frame.sort_values("time"), on="time", by=by or None, tolerance=tolerance
        )
        options = {"asof": "time", "tolerance": tolerance, "layout": layout, "name": "t"}
        table = Table.from_frame(frame, key=by, values="v", **options)
        model = substitute(model, {model.tables["t"]: table}) if model else reading(table, xs)
        expected = joined["v"].fillna(-1).to_numpy(np.int64)
        assert_gives(model, {name: asked[name] for name in xs}, expected)
        assert not diff(model, load(model.build()))
        if layout != "hashed":
            columns = load(model.build()).tables["t"].columns()
            assert list(columns) == [*xs, "v"] and all(
                list(columns[k]) == list(frame[k]) for k in by
            )
        model = load(model.build())


def test_times_are_not_rounded_to_the_dtype_of_x_and_a_missing_one_finds_nothing():
    table = Table.from_frame({"t": [0.1, 1.5], "v": [0, 1]}, asof="t", values="v", tolerance=1.5)
    floats = np.float32([0.1, np.nextafter(np.float32(0.1), 0), np.nan, 3, 3.5])
    assert_gives(
        reading(table, {"t": arg(np.float32, "N")}), {"t": floats}, np.int64([0, -1, -1, 1, -1])
    )
    assert_gives(reading(table, {"t": arg(np.int8, "N")}), {"t": [0, 1, 2]}, np.int64([-1, 0, 1]))


@pytest.mark.parametrize("closed", ["left", "right", "both", "neither"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int32])
def test_intervals_are_pandas(closed, dtype):
    rng = np.random.default_rng(0)
    breaks = np.array([-np.inf, -2, 0, 0.1, 1, 2, 3, 4.5, np.inf])
    index = pd.IntervalIndex.from_breaks(breaks, closed=closed)
    index = index[::2] if closed == "both" else index.delete(4)
    index = index[rng.permutation(len(index))]
    asked = np.r_[breaks, breaks + 0.05, np.nan] if dtype != np.int32 else np.arange(-3, 6)
    asked, values = asked.astype(dtype), np.arange(len(index))
    expected = np.array(
        [next((n for n, i in enumerate(index) if x in i), -1) for x in asked.tolist()]
    )
    frame = pd.DataFrame({"key": index, "v": values})
    for table in (
        Table(index, values, name="t"),
        Table(pd.Series(values, index), name="t", layout="hashed"),
        Table(dict(zip(index, values, strict=True)), name="t", layout="sorted"),
        Table.from_frame(frame.astype({"key": "category"}), key="key", values="v", name="t"),
    ):
        model = reading(table, {"key": arg(dtype, "N")})
        assert_gives(model, {"key": asked}, expected)
        ends = load(model.build()).tables["t"].columns()["key"]
        assert_same(ends, np.stack([index.left, index.right], axis=1))
    x = arg(dtype, "N")
    assert_same(spoxlite.run(lookup(x, index, values, default=-1), {x: asked}), expected)


def test_intervals_of_dates_by_group():
    weeks = pd.interval_range(pd.Timestamp("2024-01-01"), periods=2, freq="7D", closed="left")
    frame = pd.DataFrame({"shop": ["a", "a", "b"], "week": weeks[[0, 1, 1]], "v": [0, 1, 2]})
    table = Table.from_frame(frame, key=["shop", "week"], values="v", name="t")
    model = reading(table, {"shop": arg(str, "N"), "week": arg(np.int64, "N")})
    days = pd.to_datetime(["2024-01-07", "2024-01-08", "2024-01-07", "2024-01-08", "2024-01-08"])
    assert_gives(model, {"shop": list("aabbc"), "week": days}, np.int64([0, 1, -1, 2, -1]))
    shorter = Table.from_frame(frame[1:], key=["shop", "week"], values="v")
    model = load(model.build())
    counts = diff(model, substitute(model, {model.tables["t"]: shorter})).tables["t"]
    assert (counts.added, counts.removed, counts.changed) == (0, 1, 0)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Table(["a"], layout="sorted"), "holds text"),
        (lambda: Table([1, 2, 1], layout="sorted"), r"keys\[0\] and keys\[2\]"),
        (lambda: Table(pd.IntervalIndex.from_tuples([(0, 2), (5, 6), (1, 3)])), "rows 0 and 2"),
        (lambda: Table(pd.interval_range(0, 2, closed="both")), "overlap"),
        (lambda: Table(pd.IntervalIndex.from_tuples([(0, 2), None])), r"keys\[1\] is missing"),
        (lambda: Table.from_frame({"t": [1.0, np.nan]}, asof="t"), "row 1 is NaN"),
        (lambda: Table.from_frame({"t": ["2024"]}, asof="t"), "holds text"),
        (lambda: Table.from_frame({"t": [1, 1]}, asof="t"), "both 1"),
        (lambda: Table.from_frame({"t": [1]}, asof="t", tolerance=-1), "from 0 up"),
        (lambda: Table.from_frame({"t": [1]}, key="t", tolerance=1), "needs asof"),
        (lambda: Table.from_frame({"t": [1]}), "names no column"),
    ],
)
def test_mistakes_are_refused(make, words):
    with pytest.raises(SpoxliteError, match=words):
        make()
