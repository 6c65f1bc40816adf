import pickle

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import spoxlite
import spoxlite.opset.ai.onnx.v21 as op
from spoxlite import Model, Table, inline, load, scope
from spoxlite.errors import ModelFileError
from tests.authoring.test_inline import MODELS
from tests.support import arg, assert_same, build, nodes_of, opsets, parse, run_model

f32 = np.float32
X = f32([[1, -2], [3, 4]])


def described():
    """A model with every description that is to be kept, in the order that we write."""
    model = parse("""
        <ir_version: 10, opset_import: ["": 13, "unused.domain": 3]>
        net (float[batch, 2] x, bool flag, float[2] bias) => (float[batch, classes] y) {
            ["/dense"] hidden = MatMul(x, w)
            shifted = Add(hidden, bias)
            ["/choice"] y = If(flag) <
                else_branch = no () => (float[batch, 2] t) { ["inner"] t = Neg(shifted) },
                then_branch = yes () => (float[batch, 2] t) { ["inner"] t = Relu(hidden) }
            >
        }
    """)
    graph = model.graph
    for name, array in {"bias": f32([1, 2]), "w": X * 2, "scale": f32(0.5)}.items():
        graph.initializer.append(numpy_helper.from_array(array, name))
    annotation = graph.quantization_annotation.add(tensor_name="hidden")
    annotation.quant_parameter_tensor_names.add(key="SCALE_TENSOR", value="scale")
    for part in (model, graph, graph.node[0], graph.input[0], graph.output[0]):
        part.doc_string = f"On a {type(part).__name__}: é\n"
        part.metadata_props.add(key="kind", value=type(part).__name__)
    graph.initializer[1].doc_string = graph.node[2].attribute[0].g.doc_string = "More."
    model.producer_name, model.producer_version = "maker", "1.2"
    model.domain, model.model_version = "org.example", 7
    return model


def without_empty_fields(message):
    for field, value in message.ListFields():
        if value == "" and field.name == "domain":
            message.ClearField("domain")
        elif field.message_type is not None:
            for each in [value] if hasattr(value, "ListFields") else value:
                without_empty_fields(each)
    return message


def test_a_described_model_is_written_as_it_was(tmp_path):
    model = load(described())
    model.export(tmp_path / "m.onnx")
    assert (tmp_path / "m.onnx").read_bytes() == model.build().SerializeToString()
    for each in (model, pickle.loads(pickle.dumps(model))):
        assert without_empty_fields(each.build()) == without_empty_fields(described())


def test_what_a_loaded_model_shows():
    model = load(described())
    assert (list(model.inputs), list(model.outputs)) == (["x", "flag", "bias"], ["y"])
    assert set(model.values) == {"x", "flag", "bias", "w", "hidden", "shifted", "y"}
    assert set(model.weights) == {"bias", "w"}
    assert model.options["opset"] == {"": 13, "unused.domain": 3}
    assert (model.options["producer"], model.options["name"]) == (("maker", "1.2"), "net")
    node = model.values["hidden"].node
    assert (node.op_type, node.name, node.version, node.domain) == ("MatMul", "/dense", 13, "")
    assert node.inputs[0] is model.inputs["x"] and node.inputs[1] is model.weights["w"]
    assert node.source.startswith(__file__)
    with pytest.raises(KeyError, match=r"no value 'hiden'. The nearest are 'hidden'"):
        model.values["hiden"]
    with pytest.raises(TypeError):
        model.outputs["z"] = model.inputs["x"]
    model.options["metadata"]["kind"] = "changed"
    assert model.options["metadata"] == {"kind": "ModelProto"}


def test_an_annotation_goes_with_its_tensor_and_a_new_opset_raises_the_ir_version():
    model = load(described())
    assert not model.replace(outputs={"x": model.inputs["x"]}).build().graph.quantization_annotation
    old = load(
        parse(
            '<ir_version: 6, opset_import: ["": 11]> g (float[2] x) => (float[2] y) {y = Relu(x)}'
        )
    )
    assert [old.build(**o).ir_version for o in ({}, {"opset": 21}, {"source_lines": True})] == [
        6,
        10,
        10,
    ]


