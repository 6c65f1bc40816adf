"""Tables from streams of Arrow batches, against the tables of the whole frames."""

import datetime
import sys
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

from spoxlite import Model, Table, lookup
from spoxlite.errors import SpoxliteError
from tests.support import arg

ROWS = 23
NUMBERS = np.random.default_rng(0).permutation(ROWS)
WORDS = [f"é{n}" * n for n in NUMBERS]
COLUMNS = {
    "int64": NUMBERS * 2**40,
    "uint8": NUMBERS.astype(np.uint8),
    "float32": np.where(NUMBERS, NUMBERS / 7, np.nan).astype(np.float32),
    "whole floats": NUMBERS * 2.0**52,
    "text": WORDS,
    "views": pa.array(WORDS, pa.string_view()),
    "binary": [word.encode() for word in WORDS],
    "categories": pa.array(WORDS).dictionary_encode(),
    "dates": pa.array(NUMBERS.astype(np.int32), pa.date32()),
    "times": pa.array(NUMBERS * 1000, pa.timestamp("ns", "Asia/Tokyo")),
    # Only the last rows show that these need integers, and those of the next column uint64.
    "decimals": [Decimal(n if n < 20 else 2**60 + n) for n in range(ROWS)],
    "opaque": pa.opaque(pa.uint64(), "id", "test").wrap_array(
        pa.array([n if n < 20 else 2**63 + n for n in range(ROWS)], pa.uint64())
    ),
}
VALUES = {
    "bool": NUMBERS > 9,
    "lists": [[[n, 1], [2, 3]] for n in NUMBERS],
    "lists of text": [[word, "x"] for word in WORDS],
    "empty lists": pa.array([[]] * ROWS, pa.list_(pa.int32())),
    "tensors": pa.FixedShapeTensorArray.from_numpy_ndarray(np.float32(np.ones((ROWS, 2, 3)))),
}
FRAME = pa.table(COLUMNS | VALUES)
each_layout = pytest.mark.parametrize(
    "options",
    [{"layout": "encoder"}, {"layout": "hashed"}, {"layout": "hashed", "exact": True}],
    ids=["encoder", "hashed", "exact"],
)


def stream_of(frame, size=5):
    """With a batch of no rows before each."""
    batches = (part for batch in frame.to_batches(size) for part in (batch[:0], batch))
    return pa.RecordBatchReader.from_batches(frame.schema, batches)


def file_of(frame, **options):
    table = Table.from_frame(frame, name="t", **options)
    spec = table._contents.spec
    xs = {label: arg(str if dtype == "str" else dtype, "N") for label, dtype in spec.keys}
    defaults = {label: "" if dtype == "str" else 0 for label, dtype, _ in spec.values}
    outputs = lookup(xs, table, default=defaults) | {"known": table.contains(xs)}
    return Model(xs, {f"y {k}": y for k, y in outputs.items()}).build().SerializeToString()


@each_layout
@pytest.mark.parametrize("key", [*COLUMNS, ["text", "bool", "dates"]], ids=str)
def test_each_kind_of_key_gives_the_file_of_the_whole_frame(key, options):
    options = options | {"key": key, "values": ["uint8", "text"]}
    assert file_of(stream_of(FRAME), **options) == file_of(FRAME, **options)


@pytest.mark.parametrize("rows", [0, 1, ROWS])
@pytest.mark.parametrize(
    "options",
    [
        {"key": "text", "layout": "hashed"},
        {"key": "int64", "layout": "sorted"},
        {"key": "text", "asof": "times", "tolerance": datetime.timedelta(1), "layout": "hashed"},
    ],
    ids=["hashed", "sorted", "as-of"],
)
def test_each_kind_of_value_gives_the_file_of_the_whole_frame(options, rows):
    assert file_of(stream_of(FRAME[:rows]), **options) == file_of(FRAME[:rows], **options)


class Foreign:
    def __init__(self, frame):
        self.__arrow_c_stream__ = frame.__arrow_c_stream__


SOURCES = {
    "dataset": ds.dataset,
    "scanner": lambda path: ds.dataset(path).scanner(batch_size=4),
    "iter_batches": lambda path: pq.ParquetFile(path).iter_batches(4),
    "list": lambda path: pq.read_table(path).to_batches(),
    "foreign": lambda path: Foreign(pq.read_table(path)),
    "polars": lambda path: pl.scan_parquet(path).collect_batches(chunk_size=4),
}


@pytest.mark.parametrize("source", SOURCES)
def test_a_parquet_file_is_joined_as_in_pandas(source, tmp_path):
    frame = FRAME.select(["categories", "int64", "float32"])
    pq.write_table(frame, path := tmp_path / "t.parquet", row_group_size=7)
    table = Table.from_frame(
        SOURCES[source](path), key="categories", values="int64", layout="hashed"
    )
    x, asked = arg(str, "N"), ["absent", *WORDS[::-1]]
    found = Model({"x": x}, {"y": lookup(x, table, default=-1)}).run({"x": asked})["y"]
    expected = pd.Series(COLUMNS["int64"], WORDS).reindex(asked, fill_value=-1)
    assert found.tolist() == expected.tolist()


