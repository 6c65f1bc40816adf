"""No false value, and none missing: drawn nodes of every operator, against onnxruntime."""

import sys
from collections import Counter
from contextlib import suppress
from itertools import islice, product

import numpy as np
import pytest
from onnx import helper

import spoxlite
from spoxlite._runtime.workarounds import WRITES_TO_OPERANDS
from spoxlite.errors import SpoxliteError
from tests.oracle.recipes import draw_node
from tests.oracle.trials import Operands, depths, feeds_of, model_of
from tests.oracle.value_draws import WITH_VALUES, arrays_of, is_same, solved, tolerance_of
from tests.support import assert_enough, needs_recent, session

pytestmark = needs_recent("the recipes keep clear of the crashes of onnxruntime 1.32 only")


def _has_large_integers(drawn):
    arrays = (data for data in arrays_of(drawn) if data.dtype.kind in "iu")
    return any((abs(data.astype(float)) > 2**24).any() for data in arrays)


def _has_odd_floats(drawn):
    arrays = (data for data in arrays_of(drawn) if data.dtype.kind == "f")
    return any((~(abs(data) < 1e4)).any() for data in arrays)


def _is_same_padded(drawn):
    return "SAME" in drawn.attrs.get("auto_pad", "")


def _pools_oddly(drawn):
    """With SAME it ignores dilations, and it makes one window where none fits."""
    kernel = np.array(drawn.attrs["kernel_shape"])
    window = (kernel - 1) * drawn.attrs.get("dilations", 1) + 1
    return (window > (kernel if _is_same_padded(drawn) else drawn.inputs[0].shape[2:])).any()


def _resizes_oddly(drawn):
    """It truncates integers, and multiplies by a scale in float32, which decides the ties."""
    scales = [drawn.attrs.get("scales", []), *(x for x in drawn.inputs[1:3] if x is not None)]
    is_inexact = any((np.float32(each) % 1).any() for each in scales)
    return is_inexact or (drawn.inputs[0].dtype.kind in "iu" and drawn.attrs["mode"] != "nearest")


# Where onnxruntime departs from the specification or fills a gap in it, and so is no oracle.
DEPARTURES = {
    # It computes integers in floating point.
    "Einsum Pow ReduceL1 ReduceL2 ReduceMean ReduceProd ReduceSum ReduceSumSquare Shrink": (
        _has_large_integers
    ),
    # NaN, infinities and the loss of small terms go by the order of the steps.
    "AffineGrid ArgMax ArgMin Attention BatchNormalization Clip ConvTranspose DeformConv Det DFT "
    "DynamicQuantizeLinear GlobalMaxPool GridSample GRU Hardmax InstanceNormalization "
    "LayerNormalization LogSoftmax LRN LSTM MaxPool MeanVarianceNormalization PRelu "
    "ReduceLogSumExp ReduceMax ReduceMin Resize RNN SoftmaxCrossEntropyLoss STFT Upsample": (
        _has_odd_floats
    ),
    "AveragePool LpPool MaxPool": _pools_oddly,
    "Resize Upsample": _resizes_oddly,
    # It aligns the causal mask otherwise than onnx's cases do.
    "Attention": lambda drawn: drawn.attrs["is_causal"] and len(drawn.inputs) > 4,
    # Before version 19 it counts the part of a last window that hangs over the padding.
    "AveragePool": lambda drawn: drawn.op.version < 19 and drawn.attrs.get("ceil_mode"),
    # It passes over the part of a condition that is too long, and gives 0 for an empty mean.
    "Compress NegativeLogLikelihoodLoss ReduceMean": lambda drawn: not drawn.inputs[0].size,
    # It never pads by less than nothing.
    "ConvTranspose": _is_same_padded,
    # It does not cut a spectrum to the length, as NumPy's irfft does.
    "DFT": lambda drawn: drawn.attrs["inverse"] and drawn.attrs["onesided"],
    # Its epsilon does not keep it from 0 / 0.
    "MeanVarianceNormalization": lambda drawn: (
        drawn.inputs[0].std(tuple(drawn.attrs.get("axes", (0, 2, 3)))) == 0
    ).any(),
    # It takes a scalar for a vector.
    "NonZero": lambda drawn: not drawn.inputs[0].ndim,
    # Going backwards, it takes the largest int for the start of the axis.
    "Slice": lambda drawn: any({2**31 - 1, 2**63 - 1} & set(x) for x in drawn.inputs[2:3]),
    # It heeds keepdims beside a `split`.
    "SplitToSequence": lambda drawn: len(drawn.inputs) > 1 and not drawn.attrs["keepdims"],
    # It takes an empty list for all axes.
    "Squeeze": lambda drawn: any(not axes.size for axes in drawn.inputs[1:]),
    # It finds no part in an empty string, and Python one.
    "StringSplit": lambda drawn: "delimiter" in drawn.attrs and "" in drawn.inputs[0],
    # Of two classes it takes the second whenever the best score is positive.
    "SVMClassifier": lambda drawn: (
        len(drawn.attrs["coefficients"]) == 2 * drawn.inputs[0].shape[-1]
    ),
    # It passes over a class without a weight, and labels two classes 0 and 1.
    "TreeEnsembleClassifier": lambda drawn: len(set(drawn.attrs["class_ids"])) > 1,
}