@pytest.mark.parametrize("name", MODELS)
def test_a_loaded_model_gives_what_it_gives_alone(name):
    original = parse(MODELS[name])
    model, random, feeds = load(original), np.random.default_rng(0), {}
    for key, var in model.inputs.items():
        shape = [dim if isinstance(dim, int) else 2 for dim in var.shape]
        feeds[key] = np.asarray(random.integers(1, 3, shape), var.dtype)
    rebuilt = model.build()
    assert not spoxlite.diff(rebuilt, load(rebuilt).build())
    inlined = spoxlite.build(model.inputs, inline(original)(**model.inputs))
    assert_same(run_model(rebuilt, **feeds), run_model(inlined, **feeds))


def test_old_and_odd_files_keep_their_form():
    for text in (
        '<ir_version: 3, opset_import: ["": 6]> g (float[2] x, float[2] w) => (float[2] y)'
        "<float[2] w = {1, 2}> {y = Add(x, w)}",
        '<ir_version: 7, opset_import: ["": 12]> g (float[1, 2] x, float[2] s)'
        "=> (float[1, 2] y) {y = LayerNormalization(x, s)}",
        '<ir_version: 3, opset_import: ["ai.onnx.ml": 1]> g (float[2] x) => (float[2] y)'
        "{y = ai.onnx.ml.Binarizer(x)}",
        "g (float[] x) => (float[] y) {y = Neg(x)}",
        "g (float[2] x) => (float[2] x, float[1] w) <float[1] w = {1}> {}",
    ):
        original = parse(text)
        model = load(original).build()
        assert (opsets(model), model.ir_version) == (opsets(original), original.ir_version)
        assert [n.op_type for n in model.graph.node] == [n.op_type for n in original.graph.node]
        assert (model.graph.input, model.graph.output) == (
            original.graph.input,
            original.graph.output,
        )


def test_functions_are_expanded_under_the_names_of_their_calls():
    model = load(
        parse("""
            <ir_version: 8, opset_import: ["": 17, "own": 1]>
            g (float[2] x) => (float[2] y) { ["first"] h = own.Twice(x)  y = own.Twice(h) }
            <domain: "own", opset_import: ["": 17]>
            Twice (a) => (b) { ["neg"] t = Neg(a)  b = Sub(a, t) }
        """)
    )
    assert list(model.values) == ["x", "first/t", "h", "Twice/t", "y"]
    assert model.values["first/t"].node.name == "first/neg"
    assert model.run({"x": [1, 2]})["y"].tolist() == [4, 8]


@pytest.mark.parametrize("opener", [inline, load])
def test_a_call_keeps_names_under_its_scope_with_a_suffix_only_on_a_clash(opener):
    call, x, flag = opener(described()), arg(f32, "N", 2), arg(bool)
    with scope("encoder"):
        first = call(x, flag)["y"]
    second = call(call(first, flag, bias=[0, 0])["y"], flag)["y"]
    assert second.shape == ("N", 2)
    model = build({"x": x, "flag": flag}, {"hidden": second})
    names = [node.name for node in model.graph.node if node.op_type == "MatMul"]
    assert names[:2] == ["encoder//dense", "/dense"] and names[2].startswith("/dense_")
    assert "encoder/hidden" in {name for node in nodes_of(model.graph) for name in node.output}
    assert sorted(weight.name for weight in model.graph.initializer) == ["bias", "w"]
    assert model.ir_version == 7
    expected = X
    for bias in ([1, 2], [0, 0], [1, 2]):
        expected = -(expected @ (2 * X) + f32(bias))
    assert_same(run_model(model, x=X, flag=np.array(False))[0], expected)


@pytest.mark.parametrize("external_data", ["auto", True])
def test_exporting_over_the_loaded_file(tmp_path, external_data):
    path, x = tmp_path / "m.onnx", arg(np.int64, "N")
    table = Table(range(100_000), np.arange(100_000.0), name="t", layout="hashed")
    spoxlite.export({"x": x}, {"y": spoxlite.lookup(x, table, default=-1)}, path)
    model = load(path)
    for factor in (2, 3):
        edited = spoxlite.substitute(
            model, {model.weights["t/values"]: np.arange(100_000.0) * factor}
        )
        edited.export(path, external_data=external_data)
        assert path.stat().st_size < 5000
        assert run_model(path, x=np.array([7, -1]))[0].tolist() == [7 * factor, -1]


