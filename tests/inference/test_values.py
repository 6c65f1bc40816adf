import threading
import warnings

import numpy as np
import pytest

import spoxlite
import spoxlite.opset.ai.onnx.ml.v3 as ml
import spoxlite.opset.ai.onnx.v21 as op
from spoxlite import Tensor, _future, settings
from spoxlite.errors import InferenceWarning
from spoxlite.settings import TypeWarningLevel, ValuePropBackend
from tests.support import arg, assert_same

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


def test_each_backend_really_computes():
    text = op.cast(op.const(1.0), to=str)
    for chosen, expected in zip(ValuePropBackend, [None, "1.0", "1"], strict=True):
        with _future.value_prop_backend(chosen):
            assert text.value == expected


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
