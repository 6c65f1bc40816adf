"""Python's operators that take several nodes: results, known entries and values, against NumPy."""

import operator
import random
from collections import Counter

import numpy as np
import pytest

import spoxlite
import spoxlite.opset.ai.onnx.v21 as op
from tests.oracle.trials import assert_is_true_of, depths
from tests.support import arg, assert_enough, assert_same, needs_recent

BINARY = [
    "add",
    "sub",
    "mul",
    "floordiv",
    "mod",
    "pow",
    "and_",
    "or_",
    "xor",
    "eq",
    "ne",
    "lt",
    "le",
    "gt",
    "ge",
]
UNARY = ["neg", "abs", "invert"]
DTYPES = [np.int64, np.int32, np.uint8, np.uint64, np.int8]


def _leaf(dice, dtype, feeds, lengths):
    """A Var that is an argument, a constant or a named size, and its data."""
    low = -3 if np.dtype(dtype).kind == "i" else 0
    shape = dice.choice([(), (), (2,)])
    data = np.array([dice.randint(low, 4) for _ in range(2)], dtype)[: 2 if shape else 1].reshape(
        shape
    )
    kind = dice.choice(["argument", "constant", "size"])
    if kind == "constant":
        return op.const(data), data
    if kind == "size" and not shape and data >= 0:
        holder = arg(np.float32, f"n{data}")
        feeds[holder], lengths[f"n{data}"] = np.zeros(int(data)), int(data)
        return op.cast(op.shape(holder)[0], to=dtype), data
    var = arg(dtype, *shape)
    feeds[var] = data
    return var, data


def _expression(dice, dtype, depth, found, feeds, lengths):
    if not depth:
        return _leaf(dice, dtype, feeds, lengths)
    name = dice.choice(BINARY * 2 + UNARY)
    count = 1 if name in UNARY else 2
    pairs = [
        _expression(dice, dtype, dice.randrange(depth), found, feeds, lengths) for _ in range(count)
    ]
    if count == 2 and dice.random() < 0.3:
        pairs[dice.randrange(2)] = (dice.randint(0, 3),) * 2
    variables, arrays = zip(*pairs, strict=True)
    if name == "pow" and np.min(arrays[1]) < 0:
        name = "add"
    with np.errstate(all="ignore"):
        data = np.asarray(getattr(operator, name)(*arrays))
    var = getattr(operator, name)(*variables)
    found.append((var, data))
    return op.cast(var, to=dtype), data.astype(dtype)


@needs_recent("some integer kernels are missing")
@pytest.mark.parametrize("dtype", DTYPES)
@depths(quick=80, deep=2000)
def test_nested_integer_expressions(dtype, count):
    compared = Counter()
    for seed in range(count):
        found, feeds, lengths = [], {}, {}
        _expression(random.Random(seed), dtype, 3, found, feeds, lengths)
        variables, expected = map(list, zip(*found, strict=True))
        assert_same(spoxlite.run(variables, feeds), expected)
        for var, data in found:
            compared["results"] += 1
            compared.update(assert_is_true_of(var, data, lengths, seed))
            if var.value is not None:
                assert_same(var.value, data)
                compared["values"] += 1
    results = compared["results"]
    assert_enough(compared, ranks=results, entries=results / 20, values=results / 20)


def test_an_integer_power_is_not_taken_for_its_first_step():
    x, n = arg(np.int64, "N"), arg(np.int64)
    assert (2**n).value is None
    assert spoxlite.run(x ** (2**n), {x: [3], n: 2}).tolist() == [81]
