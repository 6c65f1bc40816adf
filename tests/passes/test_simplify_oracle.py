"""All kinds of graph give the same results in onnxruntime after `simplify`."""

import os
import random
import warnings
import zlib
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest

import spoxlite
import spoxlite.opset.ai.onnx.v21 as op
from spoxlite import Model, load
from spoxlite.errors import InferenceError, SpoxliteError
from tests.arrays.draws import DTYPES, NAMES, Draw, draw_call, function_named
from tests.arrays.test_against_numpy import as_argument, with_operands
from tests.conformance import cases
from tests.models.programs import drawn, written
from tests.passes.simplifying import count_agreeing, drawn_feeds, hardened, operators, simplified
from tests.support import arg, assert_enough, needs_recent, session

pytestmark = needs_recent("older kernels fail on some empty tensors")

f32 = np.float32
RANDOM = {"Bernoulli", "Dropout", "Multinomial", "RandomNormal", "RandomNormalLike"}
RANDOM |= {"RandomUniform", "RandomUniformLike"}


def each_of(compare, items):
    """The sum of the counts that `compare` gives. All failures are reported together."""
    seen, failures = Counter(), []
    for name, *arguments in items:
        try:
            seen.update(compare(*arguments))
        except Exception as error:
            failures.append(f"{name}: {error!r:.300}")
    print(seen)
    assert not failures, f"{len(failures)} failed:\n" + "\n".join(failures[:30])
    return seen


def counts(before, after, all_feeds, **options):
    runs = count_agreeing(before, after, all_feeds, **options)
    return {"runs": runs, "smaller": int(operators(after).total() < operators(before).total())}


def compare_program(seed):
    x = arg(f32, random.Random(seed).choice([3, "N", None]))
    model = Model({"x": x}, {"y": written(drawn(seed)[0], [x])})
    before = model.build()
    after = simplified(load(before) if seed % 2 else model)
    if {"If", "Shape"}.isdisjoint(operators(before)):
        assert load(after).tables.keys() == load(before).tables.keys()
    lengths = (3,) if x.shape == (3,) else (1, 5)
    feeds = [drawn_feeds(before, n, is_hard=hard) for n in lengths for hard in (False, True)]
    return counts(before, after, feeds)


@pytest.mark.parametrize(
    "seeds", [range(20), pytest.param(range(20, 100), marks=pytest.mark.large)]
)
def test_programs_with_all_kinds_of_subgraph(seeds):
    seen = each_of(compare_program, zip(seeds, seeds, strict=True))
    assert_enough(seen, runs=2 * len(seeds), smaller=len(seeds) / 10)


def shuffled(rng, x):
    """One step of the kind that exporters write, with its lengths read at run time."""
    rank = len(x.shape)
    axis, lengths = rng.randrange(rank), [op.shape(x)[n] for n in range(rank)]
    match rng.randrange(11):
        case 0:
            return op.transpose(x, perm=rng.sample(range(rank), rank))
        case 1 if rank < 5:
            return op.unsqueeze(x, [rng.randint(-rank - 1, rank)])
        case 2 if rank > 1 and x.shape[axis] == 1:
            return op.squeeze(x, [axis])
        case 3:
            return op.flatten(x, axis=axis)
        case 4 | 5:
            if rank > 1 and axis and rng.random() < 0.5:
                lengths[axis - 1 : axis + 1] = [rng.choice([lengths[axis - 1] * lengths[axis], -1])]
            elif rank < 5 and rng.random() < 0.5:
                lengths.insert(axis, 1)
            else:
                rng.shuffle(lengths)
            parts = [op.const([n]) if isinstance(n, int) else op.unsqueeze(n, [0]) for n in lengths]
            return op.reshape(x, op.concat(parts, axis=0), allowzero=rng.randrange(2))
        case 6:
            start, end = rng.choice([0, 0, 1, -1, -2]), rng.choice([1, 2, -1, 2**63 - 1])
            return op.slice(x, [start], [end], [axis], [rng.choice([1, 1, 2])])
        case 7:
            return op.concat([x, op.sin(x)], axis=axis)
        case 8:
            return x * op.expand(op.const(f32(rng.choice([1, 2]))), op.shape(x))
        case 9:
            return op.cast(op.cast(x, to=rng.choice([np.float64, np.int32])), to=f32)
    return op.reduce_sum(x, [axis], keepdims=int(rank == 1))


def compare_shuffles(seed):
    rng = random.Random(seed)
    y = x = arg(f32, *(rng.choice([1, 2, 4, "A", "B", None]) for _ in range(rng.randint(1, 3))))
    try:
        for _ in range(rng.randint(2, 6)):
            y = shuffled(rng, y)
    except InferenceError:
        return {}
    model = Model({"x": x}, {"y": y})
    feeds = []
    for _ in range(8):
        names = {name: rng.choice([0, 1, 2, 3]) for name in "AB"}
        shape = [rng.randrange(4) if dim is None else names.get(dim, dim) for dim in x.shape]
        feeds.append({"x": np.arange(np.prod(shape), dtype=f32).reshape(shape) / 2})
    return counts(model.build(), simplified(model), filter(reshapes_as_asked(model), feeds))


