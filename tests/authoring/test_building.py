import copy
import sys

import numpy as np
import onnx
import pytest

import spoxlite
import spoxlite.opset.ai.onnx.ml.v3 as ml
import spoxlite.opset.ai.onnx.v21 as op
from spoxlite import Tensor
from spoxlite.errors import BuildError, SpoxliteError
from tests.support import arg, assert_same, build, evaluate, in_new_process, op_types, run_model

f32 = np.float32


def names(infos):
    return [info.name for info in infos]


def test_inputs_and_outputs_keep_their_order_and_names():
    a, b, c = (arg(f32) for _ in range(3))
    inputs, outputs = {"z": c, "m": b, "a": a}, {"y": op.sub(a, c), "b": op.neg(a)}
    assert names(build(inputs, outputs).graph.input) == ["z", "m", "a"]
    model = build(inputs, outputs, drop_unused_inputs=True)
    assert (names(model.graph.input), names(model.graph.output)) == (["z", "a"], ["y", "b"])
    assert run_model(model, a=f32(5), z=f32(2)) == [3, -5]


def test_one_graph_builds_under_any_names_even_generated_ones():
    x = arg(f32, 2)
    inner = op.relu(x) + spoxlite.initializer(f32(1), name="w")
    (y,) = op.if_(x[0] > 0, then_branch=lambda: [op.neg(inner)], else_branch=lambda: [inner])
    generated = sorted({o for node in build({"x": x}, {"y": y}).graph.node for o in node.output})
    generated += [
        "w",
        "Neg_5",
        "é 😀\n/:\0",
        "a\0",
        *("n" * size for size in (110, 127, 128, 2**21)),
    ]
    for first, second in zip(generated, generated[1:] + generated[:1], strict=True):
        model = build({first: x}, {second: y})
        assert run_model(model, **{first: f32([1, -1])})[0].tolist() == [-2, -1]


def test_one_var_may_be_two_outputs_and_an_input_may_be_one():
    x = arg(f32)
    y = op.neg(x)
    model = build({"x": x}, {"a": y, "b": y, "x": x, "c": x, "w": spoxlite.initializer(f32(7))})
    assert run_model(model, x=f32(2)) == [-2, -2, 2, 2, 7]


def test_a_map_may_be_two_outputs():
    x = arg(f32, 1, 1)
    y = ml.zip_map(x, classlabels_strings=["a"])
    assert evaluate([y, y], {x: [[2]]}) == [[{"a": 2}]] * 2


def test_a_missing_input_is_described_by_its_type():
    with pytest.raises(KeyError, match=r"type int16\[N\]\[3\], made at .*\.py:\d+"):
        build({}, {"y": op.neg(arg(np.int16, "N", 3))})


@pytest.mark.parametrize(
    ("make", "error"),
    [
        (lambda x: build({"x": x}, {}), ValueError),
        (lambda x: build({"x": x, "again": x}, {"y": x}), ValueError),
        (lambda x: build({"x": x}, {"x": -x}), ValueError),
        (lambda x: build({"x": x}, {"": -x}), ValueError),
        (lambda x: build({"x": -x}, {"y": x}), KeyError),
        (lambda x: build([x], {"y": x}), TypeError),
        (lambda x: build({1: x}, {"y": x}), TypeError),
        (lambda x: build({"x": x}, {"y": (x,)}), TypeError),
        (lambda x: build({"x": x}, {"y": x}, metadata={"a": 1}), TypeError),
        (lambda x: build({"x": x}, {"y": x}, opset="17"), TypeError),
        (lambda x: build({"x": x}, {"y": x}, opset=999), ValueError),
        (lambda x: op.concat(x, axis=0), TypeError),
        (lambda x: op.add(x, None), TypeError),
    ],
)
def test_bad_calls_are_refused(make, error):
    with pytest.raises(error) as caught:
        make(arg(f32))
    assert isinstance(caught.value, SpoxliteError)


def test_an_unknown_rank_points_to_assume():
    x, shape = arg(f32, 6), arg(np.int64, None)
    y = op.reshape(x, shape)
    with pytest.raises(BuildError, match=r"'y' has an unknown rank.*assume"):
        build({"x": x, "s": shape}, {"y": y})
    narrowed = spoxlite.assume(y, Tensor(f32, ("A", 3)))
    assert op.transpose(narrowed).shape == (3, "A")
    assert evaluate(narrowed, {x: range(6), shape: [2, 3]}).shape == (2, 3)


