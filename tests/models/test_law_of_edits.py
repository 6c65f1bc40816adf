"""An edit gives what the program gives when it is written with the change."""

import itertools
import pickle
import random
from collections import Counter

import numpy as np
import pytest

import spoxlite
import spoxlite.opset.ai.onnx.v21 as op
from spoxlite import Model, diff, initializer, load, nodes, rewrite, run, substitute
from spoxlite.errors import SpoxliteError
from tests.models.programs import drawn, noise, number_of, written
from tests.support import arg, assert_enough, assert_same, nodes_of, session

f32 = np.float32
DATA = f32([0.7, -1.6, 2.2, 0.4, -3.1])

CHANGES = {
    "scale": lambda v: v * 2 + 1,
    "grow": lambda v: op.concat([v[:4], v[:2]], axis=0),
    "constant": lambda v: op.const(f32([1.5, -0.25])),
    "draw": lambda v: noise(99),
    "noisy": lambda v: v + noise(99),
    "loop": lambda v: op.loop(2, None, [v], body=lambda i, go, a: [go, a + noise(98)])[0],
    "skip": lambda v: v.node.inputs[0],
}
FORMS = {
    "as written": lambda model: model,
    "loaded": lambda model: load(model.build()),
    "pickled": lambda model: pickle.loads(pickle.dumps(model)),
}


def by_substitute(model, number, change):
    old = [node.outputs[0] for node in nodes(model) if number_of(node) == number]
    return substitute(model, {var: change(var) for var in old})


def by_rewrite(model, number, change):
    return rewrite(model, lambda n: change(n.outputs[0]) if number_of(n) == number else None)


def by_call(model, x):
    return Model({"x": x}, model(x))


def by_new_input(model, x):
    return substitute(model, {model.inputs["x"]: x})


def result(model, length):
    return session(model.build(), optimize=False).run(None, {"x": DATA[:length]})[0]


def compare(seed, seen):
    steps, numbers = drawn(seed)
    rng = random.Random(seed)
    # A constant as the input is a cut, behind which everything is known.
    x = rng.choice([arg(f32, 3), arg(f32, "N"), arg(f32, None), op.const(f32([9, 9, 9]))])
    original = Model({"x": x}, {"y": written(steps, [x])})
    form, kind = rng.choice(list(FORMS)), rng.choice(list(CHANGES))
    model, change = FORMS[form](original), CHANGES[kind]
    number = rng.choice([each for each in map(number_of, nodes(model)) if each in numbers])
    edit, attach = rng.choice([by_substitute, by_rewrite]), rng.choice([by_call, by_new_input])
    # A call must fit the input, and an edit need not.
    is_fixed = attach is by_call and x.shape == (3,)
    length = 3 if is_fixed else rng.choice([1, 5])
    new_x = arg(f32, rng.choice([length, "M"]))

    before = [each.build().SerializeToString() for each in (original, model)]
    edited = edit(model, number, change)
    final = attach(edited, new_x)
    y = written(steps, [new_x], lambda each, v: change(v) if each == number else v)
    expected = result(Model({"x": new_x}, {"y": y}), length)
    assert_same(result(final, length), expected, rtol=1e-6)
    shape = final.outputs["y"].shape
    assert shape == expected.shape or not isinstance(shape[0], int)
    assert before == [each.build().SerializeToString() for each in (original, model)]

    assert diff(model, edited)
    for each in (original, final):
        assert not diff(each, each.build())
    seen.update([form, kind, edit.__name__, attach.__name__])
    seen.update({node.op_type for node in nodes_of(original.build().graph)})
    seen["function"] += bool(original.build().functions)


@pytest.mark.parametrize(
    "seeds", [range(40), pytest.param(range(40, 600), marks=pytest.mark.large)]
)
def test_an_edited_program_is_the_program_written_with_the_change(seeds):
    seen = Counter()
    for seed in seeds:
        try:
            compare(seed, seen)
        except BaseException as error:
            error.add_note(f"seed {seed}")
            raise
    kinds = [*CHANGES, *FORMS, "If", "Loop", "Scan", "function", "RandomUniform", "LabelEncoder"]
    assert_enough(seen, **dict.fromkeys(kinds, 2))


DTYPES = [bool, np.uint8, np.int32, np.int64, np.uint64, np.float16, f32, np.float64, str]
TABLE = {1: 10, 2: 20, 3: 30}
EXPRESSIONS = {
    "add": lambda x: x + 1,
    "self": lambda x: x + x,
    "array": lambda x: x * np.int16([1, 2, 3]),
    "list": lambda x: [1.5, 2, 3] - x,
    "divide": lambda x: x / 2,
    "floor": lambda x: x // 2,
    "remainder": lambda x: x % 3,
    "power": lambda x: x**2,
    "negate": lambda x: -x,
    "absolute": abs,
    "invert": lambda x: ~x,
    "less": lambda x: x < 300,
    "equal": lambda x: (x == 1) & True,
    "row": lambda x: x[1],
    "rows": lambda x: x[[1, 0]],
    "apart": lambda x: x[None, ..., [2, 0]],
    "mask": lambda x: x[op.equal(x, x)],
    "lookup": lambda x: spoxlite.lookup(x, TABLE, default=0),
    "hashed": lambda x: spoxlite.lookup(x, spoxlite.Table(TABLE, layout="hashed"), default=0),
    "contains": lambda x: spoxlite.Table(TABLE).contains(x),
    "searchsorted": lambda x: spoxlite.searchsorted([1, 2, 3], x),
    "interp": lambda x: spoxlite.interp(x, [0, 4], [0, 8]),
}


