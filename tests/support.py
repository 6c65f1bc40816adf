"""Building, checking and running models, for all tests."""

import os
import subprocess
import sys
import textwrap

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from hypothesis import given, settings

import spoxlite
from spoxlite import Map, Optional, Sequence, Tensor

ort.set_default_logger_severity(4)


def _release(module):
    return tuple(map(int, module.__version__.split(".")[:2]))


IS_RECENT = _release(onnx) >= (1, 24) and _release(ort) >= (1, 32)
IS_RECORDED_RELEASE = (_release(onnx), _release(ort)) == ((1, 24), (1, 32))


def needs_recent(reason):
    """Skip a test with older releases of onnx and onnxruntime, which have this fault."""
    return pytest.mark.skipif(not IS_RECENT, reason=reason)


external_attributes = needs_recent("onnxruntime reads no external data in an ml operator")


# onnx 1.19's checker takes an empty axis that is sliced backwards to have the length 1.
SHORTEST_AXIS = 0 if IS_RECENT else 1


def given_often(*strategies, quick, deep):
    """hypothesis's `given`, with how many examples `make test` and `make test-large` draw."""

    def decorate(test):
        @pytest.mark.parametrize("count", [quick, pytest.param(deep, marks=pytest.mark.large)])
        def run(count):
            settings(max_examples=count)(given(*strategies)(test))()

        return run

    return decorate


def arg(dtype, *shape):
    return spoxlite.argument(Tensor(dtype, shape))


def build(inputs, outputs, **options):
    """A model that has passed onnx's full check."""
    model = spoxlite.build(inputs, outputs, **options)
    onnx.checker.check_model(model, full_check=True)
    return model


def session(model, optimize=True):
    options = ort.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    if not optimize:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return ort.InferenceSession(source, options, ["CPUExecutionProvider"])


def as_feed(data):
    if isinstance(data, np.generic):
        data = np.asarray(data)
    return data.astype(object) if isinstance(data, np.ndarray) and data.dtype.kind == "U" else data


def run_model(model, **feeds):
    return session(model).run(None, {name: as_feed(data) for name, data in feeds.items()})


def evaluate(outputs, feeds=None, **options):
    """Results from onnxruntime, of a checked model. Each must have its inferred type."""
    feeds = feeds or {}
    variables = [outputs] if isinstance(outputs, spoxlite.Var) else list(outputs)
    inputs = {f"x{i}": var for i, var in enumerate(feeds)}
    model = build(inputs, {f"y{i}": var for i, var in enumerate(variables)}, **options)
    data = [
        np.asarray(given, var.dtype)
        if isinstance(var.type, Tensor) and not isinstance(given, np.ndarray)
        else given
        for var, given in feeds.items()
    ]
    results = run_model(model, **dict(zip(inputs, data, strict=True)))
    names = {}
    for var, value in [*zip(feeds, data, strict=True), *zip(variables, results, strict=True)]:
        assert_has_type(value, var.type, names)
    return results[0] if isinstance(outputs, spoxlite.Var) else results


def assert_has_type(value, typ, names=None):
    """`names` holds the length that each dimension name has stood for so far."""
    names = {} if names is None else names
    if isinstance(typ, Optional):
        if value is not None:
            assert_has_type(value, typ.elem_type, names)
    elif isinstance(typ, Sequence):
        assert isinstance(value, list)
        # onnx's own cases let a name stand for another length in each element.
        for item in value:
            assert_has_type(item, typ.elem_type, dict(names))
    elif isinstance(typ, Map):
        assert isinstance(value, dict)
    else:
        value = np.asarray(value)
        is_text = typ.dtype.kind == "U"
        assert value.dtype.kind in "OU" if is_text else value.dtype == typ.dtype, (value.dtype, typ)
        if typ.shape is not None:
            assert value.ndim == len(typ.shape), (value.shape, typ)
            for size, dim in zip(value.shape, typ.shape, strict=True):
                expected = names.setdefault(dim, size) if isinstance(dim, str) else dim
                assert expected in (None, size), (value.shape, typ, names)


def assert_same(actual, expected, rtol=1e-5, atol=1e-6):
    """Equal in structure, shape and dtype. Floats need only be close."""
    if expected is None:
        assert actual is None
    elif isinstance(expected, list):
        assert len(actual) == len(expected)
        for item, wanted in zip(actual, expected, strict=True):
            assert_same(item, wanted, rtol, atol)
    elif isinstance(expected, dict):
        assert actual.keys() == expected.keys()
        np.testing.assert_allclose(list(actual.values()), list(expected.values()), rtol, atol)
    else:
        actual, expected = np.asarray(actual), np.asarray(expected)
        assert actual.shape == expected.shape
        if expected.dtype.kind in "OU":
            assert actual.tolist() == expected.tolist()
            return
        assert actual.dtype == expected.dtype
        if "float" in expected.dtype.name:
            rtol = max(rtol, 2**-6 if expected.dtype.name == "bfloat16" else 0)
            np.testing.assert_allclose(actual.astype(float), expected.astype(float), rtol, atol)
        else:
            np.testing.assert_array_equal(actual, expected)


def assert_enough(compared, **least):
    """Fail if a test that passes over some of its cases has compared too few of any kind.

    `compared` is a Counter, as in `assert_enough(compared, types=10, values=1)`.
    """
    too_few = [
        f"{kind}: {compared[kind]} of at least {floor:g}"
        for kind, floor in least.items()
        if compared[kind] < floor
    ]
    assert not too_few, f"Too few were compared ({'; '.join(too_few)}). Counts: {dict(compared)}"


def nodes_of(graph):
    """The nodes of a graph or function, and of its subgraphs."""
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from nodes_of(attribute.g)


def op_types(graph):
    return [node.op_type for node in graph.node if node.op_type != "Constant"]


def opsets(model):
    return {entry.domain: entry.version for entry in model.opset_import}


def parse(text):
    """A model from onnx's text form, with its own header if it has none."""
    header = '<ir_version: 8, opset_import: ["": 17]>\n'
    return onnx.parser.parse_model(text if text.lstrip().startswith("<") else header + text)


def in_new_process(program, *arguments, **environment):
    """What a Python program prints, which must succeed."""
    command = [sys.executable, "-c", textwrap.dedent(program), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