def test_a_model_cannot_be_loaded_without_its_data(tmp_path):
    Model({}, {"y": -spoxlite.initializer(np.ones(999))}).export(
        tmp_path / "m.onnx", external_data=True
    )
    (tmp_path / "m.onnx.data").unlink()
    with pytest.raises(ModelFileError, match="is missing"):
        load(tmp_path / "m.onnx")


def assert_faithful(original, feeds):
    model = load(original).build()
    assert (opsets(model), model.graph.input) == (opsets(original), original.graph.input)
    assert model.graph.output == original.graph.output
    ours, theirs = (
        {n.name: (n.op_type, n.input, n.output) for n in m.graph.node} for m in (model, original)
    )
    assert ours == theirs
    assert_same(run_model(model, **feeds), run_model(original, **feeds), 0, 0)


def test_a_scikit_learn_export_is_kept():
    from skl2onnx import to_onnx

    rows, labels = load_iris(return_X_y=True)
    pipeline = make_pipeline(StandardScaler(), RandomForestClassifier(5, random_state=0))
    assert_faithful(to_onnx(pipeline.fit(rows, labels), f32(rows)), {"X": f32(rows)})


@pytest.mark.large
@pytest.mark.parametrize("kind", ["LGBMClassifier", "LGBMRegressor"])
def test_a_lightgbm_export_is_kept(kind):
    import lightgbm
    from onnxmltools import convert_lightgbm
    from onnxmltools.convert.common.data_types import FloatTensorType

    rows, labels = load_iris(return_X_y=True)
    booster = getattr(lightgbm, kind)(n_estimators=20, verbose=-1).fit(rows, labels)
    original = convert_lightgbm(booster, initial_types=[("X", FloatTensorType([None, 4]))])
    assert_faithful(original, {"X": f32(rows[:1])})


@pytest.mark.large
def test_minilm_is_cut_edited_and_quantized_by_its_own_names(tmp_path):
    from onnxruntime.quantization import quantize_dynamic

    from examples import sentence_embeddings as example

    path = example.hf_hub_download(example.REPOSITORY, "onnx/model.onnx")
    original, feeds = onnx.load(path), example.tokenize(["A cat sleeps on the sofa.", "Hi."])
    assert_faithful(original, feeds)

    model, cut_at = load(path), "/encoder/layer.2/output/LayerNorm/Add_1_output_0"
    mask = op.cast(model.inputs["attention_mask"], to=f32)[..., None]
    total = op.reduce_sum(model.values[cut_at] * mask, [1], keepdims=0)
    small = model.replace(outputs={"embedding": total / op.reduce_sum(mask, [1], keepdims=0)})
    old = model.weights["encoder.layer.0.output.LayerNorm.weight"]
    spoxlite.substitute(small, {old: old.value * 2}).export(tmp_path / "small.onnx")

    (weight,) = (w for w in original.graph.initializer if w.name == old.node.name)
    weight.CopyFrom(numpy_helper.from_array(old.value * 2, weight.name))
    original.graph.output.append(helper.make_empty_tensor_value_info(cut_at))
    hidden, present = run_model(original, **feeds)[1], f32(feeds["attention_mask"])[..., None]
    expected = (hidden * present).sum(1) / present.sum(1)
    assert_same(run_model(tmp_path / "small.onnx", **feeds)[0], expected, atol=1e-4)

    products = [n.name for n in original.graph.node if n.name.endswith("dense/MatMul")]
    excluded = [name for name in products if "layer.1/" in name]
    quantize_dynamic(tmp_path / "small.onnx", tmp_path / "q.onnx", nodes_to_exclude=excluded)
    nodes = onnx.load(tmp_path / "q.onnx").graph.node
    assert [n.name for n in nodes if n.op_type == "MatMul" and n.name in products] == excluded
    assert excluded and not any("layer.3" in node.name for node in nodes)
    (found,) = run_model(tmp_path / "q.onnx", **feeds)
    assert np.corrcoef(found.ravel(), expected.ravel())[0, 1] > 0.9


def test_a_model_without_nodes_imports_an_opset():
    model = parse('<ir_version: 8, opset_import: ["": 17]> g (float[2] x) => (float[2] x) {}')
    onnx.checker.check_model(load(model).build(opset=None))
