"""What is written can be read: by protobuf's parser, by onnx and by onnxruntime."""

import sys
import types

import ml_dtypes
import numpy as np
import onnx
import pytest
from google.protobuf.message import DecodeError

import spoxlite
import spoxlite.opset.ai.onnx.v21 as op
from spoxlite._lowering import nesting
from spoxlite._making import tracing
from spoxlite.errors import BadValueError, BuildError
from tests.support import arg, needs_recent, run_model

f32 = np.float32


def _chain_of_ifs(c, x, count):
    first = y = op.sequence_construct([x])
    for _ in range(count):
        (y,) = op.if_(c, then_branch=lambda y=y: [op.identity(y)], else_branch=lambda: [first])
    return op.sequence_at(y, 0)


@pytest.mark.parametrize("count", [31, 200])
@needs_recent("onnxruntime does not finish loading deeply nested subgraphs")
def test_ifs_in_a_row_stay_readable_however_often_they_are_inlined_in_a_branch(count, tmp_path):
    c, x, path = arg(bool), arg(f32, 1), tmp_path / "m.onnx"
    spoxlite.export({"c": c, "x": x}, {"y": _chain_of_ifs(c, x, count)}, path)
    for _ in range(3):
        inner = spoxlite.inline(path)
        (y,) = op.if_(c, then_branch=lambda f=inner: [f(c, x)["y"]], else_branch=lambda: [-x])
        spoxlite.export({"c": c, "x": x}, {"y": y}, path)
    assert run_model(onnx.load(path), c=np.array(True), x=f32([2]))[0].tolist() == [2]


def _nested(c, x, depth):
    if not depth:
        return op.identity(x)
    return op.if_(c, then_branch=lambda: [_nested(c, x, depth - 1)], else_branch=lambda: [x])[0]


@pytest.mark.parametrize("shape", [(), (1,)])
@pytest.mark.parametrize("in_sequence", [False, True])
def test_the_limit_of_nesting_is_the_parsers(shape, in_sequence, tmp_path, monkeypatch):
    c, x, path = arg(bool), arg(f32, *shape), tmp_path / "m.onnx"
    start = op.sequence_construct([x]) if in_sequence else x
    with pytest.raises(BuildError, match="parsers read"):
        for depth in range(29, 35):
            spoxlite.export({"c": c, "x": x}, {"y": _nested(c, start, depth)}, path)
            onnx.load(path)
    assert depth > 29
    monkeypatch.setattr(nesting, "_MOST_LEVELS", 1000)
    monkeypatch.setattr(tracing, "MAX_DEPTH", 1000)
    spoxlite.export({"c": c, "x": x}, {"y": _nested(c, start, depth)}, path)
    with pytest.raises(DecodeError):
        onnx.load(path)


@pytest.mark.parametrize("suffix", [".json", ".onnxtxt", ".textproto", ".ort", ".JSON"])
def test_the_suffix_of_another_format_is_refused(suffix, tmp_path):
    x = arg(f32, 1)
    with pytest.raises(BadValueError, match=r"Export to \.onnx"):
        spoxlite.export({"x": x}, {"y": -x}, tmp_path / f"m{suffix}")
    assert list(tmp_path.iterdir()) == []


def test_a_custom_operators_int4_attribute_raises_the_ir_version():
    x, custom = (
        arg(f32, 1),
        spoxlite.custom_op("C", domain="demo", output_types=spoxlite.Tensor(f32, (1,))),
    )
    versions = [
        spoxlite.build({"x": x}, {"y": custom(x, table=np.ones(2, dtype))}, opset=17).ir_version
        for dtype in (np.int8, ml_dtypes.int4)
    ]
    assert versions == [8, 10]


def test_macos_is_asked_to_empty_the_drives_cache(tmp_path, monkeypatch):
    """Only macOS has the request, so here it is recorded and not made."""
    x, asked = arg(f32, 1), []
    fcntl = types.SimpleNamespace(F_FULLFSYNC=51, fcntl=lambda file, code: asked.append(code))
    monkeypatch.setitem(sys.modules, "fcntl", fcntl)
    monkeypatch.setattr(sys, "platform", "darwin")
    spoxlite.export({"x": x}, {"y": -x}, tmp_path / "m.onnx")
    assert asked == [51, 51], "once for the file, and once for its folder"
