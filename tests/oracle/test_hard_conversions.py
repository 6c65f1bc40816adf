"""A conversion is as accurate as the kernel on hard numbers, and needs no declared rank."""

from collections import Counter
from contextlib import suppress

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import spoxlite
from spoxlite import Tensor
from spoxlite._lowering.conversions.expansion import has_definition
from spoxlite._lowering.conversions.steps import DOWN, UP, unchanged
from spoxlite._ops.standard import versions_of
from spoxlite.errors import SpoxliteError
from tests.oracle.draws import NEWEST_OPSET
from tests.oracle.hardships import (
    HARD_NUMBERS,
    Computed,
    Misdeclared,
    draw_varied,
    is_float,
    with_numbers,
)
from tests.oracle.recipes import RANDOM, RECIPES
from tests.oracle.test_conversions import (
    RESHAPED,
    WITHOUT_CONVERSIONS,
    has_another_form,
    version_at,
)
from tests.oracle.trials import (
    Operands,
    converted_results,
    depths,
    feeds_of,
    has_halves,
    model_of,
    target_opsets,
    truth_of,
    truths,
)
from tests.support import assert_enough, assert_same, needs_recent

pytestmark = [
    needs_recent("the recipes cover the newest operators"),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]

# onnxruntime runs nothing older than opset 7. tests/lowering has the steps from those.
_HAS_STEP = {
    at.name
    for at, step in (*UP, *DOWN)
    if step is not unchanged and (at.domain or 7 < at.versions.start <= NEWEST_OPSET)
}
REWRITTEN = {
    name
    for name, (domain, _) in RECIPES.items()
    if name in _HAS_STEP or any(map(has_definition, versions_of(name, domain)))
    if not name.startswith(RANDOM) and name not in WITHOUT_CONVERSIONS
}


WITHOUT_HARD_NUMBERS = {
    "GroupNormalization": "onnxruntime runs onnx's definition; tests/lowering holds it to NumPy",
    "OneHot": "its operands say how much to allocate",
    "Range": "its operands say how much to allocate",
}
WITHOUT_UNKNOWN_RANKS = {
    "Constant": "it has no operand",
    "RotaryEmbedding": "onnx's definition takes the rank",
}


def _has_window_past_the_padding(drawn):
    window, lengths = np.array(drawn.attrs["kernel_shape"]), drawn.inputs[0].shape[2:]
    pads = np.reshape(drawn.attrs.get("pads", [0, 0]), (2, -1)).sum(0)
    return any((window - 1) * drawn.attrs.get("dilations", 1) >= lengths + pads)


def _kernel_leaves_the_specification(drawn):
    q, k, _, mask, past, *_ = *drawn.inputs, None, None
    # It refuses a short mask, which version 25 pads.
    is_short = drawn.op.version == 25 and np.shape(mask)[-1:] == (1,)
    # After a past, it lets a single query see all new keys.
    is_one_for_many = past is not None and q.shape[-2] == 1 < k.shape[-2]
    return is_short or (is_one_for_many and drawn.attrs["is_causal"])


# Here onnxruntime gives nothing to hold a conversion to.
WITHOUT_TRUTH = {
    "Attention": _kernel_leaves_the_specification,
    "AveragePool": _has_window_past_the_padding,
    # Version 6 runs in float32, and so keeps the infinities that the later ones clip.
    "Clip": lambda drawn: drawn.op.version == 6 and has_halves(drawn),
    # From version 18 on it runs onnx's definition for some dtypes, which overflows.
    "ReduceLogSumExp": lambda drawn: drawn.op.version >= (18 if has_halves(drawn) else 28),
    # Their coefficients are float32. tests/lowering holds float64 to NumPy.
    **dict.fromkeys(
        ["BlackmanWindow", "HammingWindow"],
        lambda drawn: drawn.attrs.get("output_datatype") == onnx.TensorProto.DOUBLE,
    ),
}


def _is_converted(d, drawn):
    name = drawn.op.name
    if name in (*RESHAPED, "Flatten", "RMSNormalization") and drawn.inputs[0].size == 0:
        return False
    is_disputed = name in WITHOUT_TRUTH and WITHOUT_TRUTH[name](drawn)
    return has_another_form(drawn.op) and not (is_disputed or d.is_wild)


