"""What `simplify` keeps: names, opsets, tables, functions, and the size of file and process."""

import pickle
from pathlib import Path

import numpy as np
import onnx
import pytest

import spoxlite
import spoxlite.opset.ai.onnx.v21 as op
import spoxlite.opset.com.microsoft.v1 as ms
from benchmarks.simplifying import NETWORKS
from spoxlite import Model, Table, initializer, load, simplify, text
from spoxlite._passes import simplify_storage
from spoxlite._passes.simplifying import simplified as simplified_with_progress
from spoxlite.errors import BadTypeError
from tests.passes.simplifying import count_agreeing, drawn_feeds, operators, simplified
from tests.support import arg, in_new_process, needs_recent, opsets, parse, run_model, session

f32 = np.float32


def op_types(graph):
    return [node.op_type for node in spoxlite.nodes(graph) if node.inputs]


def test_a_graph_comes_back_in_the_form_that_it_was_given_in():
    y = op.sin(op.identity(arg(f32, "N")))
    assert op_types(simplify(y)) == ["Sin"]
    assert [type(simplify(form)) for form in ([y], (y,), {"y": y})] == [list, tuple, dict]
    assert op_types(y) == ["Identity", "Sin"]


def test_a_path_is_refused():
    with pytest.raises(BadTypeError, match=r"simplify takes a Var.*`load` makes a Model"):
        simplify("model.onnx")


def test_progress_counts_the_nodes_of_each_sweep():
    counts = []
    simplified_with_progress(op.sin(op.identity(arg(f32, "N"))), counts.append)
    assert sum(counts) >= 2


def test_what_stays_keeps_its_name():
    after = simplified(
        parse("""g (float[N,1,3] x, float unused) => (float[N,1,3] y, float[N,1,3] z)
        <float[1,1,1] w = {2}, float two = {2}> {
            [copy] a = Identity(x)
            [conv] b = Conv(a, w)
            [scale] c = Mul(b, two)
            [first] d = Sin(c)
            [second] e = Sin(c)
            [again] f = Identity(e)
            [sum] y = Add(d, f)
            [passed] z = Identity(x)
        }""")
    )
    found = [(node.name, *node.input, *node.output) for node in after.graph.node]
    assert found == [
        ("conv", "x", "w", "c"),
        ("first", "c", "d"),
        ("sum", "d", "d", "y"),
        ("passed", "x", "z"),
    ]


def test_a_value_from_named_can_still_be_found():
    x = arg(f32, "N", 2)
    turned = spoxlite.named(x.T, "turned")
    copy = spoxlite.named(op.identity(spoxlite.named(op.sin(turned.T), "sine")), "copy")
    model = load(simplified(Model({"x": x}, {"y": op.cos(copy)})))
    assert {"turned", "sine", "copy"} <= model.values.keys()


def test_a_model_keeps_the_opset_of_a_node_that_goes():
    x = arg(f32, "N")
    model = Model({"x": x}, {"y": op.sin(op.identity(x))})
    assert opsets(simplify(model).build()) == opsets(model.build()) == {"": 21}


def test_an_optional_input_stays_one():
    x, scale = arg(f32, "N"), spoxlite.argument(spoxlite.Tensor(f32, ()), default=1)
    after = simplified(Model({"x": x, "scale": scale}, {"y": x * op.sqrt(scale)}))
    assert run_model(after, x=f32([3]), scale=f32(4))[0] == 6


def test_a_declared_shape_is_not_folded():
    proto = parse("""g (float[N] x) => (int64[1] y, float[3] a) <float[3] b> {
        a = Sin(x) b = Cos(a) y = Shape(b) }""")
    assert run_model(simplified(proto), x=np.ones(5, f32))[0] == 5


def test_a_cut_hides_the_constants_behind_it():
    x = op.sin(op.const(f32([1, 2])))
    assert simplify(Model({"x": x}, {"y": op.neg(x)})).run({"x": [3, 4]})["y"].tolist() == [-3, -4]


def test_operators_of_other_domains_are_not_merged():
    x = arg(f32, "N")
    assert op_types(simplify(ms.gelu(x) + ms.gelu(x))) == ["Gelu", "Gelu", "Add"]


def test_equal_nodes_stay_in_the_branches_that_guard_them():
    x, i = arg(f32, "N"), arg(np.int64)

    def guarded(limit):
        item = op.gather(x, i)
        return op.if_(i < limit, then_branch=lambda: [item], else_branch=lambda: [op.const(f32(0))])

    after = simplified(Model({"x": x, "i": i}, {"y": guarded(2)[0] + guarded(3)[0]}))
    assert run_model(after, x=f32([1, 2, 3]), i=np.int64(7)) == [0]


