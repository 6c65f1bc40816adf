"""No result depends on earlier calls: each equals the same call with every cache empty."""

import gc
import random
import re
from collections import Counter
from typing import NamedTuple

import numpy as np
import pytest

import spoxlite
import spoxlite.opset.ai.onnx.v21 as op
from spoxlite import attributes
from spoxlite._authoring.var import unwrap
from spoxlite._inference.entries import TYPED_WITHOUT_ENTRIES
from spoxlite._types.recent import Recent
from spoxlite.errors import SpoxliteError
from tests.oracle.recipes import RECIPES, draw_node
from tests.oracle.trials import Operands
from tests.support import arg, assert_enough, needs_recent

f32 = np.float32
CACHES = [each for each in gc.get_objects() if isinstance(each, Recent)]

# Values that are equal, hash alike or print alike, and are not the same.
NUMBERS = [0, 0.0, -0.0, False, 1, 1.0, True, 1 + 0j, f32(1), np.nan, -np.nan, 2**63, 2.0**63, "1"]
VALUES = [
    *NUMBERS,
    *([number] for number in NUMBERS),
    *(kind([number, 0]) for number in NUMBERS for kind in (list, tuple)),
    [],
]


class _Refusal(NamedTuple):
    kind: type
    message: str


def _outcome(call):
    try:
        result = call()
    except SpoxliteError as error:
        return _Refusal(type(error), str(error))
    if isinstance(result, attributes.Attr):
        return type(result), result.proto.SerializeToString()
    return spoxlite.summary(result), [_facts(var) for var in result]


def _facts(var):
    value = unwrap(var)
    operands = (each.node for each in value.node.inputs if each is not None)
    encoded = [a.proto.SerializeToString() for node in (value.node, *operands) for a in node.attrs]
    return var.type, repr(value.info.entries), encoded


def assert_order_does_not_matter(calls):
    assert len(CACHES) == 5
    alone = []
    for call in calls:
        for cache in CACHES:
            cache.clear()
        alone.append(_outcome(call))
    # An error is the same in any order, and never reaches a cache.
    accepted = Counter(results=sum(not isinstance(each, _Refusal) for each in alone))
    assert_enough(accepted, results=len(calls) / 5)
    for seed in range(3):
        for position in random.Random(seed).sample(range(len(calls)), len(calls)):
            assert _outcome(calls[position]) == alone[position]


@pytest.mark.filterwarnings("ignore")
def test_attributes():
    kinds = [getattr(attributes, f"Attr{kind}") for kind in ("Int64", "Int64s", "Float32", "Dtype")]
    kinds += [attributes.AttrFloat32s, attributes.AttrString, attributes.AttrTensor]
    assert_order_does_not_matter([lambda k=k, v=v: k(v, "a") for k in kinds for v in VALUES])


@pytest.mark.filterwarnings("ignore")
def test_literals_and_inference():
    x, whole, flags = arg(f32, 2, 2), arg(np.int64, 2), arg(bool, 2)
    uses = [
        op.const,
        op.identity,
        lambda v: op.add(x, v),
        lambda v: op.add(whole, v),
        lambda v: op.and_(flags, v),
        lambda v: op.transpose(x, perm=v),
        lambda v: op.leaky_relu(x, alpha=v),
        lambda v: op.cast(x, to=v),
        lambda v: op.cast(x, to=attributes.AttrInt64(v, "to")),
        lambda v: op.range(0.0, v, 0.25),
        lambda v: op.resize(x[0], scales=v),
        lambda v: op.one_hot(whole, v, [0, 1]),
    ]
    assert_order_does_not_matter([lambda u=u, v=v: [u(v)] for u in uses for v in VALUES])


@needs_recent("some operators are missing")
def test_drawn_nodes_of_every_operator():
    drawn = [Operands(*draw_node(name, seed)) for name in RECIPES for seed in range(3)]
    assert_order_does_not_matter([operands.applied for operands in drawn])


@pytest.mark.parametrize("name", [address.name for address, _ in TYPED_WITHOUT_ENTRIES])
def test_calls_that_share_their_types_keep_their_own_entries_and_checks(name):
    shapes = {"GatherND": [(2, 2), (1, 2)], "Cast": [(2,)], "Where": [(2,)] * 3}
    keywords = {"Cast": {"to": np.int32}, "Concat": {"axis": 0}}.get(name, {})
    function = getattr(op, re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower())

    def call(seed):
        draw = np.random.default_rng(seed).integers
        operands = [op.const(draw(-1, 4, shape)) for shape in shapes.get(name, [(2,)] * 2)]
        if name == "Where":
            operands[0] = op.const(draw(0, 2, 2), bool)
        is_variadic = name in ("Concat", "Max", "Min")
        return [function(operands, **keywords) if is_variadic else function(*operands, **keywords)]

    assert_order_does_not_matter([lambda seed=seed: call(seed) for seed in range(20)])


def test_each_node_keeps_its_own_line_and_scope():
    x = arg(f32, 2)
    for line in range(1, 30):
        # Each program is freed before the next, which may then get its address.
        program = compile("\n" * (line - 1) + "op.relu(x)", f"cell{line}", "eval")
        for name in "ab":
            with spoxlite.scope(name):
                y = eval(program, {"op": op, "x": x})
            assert y.node.source == f"cell{line}:{line}"
            assert spoxlite.build({"x": x}, {"y": y}).graph.node[0].name.startswith(f"{name}/")


def test_a_functions_traces():
    @spoxlite.function("Fill", domain="demo")
    def fill(shape, *, value: float):
        return op.expand(op.constant(value_float=value), shape)

    for value in (0.0, -0.0, np.nan, -np.nan, 0.0):
        for length in (1, 2):
            y = fill(op.const([length]), value=value)
            assert y.shape == (length,)
            assert y.value.tobytes() == np.full(length, value, f32).tobytes()
