"""An edit changes no other graph, decides nothing too early, and leaves work where it was."""

import dataclasses
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import spoxlite
import spoxlite.opset.ai.onnx.v21 as op
from spoxlite import Model, initializer, inline, load, nodes, rewrite, run, substitute
from spoxlite._authoring.var import unwrap
from spoxlite._graph.walk import walk
from spoxlite.errors import InferenceError
from tests.support import arg, op_types

f32 = np.float32


def draw(length=1):
    return op.random_uniform(shape=[length], seed=1.0)


def stacked(make, steps=4):
    return op.loop(steps, None, [], body=lambda step, onward: [onward, make()])[0]


def distinct(var, feeds=None):
    return len(np.unique(run(var, feeds)))


def fields_of(graph):
    """All but the memos, of every node."""
    found = []
    for node in walk(map(unwrap, graph), bodies=True):
        found += [getattr(node, each.name) for each in dataclasses.fields(node) if each.init]
        found += [node.origin.prefix, node.origin.region, node.origin.serial, node.source]
    return found


def test_no_edit_writes_to_a_node():
    x, inside = arg(f32, 2), []
    before, noise = op.relu(op.const(f32([1, 2]))), draw(2)
    halve = spoxlite.function("Halve", domain="test")(lambda a: a / before)

    def body(step, onward, total):
        inside.extend([op.neg(before), draw(3)])
        return [onward, halve(total) + inside[-2]]

    (y,) = op.loop(3, None, [x], body=body)
    model, everything = Model({"x": x}, {"y": y}), [y, noise, *inside]
    fields, data = fields_of(everything), model.build().SerializeToString()
    for old in (x, before, inside[-2], y):
        substitute(model, {old: noise}).build()
    with pytest.raises(InferenceError):
        substitute(model, {before: inside[-1]})
    rewrite(model, lambda node: noise if node.op_type == "Neg" else node.replace()).build()
    stacked(lambda: model(noise)["y"])
    model.replace(inputs={"x": x, "before": before}).build()
    assert fields_of(everything) == fields
    assert model.build().SerializeToString() == data


def test_one_draw_replaces_values_on_both_sides_of_a_loop():
    before, inside, noise = op.abs(op.const(f32([1]))), [], draw()
    y = stacked(lambda: inside.append(op.neg(before)) or inside[-1])
    each_step, once = substitute(y, {inside[-1]: noise}), substitute(y, {before: noise})
    assert (distinct(each_step), distinct(once)) == (4, 1)
    assert distinct(rewrite(y, lambda node: noise if node.op_type == "Abs" else None)) == 1
    assert distinct(rewrite(y, lambda node: noise if node.op_type == "Neg" else None)) == 4


def test_a_draw_that_replaces_what_a_function_closes_over_is_drawn_once():
    x, factor = arg(f32, 1), op.const(f32([2]))
    scale = spoxlite.function("Scale", domain="test")(lambda a: a * factor)
    y = substitute(scale(x) - scale(op.identity(x)), {factor: op.random_uniform(shape=[1])})
    assert run(y, {x: [1]}) == 0


def test_a_loop_and_its_edit_each_draw_at_every_step():
    shift = op.const(f32([0]))
    old = stacked(lambda: draw() + shift)
    results = run([old, substitute(old, {shift: f32([10])})])
    assert [len(np.unique(each)) for each in results] == [4, 4]


def test_what_another_thread_makes_for_a_body_is_in_the_loop():
    before = draw()
    with ThreadPoolExecutor(1) as pool:
        assert distinct(stacked(lambda: pool.submit(draw).result())) == 4
        assert distinct(stacked(lambda: pool.submit(op.neg, before).result())) == 1


def test_regions_pass_through_a_pickle():
    before = draw()
    once, each_step = pickle.loads(pickle.dumps([stacked(lambda: -before), stacked(draw)]))
    assert (distinct(once), distinct(each_step)) == (1, 4)


def doubling(x):
    """The first step adds 1, and the second 100."""

    def body(step, onward, rows):
        is_short = op.shape(rows)[0] < 2
        (new,) = op.if_(is_short, then_branch=lambda: [rows + 1], else_branch=lambda: [rows + 100])
        return [onward, op.concat([new, new], axis=0)]

    return op.loop(2, None, [x], body=body)[0]


