"""Reading a graph through its Nodes, and making one Node again."""

import gc

import numpy as np
import onnx
import pytest

import spoxlite
import spoxlite.opset.ai.onnx.v17 as op17
import spoxlite.opset.ai.onnx.v21 as op
from spoxlite import Model, initializer, load, nodes, rewrite, run
from spoxlite.errors import InferenceError, MissingNameError, RunError, SpoxliteError
from tests.support import arg, parse

f32 = np.float32


@spoxlite.function("Leaky", domain="test")
def leaky(x, *, slope: float = 0.5):
    return op.leaky_relu(x, alpha=slope)


def only(graph, op_type):
    (node,) = (each for each in nodes(graph) if each.op_type == op_type)
    return node


def test_subgraphs_tell_two_ifs_apart():
    x, flag = arg(f32, 2), arg(bool)
    (y,) = op.if_(flag, then_branch=lambda: [op.neg(x)], else_branch=lambda: [op.abs(x)])
    found = {name: each.results[0].node.op_type for name, each in y.node.subgraphs.items()}
    assert found == {"then_branch": "Neg", "else_branch": "Abs"}
    assert not op.neg(x).node.subgraphs
    with pytest.raises(AttributeError):
        y.node.subgraphs["then_branch"].results = ()


def test_the_parameters_of_a_body_are_the_vars_that_its_callback_got():
    x, got = arg(f32, 2), []
    (y,) = op.loop(2, None, [x], body=lambda *given: got.extend(given) or [given[1], -given[2]])
    assert all(a is b for a, b in zip(y.node.subgraphs["body"].parameters, got, strict=True))
    body = leaky(x).node.subgraphs["body"]
    assert body.results[0].node.inputs[0] is body.parameters[0] is not x


def test_a_held_node_holds_its_vars():
    y = arg(f32, 1)
    for _ in range(10):
        y = op.sin(y)
    held = nodes(y)
    ids = [id(node.outputs[0]) for node in held]
    gc.collect()
    assert len(set(ids)) == 10 and ids == [id(node.outputs[0]) for node in held]


def test_a_replaced_node_keeps_its_version_name_and_metadata():
    proto = parse("""<ir_version: 10, opset_import: ["": 14]>
    g (float[2] x) => (float[2] y) { [act] t = LeakyRelu<alpha = 0.1>(x) y = Neg(t) }""")
    proto.graph.node[0].metadata_props.add(key="layer", value="first")
    proto.graph.node[0].doc_string = "leaks"

    def steeper(node):
        return node.replace(attributes={"alpha": 0.5}) if node.name == "act" else None

    edited = rewrite(load(proto), steeper)
    proto.graph.node[0].attribute[0].f = 0.5
    proto.graph.node[0].ClearField("domain")
    assert edited.build().graph.node[0] == proto.graph.node[0]
    assert only(edited, "LeakyRelu").version == 6


def test_replacing_attributes_operands_and_the_name():
    x, data = arg(f32, 2, 3), np.arange(6, dtype=f32).reshape(2, 3)
    node = op17.reduce_max(x, axes=[0], keepdims=0).node
    cases = [
        (node.replace(attributes={"axes": [1]}), data.max(axis=1)),
        (node.replace(attributes={"axes": None}), data.max()),
        (node.replace(inputs=[-x]), (-data).max(axis=0)),
        ((x + 1).node.replace(inputs=[x, 5]), data + 5),
        (op.cast(x, to=np.int64).node.replace(attributes={"to": np.int8}), data.astype(np.int8)),
        (leaky(-x).node.replace(attributes={"slope": 2.0}), -2 * data),
        (leaky(x).node.replace(inputs=[-x[0]]), -0.5 * data[0]),
        (initializer(data).node.replace(attributes={"value": data[0]}), data[0]),
    ]
    for new, expected in cases:
        (y,) = new.outputs
        assert (y.dtype, y.shape) == (expected.dtype, expected.shape)
        assert np.array_equal(run(y, {x: data}), expected)
    renamed = node.replace(name="largest")
    assert spoxlite.build({"x": x}, {"y": renamed.outputs[0]}).graph.node[0].name == "largest"


def test_a_replaced_loop_is_typed_again_and_may_meet_the_old_one():
    x, longer = arg(f32, 2), arg(f32, 3)
    (y,) = op.loop(2, None, [x], body=lambda step, onward, total: [onward, total * 2])
    (again,) = y.node.replace(inputs=[3, y.node.inputs[1], longer]).outputs
    assert again.shape == (3,)
    results = run([y, again], {x: [1, 2], longer: [1, 2, 3]})
    assert [each.tolist() for each in results] == [[4, 8], [8, 16, 24]]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"attributes": {"axis": 0}}, "no attribute 'axis'. It has to"),
        ({"attributes": {"to": None}}, "needs its attribute to"),
        ({"attributes": [1]}, "must be a dict"),
        ({"inputs": []}, "needs its input"),
        ({"name": 3}, "name"),
    ],
)
def test_a_bad_replacement_is_refused(changes, words):
    with pytest.raises(SpoxliteError, match=words):
        op17.cast(arg(f32, 2), to=np.int64).node.replace(**changes)


