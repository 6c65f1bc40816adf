"""Programs keep working, and stored data keeps opening.

Each release has a folder here, which record.py made with that release's own code: its API, the
code of its docs in `pages`, digests of its examples, and `files` that it wrote.
"""

import hashlib
from pathlib import Path

import numpy as np
import onnx
import pytest

import spoxlite
from tests.releases import api
from tests.support import arg, assert_same, nodes_of, opsets, run_model

HERE = Path(__file__).parent
FEEDS = {
    "x": np.array([[1, -2, 3], [-0.5, 0, 4], [2, 2, -1]], np.float32),
    "city": np.array(["Łódź", "Oslo", "Rome"]),
}


def each(pattern):
    paths = sorted(HERE.glob(pattern))
    assert paths
    return pytest.mark.parametrize("path", paths, ids=lambda path: str(path.relative_to(HERE)))


@each("*/api.txt")
def test_every_name_is_there_and_takes_the_calls_that_it_took(path):
    old, new = api.parsed(path.read_text("utf-8").splitlines()), api.parsed(api.lines())
    assert len(old) > 2000
    assert sorted(old.keys() - new.keys()) == []
    assert [name for name in old if not api.takes_every_call(new[name], old[name])] == []


@pytest.mark.parametrize(
    ("new", "is_kept"),
    [
        ("(a, b=1, *, c=2)", True),
        ("(a=0, b=1, c=2, *, d=3)", True),
        ("(x, b=1, *, c=2)", False),
        ("(a, /, b=1, *, c=2)", False),
        ("(a, *, b=1, c=2)", False),
        ("(a, d=0, b=1, *, c=2)", False),
        ("(a, b, *, c=2)", False),
        ("(a, b=1, *, c=3)", False),
        ("(a, b=1)", False),
        ("(a, b=1, *, c=2, d)", False),
        ("", False),
    ],
)
def test_a_change_that_breaks_a_call_is_seen(new, is_kept):
    assert api.takes_every_call(new, "(a, b=1, *, c=2)") == is_kept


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
    assert path.parents[1].name == onnx.load(path).producer_version
    copy(path, tmp_path / "new.onnx")
    onnx.checker.check_model(tmp_path / "new.onnx", full_check=True)
    results = run_model(tmp_path / "new.onnx", **FEEDS)
    for result, expected in zip(results, run_model(path, **FEEDS), strict=True):
        assert_same(result, expected, rtol=0, atol=0)


def _contents(path):
    """All but the wiring, and the calls of local functions, which `load` writes out."""
    model = onnx.load(path)
    graph, functions = model.graph, {each.name for each in model.functions}
    yield model.doc_string, model.model_version, graph.name, opsets(model)[""]
    yield from ((entry.key, entry.value) for entry in model.metadata_props)
    yield str(graph.input), str(graph.output)
    for node in nodes_of(graph):
        if node.op_type not in functions:
            yield node.op_type, node.name, node.doc_string
    for weight in graph.initializer:
        yield weight.name, weight.doc_string, str(onnx.numpy_helper.to_array(weight).tolist())


@each("*/files/*.onnx")
def test_a_loaded_file_keeps_its_names_notes_and_weights(path, tmp_path):
    has_data = path.with_suffix(".onnx.data").exists()
    spoxlite.load(path).export(tmp_path / path.name, external_data=has_data)
    assert set(_contents(path)) - set(_contents(tmp_path / path.name)) == set()


@each("0.[12].0/files/*.onnx")
@pytest.mark.filterwarnings("error")
def test_a_file_without_a_manifest_has_no_tables(path):
    assert not spoxlite.load(path).tables


@each("0.3.0/files/cities_*.onnx")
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
    tables = spoxlite.load(HERE / "0.3.0/files/asof.onnx").tables
    assert tables["taxes"].columns()["city"].tolist() == ["Oslo", "Oslo", "Łódź"]
    assert tables["bands"].columns()["value"].tolist() == [5, 6, 7]
