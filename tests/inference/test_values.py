import os
import sys
import threading
import tracemalloc
import warnings
from collections import Counter

import numpy as np
import pytest

import spoxlite
import spoxlite.opset.ai.onnx.ml.v3 as ml
import spoxlite.opset.ai.onnx.v21 as op
from spoxlite import Tensor, _future, settings
from spoxlite._ops.rules import RuleTable
from spoxlite._runtime import reference
from spoxlite.errors import InferenceWarning
from spoxlite.settings import TypeWarningLevel, ValuePropBackend
from tests.support import IS_RECENT, arg, assert_enough, assert_same, in_new_process, needs_recent

f32 = np.float32
X = f32([[1, 4], [9, 16]])


@pytest.fixture(params=[ValuePropBackend.REFERENCE, ValuePropBackend.ONNXRUNTIME])
def backend(request):
    with settings.value_prop_backend(request.param):
        yield


def _pair():
    return op.sequence_construct([op.const(X), op.neg(X)])


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: op.sqrt(spoxlite.initializer(X)) @ X, np.sqrt(X) @ X),
        (lambda: op.top_k(X, [1])[1], np.array([[1], [1]])),
        (lambda: op.string_concat(["a"], ["b"]), np.array(["ab"])),
        (lambda: ml.label_encoder(["b"], keys_strings=["b"], values_int64s=[3]), np.array([3])),
        (_pair, [X, -X]),
        (lambda: op.sequence_at(_pair(), 1), -X),
        (lambda: op.optional_get_element(op.optional(X)), X),
        (lambda: op.optional_has_element(op.optional(type=Tensor(f32))), np.array(False)),
        (lambda: op.shape(arg(f32, 2, 3)), np.array([2, 3])),
        (lambda: op.shape(arg(f32, "N", 3))[1] * 0.5, np.array(1.5)),
        (lambda: op.constant(value_floats=[1, 2]), f32([1, 2])),
        (
            lambda: op.if_(
                op.const(1.0) > 2,
                then_branch=lambda: [arg(f32, 2, 2)],
                else_branch=lambda: [op.neg(X)],
            )[0],
            -X,
        ),
    ],
)
def test_known_values(backend, make, expected):
    assert_same(make().value, expected)


@pytest.mark.parametrize(
    "make",
    [
        lambda: arg(f32) + 1,
        lambda: op.shape(arg(f32, "N")),
        lambda: op.random_normal(shape=[2], seed=1.0),
        lambda: op.random_uniform_like(X) * 2,
        lambda: op.dropout(X, 0.5, True)[0],
        lambda: op.loop(None, True, [1], body=lambda i, go, v: [go, v])[0],
        lambda: op.gather(X, op.cast(op.const(7.0), to=np.int64)),
        lambda: op.div(op.const(-(2**63)), -1),
        lambda: op.div(op.const(1), 0),
        lambda: op.mod(op.const(1), 0),
    ],
)
def test_unknown_values_and_failures_give_none(backend, make):
    assert make().value is None


def test_a_value_is_read_only_and_remembered():
    y = op.exp(X)
    assert y.value is y.value
    with pytest.raises(ValueError, match="WRITEABLE"):
        y.value.flags.writeable = True


def test_a_long_chain_needs_no_recursion():
    y = op.const(X)
    for _ in range(3000):
        y = op.identity(y)
    assert_same(y.value, X)


def test_each_backend_gives_the_runtimes_value_or_none():
    text = op.cast(op.const(1.0), to=str)
    for chosen, expected in zip(ValuePropBackend, [None, "1", "1"], strict=True):
        with _future.value_prop_backend(chosen):
            assert text.value == expected


def test_without_onnxruntime_a_value_is_right_or_unknown():
    printed = in_new_process("""
        import sys
        sys.modules["onnxruntime"] = None
        import numpy as np, spoxlite, spoxlite.opset.ai.onnx.v21 as op
        print(op.sqrt(op.const(9.0)).value, (op.const([1.5]) * 2).value)
        print(spoxlite.lookup(op.const(["b", "z"]), {"a": 1, "b": 2}, default=0).value)
        print(op.cast(op.const(1.0), to=str).value, op.cast(op.const(1.5), to=str).value)
        print(op.reduce_max([1, np.nan, 2]).value, op.reduce_sum([2**53, 1]).value)
    """)
    assert printed.split("\n") == ["3.0 [3.]", "[2 0]", "None 1.5", f"[nan] [{2**53 + 1}]"]


