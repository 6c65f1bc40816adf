"""Random nested programs, run in onnxruntime and in NumPy."""

from collections import Counter

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import spoxlite
import spoxlite.opset.ai.onnx.v21 as op
from tests.support import arg, assert_enough, assert_same, evaluate, nodes_of

# A program is a list of (name, two picks among the values so far, nested programs).
PICK = st.integers(0, 20)


def _programs(inner):
    plain = st.sampled_from(["add", "flip", "grow", "length", "negate"])
    nested = st.sampled_from(["if", "if", "loop", "while", "scan", "map"])
    step = st.tuples(plain, PICK, PICK, st.just(()))
    if inner is not None:
        step |= st.tuples(nested, PICK, PICK, st.tuples(inner, inner))
    return st.lists(step, max_size=4)


PROGRAMS = _programs(_programs(_programs(_programs(None))))


def _total(v):
    return op.reduce_sum(v % 7, keepdims=0)


def _loop(a, body, count, stops):
    def step(i, go, v):
        result = body(v + i)
        return [_total(result) % 3 > 0 if stops else go, result]

    return op.loop(count, True if stops else None, [a], body=step)[0]


def _python_loop(a, body, count, stops):
    for i in range(count):
        a = body(a + i)
        if stops and (a % 7).sum() % 3 == 0:
            break
    return a


ONNX = {
    "total": _total,
    "join": lambda parts: op.concat(parts, axis=0),
    "length": op.shape,
    "if": lambda test, a, b: op.if_(test, then_branch=lambda: [a()], else_branch=lambda: [b()])[0],
    "loop": _loop,
    "scan": lambda a, body: op.scan([a], body=lambda e: [body(e[None])], num_scan_inputs=1)[0],
    "map": lambda parts, body: op.concat_from_sequence(
        op.sequence_map(op.sequence_construct(parts), body=lambda v: [body(v)])[0], axis=0
    ),
}
NUMPY = {
    "total": lambda v: (v % 7).sum(),
    "join": np.concatenate,
    "length": lambda v: np.array(v.shape),
    "if": lambda test, a, b: a() if test else b(),
    "loop": _python_loop,
    "scan": lambda a, body: np.array([body(e[None]) for e in a]),
    "map": lambda parts, body: np.concatenate([body(part) for part in parts]),
}


def interpret(program, values, lib):
    """Every value is a vector of int64 that is not empty."""
    values = list(values)
    for name, first, second, inner in program:
        a, b = values[-1 - first % len(values)], values[-1 - second % len(values)]

        def block(*new, which=0, inner=inner, outer=tuple(values)):
            return interpret(inner[which], [*outer, *new], lib)

        match name:
            case "add":
                values.append(a + lib["total"](b))
            case "flip":
                values.append(a[::-1])
            case "negate":
                values.append(-a)
            case "grow":
                values.append(lib["join"]([a[:4], b[:1]]))
            case "length":
                values.append(lib["length"](a))
            case "if":
                test = lib["total"](b) % 2 > 0
                values.append(lib["if"](test, lambda a=a: block(a), lambda: block(which=1)))
            case "loop" | "while":
                values.append(lib["loop"](a, block, lib["total"](b) % 4, name == "while"))
            case "scan":
                values.append(lib["scan"](a[:3], lambda v, block=block: lib["total"](block(v))))
            case "map":
                values.append(lib["map"]([a, b], block))
    return values[-1]


def _compare_with_numpy(program, length, opset):
    """Returns the operators of the model, which lacks the steps that the result does not use."""
    x, data = arg(np.int64, length), np.array([3, -1, 8])
    y = interpret(program, [x], ONNX)
    assert y.shape is not None, "the rank was lost"
    expected = interpret(program, [data], NUMPY)
    assert_same(evaluate(y, {x: data}, opset=opset), expected)
    model = spoxlite.build({"x": x}, {"y": y})
    (again,) = spoxlite.inline(model)(x).values()
    assert_same(evaluate(again, {x: data}), expected)
    return {node.op_type for node in nodes_of(model.graph)}


def test_random_programs_agree_with_numpy():
    programs_with = Counter()

    @settings(max_examples=120)
    @given(PROGRAMS, st.sampled_from([3, "N", None]), st.sampled_from([None, 17, 23]))
    def compare(program, length, opset):
        programs_with.update(_compare_with_numpy(program, length, opset))

    compare()
    assert_enough(programs_with, If=3, Loop=3, Scan=3, SequenceMap=3)
