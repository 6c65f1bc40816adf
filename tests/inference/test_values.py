import threading
import tracemalloc
import warnings

import numpy as np
import pytest

import spoxlite
import spoxlite.opset.ai.onnx.ml.v3 as ml
import spoxlite.opset.ai.onnx.v21 as op
from spoxlite import Tensor, _future, settings
from spoxlite.errors import InferenceWarning
from spoxlite.settings import TypeWarningLevel, ValuePropBackend
from tests.support import arg, assert_same, in_new_process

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
        print(op.cast(op.const(1.0), to=str).value, op.reduce_max([1, np.nan, 2]).value)
    """)
    assert printed.split("\n") == ["3.0 [3.]", "[2 0]", "None None"]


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