def exported(x, y):
    return Model({"x": x}, {"y": y})


@pytest.mark.parametrize("expression", EXPRESSIONS.values(), ids=EXPRESSIONS)
def test_nodes_that_were_chosen_by_a_type_are_chosen_again(expression):
    seen, results = Counter(), {}
    for dtype, shape in itertools.product(DTYPES, [(3,), (2, 3)]):
        x = arg(dtype, *shape)
        try:
            results[x] = expression(x)
        except SpoxliteError:
            results[x] = None
    rng = random.Random(0)
    pairs = [(a, b) for a, b in itertools.permutations(results, 2) if results[a] is not None]
    for old, new in rng.sample(pairs, 60):
        if results[new] is None:
            with pytest.raises(SpoxliteError, match="does not fit any more"):
                substitute(results[old], {old: new})
            continue
        edited = exported(new, substitute(results[old], {old: new}))
        assert not diff(edited, exported(new, results[new])), (old, new)
        seen["edits"] += 1
    assert_enough(seen, edits=20)


def test_known_integers_are_no_longer_relied_on_once_they_change():
    x, data = arg(np.int64, 3), np.array([7, -7, 2])
    for make in (lambda k: x // k, lambda k: op.shape(x)[0] // k + x, lambda k: x % k):
        k = initializer(np.int64(2))
        model = Model({"x": x, "k": k}, {"y": make(k)})
        for new in (-2, -1, 0):
            expected = run(make(op.const(new)), {x: data})
            assert_same(run(substitute(make(k), {k: np.int64(new)}), {x: data}), expected)
            assert_same(model.run({"x": data, "k": new})["y"], expected)
    assert_same(Model({"x": x, "k": k}, {"y": x**k}).run({"x": data, "k": 3})["y"], data**3)


def test_an_expression_is_remembered_through_edits_calls_and_pickles():
    x, numbers, ints = arg(np.int64, 3), [1, 2, 3], np.int64([1, 2, 3])
    model = exported(x, (x // numbers + ints)[ints - 1])
    numbers[0] = ints[0] = 100
    model = pickle.loads(pickle.dumps(by_call(by_new_input(model, arg(np.int64, "N")), x)))
    result = by_new_input(model, arg(np.float64, 3)).run({"x": [1.5, 4.5, -0.5]})["y"]
    assert_same(result, np.array([1.5, 4.5, -0.5]) // [1, 2, 3] + [1, 2, 3])


def test_an_edit_inside_an_expression_is_kept():
    x, wide = arg(f32, 2), arg(f32, 2, 2)
    y = x * 2
    edited = substitute(substitute(y, {y.node.inputs[1]: f32(5)}), {x: wide})
    assert run(edited, {wide: np.ones((2, 2))}).tolist() == [[5, 5], [5, 5]]


def test_keys_that_were_rounded_are_not_widened():
    x = arg(f32, 1)
    with pytest.raises(SpoxliteError, match="rounded to float32"):
        substitute(spoxlite.lookup(x, {0.1: 1.0}, default=0.0), {x: arg(np.float64, 1)})


def test_the_columns_of_a_lookup_share_their_new_search():
    table = spoxlite.Table.from_frame({"k": [1, 2], "a": [3, 4], "b": [5, 6]}, key="k")
    x, floats = arg(np.int32, 2), arg(np.float64, 2)
    edited = substitute(spoxlite.lookup(x, table, default={"a": x, "b": 0}), {x: arg(np.int16, 2)})
    assert [node.op_type for node in nodes(edited)].count("LabelEncoder") == 1
    edited = substitute(spoxlite.lookup(x, table, default=0), {x: floats})
    assert_same(run(edited, {floats: [1.5, 2]})["b"], np.array([0, 6]))


@pytest.mark.parametrize(
    "shaped",
    [
        lambda x, k: x[x > k],
        lambda x, k: op.non_zero(op.relu(x - k))[0].astype(f32),
        lambda x, k: op.unique(op.max([x, k + 1]))[0],
        lambda x, k: x[: op.reduce_sum((x > k).astype(np.int64), keepdims=0)],
        lambda x, k: spoxlite.function("Above", domain="test")(lambda a: a[a > k])(x),
    ],
)
def test_an_assumption_goes_when_other_data_may_falsify_it(shaped):
    x, k, w, feeds = arg(f32, 3), initializer(f32(0)), initializer(f32(1)), {"x": [-1, 1, 2]}
    model = exported(x, spoxlite.assume(shaped(x, k) * w, spoxlite.Tensor(f32, (2,))))
    assert model.run(feeds)["y"].shape == (2,)
    edited = substitute(model, {k: f32(-9)})
    assert (edited.outputs["y"].shape, edited.run(feeds)["y"].shape) == ((None,), (3,))
    assert substitute(model, {w: f32(5)}).outputs["y"].shape == (2,)
    assert by_new_input(model, arg(f32, 3)).outputs["y"].shape == (2,)
