from collections import Counter

import spoxlite
from tests.conformance import cases
from tests.support import (
    IS_RECENT,
    assert_enough,
    assert_has_type,
    assert_same,
    build,
    nodes_of,
    opsets,
)

pytestmark = cases.one_worker

# By the start of a case's name.
OUTSIDE_CAUSES = {
    "test_affine_grid_2d": "it gives Range a vector, which onnx refuses once it knows the shape",
    "test_affine_grid_3d": "a branch that is not taken cuts 5 entries in 4 equal parts",
    "test_bernoulli": "the expected output is one random draw",
    "test_logsoftmax_small_log_probability": "onnx's expansion for opset 18 loses precision",
    "test_range_bfloat16": "neither runtime runs onnx's expansion in bfloat16",
}


def _outside_cause(case):
    (cause,) = (cause for prefix, cause in OUTSIDE_CAUSES.items() if case.name.startswith(prefix))
    return cause


def _through_functions(case):
    if not cases.has_functions(case.model):
        imports = opsets(case.model)
        assert imports.get("", 0) < 17 or len(imports) > 1
        return "older than the modules, or of a preview domain"
    if case.name.startswith("test_affine_grid") and case.name.endswith("expanded"):
        return _outside_cause(case)
    graph = case.model.graph
    inputs = cases.arguments_of(graph)
    results = cases.through_functions(graph, inputs, opsets(case.model))
    outputs = {}
    for info, var, expected in zip(graph.output, results, cases.expected_of(case), strict=True):
        assert_has_type(expected, var.type)
        if isinstance(var.type, spoxlite.Tensor) and var.shape is None:
            assert len(graph.node) > 1, "one operator lost the rank"
            var = spoxlite.assume(var, spoxlite.Tensor(var.dtype, [None] * expected.ndim))
        outputs[info.name] = var
    model = build(inputs, outputs)
    runner = cases.runner_that_passes(case)
    if runner is None:
        return _outside_cause(case)
    if not IS_RECENT and runner is cases.in_reference and "quantizelinear" in case.name:
        return "an older onnx.reference fails on attributes of its own schema"
    cases.check(runner(model, cases.feeds_of(case)), case)
    return f"passed {runner.__name__}"


def test_each_case_passes_through_the_generated_functions():
    tally = cases.Tally()
    for case in cases.node_cases():
        tally.attempt(case.name, _through_functions, case)
    tally.report("generated functions", usual="passed in_onnxruntime")


def _inlined(case):
    feeds = cases.feeds_of(case)
    try:
        as_given = cases.in_onnxruntime(case.model, feeds)
    except Exception:
        return "onnxruntime does not run it as given"
    inputs = cases.arguments_of(case.model.graph)
    outputs = spoxlite.inline(case.model)(**inputs)
    for var, expected in zip(outputs.values(), cases.expected_of(case), strict=True):
        assert_has_type(expected, var.type)
    results = cases.in_onnxruntime(build(inputs, outputs), feeds)
    if cases.runner_that_passes(case) is cases.in_onnxruntime:
        cases.check(results, case)
        return "passed"
    assert_same(results, as_given)
    return "as onnxruntime gives it, which is not the expected output"


def _loaded(case, compared):
    model = spoxlite.load(case.model).build()
    assert model.graph.input == case.model.graph.input
    made = {(node.op_type, *node.output) for node in nodes_of(case.model.graph)}
    kept = {(node.op_type, *node.output) for node in nodes_of(model.graph)}
    assert not spoxlite.diff(case.model, model)
    try:
        as_given = cases.in_onnxruntime(case.model, cases.feeds_of(case))
    except Exception:
        as_given = None
    if as_given is not None and not any(
        "Bernoulli" in each or "RandomUniformLike" in each for each in made
    ):
        assert_same(cases.in_onnxruntime(model, cases.feeds_of(case)), as_given, 0, 0)
        compared["results"] += 1
    if (opsets(model), model.ir_version) != (opsets(case.model), case.model.ir_version):
        return "has a newer opset"
    return "has no other nodes" if kept <= made else "has other nodes"


@cases.shares
def test_each_case_is_written_as_it_was_loaded(is_whole):
    tally, compared, chosen = cases.Tally(), Counter(), cases.share(is_whole, "loaded")
    for case in chosen:
        tally.attempt(case.name, _loaded, case, compared)
    tally.report("loaded", usual="has no other nodes", is_whole=is_whole)
    assert_enough(compared, results=len(chosen) / 4)


@cases.shares
def test_each_case_that_onnxruntime_passes_still_passes_when_inlined(is_whole):
    tally = cases.Tally()
    for case in cases.share(is_whole, "inlined"):
        tally.attempt(case.name, _inlined, case)
    tally.report("inlined", usual="passed", is_whole=is_whole)
