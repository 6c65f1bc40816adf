"""Inside `operator_overloading`, Spox itself is the oracle."""

import importlib
import itertools
import operator

import numpy as np
import pytest

import spoxlite.opset.ai.onnx.v17 as op
from spoxlite._future import operator_overloading
from tests.support import arg, assert_same, evaluate, run_model

f32 = np.float32
COLUMNS = [np.int64([-7, 7, 1]), np.int32([2, -2, 3]), f32([1, -7.5, 0.3]), np.float64([0.1, 2, 3])]
SCALARS = [2, -2, 0.1, True, np.float64(0.1), f32(2), np.int64(3), np.int8(-2)]


def _result(package, function, operands, promotes):
    names = ("", ".opset.ai.onnx.v17", "._future")
    root, module, future = (importlib.import_module(package + name) for name in names)
    feeds = {f"x{i}": each for i, each in enumerate(operands) if isinstance(each, np.ndarray)}
    inputs = {name: root.argument(root.Tensor(data.dtype, (3,))) for name, data in feeds.items()}
    with future.operator_overloading(module, type_promotion=promotes):
        y = function(*(inputs.get(f"x{i}", each) for i, each in enumerate(operands)))
    return run_model(root.build(inputs, {"y": y}), **feeds)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("promotes", [False, True])
@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "floordiv"])
def test_wherever_spox_gives_a_result_so_do_we(name, promotes, monkeypatch):
    spox = pytest.importorskip("spox")
    # Spox stays in the block after an error in it.
    monkeypatch.setattr(spox.Var, "_operator_dispatcher", spox.Var._operator_dispatcher)
    pairs = list(itertools.product(COLUMNS, COLUMNS + SCALARS))
    pairs += itertools.product(SCALARS[:4], COLUMNS)
    compared = 0
    for operands in pairs:
        ours = _result("spoxlite", getattr(operator, name), operands, promotes)
        try:
            theirs = _result("spox", getattr(operator, name), operands, promotes)
        except TypeError:
            continue
        assert_same(ours, theirs, rtol=0, atol=0)
        compared += 1
    assert compared > len(pairs) / 2


def test_what_spox_refuses_works_as_outside_and_the_block_ends():
    n = arg(np.int64, 2)
    with operator_overloading(op):
        inside = [n / 2, n // 2, n * 0.5, n / [2, 2], n % 2]
    results = [y.tolist() for y in evaluate([*inside, n / 2], {n: [-7, 7]})]
    assert results == [[-3, 3], [-3, 3], [-3.5, 3.5], [-3.5, 3.5], [1, 1], [-3.5, 3.5]]