def test_a_replacement_is_checked_as_a_call_is():
    x = arg(f32, 2, 3)
    with pytest.raises(InferenceError):
        op.softmax(x).node.replace(attributes={"axis": 5})
    with pytest.raises(SpoxliteError, match="mode"):
        op.pad(x, [0, 0, 1, 1]).node.replace(attributes={"mode": "mirror"})


def test_users_are_found_in_subgraphs_and_functions():
    x, flag, w = arg(f32, 2), arg(bool), initializer(f32([1, 2]))
    hidden = op.relu(x)
    shift = spoxlite.function("Shift", domain="test")(lambda a: a - w)
    (y,) = op.if_(flag, then_branch=lambda: [hidden * hidden], else_branch=lambda: [hidden])
    model = Model({"x": x, "flag": flag}, {"y": shift(y), "z": op.neg(hidden)})
    assert sorted(node.op_type for node in model.users(hidden)) == ["If", "Mul", "Neg"]
    assert sorted(node.op_type for node in model.users(w)) == ["Shift", "Sub"]
    assert model.users(model.outputs["z"]) == []
    with pytest.raises(MissingNameError, match="not in the model"):
        model.users(op.abs(x))
    cut = model.replace(inputs={"hidden": hidden}, outputs={"z": model.outputs["z"]})
    assert cut.users(hidden) == nodes(cut)


@pytest.mark.parametrize("form", ["path", "text", "proto", "bytes"])
def test_whatever_reads_a_graph_takes_a_file(form, tmp_path):
    x, path = arg(f32, 2), tmp_path / "m.onnx"
    model = Model({"x": x}, {"y": op.neg(x)})
    model.export(path)
    forms = {"path": path, "text": str(path), "proto": onnx.load(path), "bytes": path.read_bytes()}
    source, feeds = forms[form], {"x": [1, 2]}
    assert [node.op_type for node in nodes(source)] == ["Neg"]
    assert "Neg" in str(spoxlite.summary(source)) and "Neg" in str(spoxlite.draw(source))
    assert run(source, feeds)["y"].tolist() == [-1, -2]
    assert [-1, -2] in [each.tolist() for each in spoxlite.trace(source, feeds).values()]
    assert not spoxlite.diff(source, model)
    with pytest.raises(TypeError, match="`load` makes a Model"):
        rewrite(source, lambda node: None)


def test_a_model_checks_its_runtime():
    x = arg(np.float64, 2)
    Model({"x": x}, {"y": op.sin(x)}).check_runtime()
    with pytest.raises(RunError, match="Acos"):
        Model({"x": x}, {"y": op.acos(x)}).check_runtime()


@pytest.mark.parametrize("is_on", [True, False])
def test_the_collector_is_left_as_it_was(is_on):
    x = arg(f32, 2)
    (gc.enable if is_on else gc.disable)()
    try:
        load(spoxlite.build({"x": x}, {"y": -x}))
        with pytest.raises(SpoxliteError):
            spoxlite.build({}, {"y": -x})
        assert gc.isenabled() == is_on
    finally:
        gc.enable()


def test_the_number_of_outputs_cannot_change():
    with pytest.raises(InferenceError, match="num_outputs must be 2"):
        op.split(arg(f32, 6), num_outputs=2)[0].node.replace(attributes={"num_outputs": 3})


@spoxlite.function("Both", domain="test")
def both(x):
    return leaky(x) + leaky(-x, slope=0.75)


PLACES = {
    "main": lambda work, x: work(x),
    "loop": lambda work, x: op.loop(1, None, [x], body=lambda i, go, a: [go, work(a)])[0],
    "function": lambda work, x: spoxlite.function("Outer", domain="test")(lambda a: work(a))(x),
    "map": lambda work, x: op.sequence_at(
        op.sequence_map(op.sequence_construct([x]), body=lambda a: [op.identity(work(a))])[0], 0
    ),
}


@pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)
def test_a_rule_may_give_a_call_or_make_any_node_again(place):
    def flatter(node):
        return node.replace(attributes={"slope": 0.25}) if node.op_type == "Leaky" else None

    x = arg(f32, 1)
    y = place(op.relu, x)
    called = rewrite(y, lambda node: both(*node.inputs) if node.op_type == "Relu" else None)
    again = [rewrite(each, lambda node: node.replace(inputs=node.inputs)) for each in (y, called)]
    results = [run(each, {x: [-4]}) for each in (called, rewrite(called, flatter), *again)]
    assert results == [2, 3, 0, 2]


def test_a_function_and_its_edit_are_typed_again_together():
    x, inside = arg(f32, "N"), []

    @spoxlite.function("Count", domain="test")
    def count(step):
        inside.append(op.neg(step))
        return op.loop(2, None, [inside[0]], body=lambda i, go, total: [go, total + step])[0]

    y = count(x)
    model = Model({"x": x}, {"old": y, "new": spoxlite.substitute(y, {inside[0]: inside[0] * 2})})
    assert spoxlite.substitute(model, {x: arg(f32, 1)}).run({"x": [1]}) == {"old": 1, "new": 0}
