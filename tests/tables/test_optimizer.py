"""Tables give NumPy's results, whatever onnxruntime does to the nodes around them."""

import itertools
from collections import Counter

import ml_dtypes
import numpy as np
import pytest

from spoxlite import Table, interp, lookup, searchsorted
from tests.support import arg, assert_enough, build, needs_recent, session

pytestmark = pytest.mark.filterwarnings("error::spoxlite.errors.PitfallWarning")
both_layouts = pytest.mark.parametrize("layout", ["encoder", "hashed"])
f16, f32, bf16 = np.float16, np.float32, ml_dtypes.bfloat16

# Each makes x from float32 in a step that rounds. It runs on arrays and on Vars alike.
SOURCES = {
    "float16 product": lambda a: a.astype(f16) * f16(0.1),
    "float16 sum": lambda a: a.astype(f16) + f16(0.1),
    "float16 negated": lambda a: -(a * f32(0.1)).astype(f16),
    "float16 cast": lambda a: (a * f32(0.1)).astype(f16),
    "bfloat16 cast": lambda a: (a * f32(0.1)).astype(bf16),
    "float32 cast": lambda a: (a.astype(np.float64) * 0.1).astype(f32),
    "int8 cast": lambda a: (a * f32(1.5)).astype(np.int8),
    "uint8 wrapped": lambda a: (a.astype(np.int64) * 7).astype(np.uint8),
    "bool cast": lambda a: (a.astype(np.int64) % 3).astype(bool),
}


def assert_exact(a, data, outputs, expected):
    model = build({"a": a}, {f"y{i}": y for i, y in enumerate(outputs)})
    for optimize in (False, True):
        results = session(model, optimize).run(None, {"a": np.asarray(data)})
        for position, (result, wanted) in enumerate(zip(results, expected, strict=True)):
            np.testing.assert_array_equal(result, wanted, f"y{position}, {optimize=}", strict=True)


@needs_recent("Cast lacks kernels")
@both_layouts
@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(
    ("shape", "lengths"), [(("N",), (40,)), ((40,), (40,)), (("N", "M"), (5, 8)), ((), ())]
)
def test_a_computed_x_is_found(source, layout, shape, lengths):
    data = np.random.default_rng(0).integers(1, 80, lengths).astype(f32)
    a = arg(f32, *shape)
    x, asked = SOURCES[source](a), np.asarray(SOURCES[source](data)).astype(np.float64)
    keys = np.unique(asked)[::2]
    rows, is_key = np.searchsorted(keys, asked), np.isin(asked, keys)
    numbers = np.arange(len(keys))
    table = Table(keys, numbers, layout=layout)
    pairs = Table(list(zip(keys, keys, strict=True)), numbers, layout=layout)
    cases = [
        (lookup(x, table, default=-1), np.where(is_key, rows, -1)),
        (lookup(x, keys, numbers, default=-1), np.where(is_key, rows, -1)),
        (lookup([x, x], pairs, default=-1), np.where(is_key, rows, -1)),
        (table.contains(x), is_key),
        (searchsorted(keys, x), rows),
        (searchsorted(keys, x, side="right"), np.searchsorted(keys, asked, "right")),
        (interp(x, keys, keys), np.clip(asked, keys[0], keys[-1])),
    ]
    assert {y.shape for y, _ in cases} == {shape}
    # An optimizer fuses more where a value has one user.
    for y, wanted in cases:
        assert_exact(a, data, [y], [wanted])


@both_layouts
def test_a_float16_x_may_be_empty(layout):
    a = arg(f16, "N", "M")
    y = Table([0.5], layout=layout).contains(a * f16(0.1))
    assert_exact(a, np.zeros((0, 3), f16), [y], [np.zeros((0, 3), bool)])


@both_layouts
def test_a_computed_float16_is_rounded_as_a_default_and_between_lookups(layout):
    a, data = arg(f16, "N"), np.arange(1, 50, dtype=f16)
    tenths = data * f16(0.1)
    wide = lookup(a, Table([0], f32([0]), layout=layout), default=a * f16(0.1))
    narrow = lookup(a, Table([0], f16([0]), layout=layout), default=a * f16(0.1))
    back = lookup(narrow, Table(tenths, np.arange(49), layout=layout), default=-1)
    assert_exact(a, data, [wide], [tenths.astype(f32)])
    assert_exact(a, data, [back], [np.arange(49)])


@both_layouts
def test_chained_lookups_are_not_fused_into_other_results(layout):
    a, data = arg(np.int64, "N"), np.arange(5)
    first, second = {0: "a", 1: "b", 2: "c"}, {"a": 2**53 + 1, "c": 5, "?": 7}
    text = lookup(a, Table(first, layout=layout), default="?")
    y = lookup(text, Table(second, layout=layout), default=-1)
    assert_exact(a, data, [y], [np.array([second.get(first.get(n, "?"), -1) for n in data])])


def test_interp_keeps_numbers_that_are_0_or_1_only_as_float32():
    compared = Counter()
    random = np.random.default_rng(0)
    for shape, count, (start, width), height, slope in itertools.product(
        [(), (1,), (1, 1), (3,)], [2, 3], [(0, 1e9), (1e-50, 1e-50)], [0, 1e-50], [1, 1 + 5e-8]
    ):
        xp = start + width * np.arange(count)
        fp = height + slope * (xp - start)
        data = np.asarray(start + width * random.uniform(0.1, 0.9, shape))
        a, wanted = arg(np.float64, *shape), np.interp(data, xp, fp)
        for optimize in (False, True):
            model = build({"a": a}, {"y": interp(a, xp, fp)})
            (result,) = session(model, optimize).run(None, {"a": data})
            np.testing.assert_allclose(result, wanted, rtol=1e-14)
        compared["sensitive"] += not np.allclose(wanted, data, rtol=1e-12, atol=0)
    assert_enough(compared, sensitive=30)
