"""Holding a simplified model against the one that was given, in plain onnxruntime."""

from collections import Counter

import numpy as np
import onnx

import spoxlite
from tests.support import assert_same, nodes_of, opsets, session

HARD = [np.nan, np.inf, -np.inf, -0.0, 0.0, 1e-30, -1e30]


def operators(proto):
    """The nodes other than Constant by operator, in subgraphs and functions too."""
    nodes = [node for graph in (proto.graph, *proto.functions) for node in nodes_of(graph)]
    return Counter(node.op_type for node in nodes if node.op_type != "Constant")


def simplified(model):
    """The built result, which keeps all promises that can be checked without running it."""
    model = model if isinstance(model, spoxlite.Model) else spoxlite.load(model)
    before, simpler = model.build(), spoxlite.simplify(model)
    after = simpler.build()
    assert spoxlite.simplify(simpler).build() == after
    assert operators(after).total() <= operators(before).total()
    assert after.ByteSize() <= 1.02 * before.ByteSize() + 1200
    assert opsets(after).items() <= opsets(before).items()
    assert [each.name for each in after.graph.output] == [each.name for each in before.graph.output]
    assert after.ir_version <= before.ir_version
    if before.ir_version > 3:
        assert after.graph.input == before.graph.input
    return after


def drawn_feeds(proto, length, *, is_hard=False, seed=0):
    """Data for each input without a default. Every axis that is not fixed has this length."""
    rng, feeds = np.random.default_rng(seed), {}
    weights = {tensor.name for tensor in proto.graph.initializer}
    for info in proto.graph.input:
        if info.name not in weights:
            typ = info.type.tensor_type
            shape = [d.dim_value if d.HasField("dim_value") else length for d in typ.shape.dim]
            dtype = onnx.helper.tensor_dtype_to_np_dtype(typ.elem_type)
            data = rng.normal(size=shape) * 3 if dtype.kind == "f" else rng.integers(0, 2, shape)
            feeds[info.name] = hardened(data, rng) if is_hard else data
            with np.errstate(over="ignore"):
                feeds[info.name] = np.asarray(feeds[info.name]).astype(dtype)
    return feeds


def hardened(data, rng):
    """Floats with a few hard numbers among them."""
    if not isinstance(data, np.ndarray | float) or np.asarray(data).dtype.kind != "f":
        return data
    data = np.array(data)
    with np.errstate(over="ignore"):
        for number in rng.permutation(HARD)[: data.size // 3 + 1] if data.size else ():
            data.flat[rng.integers(data.size)] = number
    return data


def count_agreeing(before, after, all_feeds, *, optimize=False, rtol=1e-4, atol=1e-5):
    """How many of the feeds the first model runs on. On each, the second gives the same."""
    try:
        first = session(before, optimize)
    except Exception:
        return 0
    second, count = session(after, optimize), 0
    for feeds in all_feeds:
        try:
            expected = first.run(None, feeds)
        except Exception:
            continue
        assert_same(second.run(None, feeds), expected, rtol, atol)
        count += 1
    return count
