"""No false type or entry: drawn nodes of every operator, against onnxruntime."""

from collections import Counter

import numpy as np
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_opkernel_def

import spoxlite
from spoxlite._inference.entries import ENTRIES, FRESH_ENTRIES
from spoxlite._ops.standard import versions_of
from spoxlite.errors import SpoxliteError
from tests.oracle.draws import spoiled
from tests.oracle.recipes import RECIPES, draw_node
from tests.oracle.trials import Operands, assert_is_true_of, depths, model_of, truths
from tests.support import assert_enough, needs_recent

pytestmark = needs_recent("the recipes keep clear of the crashes of onnxruntime 1.32 only")
each_operator = pytest.mark.parametrize("name", sorted(RECIPES))

# The operators that have nothing of one kind to compare, and why.
WITHOUT_RANKS = {"SequenceEmpty": "it has no element"}
WITHOUT_LENGTHS = {
    "OptionalHasElement": "it gives a scalar",
    "SequenceLength": "it gives a scalar",
    "Size": "it gives a scalar",
    "StringNormalizer": "the words decide how many are left",
    "ZipMap": "its maps hold scalars",
}


def test_every_operator_with_a_kernel_has_a_recipe():
    kernels = (k for k in get_all_opkernel_def() if k.provider == "CPUExecutionProvider")
    standard = {k.op_name for k in kernels if versions_of(k.op_name, k.domain)}
    # tests/authoring draws programs for these.
    assert standard - RECIPES.keys() == {"If", "Loop", "Scan"}


@each_operator
@depths(quick=12, deep=600)
def test_types_and_entries_are_true(name, count):
    compared = _compare_types(truths(name, count))
    assert_enough(
        compared,
        inlined=count / 2,
        types=0.9 * compared["outputs"],
        ranks=0 if name in WITHOUT_RANKS else compared["outputs"] / 4,
        lengths=0 if name in WITHOUT_RANKS | WITHOUT_LENGTHS else 1,
    )


@pytest.mark.parametrize("name", sorted({at.name for at, _ in [*ENTRIES, *FRESH_ENTRIES]}))
@depths(quick=12, deep=48)
def test_each_rule_for_entries_gives_true_ones(name, count):
    """Entries are mostly followed through vectors of integers, which few draws are."""

    def starts_with_integers(d, drawn):
        rank = 0 if name == "Range" else 1
        return not d.is_wild and all(
            isinstance(data, np.ndarray) and data.dtype.kind in "biu" and data.ndim == rank
            for data in drawn.inputs[:1]
        )

    nodes = list(truths(name, count, only=starts_with_integers))
    compared = _compare_types(nodes) + _compare_types(nodes, constant=True)
    assert_enough(compared, entries=count / 6)


def _compare_types(nodes, constant=False):
    compared = Counter()
    for d, drawn, truth in nodes:
        operands = Operands(d, drawn, constant=constant)
        try:
            # Inlined, since that takes every version, and lets the declared ranks be hearsay.
            outputs = spoxlite.inline(model_of(drawn))(**operands.variables).values()
        except SpoxliteError:
            # onnxruntime runs some nodes that the specification forbids.
            continue
        compared.update(inlined=1, outputs=len(truth))
        for var, result in zip(outputs, truth, strict=True):
            compared.update(assert_is_true_of(var, result, operands.lengths, drawn))
    return compared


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
