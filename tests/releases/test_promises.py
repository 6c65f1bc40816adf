"""Programs keep working, and stored data keeps opening.

Each release has a folder here, which never changes: the code of its docs in `pages`, digests of
its examples, and `files` that it wrote through export_files.py. `format-3` has the first files
with a manifest of tables and stamped data.
"""

import hashlib
from pathlib import Path

import numpy as np
import onnx
import pytest

import spoxlite
from tests.support import arg, assert_same, run_model

HERE = Path(__file__).parent
FEEDS = {
    "x": np.array([[1, -2, 3], [-0.5, 0, 4], [2, 2, -1]], np.float32),
    "city": np.array(["Łódź", "Oslo", "Rome"]),
}


def each(pattern):
    paths = sorted(HERE.glob(pattern))
    assert paths
    return pytest.mark.parametrize("path", paths, ids=lambda path: str(path.relative_to(HERE)))


@each("*/pages/*.txt")
def test_the_documented_calls_run_and_their_assertions_hold(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(compile(path.read_text("utf-8"), path.name, "exec"), names)
    assert any(isinstance(value, spoxlite.Var) for value in names.values())


@each("*/examples.sha256")
def test_the_examples_that_are_tested_are_the_released_ones(path):
    """To change one, first give the released text a place here and a test."""
    for line in path.read_text("utf-8").splitlines():
        digest, name = line.split()
        text = (HERE.parents[1] / name).read_text("utf-8")
        assert hashlib.sha256(text.encode()).hexdigest() == digest, name


def _through_inline(old, new):
    inputs = {"x": arg(np.float32, "N", 3), "city": arg(str, "N")}
    spoxlite.export(inputs, spoxlite.inline(old)(**inputs), new)


def _through_load(old, new):
    spoxlite.load(old).export(new)


@each("*/files/*.onnx")
@pytest.mark.parametrize("copy", [_through_inline, _through_load])
def test_a_file_gives_the_results_that_it_gave(path, copy, tmp_path):
    assert path.parents[1].name in (onnx.load(path).producer_version, "format-3")
    copy(path, tmp_path / "new.onnx")
    onnx.checker.check_model(tmp_path / "new.onnx", full_check=True)
    results = run_model(tmp_path / "new.onnx", **FEEDS)
    for result, expected in zip(results, run_model(path, **FEEDS), strict=True):
        assert_same(result, expected, rtol=0, atol=0)


@each("0.[12].0/files/*.onnx")
@pytest.mark.filterwarnings("error")
def test_a_file_without_a_manifest_has_no_tables(path):
    assert not spoxlite.load(path).tables


@each("format-3/files/cities_*.onnx")
def test_a_stored_table_is_read_back_and_refreshed(path):
    model = spoxlite.load(path)
    new = {"city": ["Rome"], "rate": [0.5], "country": ["Italia"]}
    refreshed = spoxlite.substitute(
        model, {model.tables["cities"]: spoxlite.Table.from_frame(new, key="city")}
    )
    assert refreshed.run(FEEDS)["rate"].tolist() == [-1, -1, 0.5]
    counts = spoxlite.diff(model, refreshed).tables["cities"]
    assert (counts.added, counts.removed, counts.changed) == (1, 202, 0)


def test_stored_ordered_tables_are_read_back():
    tables = spoxlite.load(HERE / "format-3/files/asof.onnx").tables
    assert tables["taxes"].columns()["city"].tolist() == ["Oslo", "Oslo", "Łódź"]
    assert tables["bands"].columns()["value"].tolist() == [5, 6, 7]
