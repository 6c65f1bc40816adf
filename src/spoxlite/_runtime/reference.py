"""onnx's reference evaluator: where it is exact, and where it is wrong.

The faults are those of onnx 1.24. tests/oracle looks for more, against onnxruntime, and
tests/releases fails if a rule takes away a value that was right.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from collections.abc import Sequence as Seq

import numpy as np
import onnx

from spoxlite._graph.calls import Call
from spoxlite._lowering.plan import ModelPlan
from spoxlite._ops.domains import ML
from spoxlite._ops.rules import RuleTable
from spoxlite._output.proto import to_model
from spoxlite._runtime.sessions import as_feed
from spoxlite._runtime.workarounds import Faults, class_count
from spoxlite._types.dtypes import BOOL, DTYPE_OF_CODE, FLOATS, INTEGERS, STRING, Array

EXACT: RuleTable[bool] = RuleTable("the reference evaluator is exact on any operands")
WRONG: Faults = RuleTable("the reference evaluator is wrong")
WRONG_FIRST: Faults = RuleTable("the reference evaluator is wrong in the first output")
WRONG_SECOND: Faults = RuleTable("the reference evaluator is wrong in the second output")

EXACT.add(True, "Abs", "Add", "Ceil", "Floor", "Mul", "Neg", "Sub", since=7)
EXACT.add(True, "And", "BitwiseAnd", "BitwiseNot", "BitwiseOr", "BitwiseXor", "Not", "Or", "Xor")
EXACT.add(True, "Equal", "Greater", "GreaterOrEqual", "IsInf", "IsNaN", "Less", "LessOrEqual")
EXACT.add(True, "Concat", "ConstantOfShape", "Expand", "Flatten", "Reshape", "Shape", "Size")
EXACT.add(True, "StringConcat", "Tile", "Transpose", "Unsqueeze")
EXACT.add(True, "SequenceAt", "SequenceConstruct", "SequenceEmpty", "SequenceLength")


def run_in_reference(plan: ModelPlan, feeds: Mapping[str, object]) -> list[object]:
    """The plan's outputs. Feeds for inputs that it lacks are passed over."""
    from onnx.reference import ReferenceEvaluator  # Slow to import.

    given = {name: as_feed(feeds[name]) for name, _ in plan.graph.inputs}
    with np.errstate(all="ignore"):
        return list(ReferenceEvaluator(to_model(plan)).run(None, given))


def is_wrong(call: Call, index: int, operands: Seq[object]) -> bool:
    """Whether the reference evaluator is known to get this output wrong."""
    tables = [WRONG, *(WRONG_FIRST, WRONG_SECOND)[index : index + 1]]
    return any(rule(call, *operands) for table in tables for rule in table.find_all(call.op))


@WRONG.rule("Attention", "ConvInteger", "DynamicQuantizeLinear", "GRU", "LpNormalization", "LpPool")
@WRONG.rule("LRN", "LSTM", "OneHot", "RMSNormalization", "RNN", "ScatterElements", "Softplus")
@WRONG.rule("TensorScatter", "Unique")
def _is_not_yet_mended(call: Call, x: Array, *rest: Array | None) -> bool:
    """onnx 1.19 has faults in these that 1.24 does not. That of Softplus is an overflow."""
    is_older = tuple(map(int, onnx.__version__.split(".")[:2])) < (1, 24)
    return is_older and (call.op.name != "Softplus" or not np.isfinite(np.exp(x)).all())


# Numbers


@WRONG.rule("ReduceL2", "ReduceMean")
def _overflows_on_the_way(call: Call, x: Array, axes: Array | None = None) -> bool:
    """It sums integers in their own dtype, and casts the NaN of an empty mean to it."""
    if x.dtype not in INTEGERS:
        return False
    is_mean = call.op.name == "ReduceMean"
    summed = tuple(call.attr("axes") or () if axes is None else axes)
    everything = () if call.attr("noop_with_empty_axes") else None
    totals = (x.astype(float) ** (1 if is_mean else 2)).sum(summed or everything)
    return bool((abs(totals) > np.iinfo(x.dtype).max).any()) or (is_mean and not x.size)


