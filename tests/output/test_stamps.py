"""A model beside the data file of another export."""

import os
import shutil
import struct
import zlib
from hashlib import sha256
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest

import spoxlite
import spoxlite.opset.ai.onnx.v21 as op
from spoxlite import Model, Table, initializer, inline, load, lookup
from spoxlite._payloads.regions import DataFile
from spoxlite.errors import ModelFileError
from tests.support import IS_RECENT, arg, op_types, run_model

RELEASED = Path(__file__).parents[1] / "releases/0.1.0/files/external.onnx"
KEYS = np.array([0, 7, 3500])
GUARD_FAILS = "the data file is from another export"
if not IS_RECENT:
    # Its optimizer fails while it folds the guard, and does not name the node.
    GUARD_FAILS += r"|out of data bounds, .* range \[-1,0\]"


def column(size, changed):
    """Two exports differ in one value, far from either end."""
    values = np.arange(size, dtype=np.float32)
    values[500] += changed
    return values


def one_weight(changed=0, size=1000):
    x = arg(np.int64, "N")
    return Model({"x": x}, {"y": op.gather(initializer(column(size, changed)), x // 7)})


def big_weight(changed=0, size=1000):
    return one_weight(changed, size * 300)


def two_constants(changed=0, size=1000):
    x = arg(np.int64, "N")
    y = op.const(column(size, changed)) + op.const(np.zeros(size, np.float32))
    return Model({"x": x}, {"y": op.gather(y, x // 7)})


def table(changed=0, size=1000, layout="hashed", place=lambda read, x: read(x)):
    x, entries = (
        arg(np.int64, "N"),
        Table(np.arange(size) * 7, column(size, changed), layout=layout),
    )
    return Model({"x": x}, {"y": place(lambda keys: lookup(keys, entries, default=-1), x)})


def in_function(read, x):
    return spoxlite.function("Read", domain="test")(lambda keys: read(keys))(x)


def in_branch(read, x):
    other = op.cast(x, to=np.float32)
    return op.if_(op.size(x) > 0, then_branch=lambda: [read(x)], else_branch=lambda: [other])[0]


each_kind = pytest.mark.parametrize("make", [one_weight, big_weight, two_constants, table])


def written(model, folder, external_data=True, **options):
    folder.mkdir(exist_ok=True)
    model.export(folder / "m.onnx", external_data=external_data, **options)
    return folder / "m.onnx"


def data_of(path):
    return Path(f"{path}.data")


def assert_is_january(path):
    for model in (path, load(path).build()):
        assert run_model(model, x=KEYS)[0].tolist() == [0, 1, 500]


@each_kind
@pytest.mark.parametrize("size", [900, 1000, 3000])
def test_load_and_inline_refuse_another_exports_data(make, size, tmp_path):
    january = written(make(), tmp_path / "january")
    assert_is_january(january)
    shutil.copy(data_of(written(make(1, size), tmp_path / "february")), data_of(january))
    for read in (load, inline):
        with pytest.raises(ModelFileError, match="from another export"):
            read(january)


def test_load_reads_little_of_the_data(tmp_path, monkeypatch):
    path, sizes, read = written(big_weight(), tmp_path), [], DataFile.read
    monkeypatch.setattr(DataFile, "read", lambda *given: sizes.append(given[2]) or read(*given))
    load(path)
    assert 0 < sum(sizes) < 4096


@pytest.mark.parametrize("make", [big_weight, two_constants, table])
def test_files_with_and_without_stamps_do_not_mix(make, tmp_path):
    new, old = written(make(), tmp_path), Path(shutil.copy(RELEASED, tmp_path))
    shutil.copy(data_of(new), data_of(old))
    # Long enough that its size does not give it away.
    data_of(new).write_bytes(data_of(RELEASED).read_bytes().ljust(2 << 20))
    for path in (new, old):
        with pytest.raises(ModelFileError, match="which is from another export"):
            load(path)


def served(path, level, way="path"):
    options = ort.SessionOptions()
    options.log_severity_level, options.graph_optimization_level = 4, level
    if way == "folder":
        key = "session.model_external_initializers_file_folder_path"
        options.add_session_config_entry(key, str(path.parent))
    data = np.fromfile(data_of(path), np.uint8)
    if way == "memory":
        options.add_external_initializers_from_files_in_memory(["m.onnx.data"], [data], [data.size])
    return ort.InferenceSession(path if way == "path" else path.read_bytes(), options)


def assert_is_guarded(make, folder, way="path", **options):
    january = written(make(0), folder / "january", **options)
    onnx.checker.check_model(january, full_check=True)
    levels = ort.GraphOptimizationLevel.__members__.values()
    for level in levels:
        assert served(january, level, way).run(["y"], {"x": KEYS})[0].tolist() == [0, 1, 500]
    shutil.copy(data_of(written(make(1), folder / "february", **options)), data_of(january))
    for level in levels:
        for keys in (KEYS, KEYS[:0]):
            with pytest.raises(Exception, match=GUARD_FAILS):
                served(january, level, way).run(["y"], {"x": keys})


@pytest.mark.parametrize("opset", range(11, 24))
def test_onnxruntime_fails_at_every_opset(opset, tmp_path):
    assert_is_guarded(table, tmp_path, opset=opset)


@pytest.mark.parametrize("way", ["path", "folder", "memory"])
@pytest.mark.parametrize(
    "form", [{}, {"layout": "sorted"}, {"place": in_function}, {"place": in_branch}]
)
def test_onnxruntime_fails_however_a_table_is_read_or_served(form, way, tmp_path):
    assert_is_guarded(lambda changed: table(changed, **form), tmp_path, way)


def test_a_table_that_auto_moves_is_guarded(tmp_path):
    assert_is_guarded(lambda changed: table(changed, 100_000), tmp_path, external_data="auto")


def test_the_guard_is_valid_in_ir_version_3_and_is_not_loaded(tmp_path):
    def old(changed):
        model = table(changed).build(opset=11)
        model.ir_version = 3
        for each in model.graph.initializer:
            listed = onnx.helper.make_tensor_value_info(each.name, each.data_type, each.dims)
            model.graph.input.append(listed)
        return load(model)

    assert_is_guarded(old, tmp_path)
    assert load(written(old(0), tmp_path)).build() == old(0).build()


@pytest.mark.parametrize("is_read", [True, False])
def test_a_wrong_pair_that_went_through_another_tool_is_refused(is_read, tmp_path):
    january = written(table(), tmp_path / "january")
    shutil.copy(data_of(written(table(1), tmp_path / "february")), data_of(january))
    model = onnx.load(january, load_external_data=is_read)
    model.DiscardUnknownFields()
    onnx.save(model, january)
    with pytest.raises(ModelFileError, match="from another export"):
        load(january)


def test_a_model_without_tables_or_without_data_has_no_guard(tmp_path):
    x = arg(np.int64, "N")
    tiny = Model({"x": x}, {"y": lookup(x, Table([1], [2], layout="hashed"), default=0)})
    for model in (big_weight(), tiny):
        assert op_types(onnx.load(written(model, tmp_path)).graph) == op_types(model.build().graph)
    assert os.listdir(tmp_path) == ["m.onnx"]


@each_kind
def test_loading_drops_stamp_and_guard_and_exporting_gives_them_again(make, tmp_path):
    model = make()
    path = written(model, tmp_path / "first")
    plain = load(model.build())
    for source in (path, onnx.load(path)):
        assert list(load(source).weights) == list(plain.weights)
        assert load(source).build() == plain.build()
    assert not spoxlite.diff(model, path)
    for again in (written(make(), tmp_path / "second"), written(load(path), tmp_path / "third")):
        assert again.read_bytes() == path.read_bytes()
        assert data_of(again).read_bytes() == data_of(path).read_bytes()


@each_kind
@pytest.mark.parametrize("threshold", [0, 1024])
@pytest.mark.parametrize("way", ["inside", "appended", "elsewhere", "apart", "references"])
def test_what_onnx_saved_again_opens(make, way, threshold, tmp_path):
    path = written(make(), tmp_path / "ours")
    model = onnx.load(path, load_external_data=way != "references")
    target = tmp_path / "m.onnx" if way == "elsewhere" else path
    onnx.save(
        model,
        target,
        save_as_external_data=way not in ("inside", "references"),
        all_tensors_to_one_file=way != "apart",
        location="m.onnx.data",
        size_threshold=threshold,
        convert_attribute=True,
    )
    assert_is_january(target)


@each_kind
def test_a_tool_may_keep_the_data_file_and_drop_the_stamp(make, tmp_path):
    path = written(make(), tmp_path)
    model = onnx.load(path, load_external_data=False)
    model.DiscardUnknownFields()
    onnx.save(model, path)
    assert_is_january(path)


@each_kind
def test_a_copied_folder_and_a_renamed_model_open(make, tmp_path):
    written(make(), tmp_path / "first")
    copy = shutil.copytree(tmp_path / "first", tmp_path / "copy")
    assert_is_january((copy / "m.onnx").rename(copy / "renamed.onnx"))


@each_kind
@pytest.mark.parametrize("kept", [0, 20, -1])
def test_a_truncated_data_file_is_refused(make, kept, tmp_path):
    path = written(make(), tmp_path)
    data_of(path).write_bytes(data_of(path).read_bytes()[:kept])
    with pytest.raises(ModelFileError, match="truncated"):
        load(path)


def test_the_header_is_as_documented(tmp_path):
    path = written(table(), tmp_path)
    tensors = [each.raw_data for each in onnx.load(path).graph.initializer]
    sums = [struct.pack("<QI", len(raw), zlib.crc32(raw)) for raw in tensors if len(raw) > 1024]
    header = sha256(b"".join(sums)).digest()[:16] + b"spoxlite stamp 1"
    assert data_of(path).read_bytes()[:4096] == header.ljust(4096, b"\0")
