"""Programs for onnx's node cases and for real models, against the runtimes."""

import os
import runpy
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest

import spoxlite
from tests.conformance import cases
from tests.passes.simplifying import drawn_feeds
from tests.support import assert_enough, assert_same, nodes_of, opsets, session

pytestmark = pytest.mark.large

RANDOM = {"Bernoulli", "Multinomial", "RandomNormal", "RandomUniform"}
RANDOM |= {"RandomNormalLike", "RandomUniformLike"}


def written_again(source, folder):
    spoxlite.to_python(source, folder / "program.py")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        return runpy.run_path(str(folder / "program.py"))["model"]


def is_random(proto):
    return any(node.op_type in RANDOM for node in nodes_of(proto.graph))


def each_of(compare, items):
    tally = cases.Tally()
    for name, *arguments in items:
        tally.attempt(name, compare, *arguments)
    seen = Counter({outcome: len(names) for outcome, names in tally.names.items()})
    print(dict(seen), {outcome: names for outcome, names in tally.names.items() if len(names) < 30})
    assert not tally.failures, f"{len(tally.failures)} failed:\n" + "\n".join(tally.failures)
    return seen


def compare_case(case, folder):
    proto = written_again(case.model, folder).build()
    assert proto.graph.input == case.model.graph.input
    assert [v.name for v in proto.graph.output] == [v.name for v in case.model.graph.output]
    runner = cases.runner_that_passes(case)
    if runner is None or is_random(proto):
        return "built"
    cases.check(runner(proto, cases.feeds_of(case)), case)
    return "same"


@cases.one_worker
def test_each_node_case_passes_as_a_program(tmp_path):
    seen = each_of(compare_case, [(case.name, case, tmp_path) for case in cases.node_cases()])
    assert_enough(seen, same=len(cases.node_cases()) * 0.99)


def compare_file(path, folder):
    before = onnx.load(path)
    after = written_again(path, folder).build()
    assert [v.name for v in after.graph.output] == [v.name for v in before.graph.output]
    theirs, ours = session(before, optimize=False), session(after, optimize=False)
    for length in (2, 3, 1, 4):
        try:
            feeds = drawn_feeds(before, length)
            expected = theirs.run(None, feeds)
        except Exception:
            continue
        results = ours.run(None, feeds)
        if is_random(before):
            assert list(map(np.shape, results)) == list(map(np.shape, expected))
            return "random"
        assert_same(results, expected)
        return "same" if opsets(after).get("") == opsets(before).get("") else "same, newer opset"
    return "no feeds"


def test_each_model_of_a_folder_gives_the_same_as_a_program(tmp_path):
    folder = os.environ.get("SPOXLITE_TEST_MODELS")
    if not folder:
        pytest.skip("set SPOXLITE_TEST_MODELS to a folder of models that onnxruntime runs")
    paths = sorted(Path(folder).rglob("*.onnx"))
    seen = each_of(compare_file, [(path.name, path, tmp_path) for path in paths])
    assert_enough(seen, same=len(paths) * 0.95)


def test_minilm_gives_the_same_as_a_program(tmp_path):
    from huggingface_hub import hf_hub_download

    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    model = written_again(path, tmp_path)
    assert (tmp_path / "program.py").stat().st_size < 150_000
    assert model.weights.keys() == spoxlite.load(path).weights.keys()
    ids = np.random.default_rng(0).integers(0, 30_000, (2, 9))
    feeds = {"input_ids": ids, "attention_mask": ids % 5 > 0, "token_type_ids": ids % 2}
    feeds = {name: data.astype(np.int64) for name, data in feeds.items()}
    assert_same(list(model.run(feeds).values()), session(path).run(None, feeds), atol=1e-5)
