"""Equal weights are stored once, unless someone named them apart."""

import numpy as np
import pytest

import spoxlite
import spoxlite.opset.ai.onnx.v21 as op
from spoxlite._payloads.tensors import TensorData
from tests.support import arg, assert_same, build, run_model

f32 = np.float32
TABLE = np.random.default_rng(0).random(100_000, f32)


def _copies(x, outputs, expected):
    model = build({"x": x}, {f"y{i}": y for i, y in enumerate(outputs)})
    assert_same(run_model(model, x=f32([2])), expected)
    return round(model.ByteSize() / TABLE.nbytes)


@pytest.mark.parametrize("external", [False, True])
def test_two_models_that_share_an_embedding(external, tmp_path):
    x, outputs = arg(f32, 1), []
    for name, combine in {"encoder": op.add, "decoder": op.mul}.items():
        y, path = combine(x, spoxlite.initializer(TABLE, name=name)), tmp_path / f"{name}.onnx"
        spoxlite.export({"x": x}, {"y": y}, path, external_data=external)
        outputs.append(spoxlite.inline(path)(x)["y"])
    assert _copies(x, outputs, [TABLE + 2, TABLE * 2]) == 1


def test_one_array_as_a_literal_in_a_graph_a_branch_and_a_function():
    x = arg(f32, 1)
    (branch,) = op.if_(x[0] > 0, then_branch=lambda: [x * TABLE], else_branch=lambda: [x - TABLE])
    call = spoxlite.function("F", domain="demo")(lambda v: v - TABLE)(x)
    assert _copies(x, [branch, call, x + TABLE], [TABLE * 2, 2 - TABLE, TABLE + 2]) == 1


def test_weights_that_the_user_named_apart_stay_apart():
    x = arg(f32, 1)
    outputs = [x + spoxlite.initializer(TABLE, name=name) for name in "ab"]
    assert _copies(x, outputs, [TABLE + 2] * 2) == 2


def test_weights_that_differ_in_one_entry_stay_apart():
    x, other = arg(f32, 1), TABLE.copy()
    other[33_333] += 1
    assert _copies(x, [x + TABLE, x + other], [TABLE + 2, other + 2]) == 2


def test_unequal_weights_are_not_read_whole(monkeypatch):
    monkeypatch.setattr(TensorData, "digest", property(lambda data: pytest.fail("read whole")))
    x = arg(f32, 1)
    assert _copies(x, [x + TABLE, x + -TABLE], [2 + TABLE, 2 - TABLE]) == 2