# The operators that have nothing to compare without onnxruntime, and why.
UNTESTED = {
    "CategoryMapper": "the reference evaluator lacks it",
    "MaxRoiPool": "the reference evaluator lacks it",
    "ZipMap": "the reference evaluator lacks it",
    "QLinearConv": "its draws are full of halves, which may be rounded either way",
    "StringNormalizer": "each draw has a locale",
}


def _departs(drawn):
    rules = (rule for names, rule in DEPARTURES.items() if drawn.op.name in names.split())
    return any(rule(drawn) for rule in rules)


def _outputs(nodes):
    """The node, each of its outputs, and the value that this should have."""
    for _, d, drawn, truth in nodes:
        try:
            outputs = Operands(d, drawn, constant=True).applied()
        except SpoxliteError:
            # onnxruntime runs some nodes that the specification forbids.
            continue
        for var, result in zip(outputs, truth, strict=True):
            yield drawn, var, result


@pytest.mark.parametrize("name", WITH_VALUES)
@depths(quick=6, deep=100)
def test_a_value_is_the_runtimes(name, count):
    compared = Counter()
    for drawn, var, result in _outputs(islice(solved(name, 100 * count), count)):
        if (value := var.value) is None:
            with pytest.raises(SpoxliteError):
                spoxlite.run(var)
        else:
            assert is_same(value, result, tolerance_of(drawn)) or _departs(drawn), str(drawn)
            compared["values"] += 1
    assert_enough(compared, values=count / 4)


def _run_inside_a_graph(drawn):
    """An output of the graph has memory of its own, so only other outputs overwrite a feed."""
    model = model_of(drawn)
    node = model.graph.node[0]
    for index, name in enumerate(node.output):
        node.output[index] = f"inner_{name}"
        model.graph.node.append(helper.make_node("Identity", [f"inner_{name}"], [name]))
    session(model, optimize=False).run(None, feeds_of(drawn))


@depths(quick=6, deep=30)
def test_onnxruntime_writes_to_the_operands_of_just_the_listed_operators(count):
    writers, compared = set(), Counter()
    for name, seed in product(WITH_VALUES, range(count)):
        _, drawn = draw_node(name, seed)
        before = [repr(data.tolist()) for data in arrays_of(drawn)]
        with suppress(Exception):
            _run_inside_a_graph(drawn)
            compared["runs"] += 1
        if before != [repr(data.tolist()) for data in arrays_of(drawn)]:
            writers.add(name)
    assert writers == {address.name for address, _ in WRITES_TO_OPERANDS}
    assert_enough(compared, runs=len(WITH_VALUES) * count / 2)


@pytest.mark.parametrize("name", [name for name in WITH_VALUES if name not in UNTESTED])
@depths(quick=16, deep=100)
def test_without_onnxruntime_it_is_right_or_unknown(name, count, monkeypatch):
    with_oracle = (node for node in solved(name, 100 * count) if not _departs(node.drawn))
    nodes, compared = list(islice(with_oracle, count)), Counter()
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    for drawn, var, result in _outputs(nodes):
        if (value := var.value) is not None:
            assert is_same(value, result, tolerance_of(drawn)), (str(drawn), value, result)
            # An empty tensor is known from its type alone.
            compared["values"] += isinstance(result, list) or result.size > 0
    assert_enough(compared, values=1)