def reshapes_as_asked(model):
    """A test of feeds. Reshape may read a computed 0 as "as before", or guess at a -1 beside it."""
    reshapes = [node for node in spoxlite.nodes(model) if node.op_type == "Reshape"]
    watched = [var for node in reshapes for var in (*node.inputs, *node.outputs)]
    outputs = {f"y{n}": var for n, var in enumerate([*watched, *model.outputs.values()])}
    probe = session(model.replace(outputs=outputs).build(), optimize=False)

    def test(feeds):
        try:
            found = probe.run(None, feeds)[:-1]
        except Exception:
            return False
        for data, asked, result in zip(found[::3], found[1::3], found[2::3], strict=True):
            is_guessed = -1 in asked and 0 in asked and data.shape.count(0) > 1
            if is_guessed or not ((asked == result.shape) | (asked == -1)).all():
                return False
        return True

    return test


@pytest.mark.parametrize(
    "seeds", [range(80), pytest.param(range(80, 500), marks=pytest.mark.large)]
)
def test_chains_of_reshapes_on_tensors_that_may_be_empty(seeds):
    seen = each_of(compare_shuffles, zip(seeds, seeds, strict=True))
    assert_enough(seen, runs=6 * len(seeds), smaller=len(seeds) / 2)


def compare_numpy(name, seed):
    """With onnxruntime's optimizer on, since NumPy's functions have nodes that guard against it."""
    rng = np.random.default_rng([zlib.crc32(name.encode()), seed])
    d, feeds = Draw(rng, DTYPES[rng.integers(len(DTYPES))]), {}
    args, options = with_operands(draw_call(name, d), lambda a: as_argument(d, a, feeds, seed % 2))
    try:
        results = function_named(name)(*args, **options)
    except (SpoxliteError, TypeError, ValueError):
        return {}
    results = results if isinstance(results, list | tuple) else [results]
    outputs = {f"y{n}": var for n, var in enumerate(results) if isinstance(var, spoxlite.Var)}
    if not outputs:
        return {}
    inputs = {f"x{n}": var for n, var in enumerate(feeds)}
    model = Model(inputs, outputs)
    data = {key: np.asarray(feeds[var]) for key, var in inputs.items()}
    return counts(model.build(), simplified(model), [data], optimize=True, rtol=2e-3, atol=0)


@pytest.mark.parametrize("seeds", [range(1), pytest.param(range(1, 3), marks=pytest.mark.large)])
def test_numpy_code(seeds):
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        seen = each_of(compare_numpy, [(f"{n} {s}", n, s) for n in NAMES for s in seeds])
    assert_enough(seen, runs=len(NAMES) * len(seeds) / 2, smaller=5)


def with_weights(proto, feeds):
    """The model with its tensor inputs as weights, so that its nodes are folded."""
    fixed = onnx.ModelProto.FromString(proto.SerializeToString())
    del fixed.graph.input[:]
    for name, data in feeds.items():
        fixed.graph.initializer.append(onnx.numpy_helper.from_array(data, name))
    fixed.ir_version = max(fixed.ir_version, 4)
    return fixed


def compare_case(case):
    before, feeds = case.model, cases.feeds_of(case)
    after = simplified(before)
    if RANDOM & operators(before).keys():
        return {}
    if cases.runner_that_passes(case) is cases.in_reference:
        if operators(after) != operators(before):
            cases.check(cases.in_reference(after, feeds), case)
        return {"in the reference": 1}
    rng = np.random.default_rng(0)
    # Hard numbers as scales or boxes would ask for huge results.
    first = dict(list(feeds.items())[:1]) if not {"Range"} & operators(before).keys() else {}
    hard = feeds | {name: hardened(data, rng) for name, data in first.items()}
    is_changed = operators(after) != operators(before)
    seen = counts(before, after, [feeds, hard] if is_changed else [feeds], rtol=1e-3)
    is_drawn = len(before.graph.node) == 1 and zlib.crc32(case.name.encode()) % 3 == 0
    if is_drawn and all(isinstance(data, np.ndarray) for data in feeds.values()):
        fixed = with_weights(before, feeds)
        seen["folded"] = counts(fixed, simplified(fixed), [{}], rtol=2e-3)["smaller"]
    return seen


@pytest.mark.large
@cases.one_worker
def test_each_node_case():
    seen = each_of(compare_case, [(case.name, case) for case in cases.node_cases()])
    assert_enough(seen, runs=1000, smaller=200, folded=200)


def compare_file(path):
    before = onnx.load(path)
    after = simplified(before)
    if RANDOM & operators(before).keys():
        return {}
    try:
        feeds = [drawn_feeds(before, n, is_hard=hard) for n in (2, 3) for hard in (False, True)]
    except (KeyError, TypeError):
        return {}
    is_changed = operators(after) != operators(before)
    return counts(before, after, feeds if is_changed else feeds[:1], rtol=1e-3)


@pytest.mark.large
def test_each_model_of_a_folder():
    folder = os.environ.get("SPOXLITE_TEST_MODELS")
    if not folder:
        pytest.skip("set SPOXLITE_TEST_MODELS to a folder of models that onnxruntime runs")
    paths = sorted(Path(folder).rglob("*.onnx"))
    seen = each_of(compare_file, [(path.name, path) for path in paths])
    assert_enough(seen, runs=len(paths) / 2)
