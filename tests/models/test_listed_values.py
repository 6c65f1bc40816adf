"""What `Model.values` lists can be cut and replaced, as it can in the model's file."""

import warnings

import numpy as np
import onnx
import pytest

import spoxlite
import spoxlite.opset.ai.onnx.v17 as op17
import spoxlite.opset.ai.onnx.v21 as op
from spoxlite import Model, Tensor, initializer, load, rewrite, substitute
from tests.support import arg, assert_same, op_types, parse, run_model

f32 = np.float32
ONES = np.ones(300, f32)
FEEDS = {"x": np.linspace(-1, 2, 300, dtype=f32)}


def equal_weights(x):
    return x * initializer(ONES) + op.sin(x + initializer(ONES)) * op.const(ONES)


def written_out(x):
    return op.gelu(op.mish(x) + op.reduce_max(x, [0])) + op.gelu(x)


def with_default(x):
    scale = spoxlite.argument(Tensor(f32, (None,)), default=2 * ONES)
    return x * op.neg(scale) + scale


def halved(var):
    return var * 0.5 if var.dtype == f32 else op.identity(var)


@pytest.mark.parametrize("is_cut", [False, True])
@pytest.mark.parametrize("opset", [13, 18, None])
@pytest.mark.parametrize("program", [equal_weights, written_out, with_default])
def test_each_listed_value_is_edited_as_in_the_file(program, opset, is_cut):
    x = op.abs(arg(f32, 300)) if is_cut else arg(f32, 300)
    model = Model({"x": x}, {"y": program(x)}, opset=opset)
    loaded, cuts = load(model.build()), 0
    assert set(loaded.values) <= set(model.values)
    for name in set(loaded.values) - {"x", "y"}:
        both = [(each, each.values[name]) for each in (model, loaded)]
        assert_same(*(substitute(m, {v: halved(v)}).run(FEEDS)["y"] for m, v in both))
        assert model.users(both[0][1]), name
        if both[0][1].dtype == f32:
            feeds = FEEDS | {"cut": np.full(both[1][1].shape, 0.25)}
            cut = [m.replace(inputs={**m.inputs, "cut": v}) for m, v in both]
            assert_same(*(m.run(feeds)["y"] for m in cut))
            again = [substitute(m, {m.inputs["x"]: m.inputs["x"] + 1}) for m in cut]
            assert_same(*(m.run({name: feeds[name] for name in m.inputs})["y"] for m in again))
            cuts += 1
    assert cuts >= 3


def test_your_own_var_of_an_equal_weight_is_replaced_alone():
    x, first, second = arg(f32, 300), initializer(ONES), initializer(ONES)
    model = Model({"x": x}, {"p": x * first, "q": x * second})
    (listed,) = model.weights.values()
    for old, expected in ((first, [5, 1]), (second, [1, 5]), (listed, [5, 5])):
        results = substitute(model, {old: 5 * ONES}).run({"x": ONES})
        assert [each[0] for each in results.values()] == expected


def fold(node):
    return [output.value for output in node.outputs] if node.inputs else None


def test_a_default_that_is_no_input_is_a_weight_and_can_be_an_input_again():
    optional = load(
        parse("""<ir_version: 8, opset_import: ["": 17]>
        g (float[1,2] x, float[2,2] w = {1, 2, 3, 4}) => (float[1,2] y)
        { t = Transpose(w) y = MatMul(x, t) }""")
    )
    x, feeds = optional.inputs["x"], {"x": [[1, 0]]}
    model = optional.replace(inputs={"x": x})
    assert model.weights["w"].value.tolist() == [[1, 2], [3, 4]]
    assert spoxlite.trace(model, feeds)[model.weights["w"]].shape == (2, 2)
    assert op_types(rewrite(model, fold).build().graph) == ["MatMul"]
    assert "Transpose" in op_types(rewrite(optional, fold).build().graph)
    for w in (model.weights["w"], optional.inputs["w"]):
        again = substitute(model, {x: x * 2}).replace(inputs={"x": x, "w": w})
        assert again.run(feeds)["y"].tolist() == [[2, 6]]
        assert again.run(feeds | {"w": np.eye(2)})["y"].tolist() == [[2, 0]]


def test_a_weight_is_untied_by_naming_the_copy():
    proto = parse("""<ir_version: 8, opset_import: ["": 17]>
    g (int64[N] i) => (float[N,64] y) { e = Gather(w, i) y = MatMul(e, w) }""")
    proto.graph.initializer.append(onnx.numpy_helper.from_array(np.eye(64, dtype=f32), "w"))

    def untie(node):
        if node.op_type == "MatMul":
            head = initializer(node.inputs[1].value, name="head")
            return node.replace(inputs=[node.inputs[0], head])

    assert sorted(load(rewrite(load(proto), untie).build()).weights) == ["head", "w"]


