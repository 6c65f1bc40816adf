"""What surrounds the numbers: names, nodes, methods, advice, edits and the manual."""

import inspect
import math
import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.special

import spoxlite
import spoxlite.opset.ai.onnx.v21 as op
from benchmarks.features import FEATURES
from spoxlite import Model, Tensor, Var
from spoxlite._arrays import advice
from spoxlite._arrays.methods import ArrayMethods
from spoxlite.errors import SpoxliteError
from tests.arrays.draws import NAMES
from tests.support import arg, assert_same, build, evaluate, needs_recent, op_types

pytestmark = needs_recent("older kernels are less exact, and some fail on an empty tensor")

MANUAL = (Path(__file__).parents[2] / "docs/numpy.md").read_text("utf-8")
ROWS = np.array([[0.5, -2, 3], [4, 0, 1.5], [-1, 7, 2], [9, 9, -3]])


def agrees(function, array=ROWS, dims=("N", 3)):
    x = arg(array.dtype, *dims)
    assert_same(evaluate(function(x), {x: array}), function(array), rtol=1e-12, atol=0)


def test_the_manual_lists_the_table():
    table = MANUAL.split("## What works")[1].split("\n\n")[1]
    listed = re.findall(r"`([\w.]+)`", table)
    assert sorted(listed) == sorted([*NAMES, "shape", "size", "ndim"])


def test_each_ufunc_on_real_numbers_has_a_recipe():
    ufuncs = {each.__name__ for each in vars(np).values() if isinstance(each, np.ufunc)}
    assert ufuncs - set(NAMES) == {"isnat"}


@pytest.mark.parametrize("name", FEATURES)
@pytest.mark.parametrize("count", [0, 1, 50])
def test_a_feature_keeps_its_batch_and_its_numbers(name, count):
    x, rows = arg(float, "N", 8), np.random.default_rng(0).normal(0, 10, (count, 8))
    y = FEATURES[name](x)
    assert y.shape == ("N", *FEATURES[name](rows).shape[1:])
    assert_same(evaluate(y, {x: rows}), FEATURES[name](rows), rtol=1e-11, atol=1e-14)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.roll(x, 1, axis=0),
        lambda x: np.sort(x, axis=0),
        lambda x: np.argsort(x, axis=0),
        lambda x: np.cumprod(x, axis=0),
        lambda x: np.flip(x),
        lambda x: np.tile(x, 2),
        lambda x: np.repeat(x, 2, axis=1),
        lambda x: np.repeat(x, [1, 0, 2], axis=1),
        lambda x: np.pad(x, ((0, 0), (1, 2)), "edge"),
        lambda x: np.pad(x, ((0, 0), (1, 2))),
        lambda x: np.quantile(x, [0.1, 0.9], axis=1).T,
        lambda x: np.einsum("ni,nj->nij", x, x).reshape(x.shape[0], -1),
        lambda x: np.tensordot(x, ROWS, (1, 1)),
        lambda x: np.searchsorted(x[0] * 0, x),
        lambda x: np.interp(x, abs(x[0]).cumsum(), x[1]),
        lambda x: np.isin(x, x[0]),
        lambda x: np.take_along_axis(x, x.argmax(1, keepdims=True), 1),
        lambda x: x.astype(int).prod(axis=1),
        lambda x: x.astype(int).sum(axis=1),
        lambda x: np.gcd(x.astype(int), 6),
        lambda x: np.split(x, 3, axis=1)[1],
        lambda x: np.ones(x.shape, like=x) + np.arange(x.shape[0], like=x)[:, None],
        lambda x: np.broadcast_to(x[:, :1], x.shape),
        lambda x: np.average(x, 1, [1, 2, 3]),
        lambda x: x[..., None].mean(axis=(1, 2)),
        lambda x: np.median(x[..., None], axis=(1, 2)),
    ],
)
def test_dimension_names_survive(function):
    assert function(arg(float, "N", 3)).shape == ("N", *function(ROWS).shape[1:])
    agrees(function)


