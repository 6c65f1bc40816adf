import numpy as np
import onnx
import pytest

import spoxlite
import spoxlite.opset.ai.onnx.ml.v3 as ml
import spoxlite.opset.ai.onnx.v21 as op
from spoxlite import Model, Tensor, argument, initializer, load, lookup, named, substitute
from spoxlite.errors import BuildError, SpoxliteError
from tests.support import arg, assert_same, build, nodes_of, op_types, run_model

f32 = np.float32


def made_names(model):
    return {name for node in nodes_of(model.graph) for name in node.output}


def test_a_name_takes_no_node_and_changes_no_other_graph():
    x = arg(f32, 2)
    hidden = op.relu(x)
    with spoxlite.scope("layer"):
        y = -named(hidden, "hidden") + hidden * named(initializer(f32([1, 2])), "w")
    model = build({"x": x}, {"y": y})
    assert op_types(model.graph) == ["Relu", "Neg", "Mul", "Add"]
    assert (model.graph.node[0].output, model.graph.initializer[0].name) == (["hidden"], "w")
    assert "hidden" not in made_names(build({"x": x}, {"y": -hidden}))


@pytest.mark.parametrize("opset", [None, 13])
def test_every_name_survives_export_and_load(opset):
    x = arg(f32, 2)
    hidden, big = op.gelu(named(x, "alias")), np.ones(999, f32)
    total = op.reduce_sum(named(op.const(big), "one") + named(initializer(big), "other") + big)
    y = named(named(hidden, "a") + named(hidden, "b") + total, "sum")
    model = Model({"x": x}, {"y": y, "also": named(-x, "also")}, opset=opset)
    names = {"alias", "a", "b", "one", "other", "sum", "y", "also"}
    loaded = load(build(model.inputs, model.outputs, opset=opset))
    assert names <= set(loaded.values) == set(model.values)
    assert_same(loaded.run({"x": [0, 0]})["y"], f32([2997, 2997]))


def test_names_in_subgraphs_and_functions():
    x = arg(f32)
    outer = named(op.relu(f32(1)), "outer")
    shifted = spoxlite.function("F", domain="test")(lambda a: named(named(a, "in") + outer, "out"))
    (y,) = op.loop(
        2, v_initial=[x], body=lambda i, go, v: [go, named(shifted(named(v, "v")), "next")]
    )
    model = build({"x": x}, {"y": shifted(y)})
    assert {"outer", "next"} <= made_names(model)
    assert run_model(model, x=f32(1))[0] == 4
    call = Model({"x": x}, {"y": y})
    assert run_model(build({"x": x}, call(call(x)["y"])), x=f32(1))[0] == 5


def test_two_values_with_one_name_are_refused():
    x = arg(f32)
    for y in (named(-x, "a") + named(abs(x), "a"), -named(-x, "x"), -named(-x, "y")):
        with pytest.raises(BuildError, match=r"is given to two values, from .*test_names"):
            build({"x": x}, {"y": y})


@pytest.mark.parametrize("is_output", [False, True])
def test_a_table_is_replaced_month_after_month(is_output, tmp_path):
    city, path = arg(str, "N"), tmp_path / "m.onnx"
    rate = named(lookup(city, {"Oslo": 1.0}, default=0), "rate")
    spoxlite.export({"city": city}, {"y": rate if is_output else rate * 1}, path)
    for month, layout in ((2.0, "hashed"), (3.0, "encoder")):
        model = load(path)
        new = lookup(
            model.inputs["city"], spoxlite.Table({"Oslo": month}, layout=layout), default=0
        )
        substitute(model, {model.values["rate"]: new}).export(path, opset=None)
        assert load(path).run({"city": ["Oslo"]})["y"].tolist() == [month]


def test_a_name_stays_with_an_old_value_that_is_still_needed():
    x = arg(f32)
    hidden = named(-x, "hidden")
    model = Model({"x": x}, {"y": abs(hidden)})
    for each in (model, load(model.build())):
        old = each.values["hidden"]
        assert substitute(each, {old: old * 2}).values["hidden"].node.op_type == "Neg"
        assert substitute(each, {old: each.inputs["x"] * 2}).values["hidden"].node.op_type == "Mul"


def test_an_argument_with_a_default_is_optional(tmp_path):
    x, scale = arg(f32), argument(Tensor(f32, ("N",)), default=np.arange(999))
    y = x * scale
    assert scale.value is None and y.shape == ("N",)
    model = Model({"x": x, "scale": scale}, {"y": y})
    model.export(tmp_path / "m.onnx", external_data=True)
    onnx.checker.check_model(tmp_path / "m.onnx", full_check=True)
    assert run_model(tmp_path / "m.onnx", x=f32(2))[0][-1] == 1996
    for each in (model, load(tmp_path / "m.onnx")):
        assert each.run({"x": 2})["y"][-1] == spoxlite.run(each(f32(2))["y"])[-1] == 1996
        assert each.run({"x": 2, "scale": [4]})["y"].tolist() == [8]
        swapped = substitute(each, {each.weights["scale"]: [5]})
        assert list(swapped.inputs) == ["x", "scale"] and swapped.run({"x": 2})["y"] == [10]
    assert (
        spoxlite.run(y, {x: 1})[-1] == run_model(build({"x": x}, {"y": y}), x=f32(1))[0][-1] == 998
    )


@pytest.mark.parametrize(
    ("typ", "default", "words"),
    [
        (Tensor(f32, (2,)), [1], r"shape \(1,\)"),
        (Tensor(np.int8, ()), 0.5, "0.5"),
        (spoxlite.Sequence(Tensor(f32)), [1], "only a tensor"),
    ],
)
def test_a_bad_default_is_refused(typ, default, words):
    with pytest.raises(SpoxliteError, match=words):
        argument(typ, default=default)


def test_value_info_has_every_type_and_the_producer_is_the_users(tmp_path):
    x = arg(f32, "N", 4)
    (y,) = op.loop(2, v_initial=[op.relu(x)], body=lambda i, go, v: [go, op.neg(-v)])
    options = {"value_info": True, "producer": ("me", "2"), "model_version": 5}
    model = build({"x": x}, {"y": y * 2}, **options)
    spoxlite.export({"x": x}, {"y": y * 2}, tmp_path / "m.onnx", **options)
    assert (tmp_path / "m.onnx").read_bytes() == model.SerializeToString()
    assert (model.producer_name, model.producer_version, model.model_version) == ("me", "2", 5)
    (loop,) = (node for node in model.graph.node if node.op_type == "Loop")
    for graph in (model.graph, loop.attribute[0].g):
        declared = {info.name: info.type for info in [*graph.value_info, *graph.output]}
        assert declared.keys() == {name for node in graph.node for name in node.output}
        negated = [n.output[0] for n in graph.node if n.op_type in ("Relu", "Neg")]
        assert all(declared[name] == model.graph.input[0].type for name in negated)


@pytest.mark.parametrize("shape", [("N", 2), (1, 2)])
@pytest.mark.parametrize(
    "then", [lambda v: v, op.identity, lambda v: named(named(v, "a"), "b") * 1]
)
def test_value_info_does_not_cost_the_normalizer_its_signs(shape, then):
    x = arg(f32, *shape)
    model = Model({"x": x}, {"y": -then(ml.normalizer(x + 1, norm="L2"))}, value_info=True)
    for built in (model.build(), load(model.build()).build(value_info=True)):
        assert_same(run_model(built, x=f32([[-4, 3]]))[0], f32([[0.6, -0.8]]))
