"""An edit refuses the operands that a call refuses, even of a node that had another fault."""

from collections import Counter

import numpy as np
import onnx
import pytest

import spoxlite
from spoxlite import Tensor
from spoxlite._attributes.choosing import attribute_of
from spoxlite._authoring.apply import apply
from spoxlite._ops.choices import choices
from spoxlite._types.protos import to_proto
from spoxlite.errors import InferenceError, SpoxliteError
from tests.oracle.draws import spoiled
from tests.oracle.recipes import RECIPES, draw_node
from tests.oracle.trials import depths, feeds_of, model_of
from tests.support import arg, assert_enough, needs_recent, parse

f32 = np.float32


def _arguments(drawn):
    return {
        name: spoxlite.argument(Tensor(str if data.dtype == object else data.dtype, data.shape))
        for name, data in feeds_of(drawn).items()
    }


def _is_refused(action, *arguments):
    try:
        action(*arguments)
    except SpoxliteError:
        return True
    return False


def _call(drawn):
    arguments = _arguments(drawn)
    operands = tuple(arguments.get(f"x{i}") for i in range(len(drawn.inputs)))
    attrs = tuple(attribute_of(value, name) for name, value in drawn.attrs.items())
    apply(drawn.op, operands, attrs, drawn.outputs)


def _loaded(drawn):
    proto = model_of(drawn)
    for info, var in zip(proto.graph.input, _arguments(drawn).values(), strict=True):
        info.type.CopyFrom(to_proto(var.type))
    return spoxlite.load(proto)


def _edit(model, drawn):
    spoxlite.substitute(model, {model.inputs[name]: var for name, var in _arguments(drawn).items()})


@needs_recent("the recipes cover the newest operators")
@depths(quick=6, deep=100)
def test_an_edit_refuses_what_a_call_refuses(count):
    compared = Counter()
    for name, seed in ((name, seed) for name in sorted(RECIPES) for seed in range(count)):
        d, drawn = draw_node(name, seed)
        if not all(isinstance(data, np.ndarray) for data in feeds_of(drawn).values()):
            continue
        signature = drawn.op.signature
        strings = [
            key for key, kind in signature.kinds.items() if kind == onnx.AttributeProto.STRING
        ]
        optional = [
            key for key in strings if choices(drawn.op, key) and key not in signature.required
        ]
        unknown = dict.fromkeys(optional[:1], "forgiven")
        drawn = drawn._replace(attrs={k: v for k, v in drawn.attrs.items() if k not in unknown})
        if _is_refused(_call, drawn):
            continue
        model = _loaded(drawn._replace(attrs=drawn.attrs | unknown))
        changed = drawn._replace(inputs=spoiled(d, drawn._replace(attrs={})).inputs)
        if not _is_refused(_call, changed):
            assert not _is_refused(_edit, model, changed), str(changed)
            compared["accepted"] += 1
        else:
            assert _is_refused(_edit, model, changed), str(changed)
            compared["refused_again" if unknown else "refused"] += 1
    assert_enough(compared, accepted=50 * count, refused=10 * count, refused_again=3 * count)


def test_a_fault_is_forgiven_only_in_its_own_kind():
    model = spoxlite.load(
        parse("""g (float[1, 1, 4] x, int64[3] s, float[2] a, float[3] b) => (float[?, ?, ?] y, z) {
            y = Resize<coordinate_transformation_mode = "tf_half_pixel_for_nn">(x, , , s)
            z = Add(a, b)
        }""")
    )
    resize, inputs = model.outputs["y"].node, model.inputs
    spoxlite.substitute(model, {inputs["x"]: arg(f32, 1, 1, 9), inputs["b"]: arg(f32, 4)})
    with pytest.raises(InferenceError, match="mode is 'neerest'"):
        resize.replace(attributes={"mode": "neerest"})
    with pytest.raises(InferenceError, match="Resize"):
        spoxlite.substitute(model, {inputs["s"]: arg(np.int64, 2)})
    with pytest.raises(InferenceError, match="one element type"):
        spoxlite.substitute(model, {inputs["b"]: arg(np.int64, 3)})
