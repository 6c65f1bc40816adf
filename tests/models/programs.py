"""Seeded programs that nest every kind of subgraph, and can be written with one change.

Every value is a vector of float32 that is not empty. Each step ends in a LeakyRelu whose `alpha`
is its number, by which a test finds the step in any form of the graph.
"""

import random
from itertools import count
from typing import NamedTuple

import numpy as np

import spoxlite
import spoxlite.opset.ai.onnx.v21 as op

f32 = np.float32
PLAIN = ["add", "flip", "grow", "weigh", "draw", "encoder", "hashed", "bucket", "mask", "divide"]
NESTED = ["if", "if_short", "loop", "stack", "scan", "map", "function", "twice"]
TABLES = {
    layout: spoxlite.Table([0, 1, 2], f32([0.5, -2, 3]), layout=layout, name=layout)
    for layout in ("encoder", "hashed")
}


class Step(NamedTuple):
    number: int
    kind: str
    picks: tuple[int, int]
    blocks: tuple


def drawn(seed):
    """The program, and the numbers of its steps."""
    rng, numbers = random.Random(seed), count(1)

    def block(depth):
        steps = []
        for _ in range(rng.randint(1, 2) if depth else rng.randint(2, 4)):
            kind = rng.choice(NESTED if depth < 3 and rng.random() < 0.45 else PLAIN)
            inner = [block(depth + 1) for _ in range(kind.startswith("if") + (kind in NESTED))]
            picks = rng.choice([0, 0, 0, 1]), rng.randrange(9)
            steps.append(Step(next(numbers), kind, picks, tuple(inner)))
        return steps

    return block(0), range(1, next(numbers))


def number_of(node):
    """The number of the step that the node ends, or None."""
    if node.op_type == "LeakyRelu":
        return round((node.attributes["alpha"].value - 1) * 1024)
    return None


def total(v):
    return op.reduce_mean(op.sin(v), keepdims=0)


def noise(seed):
    return op.random_uniform(shape=[1], seed=float(seed))


def written(steps, values, change=lambda number, v: v, is_top=True):
    """The program's result. `change` gets each step's number and value."""
    values = list(values)
    for step in steps:
        a, b = (values[-1 - pick % len(values)] for pick in step.picks)

        def block(*new, which=0, step=step, outer=tuple(values)):
            seen = () if step.kind in ("function", "twice") else outer
            return written(step.blocks[which], [*seen, *new], change, is_top=False)

        with spoxlite.scope(f"step{step.number}"):
            result = op.leaky_relu(_result(step, a, b, block), alpha=1 + step.number / 1024)
        result = change(step.number, result)
        is_named = is_top and step.number % 2
        values.append(spoxlite.named(result, f"value{step.number}") if is_named else result)
    return values[-1]


def _result(step, a, b, block):
    match step.kind:
        case "add":
            return a + total(b)
        case "flip":
            return a[::-1] - a[0]
        case "grow":
            return op.concat([a[:4], b[:1]], axis=0)
        case "weigh":
            return a * spoxlite.initializer(f32([step.number / 4]), name="w")
        case "draw":
            return a + noise(step.number)
        case "encoder" | "hashed":
            return a + spoxlite.lookup(a.astype(np.int64) % 4, TABLES[step.kind], default=1)
        case "bucket":
            return a + spoxlite.searchsorted(f32([-1, 0.3, 2]), a).astype(f32)
        case "mask":
            return op.concat([a[a > 0][:3], b[-1:]], axis=0)
        case "divide":
            return a + (op.shape(a)[0] // 2).astype(f32)
        case "if" | "if_short":
            test = total(b) > 0 if step.kind == "if" else op.shape(b)[0] < 4
            branches = {"then_branch": lambda: [block(a)], "else_branch": lambda: [block(which=1)]}
            return op.if_(test, **branches)[0]
        case "loop":
            return op.loop(2, None, [a], body=lambda i, go, v: [go, block(v)])[0]
        case "stack":
            return op.loop(3, None, [], body=lambda i, go: [go, total(block(a))])[0]
        case "scan":
            return op.scan([a[:3]], body=lambda v: [total(block(v[None]))], num_scan_inputs=1)[0]
        case "map":
            parts = op.sequence_map(op.sequence_construct([a, b]), body=lambda v: [block(v)])[0]
            return op.concat_from_sequence(parts, axis=0)[:5]
    call = _function(step, block)
    return call(a) if step.kind == "function" else call(a) + total(call(b))


_NAMES = count()


def _function(step, block):
    """A Loop's callback may run twice, and two functions cannot share a name."""
    return spoxlite.function(f"Step{step.number}_{next(_NAMES)}", domain="test")(lambda v: block(v))
