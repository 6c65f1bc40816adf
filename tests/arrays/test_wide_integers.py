"""Integers that differ only in their low 32 bits, which onnxruntime 1.23 puts in a wrong order."""

import numpy as np
import pytest

from tests.support import arg, assert_same, evaluate

CALLS = {
    "maximum": lambda x: np.maximum(x, x[::-1]),
    "minimum": lambda x: np.minimum(x, 7),
    "of_scalars": lambda x: np.stack([np.maximum(x[0, i], x[1, i]) for i in range(9)]),
    "clip": lambda x: np.clip(x, 5, 3_000_000_000),
    "sign": np.sign,
    "max": np.max,
    "min": lambda x: x.min(axis=-1, keepdims=True),
    "ptp": lambda x: np.ptp(x, axis=1),
    "initial": lambda x: x.max(axis=1, initial=2**31),
    "accumulate": lambda x: np.maximum.accumulate(x, axis=1),
    "argmax": lambda x: x.argmax(axis=1),
    "sort": np.sort,
}


@pytest.mark.parametrize("dtype", [np.int64, np.uint64, np.uint32])
@pytest.mark.parametrize("name", CALLS)
def test_they_are_ordered_as_in_numpy(name, dtype):
    highs = np.array([0, 0, -1, -1, 5, -(2**31), 2**31 - 1])[:, None] << 32
    data = (highs + np.random.default_rng(0).integers(0, 2**32, (7, 33))).astype(dtype)
    x = arg(dtype, "N", 33)
    assert_same(evaluate(CALLS[name](x), {x: data}), CALLS[name](data))