@pytest.mark.parametrize("typ", [Tensor(np.int64), Tensor(f32, (2, 4)), Tensor(f32, (2,))])
def test_assume_refuses_a_contradiction(typ):
    with pytest.raises(ValueError, match="contradicts"):
        spoxlite.assume(arg(f32, "N", 3), typ)


def test_name_doc_metadata_and_producer():
    model = build({}, {"y": op.const(1)}, name="n", doc="é", metadata={"b": "", "a": "1"})
    assert (model.graph.name, model.doc_string, model.producer_name) == ("n", "é", "spoxlite")
    assert [(entry.key, entry.value) for entry in model.metadata_props] == [("b", ""), ("a", "1")]
    assert model.producer_version == spoxlite.__version__


def test_a_copy_of_a_var_is_the_var():
    x = arg(f32)
    assert copy.copy(x) is copy.deepcopy([x])[0] is x


def test_an_unused_optional_output_is_left_out():
    x = arg(f32, 2, 1)
    y, mean, _ = op.batch_normalization(x, [2.0], [1.0], [0.0], [1.0], epsilon=0.0)
    assert len(build({"x": x}, {"y": y}).graph.node[-1].output) == 1
    assert_same(evaluate(y, {x: [[1], [2]]}), f32([[3], [5]]))
    with pytest.raises(BuildError, match="only with training_mode=1"):
        build({"x": x}, {"mean": mean})
    counts = op.unique(x)[3]
    assert evaluate(counts, {x: [[4], [4]]}).tolist() == [2]


@pytest.mark.parametrize(
    ("split", "sizes"),
    [
        (lambda x: op.split(x, [1, 4]), [1, 4]),
        (lambda x: op.split(x, op.const([2, 2, 1])), [2, 2, 1]),
        (lambda x: op.split(x, num_outputs=2), [3, 2]),
        (lambda x: op.split(x, outputs_count=5), [1] * 5),
        (lambda x: op.split(x, [5]), [5]),
    ],
)
def test_split_takes_its_count_from_sizes_or_keywords(split, sizes):
    x = arg(f32, 5)
    assert [part.shape[0] for part in split(x)] == sizes
    assert [len(part) for part in evaluate(split(x), {x: range(5)})] == sizes


def test_scopes_nest_and_prefix_nodes_and_initializers():
    x = arg(f32)
    with spoxlite.scope("block"), spoxlite.scope("mlp"):
        y = op.mul(x, spoxlite.initializer(f32(2), name="w"))
    graph = build({"x": x}, {"y": op.neg(y)}).graph
    assert names(graph.initializer) == ["block/mlp/w"]
    assert [node.name.rpartition("_")[0] for node in graph.node] == ["block/mlp/Mul", "Neg"]


def test_a_path_enters_the_model_only_on_request():
    x = arg(f32)
    y, line = op.relu(x + 1), sys._getframe().f_lineno
    assert b"test_building" not in build({"x": x}, {"y": y}).SerializeToString()
    model = build({"x": x}, {"y": y}, source_lines=True)
    places = {entry.value for node in model.graph.node for entry in node.metadata_props}
    assert places == {f"{__file__}:{line}"}
    assert op_types(model.graph) == ["Add", "Relu"]


def test_building_and_exporting_need_no_onnxruntime(tmp_path):
    program = """
import sys
sys.modules["onnxruntime"] = None
import spoxlite, spoxlite.opset.ai.onnx.v21 as op
y = op.exp(op.const(0.0))
spoxlite.export({}, {"y": y}, sys.argv[1])
print(y.value)
for call in lambda: spoxlite.run(y), lambda: spoxlite.check_runtime({}, {"y": y}):
    try:
        call()
    except ImportError as error:
        print("spoxlite[onnxruntime]" in str(error))
"""
    assert in_new_process(program, tmp_path / "m.onnx").split() == ["1.0", "True", "True"]
    onnx.checker.check_model(tmp_path / "m.onnx", full_check=True)
