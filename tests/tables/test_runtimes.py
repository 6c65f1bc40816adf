"""What OpenVINO and tract make of each kind of table, as docs/tables.md reports it."""

import sys

import numpy as np
import pandas as pd
import pytest

from spoxlite import Table, export, interp, lookup, searchsorted
from tests.support import arg

pytestmark = pytest.mark.large

RIGHT, FAILS, WRONG = "right", "fails", "wrong"


def in_openvino(path):
    import openvino

    assert openvino.tools.ovc.telemetry_utils.tm.__name__.endswith("telemetry_stub")
    # Some processors would get float16 or bfloat16.
    model = openvino.Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return lambda feeds: model(feeds).to_tuple()


def in_tract(path):
    import tract

    model = tract.onnx().load(path).into_model().into_runnable()
    return lambda feeds: [each.to_numpy() for each in model.run(feeds)]


def is_refusal(error):
    """Whether the runtime raised it, rather than the test or an import."""
    return type(error).__name__ in ("RuntimeError", "TractError")


def agree(result, wanted):
    """The last digit of `interp` depends on the order of its operations."""
    if wanted.dtype == np.float64 and result.shape == wanted.shape:
        return np.allclose(result, wanted, rtol=1e-14, atol=1e-14)
    return np.array_equal(result, wanted, equal_nan=wanted.dtype.kind == "f")


def verdict(runtime, path, feeds, expected):
    """An error for one key would hide a wrong number for another, so some also go alone."""
    found, run = set(), None
    for rows in [slice(None), slice(0), *(slice(row, row + 1) for row in range(20))]:
        try:
            run = run or runtime(path)
            results = run([feed[rows].copy() for feed in feeds])
        except Exception as error:
            if not is_refusal(error):
                raise
            if run is None:
                return FAILS
            found.add(FAILS)
            continue
        for result, wanted in zip(results, expected, strict=True):
            found.add(RIGHT if agree(result, wanted[rows]) else WRONG)
    return min(found, key=[WRONG, FAILS, RIGHT].index)


@pytest.fixture
def verdicts(tmp_path, monkeypatch):
    """Of OpenVINO and of tract, on a program that gives pairs of a Var and its right result."""
    # Importing OpenVINO reports to Intel. Without this package, it takes a stub that sends nothing.
    monkeypatch.setitem(sys.modules, "openvino_telemetry", None)
    # With a backtrace, each of tract's errors takes a fifth of a second.
    monkeypatch.setenv("RUST_BACKTRACE", "0")

    def judge(program, *feeds):
        xs = [arg(str if f.dtype.kind == "U" else f.dtype, "N", *f.shape[1:]) for f in feeds]
        ys, expected = zip(*program(*xs), strict=True)
        inputs = {f"x{n}": x for n, x in enumerate(xs)}
        export(inputs, {f"y{n}": y for n, y in enumerate(ys)}, path := tmp_path / "m.onnx")
        return tuple(verdict(each, path, feeds, expected) for each in (in_openvino, in_tract))

    return judge


# The first COUNT of each column are the keys, and all are asked for.
COUNT = 100
NUMBERS = np.random.default_rng(0).permutation(400) - 200
VALUES = np.arange(COUNT, dtype=np.float32) + 1000.5
NARROW = {
    "int32": (NUMBERS + 2**30).astype(np.int32),
    "int64 within int32": NUMBERS * 10_000_001,
    "float32": (NUMBERS / 4).astype(np.float32),
}
WIDE = {
    "int64 beyond int32": NUMBERS + 2**40,
    "uint32 beyond int32": (NUMBERS + 2**31).astype(np.uint32),
    "dates": np.datetime64("2024-01-01", "us") + NUMBERS * np.timedelta64(1, "D"),
    "float64": 1 + NUMBERS * 2.0**-40,
}


def read(table, x, rows, values=VALUES, default=-1):
    """`rows` are those that x should find, or -1."""
    expected = np.where(rows >= 0, values[rows].T, default).T
    return [(lookup(x, table, default=default), expected), (table.contains(x), rows >= 0)]


def rows_of(keys, asked):
    return pd.Index(keys).get_indexer(asked)


def equal(layout):
    return lambda x, keys, asked: read(
        Table(keys, VALUES, layout=layout), x, rows_of(asked[:COUNT], asked)
    )


def as_of(x, keys, asked):
    frame = pd.DataFrame({"time": np.sort(keys), "value": VALUES})
    table = Table.from_frame(frame, asof="time", values="value")
    return read(table, x, np.searchsorted(np.sort(asked[:COUNT]), asked, "right") - 1)


def intervals(x, keys, asked):
    table = Table(pd.IntervalIndex.from_breaks(np.sort(keys)), VALUES[:-1])
    breaks = np.sort(asked[:COUNT])
    rows = np.where(asked > breaks[-1], -1, np.searchsorted(breaks, asked) - 1)
    return read(table, x, rows)


def bins(x, keys, asked):
    edges = np.sort(asked[:COUNT])
    return [
        (searchsorted(np.sort(keys), x, side=side), np.searchsorted(edges, asked, side))
        for side in ("left", "right")
    ]


def lines(x, keys, asked):
    heights, at = np.sort(NUMBERS[:COUNT]), np.sort(asked[:COUNT])
    expected = np.interp(asked, at, heights)
    return [(interp(x, np.sort(keys), heights), expected)]