@pytest.mark.parametrize(
    ("dtype", "function", "operators"),
    [
        ("f4", np.arcsin, ["Asin"]),
        ("f4", lambda x: np.clip(x, 0, 1), ["Clip"]),
        ("f8", lambda x: x.sum(axis=1), ["ReduceSum"]),
        ("f8", lambda x: x.mean(axis=1), ["ReduceMean"]),
        ("f8", lambda x: np.where(x > 0, x, 0), ["Greater", "Where"]),
        ("f8", lambda x: np.linalg.norm(x, axis=1), ["ReduceL2"]),
        ("f8", lambda x: np.einsum("ij,jk", x, ROWS.T), ["MatMul"]),
        ("i4", lambda x: x.max(axis=1), ["ReduceMax"]),
        ("i4", lambda x: np.nanmin(x, axis=1), ["ReduceMin"]),
        ("i4", lambda x: x.argmax(axis=1), ["ArgMax"]),
        ("i4", lambda x: np.maximum(x, 0), ["Max"]),
        ("i2", lambda x: np.maximum(x, 0), ["Cast", "Cast", "Max", "Cast"]),
    ],
)
def test_there_is_no_bridge_or_guard_that_the_dtype_does_not_need(dtype, function, operators):
    x = arg(dtype, "N", 3)
    assert op_types(build({"x": x}, {"y": function(x)}).graph) == operators


def test_whole_results_are_whole():
    for dtype in ("f4", "f8"):
        for function, numbers in [
            (np.log10, 10.0 ** np.arange(-9, 11)),
            (np.log2, 2.0 ** np.arange(-99, 99)),
            (np.cbrt, np.arange(-99.0, 99) ** 3),
        ]:
            x, array = arg(dtype, "N"), numbers.astype(dtype)
            assert (evaluate(function(x), {x: array}) == function(numbers).round()).all()


def test_constants_that_the_optimizer_takes_for_0_or_1_are_kept():
    near = 1 + 1e-9
    agrees(lambda x: np.stack([x * near, x / near, x * 0 + 1e-300, x * 0 - 1e-60]))
    x = arg(float, "N", 3)
    assert (evaluate(x * spoxlite.initializer(near), {x: ROWS}) == ROWS * near).all()


def normalized(x, exponent):
    deviations = x.mean(1, keepdims=True) - x
    spread = np.sqrt((deviations**exponent).mean(1, keepdims=True) + 1e-5)
    return deviations / spread * np.ones(3, "f4") + np.zeros(3, "f4")


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.T @ x[:, 0],
        lambda x: np.dot(np.exp(x.T / 9), x[:, 0]),
        lambda x: x[0] @ x.T,
        lambda x: np.stack([x, -x]).transpose(0, 2, 1) @ x[:, 1],
        lambda x: np.stack([x, -x]).transpose(1, 0, 2) @ x[0],
        lambda x: (x.T @ x) * 0.1 + (x.T / 3) @ x,
        lambda x: normalized(x, 2),
        lambda x: normalized(x, 4),
        lambda x: normalized(x, 2) * np.ones(3),
        lambda x: (x * 2**34 + 2**20).astype(np.int64).astype(np.int16),
        lambda x: (x / 7).astype(np.float16).astype(np.float64),
        lambda x: np.ones((1, 1)) / (x[:, 0] + 3) * x[:, 1],
        lambda x: np.average(x[:, :1], 1, [1 + 1e-9]),
    ],
)
def test_onnxruntimes_optimizer_changes_no_result(function, dtype):
    x, array = arg(dtype, "N", 3), ROWS.astype(dtype)
    rtol = 1e-5 if dtype == "f4" else 1e-13
    assert_same(evaluate(function(x), {x: array}), function(array), rtol, atol=0)


def test_a_length_widens_no_float32():
    def scaled(x):
        rows = np.shape(x)[0]
        return x / x.size + np.maximum(x, rows) * (1 / (rows - 1)) + np.float32(2) * rows

    x, array = arg("f4", "N", 3), ROWS.astype("f4")
    assert_same(evaluate(scaled(x), {x: array}), scaled(array))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.median(x, 0),
        lambda x: np.percentile(x, 30, 1),
        lambda x: np.sort(np.roll(x, 1, 0), 0),
        lambda x: np.cumprod(x, 1) + x.var(ddof=1) + x.astype(int).sum(),
        lambda x: np.pad(x, 2, "wrap"),
    ],
)
def test_a_file_holds_no_length_that_the_user_did_not_write(function):
    x, wider = arg(float, 1, 2), arg(float, "N", 3)
    model = spoxlite.load(build({"x": x}, {"y": function(x)}))
    resized = spoxlite.substitute(model, {model.inputs["x"]: wider})
    assert_same(resized.run({"x": ROWS})["y"], function(ROWS))


def test_a_spread_far_from_zero_is_stable():
    agrees(lambda x: np.stack([x.var(axis=1), np.nanstd(x, axis=1, ddof=1)]), ROWS * 3 + 1e9)


