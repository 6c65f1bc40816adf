"""Each drawn node, written in older and newer opsets, gives what the node itself gives."""

from collections import Counter
from itertools import islice

import numpy as np
import onnx
import pytest

from spoxlite.errors import SpoxliteError
from tests.oracle.recipes import RANDOM, RECIPES
from tests.oracle.trials import (
    Operands,
    converted_results,
    depths,
    has_halves,
    target_opsets,
    truths,
)
from tests.support import assert_enough, assert_same, needs_recent

# These are reshaped on the way, and before opset 14 a Reshape cannot ask for a length of 0.
RESHAPED = ("Hardmax", "LogSoftmax", "Softmax", "LayerNormalization", "GroupNormalization")

# These have another version or a definition, and yet no conversion to compare.
WITHOUT_CONVERSIONS = {
    "AffineGrid": "onnx's definition is faulty",
    "DynamicQuantizeLinear": "its definition needs an Equal of floats, which came with it",
    "GlobalLpPool": "onnxruntime has no kernel for version 22",
    "LinearAttention": "its definition needs a subgraph",
    "MaxRoiPool": "onnxruntime has no kernel for version 22",
    "Optional": "onnxruntime has no kernel for version 28",
    "OptionalGetElement": "version 15 takes no plain tensor, and 28 has no kernel",
    "OptionalHasElement": "version 15 takes no plain tensor, and 28 has no kernel",
    "Shrink": "its definition needs Where, which came with it",
}


def _is_comparable(d, drawn):
    """Far outside ordinary numbers, onnxruntime's own versions of one operator disagree."""
    if drawn.op.name in RESHAPED and drawn.inputs[0].size == 0:
        return False
    if drawn.op.name == "Optional" and has_halves(drawn):
        # At opset 28 it casts the operand to float32, and then refuses its own model.
        return False
    return not d.is_wild


def _with_finite_results(name, count):
    """Most draws of Log or Acosh give a NaN, so others take their place."""
    for d, drawn, truth in truths(name, 50 * count, only=_is_comparable):
        floats = [y for y in truth if isinstance(y, np.ndarray) and y.dtype.kind == "f"]
        if all(np.isfinite(y).all() for y in floats):
            yield d, drawn, truth


def version_at(op, opset):
    """The operator's version in one of its `target_opsets`, or None if it came later."""
    number = opset[op.domain] if op.domain else opset
    if not onnx.defs.has(op.name, number, op.domain):
        return None
    return onnx.defs.get_schema(op.name, number, op.domain).since_version


def has_another_form(op):
    """Whether a target opset has another version, or could hold the operator's definition."""
    others = {version_at(op, opset) for opset in target_opsets(op)} - {op.version}
    has_definition = op.schema.has_function or op.schema.has_context_dependent_function
    return bool(others if has_definition else others - {None})


@needs_recent("the recipes cover the newest operators")
@pytest.mark.parametrize("name", sorted(name for name in RECIPES if not name.startswith(RANDOM)))
@depths(quick=2, deep=60)
def test_a_conversion_keeps_the_result_or_is_refused(name, count):
    compared = Counter()
    for d, drawn, truth in islice(_with_finite_results(name, count), count):
        operands = Operands(d, drawn, ranked=True)
        try:
            outputs = operands.applied()
        except SpoxliteError:
            continue
        tolerance = 2e-2 if has_halves(drawn) else 1e-4
        for opset in target_opsets(drawn.op):
            try:
                results = converted_results(operands, outputs, truth, opset)
                if results is not None:
                    assert_same(results, truth, tolerance, tolerance)
                    is_as_drawn = version_at(drawn.op, opset) == drawn.op.version
                    compared["as_drawn" if is_as_drawn else "converted"] += 1
            except Exception as error:
                raise AssertionError(f"{drawn} at opset {opset}: {error}") from error
    converts = has_another_form(drawn.op) and name not in WITHOUT_CONVERSIONS
    assert_enough(compared, as_drawn=count / 3, converted=max(1, count / 10) if converts else 0)
