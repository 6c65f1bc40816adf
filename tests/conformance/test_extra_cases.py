import importlib

import onnx
import pytest

from tests.conformance import cases
from tests.conformance.extra_cases import EXTRA_CASES
from tests.support import assert_same, evaluate, needs_recent
from tools.opset_gen.conventions import function_name


@pytest.mark.parametrize("name", EXTRA_CASES)
def test_operator_gives_numpys_result_and_a_true_type_of_known_rank(name):
    case = EXTRA_CASES[name]
    x = case.argument()
    assert_same(evaluate(case.function(x), {x: case.data}), case.expected)


@cases.one_worker
@needs_recent("there are fewer cases")
def test_every_operator_has_a_case():
    covered = {
        case.model.graph.node[0].op_type
        for case in cases.node_cases()
        if len(case.model.graph.node) == 1
    }
    modules = [
        importlib.import_module(f"spoxlite.opset.ai.onnx.{name}")
        for name in ("v29", "ml.v3", "ml.v5")
    ]
    offered = {name for module in modules for name in module.__all__}
    operators = {
        schema.name
        for schema in onnx.defs.get_all_schemas()
        if function_name(schema.name) in offered
    }
    assert operators - covered - EXTRA_CASES.keys() == set()
