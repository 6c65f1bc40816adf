"""Inlining a model whose weights are external data."""

import os
import tracemalloc

import numpy as np
import onnx
import pytest

import spoxlite
from spoxlite import export, initializer, inline
from spoxlite.errors import ModelFileError
from tests.support import arg, run_model

posix_only = pytest.mark.skipif(os.name != "posix", reason="replaces an open file, or makes links")
ONE = np.array(1.0)


@pytest.fixture
def path(tmp_path):
    x, folder = arg(float), tmp_path / "model"
    folder.mkdir()
    export(
        {"x": x}, {"y": x * initializer(np.full(999, 3.0))}, folder / "m.onnx", external_data=True
    )
    return folder / "m.onnx"


def answer(path):
    x = arg(float)
    return spoxlite.run(inline(path)(x)["y"], {x: 1})[0]


def point_to(path, location):
    model = onnx.load(path, load_external_data=False)
    model.graph.initializer[0].external_data[0].value = str(location)
    path.write_bytes(model.SerializeToString())


@posix_only
def test_exporting_over_the_source_works_again_and_again(path):
    x = arg(float)
    y = inline(path)(x)["y"] + initializer(np.ones(999))
    for external in (True, False, True):
        export({"x": x}, {"y": y}, path, external_data=external)
        assert run_model(path, x=ONE)[0].tolist() == [4] * 999


def test_weights_stream_from_file_to_file(tmp_path):
    weights = np.broadcast_to(np.frombuffer(ONE.tobytes()), (12 << 20,))
    tracemalloc.start()
    try:
        export({}, {"y": initializer(weights)[-1]}, tmp_path / "a.onnx", external_data=True)
        export({}, inline(tmp_path / "a.onnx")(), tmp_path / "b.onnx")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < weights.nbytes / 3
    assert run_model(tmp_path / "b.onnx") == [1]


@pytest.mark.parametrize("one_file", [True, False])
def test_external_data_that_onnx_wrote(path, one_file, tmp_path):
    options = {"save_as_external_data": True, "all_tensors_to_one_file": one_file}
    onnx.save(onnx.load(path), tmp_path / "other.onnx", **options)
    assert answer(tmp_path / "other.onnx") == 3


def test_missing_truncated_or_unloaded_data_is_refused(path):
    data = path.with_name("m.onnx.data")
    with pytest.raises(ModelFileError, match="Give inline or load the model's path"):
        inline(onnx.load(path, load_external_data=False))
    os.truncate(data, 999 * 8 - 1)
    with pytest.raises(ModelFileError, match="truncated"):
        inline(path)
    data.unlink()
    with pytest.raises(ModelFileError, match="missing"):
        inline(path)


def test_data_that_changes_in_place_is_not_exported(path):
    x = arg(float)
    outputs = inline(path)(x)
    os.truncate(path.with_name("m.onnx.data"), 10)
    with pytest.raises(ModelFileError, match="was changed"):
        export({"x": x}, outputs, path.with_name("new.onnx"))
    assert sorted(os.listdir(path.parent)) == ["m.onnx", "m.onnx.data"]


@posix_only
@pytest.mark.parametrize("way", ["absolute", "parent", "link", "linked folder"])
def test_data_outside_the_folder_is_refused(path, way, tmp_path):
    outside = path.with_name("m.onnx.data").rename(tmp_path / "model.data")
    path.with_name("link").symlink_to(outside)
    path.with_name("up").symlink_to(tmp_path)
    ways = {"absolute": outside, "parent": "../model.data", "linked folder": "up/model.data"}
    point_to(path, ways.get(way, way))
    with pytest.raises(ModelFileError, match="outside the model's folder"):
        inline(path)


@posix_only
def test_a_cache_of_linked_blobs_works(path, tmp_path):
    (tmp_path / "blobs").mkdir()
    for number, file in enumerate(list(path.parent.iterdir())):
        file.rename(tmp_path / "blobs" / str(number))
        file.symlink_to(f"../blobs/{number}")
    assert answer(path) == 3
