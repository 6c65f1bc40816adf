"""The shortcuts give what onnx's own inference gives."""

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import spoxlite.opset.ai.onnx.v21 as op
from spoxlite._inference.shortcuts import RULES
from spoxlite._types.protos import from_proto, to_proto
from tests.support import arg
from tools.opset_gen.conventions import function_name

DIM = st.sampled_from([0, 1, 1, 2, 3, "a", "b", None])
ATTRIBUTES = {"Cast": {"to": 7}, "Concat": {"axis": -1}, "Mod": {"fmod": 1}}


@pytest.mark.parametrize("name", RULES)
@settings(max_examples=12)
@given(data=st.data())
def test_a_shortcut_agrees_with_onnx(name, data):
    schema, attributes = onnx.defs.get_schema(name, 21), ATTRIBUTES.get(name, {})
    is_variadic = schema.max_input > 9
    count = data.draw(st.integers(1, 3)) if is_variadic else schema.min_input
    ranks = [data.draw(st.integers(0, 3)) for _ in range(count)]
    ranks = ranks[:1] * count if name == "Concat" else ranks
    if name == "Transpose" and ranks[0] and data.draw(st.booleans()):
        attributes = {"perm": data.draw(st.permutations(range(ranks[0])))}
    dtypes = [bool if name in ("And", "Or", "Xor", "Not") else np.float32] * count
    dtypes[0] = bool if name == "Where" else dtypes[0]
    # Older releases of onnx have no rule for LessOrEqual, which has the types of Less.
    schema = onnx.defs.get_schema(name.removesuffix("OrEqual"), 21)
    node = onnx.helper.make_node(schema.name, list("abc"[:count]), ["y"], **attributes)
    # The first call, on ones, opens the way for the others.
    for dims in (st.just(1), *[DIM] * (6 if count > 1 else 1)):
        operands = [
            arg(dtype, *(data.draw(dims) for _ in range(rank)))
            for dtype, rank in zip(dtypes, ranks, strict=True)
        ]
        types = {key: to_proto(x.type) for key, x in zip("abc", operands, strict=False)}
        arguments = [operands] if is_variadic else operands
        try:
            expected = from_proto(onnx.shape_inference.infer_node_outputs(schema, node, types)["y"])
        except onnx.shape_inference.InferenceError:
            with pytest.raises(onnx.shape_inference.InferenceError):
                getattr(op, function_name(name))(*arguments, **attributes)
        else:
            assert getattr(op, function_name(name))(*arguments, **attributes).type == expected
