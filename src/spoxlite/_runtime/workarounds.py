"""Where onnxruntime does harm, and reports no error. All of it was seen in release 1.32."""

from __future__ import annotations

import math
from collections.abc import Callable
from collections.abc import Sequence as Seq
from typing import TypeAlias

import numpy as np

from spoxlite._graph.calls import Call
from spoxlite._ops.domains import ML
from spoxlite._ops.rules import RuleTable
from spoxlite._types.dtypes import Array

Faults: TypeAlias = RuleTable[Callable[..., bool]]
"""Rules that say, of a call and the values of its operands, whether a fault shows."""

UNSAFE: Faults = RuleTable("onnxruntime takes the process down, or leaves entries unwritten")

WRITES_TO_OPERANDS: RuleTable[bool] = RuleTable("onnxruntime writes into what it is fed")
# In training it updates the running mean and variance in place, even in read-only memory.
WRITES_TO_OPERANDS.add(True, "BatchNormalization")


def is_unsafe(call: Call, index: int, operands: Seq[object]) -> bool:
    """Whether onnxruntime must not be asked, for whichever output."""
    return any(rule(call, *operands) for rule in UNSAFE.find_all(call.op))


@UNSAFE.rule("Einsum", "GRU", "InstanceNormalization", "LSTM", "Unique")
@UNSAFE.rule("FeatureVectorizer", domain=ML)
def _dies_on_empty(call: Call, *operands: Array | None) -> bool:
    return any(operand is not None and not operand.size for operand in operands)


@UNSAFE.rule("MatMulInteger", "QLinearMatMul")
def _sums_no_entries(call: Call, a: Array, *rest: Array | None) -> bool:
    return not a.size


@UNSAFE.rule("Concat")
def _joins_empty(call: Call, *parts: Array) -> bool:
    """The other lengths of an empty part go unchecked, and its share stays uninitialized."""
    return not all(part.size for part in parts)


@UNSAFE.rule("ConcatFromSequence")
def _joins_empty_item(call: Call, parts: list[Array]) -> bool:
    return _joins_empty(call, *parts)


@UNSAFE.rule("Gather")
def _picks_rows_of_text(call: Call, data: Array, indices: Array) -> bool:
    """It copies only the first string of each row that it picks."""
    return data.dtype.kind in "OU" and math.prod(data.shape[call.attr("axis") :][1:]) > 1


@UNSAFE.rule("SVMClassifier", "TreeEnsembleClassifier", domain=ML)
def _has_one_class(call: Call, x: Array) -> bool:
    return class_count(call) == 1


@UNSAFE.rule("LinearClassifier", "SVMClassifier", "TreeEnsembleClassifier", domain=ML)
def _is_binary_probit(call: Call, x: Array) -> bool:
    """A single score stands for two classes, and the second stays uninitialized."""
    scores = call.length("intercepts" if call.op.name == "LinearClassifier" else "rho")
    is_single = scores == 1 or len(set(call.attr("class_ids") or ())) == 1
    return call.attr("post_transform") == "PROBIT" and class_count(call) == 2 and is_single


def class_count(call: Call) -> int:
    """How many labels a classifier has."""
    return sum(call.length(name) for name in call.attrs if name.startswith("classlabels_"))


def division_kills(dividend: Array, divisor: Array) -> bool:
    """Whether the lowest integer is divided by -1, or any by 0, on which 1.23 dies too."""
    if dividend.dtype.kind not in "iu":
        return False
    overflows = (dividend == np.iinfo(dividend.dtype).min) & (divisor == -1)
    return bool((overflows | (divisor == 0)).any())