def _in_float64(drawn, truth):
    """The node's results on wider operands, or the kernel's own if nothing computes those."""
    wide = drawn._replace(inputs=[x.astype(float) if is_float(x) else x for x in drawn.inputs])
    if drawn.op.name == "GroupNormalization" and drawn.op.version >= 21:
        wide = wide._replace(attrs=wide.attrs | {"stash_type": onnx.TensorProto.DOUBLE})
    exact = truth_of(wide)
    if isinstance(exact, Exception) and has_definition(drawn.op):
        with suppress(Exception):
            exact = ReferenceEvaluator(model_of(wide)).run(None, feeds_of(wide))
    return truth if isinstance(exact, Exception) else exact


# float64 has no wider result to be held to, so it gets room for the kernel's own error.
ROUNDING = {"float16": 2e-3, "float32": 4e-6, "float64": 1e-9}


def _distance(a, b):
    """0 between equal infinities and between NaNs, and infinite from those to anything else."""
    a, b = a.astype(float), b.astype(float)
    gap = np.nan_to_num(abs(a - b), nan=np.inf, posinf=np.inf)
    return np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, gap)


def _assert_as_accurate(result, kernel, exact, unit):
    """Each entry is the kernel's, or about as near to the exact one as the kernel comes.

    An entry near 0 may be off by the roundings of a number of size `unit`.
    """
    if not is_float(kernel):
        assert_same(result, kernel)
        return
    assert (result.shape, result.dtype) == (kernel.shape, kernel.dtype)
    exact = np.asarray(exact if np.shape(exact) == kernel.shape else kernel).astype(kernel.dtype)
    size = np.where(np.isfinite(exact), abs(exact), 0).astype(float)
    rounding = ROUNDING[kernel.dtype.name] * (size + unit)
    error = _distance(kernel, exact)
    allowed = rounding + 4 * np.maximum(error, error[np.isfinite(error)].max(initial=0))
    is_good = (_distance(result, kernel) <= rounding) | (_distance(result, exact) <= allowed)
    # The kernel's running mean of infinities is NaN.
    is_good |= np.isinf(result) & np.isnan(kernel)
    if not is_good.all():
        found, given, right = (each[~is_good][:3] for each in (result, kernel, exact))
        raise AssertionError(f"{found}, where the kernel gives {given} for {right}")


def _compare_conversions(operands, truth):
    """Check each opset that has the node in another form, and count those that ran."""
    drawn, count = operands.drawn, 0
    try:
        outputs = operands.applied()
    except SpoxliteError:
        return 0
    # A model's outputs are not to be declared with a false rank.
    outputs = [
        spoxlite.assume(var, Tensor(var.dtype, [None] * y.ndim)) if hasattr(y, "ndim") else var
        for var, y in zip(outputs, truth, strict=True)
    ]
    exact = _in_float64(drawn, truth)
    unit = max((np.fmin(abs(x), 1).max(initial=0) for x in drawn.inputs if is_float(x)), default=1)
    for opset in target_opsets(drawn.op):
        if version_at(drawn.op, opset) == drawn.op.version:
            continue
        try:
            if (results := converted_results(operands, outputs, truth, opset)) is not None:
                for triple in zip(results, truth, exact, strict=True):
                    _assert_as_accurate(*triple, float(unit))
                count += 1
        except Exception as error:
            raise AssertionError(f"{drawn} at opset {opset}: {error}") from error
    return count


@pytest.mark.parametrize("name", sorted(REWRITTEN - WITHOUT_HARD_NUMBERS.keys()))
@depths(quick=1, deep=12)
def test_a_conversion_is_as_accurate_as_the_kernel(name, count):
    compared = Counter()
    for kind in HARD_NUMBERS:

        def draw(name, seed, kind=kind):
            d, drawn = draw_varied(name, f"{kind} {seed}")
            return d, with_numbers(d, drawn, kind)

        for d, drawn, truth in truths(name, count, draw, only=_is_converted):
            operands = d.choice([Operands, Computed])(d, drawn, ranked=True)
            compared["conversions"] += _compare_conversions(operands, truth)
    assert_enough(compared, conversions=count)


def _has_a_tensor_first(d, drawn):
    first = drawn.inputs[0] if drawn.inputs else None
    return isinstance(first, np.ndarray) and first.dtype != object and _is_converted(d, drawn)


@pytest.mark.parametrize("name", sorted(REWRITTEN - WITHOUT_UNKNOWN_RANKS.keys()))
@depths(quick=2, deep=30)
def test_a_false_rank_changes_no_result(name, count):
    compared = Counter()
    for d, drawn, truth in truths(name, count, draw_varied, only=_has_a_tensor_first):
        compared["conversions"] += _compare_conversions(Misdeclared(d, drawn, ranked=True), truth)
    assert_enough(compared, conversions=count / 10)