@pytest.fixture(params=["with onnxruntime", "without"])
def either_way(request, monkeypatch):
    if request.param == "without":
        monkeypatch.setitem(sys.modules, "onnxruntime", None)


NUMBERS = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
NUMBERS += ["float16", "float32", "float64"]
AS_IN_NUMPY = {
    "max": (lambda x: op.max([x, x * x]), lambda x: np.maximum(x, x * x)),
    "clip": (lambda x: op.clip(x, None, op.const(2, x.dtype)), lambda x: x.clip(None, 2)),
    "where": (lambda x: op.where(x > 2, x, x * x), lambda x: np.where(x > 2, x, x * x)),
    "sign": (op.sign, np.sign),
    "divide": (lambda x: op.div(x * x, x), lambda x: x),
    "arg_max": (lambda x: op.arg_max(x, axis=1, keepdims=0), lambda x: x.argmax(1)),
    "gather": (lambda x: op.gather(x, [1, 0], axis=1), lambda x: x[:, [1, 0]]),
    "slice": (lambda x: op.slice(x, [-1], [-9], [1], [-1]), lambda x: x[:, ::-1]),
    "pad": (lambda x: op.pad(x, [1, 0, 0, 1]), lambda x: np.pad(x, [(1, 0), (0, 1)])),
    "trilu": (op.trilu, np.triu),
    "non_zero": (op.non_zero, lambda x: np.array(x.nonzero())),
    "unique": (lambda x: op.unique(x)[0], np.unique),
    "einsum": (lambda x: op.einsum([x, x], equation="ij,ik->jk"), lambda x: x.T @ x),
}


@needs_recent("older releases of onnx have faults in Unique")
@pytest.mark.parametrize("name", AS_IN_NUMPY)
@pytest.mark.parametrize("rows", [0, 2])
def test_each_dtype_has_a_value_whether_or_not_it_has_a_kernel(either_way, name, rows):
    ours, numpys = AS_IN_NUMPY[name]
    for dtype in NUMBERS:
        x = np.array([[3, 1, 2], [2, 5, 4]], dtype)[:rows]
        assert_same(ours(op.const(x)).value, numpys(x), rtol=0, atol=0)


def test_a_missing_kernel_costs_no_value(backend):
    x = np.array([[0.5, 0.25], [0.125, 0.75]])
    assert_same(op.det(x).value, np.linalg.det(x), rtol=1e-15)
    assert_same(op.atan(x).value, np.arctan(x), rtol=1e-15)


NONE = np.zeros((0, 3), f32)
WORDS = np.array([["a", "b"], ["c", "d"]])


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: op.reduce_sum(NONE, [0]), f32([[0, 0, 0]])),
        (lambda: op.reduce_prod(NONE, [0]), f32([[1, 1, 1]])),
        (lambda: op.matmul(NONE.T, NONE), np.zeros((3, 3), f32)),
        (lambda: op.concat([NONE, np.ones((1, 3), f32)], axis=0), np.ones((1, 3), f32)),
        # onnxruntime leaves these unwritten, wholly or in part.
        (
            lambda: op.matmul_integer(*[op.const(x, np.uint8) for x in (NONE.T, NONE[:, 0])]),
            np.int32([0, 0, 0]),
        ),
        (lambda: op.gather(WORDS, [1, 0]), WORDS[::-1]),
    ],
)
def test_empty_operands_and_rows_of_text(backend, make, expected):
    assert_same(make().value, expected)


