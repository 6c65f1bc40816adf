"""No false type, entry or value: drawn nodes of every operator, against onnxruntime."""

import numpy as np
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_opkernel_def

import spoxlite
from spoxlite._ops.standard import versions_of
from spoxlite._runtime import evaluation, reference
from spoxlite.errors import MissingDependencyError, SpoxliteError
from tests.oracle.draws import spoiled
from tests.oracle.recipes import RECIPES, draw_node
from tests.oracle.trials import Operands, assert_is_true_of, depths, has_halves, model_of, truths
from tests.support import assert_same, needs_recent

pytestmark = needs_recent("the recipes keep clear of the crashes of onnxruntime 1.32 only")
each_operator = pytest.mark.parametrize("name", sorted(RECIPES))


def test_every_operator_with_a_kernel_has_a_recipe():
    kernels = (k for k in get_all_opkernel_def() if k.provider == "CPUExecutionProvider")
    standard = {k.op_name for k in kernels if versions_of(k.op_name, k.domain)}
    # tests/authoring draws programs for these.
    assert standard - RECIPES.keys() == {"If", "Loop", "Scan"}


@each_operator
@depths(quick=12, deep=600)
def test_types_and_entries_are_true(name, count):
    for d, drawn, truth in truths(name, count):
        operands = Operands(d, drawn)
        try:
            # Inlined, since that takes every version, and lets the declared ranks be hearsay.
            outputs = spoxlite.inline(model_of(drawn))(**operands.variables).values()
        except SpoxliteError:
            continue
        for var, result in zip(outputs, truth, strict=True):
            assert_is_true_of(var, result, operands.lengths, drawn)


@each_operator
@depths(quick=4, deep=100)
def test_a_value_is_the_runtimes_or_unknown(name, count):
    _compare_values(name, count, tolerance=0)


@pytest.mark.parametrize("name", sorted({at.name for at, _ in reference.CLOSE} & RECIPES.keys()))
@depths(quick=15, deep=400)
def test_so_it_is_without_onnxruntime(name, count, monkeypatch):
    def missing(*arguments, **keywords):
        raise MissingDependencyError

    monkeypatch.setattr(evaluation, "run_plan", missing)
    _compare_values(name, count, tolerance=1e-4)


def _compare_values(name, count, tolerance):
    for d, drawn, truth in truths(name, count):
        try:
            outputs = Operands(d, drawn, constant=True).applied()
        except SpoxliteError:
            continue
        # onnxruntime leaves the result of a product over no entries uninitialized.
        if any(np.size(data) == 0 for data in drawn.inputs[:1] if isinstance(data, np.ndarray)):
            continue
        for var, result in zip(outputs, truth, strict=True):
            if var.value is not None:
                # It computes float16 in float32, and rounds only once where it can.
                slack = max(tolerance, 2e-2 if has_halves(drawn) else 1e-5)
                assert_same(var.value, result, slack, slack)


@each_operator
@depths(quick=12, deep=400)
def test_a_mistake_raises_no_other_librarys_error(name, count):
    for seed in range(count):
        d, drawn = draw_node(name, seed)
        try:
            outputs = Operands(d, spoiled(d, drawn)).applied()
        except SpoxliteError as error:
            assert str(error).startswith(name) and len(str(error)) < 900
        else:
            assert len(outputs) == drawn.outputs