# OpenVINO on narrow keys and on wide ones, and tract on both.
MATRIX = {
    "encoder": (equal("encoder"), FAILS, FAILS, FAILS),
    "hashed": (equal("hashed"), WRONG, WRONG, FAILS),
    "sorted": (equal("sorted"), RIGHT, WRONG, RIGHT),
    "as-of": (as_of, RIGHT, WRONG, RIGHT),
    "intervals": (intervals, RIGHT, WRONG, RIGHT),
    "searchsorted": (bins, RIGHT, WRONG, RIGHT),
    "interp": (lines, RIGHT, WRONG, RIGHT),
}


@pytest.mark.parametrize("kind", NARROW | WIDE)
@pytest.mark.parametrize("search", MATRIX)
def test_the_matrix_of_keys(search, kind, verdicts):
    (program, narrow, wide, tract), column = MATRIX[search], (NARROW | WIDE)[kind]
    asked = column.view(np.int64) if kind == "dates" else column
    openvino = narrow if kind in NARROW else wide
    if (search, kind) in (("interp", "int32"), ("interp", "int64 within int32")):
        # Its float64 is float32 there, which holds integers up to 2**24.
        openvino = WRONG
    assert verdicts(lambda x: program(x, column[:COUNT], asked), asked) == (openvino, tract)


@pytest.mark.parametrize("layout", ["encoder", "hashed"])
def test_both_refuse_string_keys(layout, verdicts):
    asked = NUMBERS.astype(str)
    assert verdicts(lambda x: equal(layout)(x, asked[:COUNT], asked), asked) == (FAILS, FAILS)


def test_openvino_takes_a_wide_query_for_a_narrow_key(verdicts):
    keys, asked = NUMBERS[:COUNT], NUMBERS + 2**32
    table = Table(keys, VALUES, layout="sorted")
    assert verdicts(lambda x: read(table, x, rows_of(keys, asked)), asked) == (WRONG, RIGHT)


@pytest.mark.parametrize("program", [as_of, intervals, bins])
def test_tract_finds_a_narrow_query_among_wide_keys(program, verdicts):
    asked = NUMBERS.copy()
    asked[:2] = -(2**40), 2**40

    def of_int32(x):
        return [(y, expected[2:]) for y, expected in program(x, asked[:COUNT], asked)]

    assert verdicts(of_int32, asked[2:].astype(np.int32))[1] == RIGHT


@pytest.mark.parametrize(
    ("values", "default", "expected"),
    [
        (NUMBERS + 2**30, 7, (RIGHT, RIGHT)),
        (NUMBERS > 0, True, (RIGHT, RIGHT)),
        (NUMBERS.astype(np.float16), np.nan, (RIGHT, RIGHT)),
        (np.stack([VALUES, -VALUES], axis=1), 0, (RIGHT, RIGHT)),
        (NUMBERS + 2**40, 0, (WRONG, RIGHT)),
        (NUMBERS / 7, 0, (WRONG, RIGHT)),
        (NUMBERS.astype(str), "", (FAILS, FAILS)),
    ],
    ids=["narrow int64", "bool", "float16", "rows", "wide int64", "float64", "str"],
)
def test_the_matrix_of_values(values, default, expected, verdicts):
    table = Table(NUMBERS[:COUNT], values[:COUNT], layout="sorted")
    rows = rows_of(NUMBERS[:COUNT], NUMBERS)
    assert verdicts(lambda x: read(table, x, rows, values, default), NUMBERS) == expected


@pytest.mark.parametrize("program", [equal("sorted"), bins], ids=["sorted", "searchsorted"])
@pytest.mark.parametrize(
    ("odd", "openvino"), [([np.nan, np.inf, -np.inf], RIGHT), ([1e-44, 2e-44], WRONG)], ids=str
)
def test_odd_floats(program, odd, openvino, verdicts):
    asked = np.concatenate([odd, NUMBERS], dtype=np.float32)
    assert verdicts(lambda x: program(x, asked[:COUNT], asked), asked) == (openvino, RIGHT)


@pytest.mark.parametrize("count", [0, 1, 2, 200_000])
def test_both_join_several_columns_on_a_composite_key(count, verdicts, tmp_path):
    rng = np.random.default_rng(count)
    numbers = rng.permutation(2 * count + 50)
    pairs = pd.DataFrame({"shop": numbers // 9, "size": np.float32(numbers % 9 / 2)})
    frame = pairs[:count].assign(price=rng.random(count, np.float32), stock=np.arange(count))
    asked = pairs.sample(48, random_state=0)
    joined, fallback = asked.merge(frame, how="left"), -rng.random(48, np.float32)
    table = Table.from_frame(frame, key=["shop", "size"], layout="sorted")

    def program(shop, size, price):
        row = lookup([shop, size], table, default={"price": price, "stock": -1})
        yield row["price"], joined["price"].fillna(pd.Series(fallback)).to_numpy().reshape(-1, 2)
        yield row["stock"], joined["stock"].fillna(-1).to_numpy().reshape(-1, 2)
        yield table.contains([shop, size]), joined["stock"].notna().to_numpy().reshape(-1, 2)

    feeds = (
        np.reshape(np.array(each), (-1, 2)) for each in (asked["shop"], asked["size"], fallback)
    )
    assert verdicts(program, *feeds) == (RIGHT, RIGHT)
    assert (tmp_path / "m.onnx.data").exists() == (count > 2)
