import os
import stat

import numpy as np
import onnx
import pytest
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

import spoxlite
import spoxlite.opset.ai.onnx.ml.v4 as ml
import spoxlite.opset.ai.onnx.ml.v5 as ml5
import spoxlite.opset.ai.onnx.v21 as op
from spoxlite import export, initializer
from spoxlite._output import limits
from spoxlite.errors import SpoxliteError, TooLargeError
from tests.support import arg, assert_same, build, external_attributes, nodes_of, run_model

f32 = np.float32
N = 600
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX modes and links")


def ramp(start):
    return np.arange(start, start + N, dtype=f32)


def everything():
    """A graph with a large tensor in each place that can hold one."""
    x, shared = arg(f32, N), initializer(ramp(0), name="shared")
    inner = spoxlite.function("Inner", domain="test")(lambda v: v + op.const(ramp(1)) + shared)
    other = spoxlite.inline(build({"x": x}, {"y": x + initializer(ramp(2))}))
    (y,) = op.if_(
        x[0] >= 0,
        then_branch=lambda: [inner(x) + op.const(ramp(3)) + initializer(ramp(4)) + shared],
        else_branch=lambda: [shared],
    )
    y = other(y)["y"] + op.constant(value_floats=ramp(5))
    coded = ml.label_encoder(x, keys_tensor=ramp(0), values_tensor=ramp(6), default_tensor=f32([0]))
    text = ml.label_encoder(x, keys_floats=ramp(0), values_tensor=ramp(0).astype(str))
    parts = op.split(op.reshape(y, [2, -1]), np.ones(N // 2, np.int64), axis=1)
    return {"x": x}, {"y": y, "coded": coded, "text": text, "part": parts[7]}


@pytest.mark.parametrize(
    "options",
    [{}, {"opset": 18, "name": "é", "doc": "", "metadata": {"k": "v"}, "source_lines": True}],
)
def test_the_file_is_what_protobuf_writes_for_build(options, tmp_path):
    graph = everything()
    export(*graph, tmp_path / "m.onnx", **options)
    assert (tmp_path / "m.onnx").read_bytes() == build(*graph, **options).SerializeToString()
    assert os.listdir(tmp_path) == ["m.onnx"]


def test_long_runs_of_small_nodes_keep_their_place_among_large_ones(tmp_path):
    x = y = arg(f32, N)
    for run in (1, 512, 1300):
        for step in range(run):
            y = y + float(step % 3)
        y = y + op.const(ramp(run))
    export({"x": x}, {"y": y}, tmp_path / "m.onnx")
    model = build({"x": x}, {"y": y})
    assert (tmp_path / "m.onnx").read_bytes() == model.SerializeToString()
    spoxlite.load(model).export(tmp_path / "again.onnx")
    assert onnx.load(tmp_path / "again.onnx") == model


def tensors_of(model):
    nodes = [node for graph in (model.graph, *model.functions) for node in nodes_of(graph)]
    attributes = [a.t for node in nodes for a in node.attribute if a.HasField("t")]
    return [*model.graph.initializer, *attributes]


@external_attributes
def test_external_data_covers_every_large_numeric_tensor(tmp_path):
    graph, path = everything(), tmp_path / "m.onnx"
    export(*graph, path, external_data=True)
    sizes = {file.name: file.stat().st_size for file in tmp_path.iterdir()}
    export(*graph, path, external_data=True)
    assert {file.name: file.stat().st_size for file in tmp_path.iterdir()} == sizes
    tensors = tensors_of(onnx.load(path, load_external_data=False))
    places = [ExternalDataInfo(tensor) for tensor in tensors if uses_external_data(tensor)]
    assert {place.location for place in places} == {"m.onnx.data"}
    assert sorted(place.offset for place in places) == list(range(4096, 9 * 4096, 4096))
    onnx.checker.check_model(path, full_check=True)
    expected = run_model(build(*graph), x=ramp(0))
    assert_same(run_model(path, x=ramp(0)), expected)
    assert_same(run_model(onnx.load(path), x=ramp(0)), expected)


def test_only_big_tensors_are_aligned_to_64_kib(tmp_path):
    path, sizes = tmp_path / "m.onnx", [5000, 2**20, 5000, 2**20 - 1, 5000, 2**20 + 1, 2**21]
    arrays = [np.full(size, number, np.uint8) for number, size in enumerate(sizes)]
    outputs = {f"y{i}": spoxlite.initializer(array) for i, array in enumerate(arrays)}
    export({}, outputs, path, external_data=True)
    end = 32  # The header.
    for place in map(ExternalDataInfo, onnx.load(path, load_external_data=False).graph.initializer):
        unit = 2**16 if place.length >= 2**20 else 2**12
        assert place.offset % unit == 0 and 0 <= place.offset - end < unit
        end = place.offset + place.length
    assert_same(run_model(path), arrays)


@external_attributes
def test_a_tree_ensembles_tensors_can_be_external(tmp_path):
    x, index = arg(f32, "N", 1), np.arange(N)
    y = ml5.tree_ensemble(
        x,
        leaf_targetids=[0] * (N + 1),
        leaf_weights=np.arange(N + 1, dtype=f32),
        n_targets=1,
        nodes_falseleafs=np.ones(N, int),
        nodes_falsenodeids=index + 1,
        nodes_featureids=np.zeros(N, int),
        nodes_modes=np.zeros(N, np.uint8),
        nodes_splits=ramp(0),
        nodes_trueleafs=np.ones(N, int),
        nodes_truenodeids=index,
        tree_roots=index,
    )
    export({"x": x}, {"y": y}, tmp_path / "m.onnx", external_data=True)
    assert (tmp_path / "m.onnx.data").stat().st_size > 2 * 4 * N
    assert run_model(tmp_path / "m.onnx", x=f32([[2.5]]))[0].item() == index.sum() + 3


def test_a_data_file_goes_when_its_model_no_longer_needs_it(tmp_path):
    graph = {}, {"y": initializer(ramp(0))}
    export(*graph, tmp_path / "m.onnx", external_data=True)
    export(*graph, tmp_path / "m.onnx")
    assert os.listdir(tmp_path) == ["m.onnx"]
    (tmp_path / "m.onnx.data").write_text("someone else's")
    export(*graph, tmp_path / "m.onnx")
    assert (tmp_path / "m.onnx.data").read_text() == "someone else's"


def test_auto_moves_data_only_past_the_limit(tmp_path, monkeypatch):
    graph, path = ({}, {"y": initializer(ramp(0))}), tmp_path / "m.onnx"
    size = build(*graph).ByteSize()
    for limit, files in ((size, ["m.onnx"]), (size - 1, ["m.onnx", "m.onnx.data"])):
        monkeypatch.setattr(limits, "MESSAGE_LIMIT", limit)
        export(*graph, path)
        assert sorted(os.listdir(tmp_path)) == files
        assert_same(run_model(path), [ramp(0)])


def test_a_model_that_cannot_fit_is_refused_from_its_sizes(tmp_path):
    # Three GiB that take no memory.
    huge = np.broadcast_to(np.frombuffer(bytes(4), f32), (3 * 2**28,))
    graph = {}, {"y": op.reduce_sum(initializer(huge, name="embedding"))}
    words = r"3,072 MiB.*embedding \(3,072 MiB\).*external_data='auto'"
    with pytest.raises(TooLargeError, match=words):
        spoxlite.build(*graph)
    with pytest.raises(TooLargeError, match=words):
        export(*graph, tmp_path / "m.onnx", external_data=False)
    assert os.listdir(tmp_path) == []


def test_string_tables_that_cannot_fit_are_refused(tmp_path):
    x, keys = arg(str, 1), spoxlite.attributes.AttrStrings(["x" * 2**20] * 32, "keys_strings")
    y = x
    for _ in range(33):
        y = ml.label_encoder(y, keys_strings=keys, values_strings=keys)
    with pytest.raises(TooLargeError, match=r"keys_strings of LabelEncoder.*cannot be external"):
        export({"x": x}, {"y": y}, tmp_path / "m.onnx")
    assert os.listdir(tmp_path) == []


def test_only_an_array_that_cannot_change_is_held_without_a_copy(tmp_path):
    writable, fixed = ramp(0), ramp(0)
    view = writable[:]
    view.flags.writeable = fixed.flags.writeable = False
    np.save(tmp_path / "w.npy", writable)
    mapped, shared_map = (np.load(tmp_path / "w.npy", mmap_mode=mode) for mode in ("r", "r+"))
    arrays = [fixed, fixed[::2], mapped, writable, view, shared_map]
    held = [np.shares_memory(initializer(array).value, array) for array in arrays]
    assert held == [True, True, True, False, False, False]


def test_bad_targets_are_refused(tmp_path):
    graph = {}, {"y": op.const(1)}
    for path, error in [
        (tmp_path / "absent" / "m.onnx", FileNotFoundError),
        (tmp_path, IsADirectoryError),
        (f"{tmp_path}/new/", IsADirectoryError),
        (None, TypeError),
    ]:
        with pytest.raises(error) as caught:
            export(*graph, path)
        assert isinstance(caught.value, SpoxliteError)
    with pytest.raises(ValueError, match="external_data must be"):
        export(*graph, tmp_path / "m.onnx", external_data="yes")
    assert os.listdir(tmp_path) == []


@posix_only
def test_a_new_file_gets_the_usual_mode_and_a_replaced_one_keeps_its_own(tmp_path):
    def modes():
        export({}, {"y": initializer(ramp(0))}, tmp_path / "m.onnx", external_data=True)
        return [stat.S_IMODE(file.stat().st_mode) for file in sorted(tmp_path.iterdir())]

    old = os.umask(0o027)
    try:
        assert modes() == [0o640, 0o640]
        (tmp_path / "m.onnx").chmod(0o666)
        (tmp_path / "m.onnx.data").chmod(0o600)
        assert modes() == [0o666, 0o600]
    finally:
        os.umask(old)


@posix_only
def test_a_link_is_written_through(tmp_path):
    (tmp_path / "latest.onnx").symlink_to("v1.onnx")
    export({}, {"y": op.const(1)}, tmp_path / "latest.onnx")
    assert run_model(tmp_path / "v1.onnx") == [1]


@pytest.mark.parametrize(
    ("progress", "terminal", "is_shown"),
    [(True, False, True), (False, True, False), (None, False, False), (None, True, True)],
)
def test_progress_shows_on_a_terminal_or_on_request(
    progress, terminal, is_shown, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr("sys.stderr.isatty", lambda: terminal)
    monkeypatch.setattr("spoxlite._output.progress._QUIET_SECONDS", 0)
    export({}, {"y": op.const(1)}, tmp_path / "m.onnx", progress=progress)
    out, err = capsys.readouterr()
    assert (out, "m.onnx: 100%" in err) == ("", is_shown)