@needs_recent("older releases of onnxruntime crash on other operands")
def test_no_empty_operand_takes_the_process_down():
    printed = in_new_process(
        """
        from spoxlite.errors import SpoxliteError
        from tests.oracle.trials import Operands
        from tests.oracle.value_draws import WITH_VALUES, emptied

        values = 0
        for d, drawn in (node for name in WITH_VALUES for node in emptied(name, 8)):
            try:
                outputs = Operands(d, drawn, constant=True).applied()
            except SpoxliteError:
                continue
            values += sum(var.value is not None for var in outputs)
        print(values)
    """,
        PYTHONPATH=os.pathsep.join(sys.path),
    )
    assert_enough(Counter(values=int(printed)), values=800)


def _recurrent(**attributes):
    x, w = np.ones((2, 1, 1), f32), np.ones((1, 4, 1), f32)
    return op.lstm(x, w, w, hidden_size=1, **attributes)[0]


@pytest.mark.parametrize(
    "make",
    [
        lambda: _recurrent(clip=0.5),
        lambda: _recurrent(input_forget=1),
        lambda: _recurrent(activations=["Relu", "Relu", "Relu"]),
        lambda: op.reduce_mean(np.int32([2**30, 2**30])),
        lambda: op.regex_full_match(["a"], pattern="[[:alpha:]]"),
        lambda: op.string_normalizer(["é"]),
        lambda: ml.linear_regressor(X, coefficients=[1, 2]),
    ],
)
def test_a_fault_that_no_recipe_draws_gives_no_value_without_onnxruntime(make, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert make().value is None
    monkeypatch.setattr(reference, "WRONG", RuleTable("no faults"))
    assert make().value is not None


@pytest.mark.parametrize(
    "make",
    [
        lambda: op.unique([3, 1, 3, 2], sorted=0)[0],
        lambda: op.scatter_elements([3, 0], [0], [2], reduction="mul"),
        lambda: op.lp_normalization(-X, p=1),
        lambda: op.softplus(f32([1e4])),
    ],
)
def test_a_fault_of_an_older_onnx_gives_no_wrong_value(make, monkeypatch):
    expected = spoxlite.run(make())
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    if IS_RECENT or make().value is not None:
        assert_same(make().value, expected)


def _training(mean, var):
    """The bias of 1 plus the new running mean, which is 1.4 where the old is 1."""
    x, ones = np.full((2, 5000), 5, f32), np.ones(5000, f32)
    outputs = op.batch_normalization(x, ones, ones, mean, var, training_mode=1)
    return outputs[0][0] + outputs[1] + 0 * outputs[2]


def test_reading_a_value_changes_no_weight(backend):
    mean, var = (spoxlite.initializer(np.ones(5000, f32)) for _ in range(2))
    assert_same(_training(mean, var).value, np.full(5000, 2.4, f32))
    assert (mean.value == 1).all() and (var.value == 1).all()


@pytest.mark.parametrize("channels", [2, 5000])
def test_one_weight_may_be_both_the_bias_and_the_running_mean(channels):
    x, ones = np.full((2, channels), 5, f32), spoxlite.initializer(np.ones(channels, f32))
    outputs = op.batch_normalization(x, ones, ones, ones, ones, training_mode=1)
    for var, expected in zip(outputs, [1, 0.9 + 0.1 * 5, 0.9], strict=True):
        assert_same(var.value, np.full(var.shape, expected, f32), rtol=1e-3)


def test_reading_a_value_does_not_write_to_a_mapped_file(tmp_path):
    mean, var = (spoxlite.initializer(np.full(5000, each, f32)) for each in (1, 2))
    spoxlite.export({}, {"y": _training(mean, var)}, tmp_path / "m.onnx", external_data=True)
    program = "import sys, spoxlite; print(spoxlite.load(sys.argv[1]).outputs['y'].value[0])"
    assert float(in_new_process(program, tmp_path / "m.onnx")) == pytest.approx(2.4)


def _in_a_branch(mean, var):
    return op.if_(
        op.reduce_min(mean) > 0,
        then_branch=lambda: [_training(mean, var)],
        else_branch=lambda: [mean],
    )[0]


@pytest.mark.parametrize("runner", [spoxlite.run, spoxlite.trace])
@pytest.mark.parametrize(
    "program",
    [
        _training,
        _in_a_branch,
        spoxlite.function("Training", domain="demo")(_training),
        lambda mean, var: _training(op.reshape(mean, [-1]), op.identity(var)),
    ],
)
def test_a_run_changes_no_feed(runner, program):
    feeds = {arg(f32, 5000): np.ones(5000, f32) for _ in range(2)}
    runner(program(*feeds), feeds)
    assert all((data == 1).all() for data in feeds.values())


@pytest.mark.parametrize(
    "make",
    [
        lambda: op.cast([1.0, np.nan], to=str),
        lambda: op.cast([True], to=str),
        lambda: op.cast(["0"], to=bool),
        lambda: op.pow(op.const([3]), 39),
        lambda: op.reduce_sum([2**53, 1]),
        lambda: op.reduce_max([1, np.nan, 2]),
        lambda: op.slice([1.0, 2, 3], [-10], [-20], [0], [-1]),
        lambda: spoxlite.lookup(op.const([np.nan]), {np.nan: 1}, default=0),
        lambda: ml.label_encoder(["a"], keys_strings=["a", "a"], values_int64s=[1, 2]),
        lambda: op.sequence_insert(_pair(), X + 1, 2),
    ],
)
@pytest.mark.parametrize("in_function", [False, True])
def test_where_the_reference_evaluator_differs_the_value_is_the_runtimes(make, in_function):
    y = spoxlite.function("F", domain="demo")(lambda: make())() if in_function else make()
    assert_same(y.value, spoxlite.run(y), rtol=0, atol=0)


def test_a_value_keeps_none_of_its_large_steps():
    y = op.const(np.ones(2**17))
    for _ in range(100):
        y = y + 1.0
    op.add(1.0, 1.0).value  # noqa: B018
    tracemalloc.start()
    assert y.value[0] == 101
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 10 * 2**20


@pytest.mark.parametrize("is_known", [False, True])
def test_functions_that_each_call_the_next_twice_have_a_value_at_once(is_known):
    def doubled(inner, depth):
        return spoxlite.function(f"F{depth}", domain="demo")(lambda v: inner(v) + inner(v))

    function = op.identity
    for depth in range(40):
        function = doubled(function, depth)
    y = function(op.const(1.0) if is_known else arg(np.float64))
    assert y.value == (2.0**40 if is_known else None)


def test_an_empty_tile_makes_nothing_huge():
    y = op.tile(op.const([[1, 2]]), [10**10, 0])
    assert y.shape == y.value.shape == (10**10, 0)


@pytest.mark.parametrize(
    "length",
    [
        lambda: op.cast(op.cast(op.const(["0"]), to=bool), to=np.int64),
        lambda: op.div(op.const([4]), 0),
        lambda: op.pow(op.const([3]), 39) % 5,
        lambda: op.shape(op.slice([1, 2, 3], [-10], [-20], [0], [-1])),
    ],
)
def test_a_value_on_which_runtimes_differ_feeds_no_shape(backend, length):
    assert op.constant_of_shape(length()).shape == (None,)


def test_an_override_is_local_to_its_thread_and_a_setting_is_not():
    y, seen = op.exp(X), []

    def look():
        thread = threading.Thread(target=lambda: seen.append(y.value is not None))
        thread.start()
        thread.join()

    with settings.value_prop_backend(ValuePropBackend.NONE):
        look()
    settings.set_value_prop_backend(ValuePropBackend.NONE)
    try:
        look()
    finally:
        settings.set_value_prop_backend(ValuePropBackend.REFERENCE)
    assert seen == [True, False]


@pytest.mark.parametrize(("level", "count"), list(zip(TypeWarningLevel, [0, 0, 1, 2], strict=True)))
def test_warning_levels(level, count):
    with warnings.catch_warnings(record=True) as caught, settings.type_warning_level(level):
        warnings.simplefilter("always")
        op.relu(op.reshape(arg(f32, 4), arg(np.int64, None)))
    assert [(w.category, w.filename) for w in caught] == [(InferenceWarning, __file__)] * count
