"""A shape that an inlined model merely declares never becomes a wrong number."""

import functools
import io
import tarfile
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest

import spoxlite
import spoxlite.opset.ai.onnx.v21 as op
from spoxlite._types.protos import from_proto
from tests.conformance.cases import Tally
from tests.support import arg, assert_enough, assert_same, nodes_of, parse, run_model, session

f32 = np.float32
DATA = f32([1, 2, 3, 4, 5])

# Each declares three entries, and gives as many as it is given.
LIARS = {
    "an output": "g (float[N] x) => (float[3] y) { s = Shape(x) n = Abs(s) t = Sign(n) "
    "e = Pow(n, t) y = Reshape(x, e) }",
    "another domain": '<ir_version: 8, opset_import: ["": 17, "com.microsoft": 1]> '
    "g (float[N] x) => (float[3] y) <float[3] t> { t = com.microsoft.FastGelu(x) y = Max(t, x) }",
    "an input": "g (float[3] x) => (float[3] y) { y = Relu(x) }",
}


def _in_branch(make, condition):
    return op.if_(condition, then_branch=lambda: [make()], else_branch=lambda: [make()])[0]


def _carried(y):
    return op.loop(1, None, [y], body=lambda i, go, v: [go, v[::-1]])[0]


def _is_three(y):
    (answer,) = op.if_(
        op.shape(y)[0] == 3, then_branch=lambda: [op.const(1)], else_branch=lambda: [op.const(0)]
    )
    return answer


_custom = spoxlite.custom_op("FastGelu", domain="com.microsoft", output_types=lambda v: v.type)
_flip = spoxlite.function("Flip", domain="demo")(lambda v: v[::-1])

USES = {
    "a flip": (lambda y: y[::-1], DATA[::-1]),
    "a flip further on": (lambda y: (y + 1)[3::-1], DATA[3::-1] + 1),
    "an index past the declared end": (lambda y: y[4], DATA[4]),
    "its shape": (op.shape, np.array([5])),
    "a size in arithmetic": (lambda y: y[op.size(y) - 1], DATA[4]),
    "a choice of branch": (_is_three, np.array(0)),
    "a loop": (_carried, DATA[::-1]),
    "a scan": (
        lambda y: op.scan([y], body=lambda entry: [-entry], num_scan_inputs=1)[0][::-1],
        -DATA[::-1],
    ),
    "a function": (_flip, DATA[::-1]),
    "a custom operator": (lambda y: op.shape(_custom(y)), np.array([5])),
    "an uneven split": (lambda y: op.split(y, num_outputs=2)[1], DATA[3:]),
}


@pytest.mark.parametrize("opset", [None, 17])
@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("liar", LIARS)
def test_a_wrong_declared_length_changes_no_result(liar, use, opset):
    model, (function, expected) = spoxlite.inline(parse(LIARS[liar])), USES[use]
    x, c = arg(f32, None), arg(bool)
    y = model(x)["y"]
    outputs = {
        "itself": y,
        "plain": function(y),
        "after a branch": function(_in_branch(lambda: model(x)["y"], c)),
        "in a branch": _in_branch(lambda: function(model(x)["y"]), c),
    }
    built = spoxlite.build({"x": x, "c": c}, outputs, opset=opset)
    assert_same(run_model(built, x=DATA, c=np.array(True)), [DATA, *[expected] * 3])
    assert op.shape(y).value is None


def test_a_declared_shape_shows_only_where_the_operands_fit():
    model = spoxlite.inline(
        parse("""<ir_version: 8, opset_import: ["": 17, "unknown": 1]>
        g (float[1, S, 8] x) => (float[1, S, 8] y) { y = unknown.Gelu(x) }""")
    )
    x = arg(f32, 1, "length", 8)
    pooled = op.reduce_mean(model(x)["y"], [1], keepdims=0) @ np.ones((8, 2), f32)
    assert (model(x)["y"].shape, pooled.shape) == ((1, "length", 8), (1, 2))
    (output,) = spoxlite.build({"x": x}, {"y": pooled}).graph.output
    assert from_proto(output.type) == pooled.type
    assert model(arg(f32, "batch", "length", 8))["y"].shape == (None, "length", None)


def test_your_own_word_overrides_a_declared_shape():
    x = arg(f32, None)
    y = spoxlite.assume(
        spoxlite.inline(parse(LIARS["an output"]))(x)["y"], spoxlite.Tensor(f32, [5])
    )
    assert y.shape == (5,)
    assert op.shape(y).value.tolist() == [5]


PUBLIC_MODELS = Path(__file__).parents[3] / "shared" / "models" / "burn-onnx.tar.xz"


def _feeds_that_run(model, types):
    random = np.random.default_rng(0)
    for length in (2, 3, 1, 4):
        feeds = {}
        for name, typ in types.items():
            shape = [dim if isinstance(dim, int) else length for dim in typ.shape or ()]
            feeds[name] = np.asarray(1 + 1.9 * random.random(shape)).astype(typ.dtype)
        try:
            return feeds, session(model).run(None, feeds)
        except Exception:
            continue
    return None, None


def _flipped(results, originals):
    return [y[::-1] if np.ndim(like) else y for y, like in zip(results, originals, strict=True)]


def _flipped_in_a_branch(model, compared):
    compared["models"] += 1
    if any(n.op_type.startswith(("Random", "Bernoulli")) for n in nodes_of(model.graph)):
        return "same"
    weights = {tensor.name for tensor in model.graph.initializer}
    types = {i.name: from_proto(i.type) for i in model.graph.input if i.name not in weights}
    feeds, expected = _feeds_that_run(model, types)
    if feeds is None:
        return "same"
    inputs, c = {name: spoxlite.argument(typ) for name, typ in types.items()}, arg(bool)
    call = functools.partial(spoxlite.inline(model), **inputs)
    inside = lambda: _flipped(call().values(), expected)  # noqa: E731
    whole = lambda: call().values()  # noqa: E731
    outputs = [
        *op.if_(c, then_branch=inside, else_branch=inside),
        *_flipped(op.if_(c, then_branch=whole, else_branch=whole), expected),
    ]
    given = {inputs[name]: data for name, data in feeds.items()} | {c: True}
    assert_same(spoxlite.run(outputs, given), 2 * _flipped(expected, expected), 1e-3, 1e-4)
    compared["results"] += 1
    return "same"


@pytest.mark.large
@pytest.mark.skipif(not PUBLIC_MODELS.exists(), reason="the models lie beside the project")
def test_public_models_give_the_same_results_flipped_in_a_branch():
    tally, compared = Tally(), Counter()
    with tarfile.open(fileobj=io.BytesIO(PUBLIC_MODELS.read_bytes())) as archive:
        for member in archive:
            if member.name.endswith(".onnx"):
                model = onnx.load_from_string(archive.extractfile(member).read())
                tally.attempt(member.name, _flipped_in_a_branch, model, compared)
    tally.report("public models", usual="same")
    assert_enough(compared, results=compared["models"] / 2)


def test_an_old_prelu_has_a_slope_for_each_channel():
    model = parse("""<ir_version: 3, opset_import: ["": 6]>
    g (float[] x, float[] a) => (float[] y) { y = PRelu(x, a) }""")
    (y,) = spoxlite.inline(model)(arg(np.float32, "N", 3, "H", "W"), arg(np.float32, 3)).values()
    assert y.shape == ("N", 3, "H", "W")
