"""Each recipe in plain onnxruntime, beside NumPy."""

import warnings
import zlib
from collections import Counter

import numpy as np
import pytest

from spoxlite import Var
from tests.arrays.draws import DTYPES, FLOATS, NAMES, Data, Draw, draw_call, function_named
from tests.support import arg, assert_enough, evaluate, needs_recent

pytestmark = needs_recent("older kernels are less exact, and some fail on an empty tensor")

RTOL = {"float16": 2e-3, "float32": 4e-6, "float64": 1e-12}
ADDS_UP = "sum mean var std average prod dot mat vec einsum norm polyval interp quantile percentile"
ON_TEXT = "append argsort atleast_2d broadcast_to concatenate expand_dims flip isin ravel repeat"
ON_TEXT += " reshape roll sort split stack take take_along_axis tile transpose unique zeros_like"


def with_operands(nest, change):
    if isinstance(nest, dict):
        return {key: with_operands(each, change) for key, each in nest.items()}
    if isinstance(nest, list | tuple):
        return type(nest)(with_operands(each, change) for each in nest)
    if isinstance(nest, Data):
        return nest.array
    return change(nest) if isinstance(nest, np.ndarray) else nest


def as_argument(d, array, feeds, is_fixed):
    """Each length is fixed, named after itself, or unknown."""
    dims = [dim if is_fixed else d.one(dim, f"n{dim}", None) for dim in array.shape]
    var = arg(array.dtype, *dims)
    feeds[var] = array
    return var


def slack(name, arrays, expected):
    """The absolute error that is allowed on top, where the problem is badly conditioned."""
    floats = [each.dtype for each in [expected, *arrays] if each.dtype.kind == "f"]
    rough = max(RTOL[dtype.name] for dtype in floats)
    if name in ("sin", "cos", "logaddexp", "logaddexp2"):
        return RTOL[expected.dtype.name] / 4
    if "ufunc." in name or any(word in name for word in ADDS_UP.split()):
        sizes = [abs(each[np.isfinite(each)].astype(float)).max(initial=1) for each in arrays]
        return 8 * rough * max(sizes)
    return 2 * float(np.finfo(expected.dtype).smallest_subnormal)


def assert_is_numpys(name, found, expected, arrays):
    assert found.shape == expected.shape
    if expected.dtype.kind == "U":
        assert found.tolist() == expected.tolist()
        return
    assert found.dtype == expected.dtype
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(found, expected)
        return
    rtol, atol = RTOL[expected.dtype.name], slack(name, arrays, expected)
    np.testing.assert_allclose(found.astype(float), expected.astype(float), rtol, atol)


def is_undefined(name, args, options):
    """NumPy leaves these to C, which leaves them to the machine."""
    first = args[0] if args else None
    if name == "reciprocal":
        return first.dtype.kind != "f" and not first.all()
    is_cast = options.get("dtype") == "int32" and name == "sum" and first.dtype.kind == "f"
    return is_cast and not np.isfinite(first).all()


def compare(name, d, compared):
    function, (args, options) = function_named(name), draw_call(name, d)
    arrays = []
    data, keywords = with_operands([args, options], lambda array: arrays.append(array) or array)
    try:
        expected = function(*data, **keywords)
    except (TypeError, ValueError, IndexError, OverflowError, ZeroDivisionError):
        return
    if is_undefined(name, data, keywords):
        return
    feeds, is_fixed = {}, name == "polyval" or d.one(True, False, False)
    variables, keywords = with_operands(
        [args, options], lambda a: as_argument(d, a, feeds, is_fixed)
    )
    results = function(*variables, **keywords)
    assert isinstance(results, Var) or type(results) is type(expected)
    if isinstance(results, Var):
        results, expected = [results], [expected]
    has_text = any(array.dtype.kind == "U" for array in arrays)
    ufunc = args[0].__self__.__name__ if name.startswith("ufunc.") else name
    opset = None if has_text or "bitwise" in ufunc else d.one(None, 17, 21)
    for found, wanted in zip(evaluate(results, feeds, opset=opset), expected, strict=True):
        assert_is_numpys(name, found, np.asarray(wanted), arrays)
        compared["entries"] += found.size
    compared["calls"] += 1


def check(name, rounds):
    if function_named(name) is None:
        pytest.skip(f"this NumPy has no {name}")
    compared = Counter()
    dtypes = [*DTYPES, *FLOATS, *["U2"] * (name in ON_TEXT.split())]
    for turn, dtype in enumerate(dtypes * rounds):
        d = Draw(np.random.default_rng([zlib.crc32(name.encode()), turn]), dtype)
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore", RuntimeWarning)
            try:
                compare(name, d, compared)
            except Exception as error:
                d = Draw(np.random.default_rng([zlib.crc32(name.encode()), turn]), dtype)
                error.add_note(f"{name}, draw {turn}: {with_operands(draw_call(name, d), repr)}")
                raise
    assert_enough(compared, calls=3 * rounds, entries=6 * rounds)


@pytest.mark.parametrize("name", NAMES)
def test_each_recipe_gives_numpys_dtype_shape_and_numbers(name):
    check(name, rounds=1)


@pytest.mark.large
@pytest.mark.parametrize("name", NAMES)
def test_each_recipe_on_more_draws(name):
    check(name, rounds=6)


EXACT_STEPS = [
    lambda x, d: x + x[..., ::-1],
    lambda x, d: x * d.one(3, 0.5, np.int8(2), 1 + 2**-30),
    lambda x, d: np.where(x > 1, x, d.one(0, 2.5)),
    lambda x, d: np.clip(x, 0, 7),
    lambda x, d: np.nan_to_num(x, posinf=4, neginf=-4),
    lambda x, d: np.floor(x / 4),
    lambda x, d: np.maximum(x, x.max(axis=-1, keepdims=True, initial=0) // 2),
    lambda x, d: np.sort(x, axis=d.axis(x.ndim)),
    lambda x, d: np.argsort(x, kind="stable"),
    lambda x, d: np.concatenate([x, np.ones_like(x)], axis=d.axis(x.ndim)),
    lambda x, d: np.stack([x, x]).min(axis=0),
    lambda x, d: np.roll(x, 1, axis=0).T,
    lambda x, d: np.diff(x, prepend=0),
    lambda x, d: np.cumsum(np.isnan(x), axis=0),
    lambda x, d: np.digitize(x, [-1, 0, 2]),
    lambda x, d: np.pad(x, 1),
    lambda x, d: x[x != 0][None],
    lambda x, d: np.unique(x),
    lambda x, d: np.repeat(x, 2, axis=-1),
    lambda x, d: np.full(np.shape(x), np.size(x), like=x) - x,
]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_chains_of_functions_agree_at_each_opset():
    compared = Counter()
    for seed in range(150):
        d = Draw(np.random.default_rng(seed), DTYPES[seed % len(DTYPES)])
        array, feeds = d.array(d.shape(1)), {}
        if array.dtype == np.float16:
            continue  # Its rounding between nodes is a stated limit.
        x = as_argument(d, array, feeds, is_fixed=False)
        for step in range(5):
            change = d.one(*EXACT_STEPS)
            array, x = (
                change(a, Draw(np.random.default_rng([seed, step]), bool)) for a in (array, x)
            )
        found = evaluate(x, feeds, opset=d.one(None, 17, 18, 21))
        assert_is_numpys("chain", found, array, [])
        compared.update(chains=1, entries=found.size)
    assert_enough(compared, chains=130, entries=3000)