def test_sequences_and_optionals_are_folded():
    parts = op.split_to_sequence(op.const([1, 2, 3, 4], f32), op.const(2))
    x, i, maybe = arg(f32, 2), arg(np.int64), op.optional(op.neg(op.const(f32([1, 1]))))
    y = op.sequence_at(op.sequence_insert(parts, x), i) + op.optional_get_element(maybe)
    folded = rewrite(Model({"x": x, "i": i}, {"y": y}), fold)
    assert not {"SplitToSequence", "Neg"} & set(op_types(folded.build().graph))
    assert folded.run({"x": [0, 0], "i": 1})["y"].tolist() == [2, 3]


def test_new_inputs_get_the_old_name_or_a_short_one():
    x = y = arg(f32, 1)
    scaled = arg(f32, 1) * spoxlite.argument(x.type, default=[2])
    assert list(substitute(Model({"x": x}, {"y": -x}), {x: scaled}).inputs) == ["x"]
    layers = [y := op.relu(y) for _ in range(200)]
    inputs = substitute(Model({"x": x}, {"y": y}), {v: v + arg(f32, 1) for v in layers}).inputs
    assert list(inputs)[:3] == ["x", "input", "input_"]
    assert len(inputs) == 201 and max(map(len, inputs)) < 40


def test_a_kept_opset_that_undoes_a_fusion_warns():
    model = load(
        parse(
            """<ir_version: 6, opset_import: ["": 11]>
            g (float[N,2] x) => (float[N,2] y) { y = Neg(x) }"""
        )
    )
    normal = op17.layer_normalization(model.inputs["x"], f32([1, 2]))[0]
    fused = substitute(model, {model.outputs["y"]: normal})
    with pytest.warns(UserWarning, match="opset 11, so LayerNormalization .* opset=17") as said:
        fused.build()
    assert said[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        assert "LayerNormalization" in op_types(fused.build(opset=17).graph)
        assert "LayerNormalization" not in op_types(fused.replace(opset=11).build().graph)


def square_or_not(height, width):
    proto = parse("""<ir_version: 8, opset_import: ["": 17]> g (float[h,w] x) => (float[?,?] y) {
        h = Shape<end = 1>(x) w = Shape<start = 1>(x) is_square = Equal(h, w)
        y = If(is_square) <then_branch = t () => (float[?,?] a) { a = Neg(x) },
                           else_branch = e () => (float[?,?] b) { b = Abs(x) }> }""")
    for dim, name in zip(
        proto.graph.input[0].type.tensor_type.shape.dim, (height, width), strict=True
    ):
        dim.dim_param = name
    return proto


@pytest.mark.parametrize("name", ["?", "None", "-1", "unk", "dynamic", "*", "size"])
def test_a_name_that_proves_nothing_is_kept_and_decides_nothing(name):
    model = load(square_or_not(name, name))
    x = model.inputs["x"]
    hidden = op.relu(x)
    graphs = [
        model,
        rewrite(model, fold),
        Model({"x": x}, model(x)),
        Model({"x": hidden}, model(hidden)),
        rewrite(Model({"x": hidden}, model(hidden)), fold),
    ]
    if name != "size":
        own = spoxlite.argument(x.type)
        graphs.append(Model({"x": own}, model(own)))
    for graph in graphs:
        proto = graph.build()
        assert [dim.dim_param for dim in proto.graph.input[0].type.tensor_type.shape.dim] == [
            name
        ] * 2
        assert run_model(proto, x=np.ones((1, 2), f32))[0].tolist() == [[1, 1]]


def test_a_placeholder_ties_no_two_inputs_and_a_real_name_does():
    def gap(name):
        return op.shape(arg(f32, name)) - op.shape(arg(f32, name))

    assert gap("?").value is None and gap("rows").value == 0


def test_a_default_is_not_merged_with_an_equal_weight():
    x = arg(f32, 300)
    operands = [
        initializer(ONES, name="w"),
        *(spoxlite.argument(x.type, default=ONES) for _ in "ab"),
    ]
    model = Model({"x": x}, {f"y{n}": x * each for n, each in enumerate(operands)})
    assert len(model.weights) == 3
    for weight in model.weights.values():
        cut = model.replace(inputs={"x": x, "q": weight}).run({"x": ONES, "q": 0 * ONES})
        for results in (cut, substitute(model, {weight: 0 * ONES}).run({"x": ONES})):
            assert sorted(each[0] for each in results.values()) == [0, 1, 1]