def test_a_function_takes_data_as_users_hold_it():
    agrees(lambda x: np.isin(x, pd.Index([9, 4])) | np.isin(x, range(2)))
    agrees(lambda x: np.interp(x, pd.Series([0, 5], index=[7, 3]), (1, 2)))
    agrees(lambda x: np.maximum(x, [x[0, 0], 1, 2]) + np.clip(x, [0, 1, 2], None))
    agrees(lambda x: np.poly1d([1, 2])(x) + scipy.special.expit(x))
    agrees(lambda x: np.sum(x, axis=np.int64(1), out=None, where=True))


METHODS = {
    "clip": (0, 2),
    "dot": (ROWS.T,),
    "repeat": (2,),
    "reshape": (3, -1),
    "swapaxes": (0, 1),
    "take": ([2, 0], 1),
    "transpose": (1, 0),
}


@pytest.mark.parametrize("name", [name for name in vars(ArrayMethods) if name[0] != "_"])
def test_a_method_is_the_arrays(name):
    assert inspect.getdoc(getattr(Var, name))
    if name == "searchsorted":
        agrees(lambda x: np.sort(x[0]).searchsorted(x, side="right"))
    else:
        agrees(lambda x: first(getattr(x, name)(*METHODS.get(name, ()))))


def first(result):
    return result[0] if isinstance(result, tuple | list) else result


def test_shape_size_and_ndim_give_a_var_for_what_is_not_fixed():
    x = arg(float, "N", None, 3)
    rows, columns, depth = np.shape(x)
    assert (depth, np.ndim(x), np.size(x, 2), np.size(arg(int, 2, 3))) == (3, 3, 3, 6)
    found = evaluate([rows, columns * 2, x.size, np.size(x, 1)], {x: np.zeros((2, 5, 3))})
    assert [each.item() for each in found] == [2, 10, 30, 5]
    # Programs that took it for the dimensions still can.
    assert np.shape(x) == ("N", None, 3) == x.shape and Tensor(float, np.shape(x)) == x.type
    assert np.shape(x) == np.shape(-x) != np.shape(x.swapaxes(0, 1))


def test_functions_that_need_no_data_work():
    x = arg("f4", 2, 2)
    assert np.result_type(x, 1.0) == np.float32 and np.can_cast(x, "f8") and np.isrealobj(x)
    assert np.triu_indices_from(x)[0].tolist() == [0, 0, 1]


def test_an_augmented_assignment_rebinds():
    x = y = arg(float, "N", 3)
    y += 1
    assert_same(evaluate([x, y], {x: ROWS}), [ROWS, ROWS + 1])


def assigned(x):
    x[0] = 1


def added_in_place(x):
    total = np.zeros(3)
    total += x[0]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (np.asarray, "Leave out np.asarray"),
        (lambda x: np.array([x, x]), "np.stack"),
        (lambda x: ROWS[x.astype(int)], "spoxlite.initializer"),
        (lambda x: np.take(ROWS, x.astype(int)), "spoxlite.initializer"),
        (len, r"np.shape\(x\)\[0\]"),
        (assigned, "np.where"),
        (added_in_place, "use the result"),
        (lambda x: x.sort(), "np.sort"),
        (lambda x: math.sqrt(x[0, 0]), "np.sqrt"),
        (lambda x: np.ones(np.shape(x)), "like=x"),
        (lambda x: x.sum() / x.shape[0], "np.shape"),
        (lambda x: x[1:].reshape(x.shape[0], -1), "np.shape"),
        (lambda x: x.reshape(x[1:].shape), "np.shape"),
        (lambda x: np.exp(x, out=ROWS), "use the result"),
        (lambda x: np.exp(x, ROWS), "use the result"),
        (lambda x: np.sum(x, 0, None, ROWS[0]), "by keyword"),
        (lambda x: x.mean(where=x > 0), "np.where"),
        (lambda x: np.exp(x, where=ROWS > 0), "np.where"),
        (lambda x: x.T.reshape(-1, order="A"), "no layout"),
        (lambda x: np.ravel(x.T, "K"), "no layout"),
        (lambda x: np.full_like(x, x.shape[0]), "np.shape"),
        (lambda x: np.arange(np.shape(x)[0]), "like=x"),
        (lambda x: np.divide(1, x, out=x, where=x != 0), "np.where"),
        (list, "Index it"),
        (lambda x: np.nan_to_num(x, copy=False), "use the result"),
        (lambda x: np.quantile(x, 0.5, method="hazen"), "linear"),
        (lambda x: np.quantile(x, 2), "range"),
        (lambda x: np.pad(x, 1, "mean"), "edge"),
        (lambda x: np.pad(x, 1, "reflect", reflect_type="odd"), "reflect_type"),
        (lambda x: np.unique(x, axis=0), "op.unique"),
        (lambda x: np.linalg.norm(x, 2), "ord=2"),
        (lambda x: np.sum(x, axis=2), "out of bounds"),
        (lambda x: np.sum(x, axis=x.argmax()), "must be an int"),
        (lambda x: np.searchsorted([2, 1], x), "sorted"),
        (lambda x: np.isin(x, {1, 2}), "Give a list"),
        (lambda x: np.array_equal(x, x), r"\(x == y\).all"),
        (np.linalg.inv, "docs/numpy.md"),
        (scipy.special.gamma, "docs/numpy.md"),
        (np.subtract.reduce, "op.scan"),
        (lambda x: np.add.reduceat(x, [0]), "takes no Var"),
    ],
)
def test_what_is_not_supported_says_what_to_write(call, words):
    with pytest.raises(SpoxliteError, match=words):
        call(arg(float, "N", 3))