def test_a_function_is_simplified_inside_and_keeps_its_attributes():
    @spoxlite.function("Scaled", domain="test")
    def scaled(v, *, by: float):
        return op.sin(op.identity(v)) * op.constant(value_float=by)

    @spoxlite.function("Once", domain="test")
    def once(v):
        return op.cos(op.identity(v)) * op.sqrt(initializer(np.full((300, 1), 4, f32)))

    x = arg(f32, "N")
    model = Model({"x": x}, {"y": once(scaled(x, by=1.0) + scaled(x, by=3.0))})
    before, after = model.build(), simplified(model)
    assert len(after.functions) == 2
    assert operators(after)["Sqrt"] == 0
    assert count_agreeing(before, after, [drawn_feeds(before, 3)]) == 1


def test_a_scale_stays_out_of_float16_weights_that_would_lose_their_digits():
    x = arg(np.float16, "N", 2, 3)
    layer = op.conv(x, initializer(np.full((2, 2, 1), 0.01, np.float16)))
    assert op_types(simplify(layer * np.float16([[1], [2]]))) == ["Conv"]
    assert op_types(simplify(layer * np.float16([[1], [1e-4]]))) == ["Conv", "Mul"]


def test_many_small_expansions_do_not_add_up():
    x = y = arg(f32, 200)
    for n in range(100):
        y = op.pow(y, op.tile(op.const(f32([n, 0.5])), [100]))
    assert operators(simplified(Model({"x": x}, {"y": y})))["Tile"] == 100


def test_a_mask_is_folded_where_it_is_small_beside_the_weights():
    x = arg(f32, 32, 32)
    mask = op.trilu(op.expand(op.const(f32(-1e9)), [32, 32]))
    y = (x + mask) @ initializer(np.ones((32, 10_000), f32))
    assert operators(simplified(Model({"x": x}, {"y": y}))).keys() == {"Add", "MatMul"}
    assert "Expand" in operators(simplified(Model({"x": x}, {"y": x + mask})))


@needs_recent("an older onnxruntime lacks the operators of these layouts")
@pytest.mark.parametrize("layout", ["encoder", "hashed", "sorted"])
@pytest.mark.parametrize("is_loaded", [False, True])
def test_a_table_stays_a_table(layout, is_loaded, tmp_path):
    x, path = arg(np.int64, "N"), tmp_path / "m.onnx"
    table = Table([1, 2, 3], [10, 20, 30], name="t", layout=layout)
    found = [spoxlite.lookup(key, table, default=-1) for key in (op.identity(x), op.const([2]))]
    model = Model({"x": x}, {"y": op.identity(found[0]) + found[1] * 2})
    if is_loaded:
        model.export(path)
        model = load(path)
    simplify(model).export(path)
    assert session(path).run(None, {"x": np.int64([3, 9])})[0].tolist() == [70, 39]
    model = load(path)
    new = Table([2, 9], [1, 5], layout=layout)
    assert spoxlite.substitute(model, {model.tables["t"]: new}).run({"x": [9]})["y"] == 7


@needs_recent("an older onnxruntime lacks the operators for text")
def test_text_and_dates_give_the_same():
    s = arg(str, "N")
    outputs = {
        "part": text.part(text.strip(s), "-", -1),
        "replaced": text.replace(text.lower(s), "a", "bb"),
        "number": text.to_number(text.slice(s, 0, 4), np.float64, default=-1),
        "week": spoxlite.dates.week(spoxlite.dates.parse(s)),
        "padded": text.zfill(s, 12),
    }
    model = Model({"s": s}, outputs)
    rows = np.array(["2024-02-29", " Ab-c ", "", "1e3", "2021-01-03T10:00+02:00"], object)
    feeds = [{"s": rows[:count]} for count in (0, 1, 5)]
    for form in (model, model.build()):
        assert count_agreeing(model.build(), simplified(form), feeds, optimize=True) == 3


NEARLY_ONE = 1 + 2**-40
GUARDED = {
    "casts": (f32, lambda x: x.astype(np.int64).astype(np.int8)),
    "float16": (np.float16, lambda x: np.round(x * x, 1).astype(f32)),
    "nearly one": (np.float64, lambda x: (x * NEARLY_ONE - x, x / NEARLY_ONE - x)),
    "nearly zero": (np.float64, lambda x: x + 1e-60),
    "vector": (f32, lambda x: x.T @ x[:, 0]),
    "where": (f32, lambda x: 1 / np.where(x <= 0, x, 1)),
}