@WRONG.rule("Resize", "Shrink", "Upsample")
def _rounds_large_integers(call: Call, x: Array, *rest: Array | None) -> bool:
    return x.dtype in INTEGERS and bool((abs(x.astype(float)) > 2**53).any())


@WRONG.rule("QuantizeLinear")
def _wraps_in_int32(call: Call, x: Array, scale: Array, zero: Array | None = None) -> bool:
    """What int32 cannot hold becomes its lowest number, and only then gets the zero point."""
    if (DTYPE_OF_CODE.get(call.attr("output_dtype")) if zero is None else zero.dtype) in FLOATS:
        return False
    outside = x[~(abs(x.astype(float)) < 2**31 * float(abs(scale).min()))]
    has_sign = (scale < 0).any() or (zero is not None and (zero < 0).any())
    return bool((outside > 0).any() or (outside.size and has_sign))


# Positions


@WRONG.rule("Slice", since=10)
def _starts_before_the_first(
    call: Call,
    data: Array,
    starts: Array,
    ends: Array,
    axes: Array | None = None,
    steps: Array | None = None,
) -> bool:
    """Going backwards, such a start stands for the first entry, which it leaves out."""
    lengths = np.take(data.shape, range(len(starts)) if axes is None else axes)
    is_before = (np.maximum(starts, ends) < -lengths) & (lengths > 0)
    return steps is not None and bool((is_before & (steps < 0)).any())


@WRONG.rule("SequenceInsert")
def _wraps_around(call: Call, items: list[Array], item: Array, at: Array | None = None) -> bool:
    """It takes the position modulo the length, so the end becomes the start."""
    return at is not None and not -len(items) <= at.item() < len(items)


# Layers


@WRONG.rule("AveragePool", "LpPool")
def _takes_nan_for_padding(call: Call, x: Array) -> bool:
    return not call.attr("count_include_pad") and bool(np.isnan(x).any())


@WRONG.rule("Resize", "Upsample")
def _spreads_nan(call: Call, x: Array, *rest: Array | None) -> bool:
    """It picks the nearest entry by multiplying the other by 0."""
    return call.attr("mode") == "nearest" and x.dtype in FLOATS and not np.isfinite(x).all()


def _has_unit_steps(call: Call) -> bool:
    """MaxPool has one loop for these and one for the rest, each with faults of its own."""
    return {*(call.attr("strides") or ()), *(call.attr("dilations") or ())} <= {1}


@WRONG.rule("MaxPool")
def _misplaces_windows(call: Call, x: Array) -> bool:
    if _has_unit_steps(call):
        # It reads four pads as top, bottom, left and right, and makes them of NaN.
        pads = call.attr("pads") or []
        is_misread = any(pads) and (len(pads) != 4 or pads[1] != pads[2])
        return is_misread or (
            x.dtype.kind == "i" and (any(pads) or "SAME" in call.attr("auto_pad"))
        )
    # It pads for SAME_LOWER as for SAME_UPPER, and may pad by less than nothing.
    kernel, strides = np.array(call.attr("kernel_shape")), call.attr("strides") or 1
    pads = (kernel - 1) * (call.attr("dilations") or 1) - (np.array(x.shape[2:]) - 1) % strides
    if call.attr("auto_pad") == "SAME_LOWER":
        return bool((pads % 2).any() or (pads < 0).any())
    return call.attr("auto_pad") == "SAME_UPPER" and bool((pads < 0).any())


@WRONG_SECOND.rule("MaxPool")
def _miscounts_indices(call: Call, x: Array) -> bool:
    """It counts within one channel, by rows, and as if a window had the result's shape."""
    kernel = np.array(call.attr("kernel_shape"))
    pads = np.reshape(call.attr("pads") or [0, 0], (2, -1)).sum(0)
    is_plain = x.shape[:2] == (1, 1) and "SAME" not in call.attr("auto_pad")
    is_alike = (x.shape[2:] + pads - kernel + 1 == kernel).all() and not call.attr("storage_order")
    return _has_unit_steps(call) and not (is_plain and is_alike)