@pytest.mark.parametrize(
    "way",
    [
        lambda model, one: model(one)["y"],
        lambda model, one: inline(model.build())(one)["y"],
        lambda model, one: substitute(model.outputs["y"], {model.inputs["x"]: one}),
    ],
)
@pytest.mark.parametrize("is_loaded", [False, True])
def test_the_first_step_of_a_loop_decides_no_branch(way, is_loaded):
    x, one = arg(f32, None), arg(f32, 1)
    model = Model({"x": x}, {"y": doubling(x)})
    y = way(load(model.build()) if is_loaded else model, one)
    assert run(y, {one: [0]}).tolist() == [101] * 4


def test_a_rule_that_widens_a_carried_value_takes_a_decision_back():
    def program(x, limit, grow):
        def body(step, onward, rows):
            is_short = op.shape(rows)[0] < limit
            (new,) = op.if_(
                is_short, then_branch=lambda: [rows + 1], else_branch=lambda: [rows + 9]
            )
            return [onward, grow(new)]

        return op.loop(3, None, [x], body=body)[0]

    def twice(rows):
        return op.concat([rows, rows], axis=0)

    def rule(node):
        if node.op_type == "Initializer":
            return np.int64(2)
        return twice(node.inputs[0]) if node.op_type == "Relu" else None

    x = arg(f32, 1)
    edited = rewrite(program(x, initializer(np.int64(0)), op.relu), rule)
    assert run(edited, {x: [0]}).tolist() == run(program(x, 2, twice), {x: [0]}).tolist()


def test_a_rule_sees_only_the_settled_type_of_a_carried_value():
    x, seen = arg(f32, None), []
    model = substitute(Model({"x": x}, {"y": doubling(x)}), {x: op.abs(arg(f32, None))})

    def rule(node):
        if node.op_type == "Shape":
            seen.append(node.inputs[0].shape)
        return op.const(f32([0])) if node.op_type == "Abs" else None

    assert run(rewrite(model.outputs["y"], rule)).tolist() == [101] * 4
    assert seen == [(None,)]


def test_what_lies_behind_a_cut_decides_and_refuses_nothing():
    x, shape = arg(f32, 6), op.const([2, 3])
    level, limit = initializer(np.int64(1)), initializer(np.int64(0))
    rows = op.reshape(x, shape)
    (y,) = op.if_(level > limit, then_branch=lambda: [rows + 1], else_branch=lambda: [rows - 1])
    model = Model({"x": x, "level": level, "shape": shape}, {"y": y})
    edited = substitute(model, {limit: np.int64(5), x: arg(f32, 8)})
    for fed, expected in ((9, 1), (2, -1)):
        result = edited.run({"x": np.zeros(8), "level": fed, "shape": [4, 2]})["y"]
        assert np.array_equal(result, np.full((4, 2), expected))


def test_a_rule_sees_the_nodes_of_a_cut_model():
    hidden = op.relu(arg(f32, 2))
    model = Model({"hidden": hidden}, {"y": op.neg(hidden)})
    (target,) = nodes(model)
    for operand in (hidden, target.inputs[0]):
        new = rewrite(model, lambda node, a=operand: op.abs(a) if node is target else None)
        assert op_types(new.build().graph) == ["Abs"] and list(new.inputs) == ["hidden"]


def test_a_misfit_in_a_dropped_branch_is_no_error():
    x, flag = arg(f32, 6), initializer(np.bool_(True))
    branches = {"then_branch": lambda: [op.reshape(x, [6])], "else_branch": lambda: [x]}
    (y,) = op.if_(flag, **branches)
    assert substitute(y, {x: arg(f32, 4), flag: np.bool_(False)}).shape == (4,)


def same_type(var):
    return var.type


def test_a_pickled_custom_operator_keeps_its_type_rule():
    x = arg(f32, 2)
    y = spoxlite.custom_op("Same", domain="test", output_types=same_type)(x)
    model = pickle.loads(pickle.dumps(Model({"x": x}, {"y": y})))
    wide = substitute(model, {model.inputs["x"]: arg(np.float64, 5)})
    assert wide.outputs["y"].type == spoxlite.Tensor(np.float64, (5,))
