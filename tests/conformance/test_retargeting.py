import functools
from pathlib import Path

import numpy as np
import onnx
import pytest

import spoxlite
from spoxlite._lowering.conversions.steps import DOWN
from spoxlite._ops.standard import versions_of
from spoxlite.errors import OpsetError
from tests.conformance import cases
from tests.conformance.extra_cases import EXTRA_CASES
from tests.support import assert_same, build, needs_recent, parse, session

pytestmark = cases.one_worker


@functools.cache
def newest_loadable():
    for opset in range(onnx.defs.onnx_opset_version(), 0, -1):
        header = f'<ir_version: 8, opset_import: ["": {opset}]>'
        try:
            session(parse(header + "g (float x) => (float y) {y = Abs(x)}"))
        except Exception:
            continue
        return opset


def _inlined(model):
    inputs = cases.arguments_of(model.graph)
    return inputs, spoxlite.inline(model)(**inputs)


def _same_or_refused(case, graph, opset):
    try:
        model = build(*graph, opset=opset)
    except OpsetError as refusal:
        assert "opset that works is" in str(refusal)
        return "refused"
    runner = cases.runner_that_passes(case)
    try:
        results = runner(model, cases.feeds_of(case))
    except Exception as error:
        if runner is cases.in_onnxruntime and "NOT_IMPLEMENTED" not in str(error):
            raise
        return "valid, but the runtime lacks that version"
    cases.check(results, case)
    return "same result"


@pytest.mark.parametrize("opset", [13, 17, 21, "newest"])
@cases.shares
def test_each_case_gives_the_same_result_or_is_refused(opset, is_whole):
    opset = newest_loadable() if opset == "newest" else opset
    tally = cases.Tally()
    for case in cases.share(is_whole, opset):
        if cases.runner_that_passes(case) is cases.in_onnxruntime:
            tally.attempt(case.name, lambda c: _same_or_refused(c, _inlined(c.model), opset), case)
    tally.report(f"opset {opset}", usual="same result", is_whole=is_whole)


def _descend(graph, name, domain, agrees):
    """Lift a graph to its operator's newest version, then take it down a version at a time.

    Yields each step "down", and each way "back" up, whose results were compared.
    `agrees` checks a model's results, and says whether any runtime could run it.
    """
    steps = versions_of(name, domain)
    steps = [step for step in steps if not step.schema.deprecated]
    try:
        graph = _inlined(build(*graph, opset={domain: max(steps[-1].version, 0 if domain else 14)}))
    except OpsetError:
        return
    for step in reversed(steps[1:]):
        try:
            model = build(*graph, opset={domain: step.version - 1})
        except OpsetError:
            return
        if agrees(model):
            yield "down", step.name, step.version
            back = build(*_inlined(model), opset={domain: max(step.version, 0 if domain else 14)})
            if agrees(back):
                yield "back", step.name, step.version


def _agrees_with(feeds, check, runners):
    def agrees(model):
        given = {info.name: feeds[info.name] for info in model.graph.input}
        for runner in runners:
            try:
                results = runner(model, given)
            except Exception:
                continue
            check(results)
            return True
        return False

    return agrees


def _with_constant_operands(case):
    """Many steps down need constants where the case has inputs."""
    (first, typed), *_ = cases.arguments_of(case.model.graph).items()
    constants = {
        name: spoxlite.initializer(data) for name, data in list(cases.feeds_of(case).items())[1:]
    }
    return {first: typed}, spoxlite.inline(case.model)(typed, **constants)


# onnxruntime runs only the older version of these, so the way back is built and not compared.
WITHOUT_KERNELS = {
    ("Bernoulli", 22),
    ("MaxRoiPool", 22),
    ("Multinomial", 22),
    ("Optional", 28),
    ("RandomNormal", 22),
    ("RandomNormalLike", 22),
    ("RandomUniform", 22),
    ("RandomUniformLike", 22),
}


@needs_recent("some listed versions and their cases are missing")
@cases.shares
def test_every_listed_downward_step_keeps_results_and_so_does_the_way_back(is_whole):
    """The share has each operator's first cases, until all of its steps are taken."""
    tally, taken = cases.Tally(), set()
    listed = {(way, at.name, at.versions.start) for at, _ in DOWN for way in ("down", "back")}
    listed -= {("back", *step) for step in WITHOUT_KERNELS}

    def descend(case):
        (node,), feeds = case.model.graph.node, cases.feeds_of(case)
        runners = [cases.runner_that_passes(case)]
        if node.op_type in ("DequantizeLinear", "RoiAlign"):
            # onnx.reference lacks their old versions, or gives them the new defaults.
            runners.insert(0, cases.in_onnxruntime)
        agrees = _agrees_with(feeds, lambda results: cases.check(results, case), runners)
        has_tensors = len(feeds) > 1 and all(
            isinstance(data, np.ndarray) for data in feeds.values()
        )
        # onnx's inference cannot read Pad's constant axes in int32.
        is_foldable = has_tensors and case.name != "test_negative_pad_axes"
        graph = _with_constant_operands(case) if is_foldable else _inlined(case.model)
        taken.update(_descend(graph, node.op_type, node.domain, agrees))
        return "descended"

    for case in cases.node_cases():
        first, *others = case.model.graph.node
        if (
            not others
            and (is_whole or any(name == first.op_type for _, name, _ in listed - taken))
            and versions_of(first.op_type, first.domain)
            and cases.runner_that_passes(case)
        ):
            tally.attempt(case.name, descend, case)
    for name, extra in EXTRA_CASES.items():
        x, runners = extra.argument(), [cases.in_onnxruntime]
        check = functools.partial(assert_same, expected=extra.expected)
        graph = {"x": x}, {f"y{i}": y for i, y in enumerate(extra.function(x))}
        agrees = _agrees_with({"x": cases.plain(extra.data)}, check, runners)
        taken.update(_descend(graph, name, "" if versions_of(name) else "ai.onnx.ml", agrees))
    tally.report("downward steps", usual="descended", is_whole=is_whole)
    assert listed - taken == set()


def _stored_models():
    paths = Path(onnx.__file__).parent.glob("backend/test/data/*/**/*.onnx")
    return sorted(path for path in paths if path.parent.parent.name != "node")


@cases.shares
def test_onnxs_whole_models_give_the_same_results_when_inlined(is_whole):
    """The share leaves out the full-size image networks."""
    tally, random = cases.Tally(), np.random.default_rng(0)

    def compare(path):
        inputs = cases.arguments_of(onnx.load(path).graph)
        stored = sorted(path.parent.glob("test_data_set_0/input_*.pb"))
        data = [cases.plain(onnx.load_tensor(file)) for file in stored]
        data = data or [random.random(var.shape).astype(var.dtype) for var in inputs.values()]
        feeds = dict(zip(inputs, data, strict=True))
        try:
            expected = session(path).run(None, feeds)
        except Exception:
            return "onnxruntime does not run it as given"
        model = build(inputs, spoxlite.inline(path)(*inputs.values()))
        assert_same(session(model).run(None, feeds), expected, rtol=1e-3)
        return "passed"

    for path in _stored_models():
        if is_whole or path.parent.name != "light":
            tally.attempt(path.relative_to(path.parents[2]).as_posix(), compare, path)
    tally.report("whole models", usual="passed", is_whole=is_whole)