@WRONG.rule("ConvTranspose")
def _crops_at_the_end(call: Call, x: Array, w: Array, b: Array | None = None) -> bool:
    """It does not work out the pads from `output_shape`."""
    if not call.has("output_shape") or "SAME" in call.attr("auto_pad"):
        return False
    rank = x.ndim - 2
    steps = np.subtract(x.shape[2:], 1) * (call.attr("strides") or 1)
    window = np.subtract(w.shape[2:], 1) * (call.attr("dilations") or 1) + 1
    spare = steps + window + (call.attr("output_padding") or 0) - call.attr("output_shape")[-rank:]
    return bool(((spare.clip(0) + 1) // 2 != (call.attr("pads") or [0])[:rank]).any())


@WRONG.rule("AffineGrid")
def _divides_by_no_steps(call: Call, theta: Array, size: Array) -> bool:
    return bool(call.attr("align_corners")) and 1 in size[2:]


@WRONG.rule("GridSample")
def _clamps_the_point(call: Call, x: Array, grid: Array) -> bool:
    """At the border, a cubic clamps its sixteen neighbours and not the point between them."""
    last_centre = 1 if call.attr("align_corners") else 1 - 1 / np.array(x.shape[:1:-1])
    is_clamped = "cubic" in call.attr("mode") and call.attr("padding_mode") == "border"
    return is_clamped and bool((abs(grid) > last_centre).any())


@WRONG.rule("GRU", "LSTM", "RNN")
def _ignores_a_setting(call: Call, x: Array, *rest: Array | None) -> bool:
    usual = {"GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"], "RNN": ["Tanh"]}
    if list(call.attr("activations") or ()) not in [usual[call.op.name] * n for n in range(3)]:
        return True
    lengths = rest[3] if call.has("sequence_lens") else None
    is_cut_short = lengths is not None and (lengths != x.shape[call.attr("layout") or 0]).any()
    return bool(is_cut_short or call.has("clip") or call.attr("input_forget"))


# Text


@WRONG.rule("Cast", "CastLike")
def _spells_as_python(call: Call, x: Array, like: Array | None = None) -> bool:
    """It writes `1.0`, `nan` and `True` for `1`, `NaN` and `1`, and reads `"0"` as True."""
    to = DTYPE_OF_CODE[call.attr("to")] if like is None else call.dtype(1)
    if x.dtype.kind in "OU":
        return to == BOOL and not all(re.match("-?[1-9]", text) for text in x.flat)
    if to != STRING or x.dtype in INTEGERS:
        return False
    return not all(np.isfinite(each) and str(each) == f"{float(each):.8g}" for each in x.flat)


@WRONG.rule("RegexFullMatch")
def _matches_as_python(call: Call, x: Array) -> bool:
    r"""In Python, `\w` and its kin match more than ASCII, and `[[:alpha:]]` is no class."""
    if "[:" in (pattern := call.attr("pattern")):
        return True
    wide, narrow = re.compile(pattern).fullmatch, re.compile(pattern, re.ASCII).fullmatch
    return any(bool(wide(text)) != bool(narrow(text)) for text in x.flat)


@WRONG.rule("StringNormalizer")
def _does_more_than_asked(call: Call, x: Array) -> bool:
    """It drops accents, empty strings and stop words in a phrase, and sets the process's locale."""
    stops = set(call.attr("stopwords") or ())
    if not all(text and text.isascii() and not (stops and " " in text) for text in x.flat):
        return True
    # It ignores case only by changing it.
    heeds_case = not call.attr("is_case_sensitive") and call.attr("case_change_action") == "NONE"
    missed = {text.lower() for text in set(x.flat) - stops} & {stop.lower() for stop in stops}
    return call.has("locale") or (heeds_case and bool(missed))


@WRONG_FIRST.rule("StringSplit")
def _keeps_trailing_spaces(call: Call, x: Array) -> bool:
    if call.attr("delimiter") or not call.has("maxsplit"):
        return False
    parts = (part for text in x.flat for part in text.split(None, call.attr("maxsplit")))
    return any(part != part.rstrip() for part in parts)


# ai.onnx.ml


@WRONG.rule("LabelEncoder", domain=ML, since=2)
def _misses_a_key(call: Call, x: Array) -> bool:
    """It never finds NaN. Of repeated keys it takes the last, and onnxruntime the first."""
    (keys,) = (attr.value for name, attr in call.attrs.items() if name.startswith("keys_"))
    counts = Counter(keys)
    has_nan = call.op.version >= 4 and x.dtype in FLOATS and np.isnan(keys).any()
    return any(counts[key] > 1 or (has_nan and key != key) for key in x.ravel().tolist())


@WRONG.rule("Normalizer", domain=ML)
def _divides_by_the_largest_magnitude(call: Call, x: Array) -> bool:
    return call.attr("norm") == "MAX" and bool((x.max(-1) < abs(x).max(-1)).any())


@WRONG.rule("OneHotEncoder", domain=ML)
def _keeps_fractions(call: Call, x: Array) -> bool:
    categories = call.attr("cats_int64s")
    return x.dtype in FLOATS and bool(np.isin(np.trunc(x[x % 1 != 0]), categories).any())


@WRONG.rule("Scaler", domain=ML)
def _scales_to_integers(call: Call, x: Array) -> bool:
    return x.dtype in INTEGERS and bool(((x - call.attr("offset")) * call.attr("scale") % 1).any())


@WRONG.rule("LinearClassifier", "LinearRegressor", domain=ML)
def _adds_nan_for_no_intercepts(call: Call, x: Array) -> bool:
    return not call.has("intercepts")


@WRONG_FIRST.rule("LinearClassifier", domain=ML)
def _ranks_saturated_scores(call: Call, x: Array) -> bool:
    """It picks the label after the logistic function, which makes large scores equal."""
    scores = x @ np.reshape(call.attr("coefficients"), (-1, x.shape[-1])).T
    is_tied = ((scores > 15).sum(-1) > 1) | (scores < -80).all(-1)
    return call.attr("post_transform") == "LOGISTIC" and bool(is_tied.any())


@WRONG_SECOND.rule("LinearClassifier", domain=ML)
def _negates_a_single_score(call: Call, x: Array) -> bool:
    """The other class gets -s, where onnxruntime gives it 1 - s."""
    return call.length("intercepts") < class_count(call)


@WRONG.rule("SVMClassifier", "SVMRegressor", domain=ML)
def _scores_in_integers(call: Call, x: Array) -> bool:
    return x.dtype in INTEGERS


@WRONG_FIRST.rule("SVMClassifier", domain=ML)
def _labels_with_0_and_1(call: Call, x: Array) -> bool:
    return call.length("rho") == 1 and class_count(call) > 2


@WRONG_SECOND.rule("SVMClassifier", domain=ML)
def _scores_unlike_libsvm(call: Call, x: Array) -> bool:
    return call.has("prob_a") or (class_count(call) == 2 and call.has("vectors_per_class"))


@WRONG.rule("TreeEnsembleClassifier", domain=ML)
def _takes_one_score_for_two(call: Call, x: Array) -> bool:
    """If only one class has weights, it is right for the probabilities or logits of the first."""
    if len(ids := set(call.attr("class_ids"))) > 1:
        return False
    usual = "NONE" if min(call.attr("class_weights")) >= 0 else "LOGISTIC"
    return (ids, class_count(call), call.attr("post_transform")) != ({0}, 2, usual)


@WRONG.rule("TreeEnsembleRegressor", domain=ML)
def _starts_from_the_extreme(call: Call, x: Array) -> bool:
    """A target for which a leaf has no weight keeps the largest or lowest float."""
    leaves = set(zip(call.attr("target_treeids"), call.attr("target_nodeids"), strict=True))
    has_gaps = call.length("target_ids") < len(leaves) * call.attr("n_targets")
    return has_gaps and call.attr("aggregate_function") in ("MIN", "MAX")


@WRONG.rule("TreeEnsemble", "TreeEnsembleRegressor", domain=ML)
def _ignores_an_attribute(call: Call, x: Array) -> bool:
    return call.has("base_values_as_tensor") or call.attr("post_transform") not in (0, "NONE")