@needs_recent("these are the faults of a recent optimizer")
@pytest.mark.parametrize("name", GUARDED)
def test_the_guards_of_numpy_code_stay(name):
    dtype, function = GUARDED[name]
    x = arg(dtype, 2, 3)
    y = function(x)
    before = spoxlite.build({"x": x}, {"y": np.stack(y) if isinstance(y, tuple) else y})
    feeds = [{"x": np.array([[-0.0, 0, 1.337], [200.7, -3.21, 130]], dtype)}]
    assert count_agreeing(before, simplified(before), feeds, optimize=True, rtol=0, atol=0) == 1


def test_folded_weights_beyond_the_limit_lie_in_a_temporary_file(monkeypatch, tmp_path):
    monkeypatch.setattr(simplify_storage, "_MOST_HELD", 0)
    x, weight = arg(f32, "N", 30, 30), np.arange(900, dtype=f32).reshape(30, 30)
    y = x * op.transpose(initializer(weight)) + op.neg(initializer(weight + 1))
    model = simplify(Model({"x": x}, {"y": y}))
    pickle.loads(pickle.dumps(model)).export(tmp_path / "m.onnx", external_data=True)
    (found,) = session(tmp_path / "m.onnx").run(None, {"x": np.ones((1, 30, 30), f32)})
    assert op_types(model) == ["Mul", "Add"]
    assert (found == weight.T - weight - 1).all()


LARGE_MODEL = """
    import sys, numpy as np, onnx, spoxlite
    from onnx import TensorProto, helper
    folder, side, nodes, weights = sys.argv[1], 2480, [], []
    with open(f"{folder}/in.data", "wb") as file:
        for n in range(110):
            weight = TensorProto(name=f"w{n}", data_type=1, dims=[side, side], data_location=1)
            place = dict(location="in.data", offset=4 * side**2 * n, length=4 * side**2)
            for key, value in place.items():
                weight.external_data.add(key=key, value=str(value))
            file.seek(place["offset"])
            file.write(np.float32(n + 0.3).tobytes())
            weights.append(weight)
            nodes += [
                helper.make_node("Identity" if n % 10 else "Transpose", [f"w{n}"], [f"t{n}"]),
                helper.make_node("MatMul", [f"x{n}", f"t{n}"], [f"p{n}"]),
                helper.make_node("Mul", [f"p{n}", "two" if n % 10 == 1 else "one"], [f"x{n + 1}"]),
            ]
        file.truncate(4 * side**2 * 110)
    weights += [helper.make_tensor(name, 1, [], [n]) for name, n in (("one", 1), ("two", 2))]
    x, y = (helper.make_tensor_value_info(name, 1, ["B", "S", side]) for name in ("x0", "x110"))
    graph = helper.make_graph(nodes, "g", [x], [y], weights)
    onnx.save(helper.make_model(graph), f"{folder}/in.onnx")

    model = spoxlite.simplify(spoxlite.load(f"{folder}/in.onnx"))
    model.export(f"{folder}/out.onnx")
    peak = open("/proc/self/status").read().split("VmHWM:")[1].split()[0]
    print(int(peak) // 1024, *{node.op_type for node in spoxlite.nodes(model) if node.inputs})
"""


@pytest.mark.large
@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="it reads Linux's peak")
def test_a_model_of_two_and_a_half_gib_takes_under_200_mib(tmp_path):
    peak, *left = in_new_process(LARGE_MODEL, tmp_path).split()
    size = sum(path.stat().st_size for path in tmp_path.glob("out.*"))
    for path in tmp_path.iterdir():
        path.unlink()
    assert size > 2.5 * 2**30
    assert left == ["MatMul"]
    assert int(peak) < 200


@pytest.mark.large
@pytest.mark.parametrize(("name", "best_peer"), [("minilm", 454), ("piper", 2613)])
def test_a_real_network_ends_with_fewer_nodes_than_any_peer_leaves(name, best_peer):
    hub = pytest.importorskip("huggingface_hub")
    before = onnx.load(hub.hf_hub_download(*NETWORKS[name]))
    after = simplified(before)
    assert operators(after).total() <= best_peer
    assert operators(simplify(load(after)).build()) == operators(after)
    feeds = []
    for length in (3, 11):
        ids = np.arange(length)[None] + 5
        if name == "piper":
            # Scales of 0 turn its noise off.
            feeds.append(
                {"input": ids, "input_lengths": np.int64([length]), "scales": f32([0, 1, 0])}
            )
        else:
            feeds.append(
                {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
            )
    assert count_agreeing(before, after, feeds, atol=1e-4) == 2