def test_a_dataset_is_read_in_the_order_of_its_files(tmp_path):
    for start in range(ROWS):
        pq.write_table(FRAME.select(["text"])[start : start + 1], tmp_path / f"{start:02}.parquet")
    assert Table.from_frame(ds.dataset(tmp_path), key="text").columns()["text"].tolist() == WORDS


@each_layout
@pytest.mark.parametrize("role", ["key", "values"])
@pytest.mark.parametrize(
    ("good", "bad", "typ"),
    [
        (int, None, None),
        (str, None, None),
        (Decimal, None, None),
        (lambda n: b"%d" % n, b"\xff", None),
        (lambda n: n * 1000, 1, pa.timestamp("ns")),
    ],
)
@pytest.mark.parametrize("row", [10, 13])
def test_an_error_has_the_row_in_the_stream(good, bad, typ, row, role, options):
    if good is Decimal and role == "values":
        pytest.skip("Decimals become floats, whose null is NaN.")
    column = pa.array([bad if n == row else good(n) for n in range(ROWS)], typ)
    frame = pa.table({"a[1]": column, "b": NUMBERS})
    with pytest.raises(SpoxliteError, match=rf"frame\['a\[1\]'\]\[{row}\] is"):
        Table.from_frame(stream_of(frame), **{"key": "b", "values": "b", role: "a[1]"}, **options)


@pytest.mark.parametrize("bad", [[[1], [2], [3]], [[1, 2], [3, 4]], [[1], [None]], None, []])
@pytest.mark.parametrize("row", [10, 13])
def test_a_bad_list_is_refused_as_in_the_whole_frame(bad, row):
    frame = pa.table({"k": NUMBERS, "v": [[[1], [2]]] * row + [bad] * (ROWS - row)})
    messages = set()
    for each in (frame, stream_of(frame)):
        with pytest.raises(SpoxliteError, match=rf"\['v'\]\[{row}") as caught:
            Table.from_frame(each, key="k")
        messages.add(str(caught.value))
    assert len(messages) == 1


@each_layout
@pytest.mark.parametrize("key", ["int64", "text", ["int64", "text"]], ids=str)
def test_a_duplicate_has_its_rows_in_the_stream(key, options):
    frame = pa.concat_tables([FRAME, FRAME[7:8]])
    with pytest.raises(SpoxliteError, match=r"frame\['\w+'\]") as caught:
        Table.from_frame(stream_of(frame), key=key, values=[], **options)
    assert caught.match(rf"\b7\b.* and .*\b{ROWS}\b.* one row only")


BATCH = pa.record_batch({"k": [1, 2], "v": ["a", "b"]})


@pytest.mark.parametrize(
    ("frame", "options", "words"),
    [
        (iter([]), {}, "no batches"),
        ([BATCH, BATCH.select(["v"])], {}, r"\['k'\] is int64 in the first .* from row 2"),
        ([BATCH, BATCH.rename_columns(["v", "k"])], {}, r"\['k'\] is int64 in the first"),
        ([BATCH, {"k": [3]}], {}, "a dict at row 2"),
        (pa.chunked_array([[1]]), {}, "ChunkedArray that gives no columns"),
        ([BATCH], {"asof": "v", "layout": "hashed"}, "holds text"),
        ([BATCH], {"key": "v", "layout": "sorted"}, "holds text"),
        ([pa.record_batch({"k": [[1]]})], {}, "1-D"),
        ([pa.record_batch({"k": [["a"]]})], {}, "1-D"),
        (stream_of(pa.table(pd.DataFrame({"k": pd.period_range("2020", "2021")}))), {}, "Period"),
    ],
)
def test_bad_streams_are_refused(frame, options, words):
    with pytest.raises(SpoxliteError, match=words):
        Table.from_frame(frame, **{"key": "k"} | options)


@pytest.mark.parametrize("options", [{"key": "K"}, {"key": "k", "layout": "hash"}])
def test_a_slip_leaves_the_stream_unread(options):
    stream = pa.RecordBatchReader.from_batches(BATCH.schema, [BATCH])
    with pytest.raises(SpoxliteError):
        Table.from_frame(stream, **options)
    assert len(Table.from_frame(stream, key="k")) == 2


def test_a_foreign_stream_asks_for_pyarrow(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(SpoxliteError, match="Install pyarrow"):
        Table.from_frame(Foreign(BATCH), key="k")


def test_a_hashed_table_keeps_no_batch():
    def batches():
        for start in range(0, 20_000, 1000):
            held.append(pa.total_allocated_bytes())
            keys = [f"{n:0100}" for n in range(start, start + 1000)]
            yield pa.record_batch({"k": keys, "v": [1.5] * 1000, "w": keys})

    held = []
    assert len(Table.from_frame(batches(), key="k", layout="hashed")) == 20_000
    assert held[-1] == held[2]


def test_making_a_hashed_table_takes_little_more_memory_than_it_has():
    count = 4_000_000
    numbers = (np.arange(start, start + 100_000) for start in range(0, count, 100_000))
    batches = (pa.record_batch({"k": n * 7919, "v": np.float32(n)}) for n in numbers)
    tracemalloc.start()
    try:
        table = Table.from_frame(batches, key="k", layout="hashed")
        kept, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert len(table) == count and peak < 1.5 * kept
