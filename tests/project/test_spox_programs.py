"""A program for Spox gives the same results once its imports are changed."""

import importlib

import numpy as np
import pytest

from tests.support import assert_same, run_model

DATA = np.arange(6, dtype=np.float32).reshape(2, 3)


def arithmetic(root, op, ml, x):
    y = op.reduce_mean(op.pow(x, op.const(2, np.float32)), axes=[1], keepdims=0)
    return op.cast(op.top_k(y, op.const([1]))[0], to=np.str_)


def control_flow(root, op, ml, x):
    def body(i, go, total):
        test = op.equal(i, op.const([1]))
        return [go] + op.if_(  # noqa: RUF005
            test, then_branch=lambda: [op.mul(total, x)], else_branch=lambda: [op.add(total, x)]
        )

    (y,) = op.loop(op.const([3]), op.const([True]), v_initial=[x], body=body)
    y = op.reshape(y, op.const([2, 3]))
    return op.concat(op.split(y, outputs_count=2) + [x], axis=0)  # noqa: RUF005


def sequences(root, op, ml, x):
    items = op.sequence_insert(op.sequence_empty(dtype=np.float32), x)
    items = op.optional_get_element(op.optional(items))
    return op.reshape(op.concat_from_sequence(items, axis=0), op.const([-1]))


def tables(root, op, ml, x):
    return ml.label_encoder(x, keys_floats=(1.0, 4.0), values_strings=iter("ab"), default_string="")


def inlining(root, op, ml, x):
    inner = root.argument(root.Tensor(x.unwrap_tensor().dtype, (None, 3)))
    model = root.build({"a": inner}, {"b": op.neg(inner)})
    return root.inline(model)(a=root.inline(model)(op.exp(x))["b"])["b"]


def future(root, op, ml, x):
    settings = importlib.import_module(f"{root.__name__}._future")
    with settings.operator_overloading(op, type_promotion=True):
        return x * 2 + settings.initializer(np.ones(3, np.float32))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("program", [arithmetic, control_flow, sequences, tables, inlining, future])
def test_both_give_the_same_results(program):
    results = []
    for package in ("spox", "spoxlite"):
        names = ("", ".opset.ai.onnx.v17", ".opset.ai.onnx.ml.v3")
        root, op, ml = (importlib.import_module(package + name) for name in names)
        x = root.argument(root.Tensor(np.float32, (2, 3)))
        results.append(run_model(root.build({"x": x}, {"y": program(root, op, ml, x)}), x=DATA))
    assert_same(results[1], results[0])
