"""Our own rules for common operators say what onnx says, for right and wrong calls alike."""

import random
from collections import Counter

import numpy as np
import pytest

import spoxlite.opset.ai.onnx.v17 as v17
import spoxlite.opset.ai.onnx.v21 as v21
from spoxlite import Tensor, argument
from spoxlite._inference import common_types, infer
from spoxlite._inference.type_rules import TYPES
from spoxlite._ops.standard import versions_of
from spoxlite._types.recent import Recent
from spoxlite.errors import SpoxliteError
from tests.support import assert_enough

NAMES = sorted({at.name for at, rule in TYPES if rule.__module__ == common_types.__name__})
SHAPED_BY_INPUTS = ("MatMul", "Slice", "Squeeze", "Unsqueeze", "Where")
FUNCTIONS = {op: {n.replace("_", ""): f for n, f in vars(op).items()} for op in (v17, v21)}
LENGTHS = [0, 1, 1, 1, 2, 2, 3, "N", "N", "M", None]


def drawn_call(name, draw):
    """A function that makes the node. Its operands often fit, and sometimes do not."""
    op = draw.choice([v17, v21]) if name != "Gelu" else v21
    make = FUNCTIONS[op][name.lower()]
    first = draw.choices(LENGTHS, k=draw.randrange(5))

    def data(dtype=bool if name in ("And", "Or", "Not") else np.float32, keeps=0.7):
        shape = [dim if draw.random() < keeps else draw.choice(LENGTHS) for dim in first]
        shape = shape[draw.random() < 0.15 :]
        return argument(Tensor(dtype, None if draw.random() < 0.05 else shape))

    def axis():
        return draw.randint(-len(first) - 1, len(first))

    def listed(entries):
        return op.const(entries, np.int64) if draw.random() < 0.9 else data(np.int64)

    x, other, axes = data(keeps=1), data(), [axis() for _ in range(draw.choice([0, 1, 1, 1, 2]))]
    flag = draw.choice([0, 1, 1, 0, 2])
    operands, attributes = [x, other][: versions_of(name)[-1].signature.min_inputs], {}
    match name:
        case "Cast":
            attributes = {"to": draw.choice([str, bool, np.int8, np.complex64])}
        case "Concat":
            operands, attributes = [[x, other, data()][: draw.randint(1, 3)]], {"axis": axis()}
        case "Gather":
            operands, attributes = (
                [x, draw.choice([data(np.int64), listed(axes)])],
                {"axis": axis()},
            )
        case "Gemm":
            attributes = {"transA": flag, "transB": draw.randrange(2)}
        case "LogSoftmax" | "Softmax":
            attributes = {"axis": axis()}
        case "Max" | "Min" | "Sum":
            operands = [[x, other, data()]]
        case "Reshape":
            shape = listed(draw.choices([-2, -1, 0, 0, 1, 2, 6], k=axis() % 4))
            operands, attributes = [x, shape], {"allowzero": flag}
        case "Shape":
            attributes = {"start": 2 * axis(), "end": draw.choice([None, axis()])}
        case "Slice":
            starts, ends, steps = (listed([draw.randint(-3, 3) for _ in axes]) for _ in range(3))
            operands = [x, starts, ends, listed(axes), steps][: draw.randint(3, 5)]
        case "Squeeze" | "Unsqueeze":
            operands = [x, listed(axes)]
        case "Transpose":
            perm = draw.sample(range(len(first)), len(first))[draw.random() < 0.1 :]
            attributes = {"perm": draw.choice([None, perm])}
        case "Where":
            operands = [data(bool), x, other]
        case _ if name == "ReduceSum" or (name.startswith("Reduce") and op is v21):
            operands, attributes = [x, listed(axes)], {"keepdims": flag}
        case _ if name.startswith("Reduce"):
            attributes = {"keepdims": flag, "axes": axes}
    return lambda: make(*operands, **attributes)


def outcome(call):
    try:
        return call()._graph_value.info.key
    except SpoxliteError:
        return "refused"


class Forgetful(Recent):
    def keep(self, key, entry):
        return entry


def test_there_are_rules_for_thirty_operators():
    assert len(NAMES) >= 30


@pytest.mark.parametrize("name", NAMES)
def test_a_rule_gives_what_onnx_gives(name, monkeypatch):
    is_elementwise = not versions_of(name)[-1].signature.defaults and name not in SHAPED_BY_INPUTS
    count = 30 if is_elementwise else 150
    draw, counts, ask_onnx = random.Random(name), Counter(), infer.ask_onnx
    calls = [drawn_call(name, draw) for _ in range(count)]
    asked = []
    monkeypatch.setattr(infer, "_RECENT", Forgetful())
    monkeypatch.setattr(infer, "ask_onnx", lambda call: asked.append(call) or ask_onnx(call))
    ours = []
    for call in calls:
        asked.clear()
        ours.append(outcome(call))
        counts["without_onnx"] += ours[-1] != "refused" and not asked
    monkeypatch.delitem(TYPES._rules, ("", name))
    assert ours == list(map(outcome, calls))
    assert_enough(counts, without_onnx=count / 50)