def pieces_of_advice():
    texts = [
        text for name, text in vars(advice).items() if name.isupper() and isinstance(text, str)
    ]
    quoted = re.findall("`(.+?)`", " ".join([*texts, *advice.IN_PLACE_OF_ARGUMENT.values()]))
    return [*advice.INSTEAD.values(), *(code.removeprefix("y = ") for code in quoted)]


def results_of(code, on_arrays=None):
    """What some code gives on Vars, and what it or `on_arrays` gives on arrays."""
    arrays = {"x": ROWS, "y": ROWS[::-1] + 0.25, "codes": np.array([2, 0, 0, 1])}
    variables = {name: arg(each.dtype, "N", *each.shape[1:]) for name, each in arrays.items()}
    names = {"np": np, "spoxlite": spoxlite, "table": ROWS}
    made = eval(code, names | variables)
    found = evaluate(first(made), {variables[name]: arrays[name] for name in arrays})
    expected = eval(on_arrays or code.replace("spoxlite.initializer", ""), names | arrays)
    return found, np.asarray(first(expected))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("code", pieces_of_advice())
def test_each_piece_of_advice_works(code):
    assert_same(*results_of(code))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_the_manuals_replacements_give_what_they_replace():
    pairs = re.findall(r"^\| `(.+)` \| `(.+)` \|$", MANUAL.split("## What to write")[1], re.M)
    assert len(pairs) == 10
    for refused, instead in pairs:
        if " = " not in refused:
            assert_same(*results_of(instead, refused))
            with pytest.raises(TypeError):
                results_of(refused)


def features(x):
    low, high = np.split(np.sort(x, axis=1), [1], axis=1)
    spread = np.floor(high).max(axis=1) + np.maximum(low, 0).mean(axis=1)
    return np.stack([spread, np.arctan(x).sum(1), x.argsort()[:, 0]]).T.reshape(x.shape[0], -1)


@pytest.mark.parametrize(
    ("dtype", "dims"), [("f8", ("M", 3)), ("f8", (4, None)), ("f4", ("N", 3)), ("u2", (4, 3))]
)
def test_an_edit_gives_what_the_changed_program_gives(dtype, dims):
    old, new = arg(np.int64, "N", 3), arg(dtype, *dims)
    array = abs(ROWS).astype(dtype)
    array[0, 0] = np.nan if array.dtype.kind == "f" else 60000
    model = pickle.loads(pickle.dumps(Model({"x": old}, {"y": features(old)})))
    edited = spoxlite.substitute(model.outputs["y"], {model.inputs["x"]: new})
    assert edited.type == features(new).type
    assert_same(evaluate(edited, {new: array}), features(array))


def test_an_edit_keeps_two_calls_with_several_results_apart():
    old, new = arg(int, 6), arg(float, 12)
    parts = spoxlite.substitute([*np.split(old, 2), *np.split(old, 3)], {old: new})
    array = np.arange(12.0)
    assert_same(evaluate(parts, {new: array}), [*np.split(array, 2), *np.split(array, 3)])


def test_numpy_runs_in_subgraphs_functions_and_files(tmp_path):
    x = arg(float, "N", 3)
    (branched,) = op.if_(x.sum() > 0, then_branch=lambda: [features(x)], else_branch=lambda: [x])
    (looped,) = op.loop(2, v_initial=[x], body=lambda i, on, v: [on, features(v) / (i + 1)])
    called = spoxlite.function("Features", domain="test")(features)(x)
    spoxlite.export({"x": x}, {"a": branched, "b": looped, "c": called}, tmp_path / "m.onnx")
    found = spoxlite.load(tmp_path / "m.onnx").run({"x": ROWS})
    once = features(ROWS)
    assert_same(list(found.values()), [once, features(once) / 2, once])
    assert_same(features(op.const(ROWS)).value, once)
