"""Each drawn node, written in older and newer opsets, gives what the node itself gives."""

import numpy as np
import pytest

from spoxlite.errors import SpoxliteError
from tests.oracle.recipes import RECIPES
from tests.oracle.trials import (
    Operands,
    converted_results,
    depths,
    has_halves,
    target_opsets,
    truths,
)
from tests.support import assert_same, needs_recent

RANDOM = ("Random", "Bernoulli", "Multinomial")
# These are reshaped on the way, and before opset 14 a Reshape cannot ask for a length of 0.
RESHAPED = ("Hardmax", "LogSoftmax", "Softmax", "LayerNormalization", "GroupNormalization")


def _is_comparable(d, drawn, truth):
    """Far outside ordinary numbers, onnxruntime's own versions of one operator disagree."""
    if drawn.op.name in RESHAPED and drawn.inputs[0].size == 0:
        return False
    if drawn.op.name == "Optional" and has_halves(drawn):
        # At opset 28 it casts the operand to float32, and then refuses its own model.
        return False
    floats = [y for y in truth if isinstance(y, np.ndarray) and y.dtype.kind == "f"]
    return not d.is_wild and all(np.isfinite(y).all() for y in floats)


@needs_recent("the recipes cover the newest operators")
@pytest.mark.parametrize("name", sorted(name for name in RECIPES if not name.startswith(RANDOM)))
@depths(quick=3, deep=60)
def test_a_conversion_keeps_the_result_or_is_refused(name, count):
    for d, drawn, truth in truths(name, count):
        if not _is_comparable(d, drawn, truth):
            continue
        operands = Operands(d, drawn)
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
            except Exception as error:
                raise AssertionError(f"{drawn} at opset {opset}: {error}") from error
