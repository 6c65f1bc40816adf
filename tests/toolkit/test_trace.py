import sys

import numpy as np
import pytest

import spoxlite
import spoxlite.opset.ai.onnx.v21 as op
from spoxlite import Model, initializer, named, trace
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
