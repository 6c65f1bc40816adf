"""A model is read, or refused with a message that says what is wrong."""

import random
import warnings

import numpy as np
import onnx
import pytest

import spoxlite
import spoxlite.opset.ai.onnx.ml.v3 as ml
import spoxlite.opset.ai.onnx.v21 as op
from spoxlite.errors import ModelFileError, SpoxliteError
from tests.oracle.trials import depths
from tests.support import arg, assert_same, parse, run_model

f32 = np.float32
HEADER = '<ir_version: 8, opset_import: ["": 17, "demo": 1]>'


def _model(nodes, functions=""):
    return parse(f"{HEADER} g (float[2] x) => (float[2] y) {{ {nodes} }} {functions}")


def _function(name, nodes):
    return f'<domain: "demo", opset_import: ["": 17, "demo": 1]> {name} (x) => (y) {{ {nodes} }}'


@pytest.mark.parametrize(
    "nodes, words",
    {
        "t = Neg(x) y = Relu(t) t = Abs(x)": "defines the value 't' twice",
        "y = Rellu(x)": "Rellu node .* no operator that ai.onnx has",
        "y = absent.F(x)": "domain absent, which the model does not import",
        "y = Loop(, , x)": "lacks its attribute body",
        "y = Add(x)": "has 1 inputs, and needs 2",
        "y = Elu<alpha = 1>(x)": "alpha of the wrong type",
        "y = Neg(z)": "uses the value 'z', which nothing in it makes",
        "t = Neg(y) y = Neg(t)": "depends on itself",
    }.items(),
)
def test_the_message_says_what_is_wrong(nodes, words):
    with pytest.raises(ModelFileError, match=words):
        spoxlite.inline(_model(nodes))


@pytest.mark.parametrize(
    "call, nodes, words",
    [
        ("demo.F<k = 1>(x)", "y = Elu<alpha: float = @k>(x)", "alpha of the wrong type"),
        ("demo.F(x)", "y = Constant<value_float: float = @k>()", "has no value"),
        ("demo.F(x)", "y = If(x) <then_branch: graph = @k, else_branch: graph = @k>", "lacks"),
    ],
)
def test_a_reference_is_checked_once_it_is_bound(call, nodes, words):
    with pytest.raises(ModelFileError, match=words):
        spoxlite.inline(_model(f"y = {call}", _function("F", nodes)))


def test_graphs_that_are_handed_to_functions_count_towards_the_limit():
    call = "y = Neg(x)"
    for _ in range(24):
        call = f"y = demo.F<k = b () => (float[2] y) {{ {call} }}>(x)"
    twice = "y = If(x) <then_branch: graph = @k, else_branch: graph = @k>"
    with pytest.raises(ModelFileError, match="expand to more"):
        spoxlite.inline(_model(call, _function("F", twice)))


def test_a_file_that_is_cut_before_its_functions():
    x = arg(f32, 2)
    model = spoxlite.build({"x": x}, {"y": spoxlite.function("F", domain="demo")(lambda v: -v)(x)})
    model.ClearField("functions")
    with pytest.raises(ModelFileError, match="cut short"):
        spoxlite.inline(model)


def test_a_file_in_onnxruntimes_own_format(tmp_path):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "m.ort")
    onnxruntime.InferenceSession(_model("y = Neg(x)").SerializeToString(), options)
    with pytest.raises(ModelFileError, match="onnxruntime"):
        spoxlite.inline(tmp_path / "m.ort")


@pytest.mark.parametrize(
    "count, calls, words",
    [(30, "t = demo.F{0}(x) y = demo.F{0}(t)", "expand to more"), (70, "y = demo.F{0}(x)", "nest")],
)
def test_functions_past_the_limits_are_refused_at_once(count, calls, words):
    functions = [_function(f"F{i + 1}", calls.format(i)) for i in range(count)]
    model = _model(f"y = demo.F{count}(x)", _function("F0", "y = Neg(x)") + " ".join(functions))
    with pytest.raises(ModelFileError, match=words):
        spoxlite.inline(model)


@pytest.mark.parametrize(
    "nodes",
    [
        "y = SimplifiedLayerNormalization(x, x)",
        "s = Constant<value_ints = [1, 1, 2]>() t = Reshape(x, s) f = Constant<value_ints = [2]>()"
        'p = MaxPool<kernel_shape = [1], auto_pad = "">(t) y = Reshape(p, f)',
        "y = Relu(t) t = Neg(x)",
    ],
)
def test_what_onnxruntime_runs_is_read(nodes):
    x, data, model = arg(f32, 2), f32([-1, 2]), _model(nodes)
    again = spoxlite.build({"x": x}, spoxlite.inline(model)(x))
    assert_same(run_model(again, x=data), run_model(model, x=data))


def _rich_model():
    """It has a weight, a function, a branch, a loop, a table and a sequence."""
    x = arg(f32, "N", 2)
    layer = spoxlite.function("F", domain="demo")(lambda v: op.softmax(op.elu(v, alpha=0.5)))
    y = layer(x @ spoxlite.initializer(np.eye(2, dtype=f32), name="w"))
    (y,) = op.loop(2, None, [y], body=lambda i, go, v: [go, op.transpose(v, perm=[0, 1]) + 1])
    (z,) = op.if_(op.size(x) > 2, then_branch=lambda: [y[:, :1]], else_branch=lambda: [-x[:, 1:]])
    text = ml.label_encoder(z, keys_floats=[1.0], values_strings=["one"])
    return spoxlite.build({"x": x}, {"text": text, "rows": op.split_to_sequence(y)})


def _damaged(raw, dice):
    if dice.random() < 0.1:
        return raw[: dice.randrange(len(raw))]
    changed = bytearray(raw)
    for _ in range(dice.choice([1, 1, 2])):
        place = dice.randrange(len(raw))
        flipped = raw[place] ^ 1 << dice.randrange(8)
        changed[place] = dice.choice([flipped, dice.randrange(20), dice.randrange(256)])
    return bytes(changed)


@depths(quick=1500, deep=30_000)
def test_a_changed_file_raises_no_other_librarys_error(count, tmp_path):
    raw, path, x = _rich_model().SerializeToString(), tmp_path / "m.onnx", arg(f32, "N", 2)
    built = 0
    for seed in range(count):
        path.write_bytes(_damaged(raw, random.Random(seed)))
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                model = spoxlite.build({"x": x}, spoxlite.inline(path)(x))
        except SpoxliteError:
            continue
        except Exception as error:
            raise AssertionError(f"seed {seed}") from error
        assert onnx.load_from_string(model.SerializeToString()) == model
        built += 1
    assert 0 < built < count / 2
