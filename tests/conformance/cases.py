"""onnx's own node cases, and ways to put them through spoxlite."""

import functools
import importlib
import itertools
import os
import warnings
import zlib
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases
from onnx.reference import ReferenceEvaluator

import spoxlite
from spoxlite._types.protos import from_proto
from tests.support import (
    IS_RECORDED_RELEASE,
    as_feed,
    assert_enough,
    assert_same,
    nodes_of,
    opsets,
    session,
)
from tools.opset_gen import conventions

# Collecting takes a quarter of a minute, so the tests that need it share one worker.
one_worker = pytest.mark.xdist_group("node cases")


@functools.cache
def node_cases():
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return collect_testcases(None)


# `make test` sweeps a share of the cases, and `make test-large` all of them.
shares = pytest.mark.parametrize("is_whole", [False, pytest.param(True, marks=pytest.mark.large)])


def share(is_whole, seed):
    """All the node cases, or the quarter of them that the seed picks."""
    return [
        case
        for case in node_cases()
        if is_whole or zlib.crc32(f"{seed} {case.name}".encode()) % 251 < 63
    ]


def plain(data):
    if isinstance(data, onnx.TensorProto):
        return onnx.numpy_helper.to_array(data)
    return [plain(item) for item in data] if isinstance(data, list) else as_feed(data)


def feeds_of(case):
    names = [info.name for info in case.model.graph.input]
    return dict(zip(names, map(plain, case.data_sets[0][0]), strict=True))


def expected_of(case):
    return [plain(data) for data in case.data_sets[0][1]]


def in_onnxruntime(model, feeds):
    return session(model).run(None, feeds)


def in_reference(model, feeds):
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return ReferenceEvaluator(model).run(None, feeds)


def check(results, case):
    assert_same(results, expected_of(case), case.rtol, case.atol)


def runner_that_passes(case):
    """The first runtime in which the case passes as onnx gives it, or None."""
    if case.name not in _RUNNERS:
        _RUNNERS[case.name] = _first_that_passes(case)
    return _RUNNERS[case.name]


_RUNNERS = {}


def _first_that_passes(case):
    if case.name.startswith("test_bernoulli"):
        # Its expected output is one random draw, which a runtime now and then hits by chance.
        return None
    for runner in (in_onnxruntime, in_reference):
        try:
            check(runner(case.model, feeds_of(case)), case)
        except Exception:
            continue
        return runner
    return None


def arguments_of(graph):
    weights = {tensor.name for tensor in graph.initializer}
    infos = (info for info in graph.input if info.name not in weights)
    return {info.name: spoxlite.argument(from_proto(info.type)) for info in infos}


def function_for(node, imports):
    """The generated function for a node, or None if no module has that version."""
    domain, first = node.domain, conventions.FIRST_VERSIONS.get(node.domain)
    if first is None:
        return None
    schema = onnx.defs.get_schema(node.op_type, imports[domain], domain)
    version = max(imports[domain], first)
    newest = onnx.defs.get_schema(node.op_type, version, domain)
    if newest.since_version != schema.since_version and node.op_type not in (
        "Constant",
        "Identity",
    ):
        return None
    module = importlib.import_module(f"spoxlite.opset.{domain or 'ai.onnx'}.v{version}")
    return getattr(module, conventions.function_name(node.op_type), None)


def has_functions(model):
    return all(function_for(node, opsets(model)) for node in nodes_of(model.graph))


def through_functions(graph, names, imports):
    """Call the generated function for each node, as a user would."""
    names = names | {t.name: spoxlite.initializer(plain(t)) for t in graph.initializer}
    for node in graph.node:
        schema = onnx.defs.get_schema(node.op_type, imports[node.domain], node.domain)
        inputs = [names[name] if name else None for name in node.input]
        if schema.inputs and schema.inputs[-1].option.name == "Variadic":
            fixed = len(schema.inputs) - 1
            inputs = [*inputs[:fixed], inputs[fixed:]]
        attributes = {a.name: _argument(a, node, names, imports) for a in node.attribute}
        if node.op_type == "Split":
            attributes["outputs_count"] = len(node.output)
        results = function_for(node, imports)(*inputs, **attributes)
        results = [results] if isinstance(results, spoxlite.Var) else results
        names.update(zip(node.output, results, strict=False))
    return [names[info.name] for info in graph.output]


def _argument(attribute, node, names, imports):
    value = onnx.helper.get_attribute_value(attribute)
    if isinstance(value, onnx.TypeProto):
        return from_proto(value)
    if not isinstance(value, onnx.GraphProto):
        return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value

    def callback(*parameters):
        if node.op_type == "Loop":
            # The cases' bodies expect a scalar counter.
            parameters = (parameters[0][0], *parameters[1:])
        bound = dict(zip((info.name for info in value.input), parameters, strict=True))
        return through_functions(value, names | bound, imports)

    return callback


class Tally:
    """Notes outcomes, and keeps going after a failure so that all of them are reported."""

    def __init__(self):
        self.names = defaultdict(list)
        self.failures = []

    def attempt(self, name, function, *arguments):
        try:
            self.names[function(*arguments)].append(name)
        except Exception as error:
            words = " ".join(str(error).split())[:300]
            self.failures.append(f"{name}: {type(error).__name__}: {words}")

    def report(self, title, usual, is_whole=True):
        """Each case has the usual outcome, or is listed in exceptions/ under the one that it has.

        After reading what changed, record it by running the tests with RECORD_EXCEPTIONS=1
        and `-m ''`, since only a whole sweep writes its record.
        """
        print(title, {outcome: len(names) for outcome, names in sorted(self.names.items())})
        assert not self.failures, f"{len(self.failures)} failed:\n" + "\n".join(self.failures)
        # The only floor with other releases, and while exceptions are being recorded.
        counts = Counter({outcome: len(names) for outcome, names in self.names.items()})
        assert_enough(counts, **{usual: max(1, counts.total() / 4)})
        exceptions = {
            (outcome, name)
            for outcome, names in self.names.items()
            for name in names
            if outcome != usual
        }
        record = Path(__file__).with_name("exceptions") / f"{title.replace(' ', '_')}.txt"
        if os.environ.get("RECORD_EXCEPTIONS"):
            if not is_whole:
                return
            _write_exceptions(record, exceptions)
        # Other releases have other cases and kernels.
        if IS_RECORDED_RELEASE:
            tried = set(itertools.chain(*self.names.values()))
            listed = {pair for pair in _read_exceptions(record) if is_whole or pair[1] in tried}
            assert sorted(exceptions - listed) == [], "not listed"
            assert sorted(listed - exceptions) == [], "listed, and no longer so"


def _write_exceptions(path, exceptions):
    lines = []
    for outcome, pairs in itertools.groupby(sorted(exceptions), key=lambda pair: pair[0]):
        lines += [f"# {outcome}", *(name for _, name in pairs)]
    path.unlink(missing_ok=True)
    if lines:
        path.write_text("\n".join(lines) + "\n", "utf-8")


def _read_exceptions(path):
    exceptions = set()
    for section in path.read_text("utf-8").split("# ")[1:] if path.exists() else ():
        outcome, *names = section.splitlines()
        exceptions.update((outcome, name) for name in names)
    return exceptions
