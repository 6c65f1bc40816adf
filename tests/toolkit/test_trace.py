import sys

import numpy as np
import onnxruntime
import pytest

import spoxlite
import spoxlite.opset.ai.onnx.v21 as op
from spoxlite import Model, initializer, named, trace
from spoxlite.errors import RunError
from tests.support import arg, assert_same

f32 = np.float32


def test_every_value_of_the_main_graph_has_its_result():
    x, flag, w, inside = arg(f32, "N"), arg(bool), initializer(np.ones(999, f32)), []
    largest, _ = op.top_k(x, [1])
    twin = initializer(np.ones(999, f32))
    parts = op.sequence_construct([largest * w + twin])
    (y,) = op.if_(flag, then_branch=lambda: inside.append(-x) or inside, else_branch=lambda: [x])
    text = op.cast(largest, to=str)
    found = trace([parts, y, text], {x: [1, 2], flag: True})
    for var, expected in [
        (x, f32([1, 2])),
        (largest, f32([2])),
        (y, f32([-1, -2])),
        (text, np.array(["2"])),
    ]:
        assert_same(found[var], expected)
    assert_same([found[w], found[twin], found[parts]], [w.value, w.value, [w.value * 3]])
    assert inside[0] not in found and all(var in found for var in found)
    assert found.first_nonfinite is None and "1 items" in str(found)
    with pytest.raises(KeyError, match="no Var of the main graph"):
        found[inside[0]]


@pytest.mark.parametrize("dtype", [np.float16, f32])
def test_the_first_nan_is_found_with_its_line(dtype):
    x = arg(dtype, "N")
    shifted = x - 2
    root, line = named(op.sqrt(shifted), "root"), sys._getframe().f_lineno
    model = Model({"x": x}, {"y": op.log(x * 0) + root})
    found = trace(model, {"x": [1, 6]})
    assert found.first_nonfinite is root
    assert f"root = Sqrt: {dtype.__name__}[2], from 2 to 2, 1 NaN ({__file__}:{line})" in str(found)
    assert trace(model, {"x": [np.inf]}).first_nonfinite is x
    assert trace(model, {shifted: [-1], x: [1]}).first_nonfinite is root
    loaded = spoxlite.load(model.build())
    assert trace(loaded, {"x": [3]}).first_nonfinite.node.op_type == "Log"


def test_a_trace_takes_each_name_of_the_file_and_the_settings_of_run():
    x = spoxlite.argument(spoxlite.Tensor(f32, (2,)), default=f32([1, 2]))
    y = op.gelu(named(x * 2, "twice"))
    model = Model({"x": x}, {"y": y, "again": y}, opset=17)
    options = onnxruntime.SessionOptions()
    found = trace(model, {"x": [3, 4]}, providers=["CPUExecutionProvider"], session_options=options)
    assert_same([found["x"], found["twice"]], [f32([3, 4]), f32([6, 8])])
    assert len(model.values) > len(found) and "absent" not in found
    assert all(name in found for name in model.values) and found.name_of(x) == "x"
    assert_same([found["y"], found["again"]], [found[y], found[y]])
    with pytest.raises(KeyError, match="nearest are 'twice'"):
        found["twise"]
    with pytest.raises(RunError, match="none of the providers"):
        trace(model, providers=["NoSuchProvider"])


@pytest.mark.parametrize("opset", [None, 13])
def test_a_node_that_fails_is_named_with_its_shapes_and_the_rest_is_kept(opset):
    x, w = arg(f32, "N"), arg(f32, "M")
    early, twice = named(-w, "early"), named(x * 2, "twice")
    failing = op.add(twice, w)
    (after,) = op.if_(x[0] > 0, then_branch=lambda: [failing], else_branch=lambda: [failing * 2])
    outputs = {"y": after, "z": early + 1, "also_failing": op.reshape(w, [5]), "inner": failing}
    with pytest.raises(RunError) as caught:
        trace(Model({"x": x, "w": w}, outputs, opset=opset), {"x": [1, 2], "w": [1, 2, 3]})
    error = caught.value
    assert error.node is failing.node
    assert "twice: float32[2]" in str(error) and "w: float32[3]" in str(error)
    assert_same([error.trace[twice], error.trace["z"]], [f32([2, 4]), f32([0, -1, -2])])
    assert failing not in error.trace and after not in error.trace
    assert "early = Neg" in str(error.trace)
