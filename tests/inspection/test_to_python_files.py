"""Which files `to_python` writes, replaces and leaves alone."""

import os
import runpy
import tracemalloc

import numpy as np
import pytest

import spoxlite
from spoxlite import Model
from spoxlite.errors import (
    BadTypeError,
    BadValueError,
    IsAFolderError,
    MissingFileError,
    ModelFileError,
)
from tests.support import arg, in_new_process

HUGE = 5_000_000


def picker(count, offset=0):
    """A model that gives `i + offset`, from a weight of this many numbers."""
    i, weight = arg(np.int64), np.arange(count, dtype=np.int32) + offset
    return Model({"i": i}, {"y": spoxlite.initializer(weight, name="w")[i]})


def model_in(path):
    return runpy.run_path(str(path))["model"]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_program_runs_from_anywhere_after_a_move(tmp_path):
    (tmp_path / "a").mkdir()
    spoxlite.to_python(picker(1000), tmp_path / "a" / "net.py")
    (tmp_path / "a").rename(tmp_path / "b")
    program = "import sys; sys.path.append(sys.argv[1]); import net; print(net.model.run({'i': 7}))"
    assert "array(7" in in_new_process(program, tmp_path / "b")


def test_its_own_files_are_replaced_or_removed(tmp_path):
    path = tmp_path / "net.py"
    all_three = ["net.py", "net.weights.onnx", "net.weights.onnx.data"]
    for count, files in [(HUGE, 3), (1000, 2), (HUGE, 3), (5, 1)]:
        spoxlite.to_python(picker(count, count), path)
        assert sorted(os.listdir(tmp_path)) == all_three[:files]
        assert model_in(path).run({"i": 2})["y"] == count + 2


def test_a_program_can_be_written_over_from_its_own_model(tmp_path):
    path = tmp_path / "net.py"
    spoxlite.to_python(picker(HUGE), path)
    first = model_in(path)
    spoxlite.to_python(first.replace(doc="Again."), path)
    assert model_in(path).run({"i": HUGE - 1})["y"] == first.run({"i": HUGE - 1})["y"] == HUGE - 1


@pytest.mark.parametrize("name", ["net.weights.onnx", "net.weights.onnx.data"])
def test_anothers_file_with_a_side_files_name_is_left(tmp_path, name):
    picker(500).export(tmp_path / name)
    before = contents(tmp_path)
    for offset in (1, 2):
        spoxlite.to_python(picker(1000, offset), tmp_path / "net.py")
    assert before.items() <= contents(tmp_path).items()
    assert len(contents(tmp_path)) == 3
    assert model_in(tmp_path / "net.py").run({"i": 1})["y"] == 3


def test_two_programs_with_one_stem_keep_their_own_data(tmp_path):
    for offset, name in enumerate(["net.py", "net.pyw"]):
        spoxlite.to_python(picker(1000, offset), tmp_path / name)
    assert [model_in(tmp_path / n).run({"i": 0})["y"] for n in ("net.py", "net.pyw")] == [0, 1]


def test_the_source_and_its_data_are_never_replaced(tmp_path):
    source = tmp_path / "net.weights.onnx"
    picker(1000).export(source, external_data=True)
    picker(5).export(tmp_path / "model.py")
    before = contents(tmp_path)
    for graph in (source, spoxlite.load(source)):
        for name in before:
            with pytest.raises(BadValueError, match="will not be replaced"):
                spoxlite.to_python(graph, tmp_path / name)
    spoxlite.to_python(source, tmp_path / "net.py")
    assert before.items() <= contents(tmp_path).items()
    assert model_in(tmp_path / "net.py").run({"i": 9})["y"] == 9


@pytest.mark.parametrize("has_old_files", [False, True])
def test_a_failure_at_any_move_leaves_all_as_it_was(tmp_path, monkeypatch, has_old_files):
    path, replace, failures = tmp_path / "net.py", os.replace, 0
    if has_old_files:
        spoxlite.to_python(picker(1000), path)
    before = contents(tmp_path)
    while True:
        moves = iter(range(failures))

        def failing(origin, destination, moves=moves):
            if next(moves, None) is None:
                raise OSError("The disk is full.")
            replace(origin, destination)

        monkeypatch.setattr(os, "replace", failing)
        try:
            spoxlite.to_python(picker(1000, 5), path)
            break
        except OSError:
            failures += 1
            assert contents(tmp_path) == before
    assert failures == 3 + has_old_files
    assert model_in(path).run({"i": 0})["y"] == 5


def test_bad_arguments_are_refused(tmp_path):
    model, path = picker(5), tmp_path / "net.py"
    for graph, target, error in [
        (model, 3, BadTypeError),
        (model, tmp_path, IsAFolderError),
        (model, tmp_path / "no" / "net.py", MissingFileError),
        (model, "a\0.py", BadValueError),
        (3, path, BadTypeError),
        (b"no model", path, ModelFileError),
        (tmp_path / "no.onnx", path, MissingFileError),
    ]:
        with pytest.raises(error, match=r"^to_python: "):
            spoxlite.to_python(graph, target)
    assert contents(tmp_path) == {}


def test_a_scope_around_the_call_changes_no_name(tmp_path):
    model = picker(1000)
    with spoxlite.scope("outer"):
        spoxlite.to_python(model, tmp_path / "net.py")
    assert list(model_in(tmp_path / "net.py").weights) == ["w"]


@pytest.mark.large
def test_a_weight_past_two_gib_takes_little_memory(tmp_path):
    count = 2**31 + 4096
    with open(tmp_path / "weight", "wb") as file:
        file.seek(count - 1)
        file.write(b"\7")
    i, weight = arg(np.int64), np.memmap(tmp_path / "weight", np.uint8, "r")
    tracemalloc.start()
    try:
        spoxlite.to_python(spoxlite.initializer(weight, name="w")[i], tmp_path / "net.py")
        model = model_in(tmp_path / "net.py")
        assert tracemalloc.get_traced_memory()[1] < 100 << 20
    finally:
        tracemalloc.stop()
    assert model.weights["w"].shape == (count,)
    with open(tmp_path / "net.weights.onnx.data", "rb") as file:
        file.seek(-2, os.SEEK_END)
        assert file.read() == b"\0\7"
    (tmp_path / "net.weights.onnx.data").unlink()
