"""Many strings are stored as numbers, and come back as the dict that they came from has them."""

import pickle
import tracemalloc

import numpy as np
import onnx
import pandas as pd
import pytest
from onnx.reference import ReferenceEvaluator

import spoxlite
import spoxlite.opset.ai.onnx.v17 as op
from spoxlite import Model, Table, diff, load, lookup, rewrite, substitute
from spoxlite._authoring.var import unwrap
from spoxlite._tables import pieces, string_columns, words
from spoxlite.errors import BadValueError, OpsetError
from tests.support import (
    IS_RECENT,
    arg,
    build,
    evaluate,
    in_new_process,
    needs_recent,
    op_types,
    opsets,
    run_model,
)

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
ODD = ["", "\0", "a\0", "\0\0a", "😀", "é" * 9, "👩‍👩‍👧" * 30, "ÿ\x7f\x80", "\U0010ffff", " "]


@pytest.fixture
def in_pieces(monkeypatch):
    monkeypatch.setattr(string_columns, "_MOST_WHOLE_STRINGS", 0)


@pytest.fixture(params=["whole", "in pieces"])
def either_way(request):
    if request.param == "in pieces":
        request.getfixturevalue("in_pieces")


def texts(strings):
    return np.array(strings, object)


def random_text(seed, letters, lengths):
    random, letters = np.random.default_rng(seed), texts(list(letters))
    return list(dict.fromkeys("".join(random.choice(letters, n)) for n in lengths))


def stored_strings(proto):
    return [entry for weight in proto.graph.initializer for entry in weight.string_data]


def two_ways(strings):
    """From each string to its number, and from the number back."""
    text, number, numbers = arg(str, "N"), arg(np.int64, "M"), range(len(strings))
    keys = Table(strings, numbers, name="keys", layout="hashed", exact=True)
    values = Table(numbers, strings, name="values", layout="hashed")
    outputs = {"row": lookup(text, keys, default=-1), "name": lookup(number, values, default="?")}
    return Model({"text": text, "number": number}, outputs)


def assert_goes_both_ways(file, strings):
    asked = strings + [each[:-1] for each in strings] + [each + "\0" for each in strings]
    rows = {string: row for row, string in enumerate(strings)}
    found = run_model(file, text=texts(asked), number=np.arange(-1, len(strings)))
    assert found[0].tolist() == [rows.get(each, -1) for each in asked]
    assert found[1].tolist() == ["?", *strings]
    tables = load(file).tables
    assert tables["keys"].columns()["key"].tolist() == strings
    assert tables["values"].columns()["value"].tolist() == strings


TEXTS = {
    "odd": ODD,
    "only the empty string": [""],
    "digits": list(map(str, range(3000))),
    "hex": random_text(0, "0123456789abcdef", [32] * 2000),
    "every length": random_text(1, "aZ\0é語😀", range(300)),
    "a long tail": random_text(2, "ab語", np.random.default_rng(2).zipf(1.5, 500).clip(max=9000)),
}


@pytest.mark.parametrize("strings", TEXTS.values(), ids=TEXTS)
def test_any_text_comes_back(strings, either_way):
    proto = two_ways(strings).build()
    onnx.checker.check_model(proto, full_check=True)
    assert_goes_both_ways(proto, strings)
    assert all(entry.decode().encode() == entry for entry in stored_strings(proto))


def test_text_that_the_sample_missed_comes_back(in_pieces, monkeypatch):
    monkeypatch.setattr(pieces, "_SAMPLED_BYTES", 0)
    monkeypatch.setattr(pieces, "_BLOCK_BYTES", 1000)
    assert_goes_both_ways(two_ways(TEXTS["every length"]).build(), TEXTS["every length"])


def test_big_sets_leave_the_models_file_and_its_limit(monkeypatch, tmp_path):
    strings = [f"customer {number * 7919}" for number in range(70_000)]
    monkeypatch.setattr("spoxlite._output.limits.MESSAGE_LIMIT", sum(map(len, strings)) // 4)
    two_ways(strings).export(tmp_path / "m.onnx")
    assert_goes_both_ways(tmp_path / "m.onnx", strings)


def test_random_unicode_keeps_the_vocabulary_small():
    points = np.random.default_rng(3).integers(0xE000, 0x110000, (70_000, 4))
    strings = ["".join(map(chr, row)) for row in points.tolist()]
    proto = two_ways(strings).build()
    assert len(np.unique(points)) > 200_000 and len(stored_strings(proto)) < 2 * 30_000
    assert_goes_both_ways(proto, strings)


def test_a_constant_key_has_the_right_value_or_none(in_pieces, monkeypatch):
    def value():
        return lookup(op.const([0, 1]), Table({0: "é語"}, layout="hashed"), default="?").value

    assert value().tolist() == ["é語", "?"]
    # Pieces of characters cannot be handed from one node's evaluation to the next.
    monkeypatch.setattr(pieces, "_MOST_CHARACTERS", 0)
    assert value() is None


def test_one_long_string_costs_its_length_once(either_way, tmp_path):
    strings = [random_text(4, "abcdefgh語", [2**20])[0], *map(str, range(3000))]
    two_ways(strings).export(path := tmp_path / "m.onnx")
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 6 * 2**20
    tracemalloc.start()
    try:
        assert_goes_both_ways(path, strings)
        assert tracemalloc.get_traced_memory()[1] < 100 * 2**20
    finally:
        tracemalloc.stop()
    # Every empty slot leads to row 0, so a copy for each absent key would take gigabytes.
    program = """
        import sys, numpy as np, onnxruntime, psutil, threading
        session, process = onnxruntime.InferenceSession(sys.argv[1]), psutil.Process()
        numbers, sizes = np.arange(1, 6000), [process.memory_info().rss]
        feeds = {"text": numbers.astype(str).astype(object), "number": numbers}
        (query := threading.Thread(target=session.run, args=(None, feeds))).start()
        while query.is_alive():
            sizes.append(process.memory_info().rss)
        print(max(sizes) - sizes[0])
    """
    pytest.importorskip("psutil")
    assert int(in_new_process(program, str(path))) < 100 * 2**20


def test_a_repeated_string_is_spelled_once(in_pieces):
    strings, x = random_text(5, "abcdefgh", [400] * 20), arg(np.int64, "N")
    y = lookup(x, Table(range(4000), strings * 200, layout="hashed"), default="")
    proto = build({"x": x}, {"y": y})
    assert "StringConcat" in op_types(proto.graph) and proto.ByteSize() < 4000 * 40
    assert run_model(proto, x=np.arange(4001))[0].tolist() == [*strings * 200, ""]


def test_exact_keys_are_told_from_strings_with_their_hashes(either_way, monkeypatch):
    emit_hashes, x = words.emit_hashes, arg(str, "N")
    like_a_key = unwrap(op.expand(op.const("b"), op.shape(x)))
    monkeypatch.setattr(words, "emit_hashes", lambda _, attempt: emit_hashes(like_a_key, attempt))
    for exact, expected in ((False, [True, True]), (True, [True, False])):
        known = Table(["a", "b"], layout="hashed", exact=exact).contains(x)
        assert evaluate(known, {x: texts(["b", "c"])}).tolist() == expected


def test_an_exact_table_refuses_a_duplicate():
    with pytest.raises(BadValueError, match=r"keys\[0\] and keys\[2\] are both 'é'"):
        Table(["é", "b", "é"], layout="hashed", exact=True)


def fold(node):
    return [output.value for output in node.outputs] if node.inputs else None


@pytest.mark.parametrize("row_shape", [(), (2,), (1, 2), (0,)], ids=str)
@pytest.mark.parametrize("shape", [(), (5,), (0,), (2, 3), (2, 0), (0, 1, 2)], ids=str)
def test_any_rank_of_x_and_of_a_value(shape, row_shape, in_pieces):
    random = np.random.default_rng(6)
    values, rows = random.choice(texts(ODD), (6, *row_shape)), random.integers(0, 10, shape)
    table = Table(
        ODD[:6], values.astype(np.dtypes.StringDType()), name="t", layout="hashed", exact=True
    )
    row, whole = (random.choice(["x", "y"], each) for each in (row_shape, shape + row_shape))
    is_present = np.reshape(rows < 6, shape + (1,) * len(row_shape))
    expected = [np.where(is_present, values[rows % 6, ...], d).tolist() for d in ("?", row, whole)]
    for declared in (shape, [None] * len(shape)):
        x, other = arg(str, *declared), arg(str, *declared, *row_shape)
        outputs = [lookup(x, table, default=default) for default in ("?", row, other)]
        found = evaluate(outputs, {x: texts(ODD)[rows, ...], other: whole})
        assert [each.tolist() for each in found] == expected
        assert {y.type for y in outputs} == {other.type}
        model = Model({"x": x, "other": other}, dict(zip("abc", outputs, strict=True)))
        if rows.size and values.size:
            model = rewrite(model, fold)
        assert load(model.build()).tables["t"].columns()["value"].tolist() == values.tolist()


def test_x_of_unknown_rank(in_pieces):
    x = spoxlite.argument(spoxlite.Tensor(str, None))
    y = lookup(x, Table(ODD, ODD[::-1], layout="hashed", exact=True), default="?")
    for asked, expected in (("😀", ODD[5]), ([["", "no"]], [[" ", "?"]])):
        assert spoxlite.run(y, {x: asked}).tolist() == expected


@needs_recent("onnx's reference gathers elements from at most 64")
def test_onnxs_reference_joins_the_same_strings(in_pieces):
    x = arg(np.int64, "N")
    y = lookup(x, Table(range(3), ["é語", "", "abc" * 99], layout="hashed"), default="?")
    (found,) = ReferenceEvaluator(build({"x": x}, {"y": y})).run(None, {"x": np.arange(4)})
    assert found.tolist() == ["é語", "", "abc" * 99, "?"]


def month(seed):
    ids = np.random.default_rng(seed).permutation(60)[:40]
    names = [ODD[each % 5] * (1 + each % (2 + seed)) for each in ids]
    shops = [f"{ODD[each % 5]}!" for each in ids]
    return pd.DataFrame({"shop": shops, "id": ids, "code": [f"ü{n}" for n in ids], "name": names})


def scoring(frame, key):
    """Reads an exact table in the main graph, a branch, a loop and a function."""
    table = Table.from_frame(frame, key=key, values="name", name="t", layout="hashed", exact=True)
    xs = [arg(np.int64 if label == "id" else str, "N") for label in key]

    def read(*xs):
        return lookup(list(xs), table, default="?")

    (branch,) = op.if_(
        op.shape(xs[0])[0] >= 0, then_branch=lambda: [read(*xs)], else_branch=lambda: [read(*xs)]
    )
    (steps,) = op.loop(1, None, [], body=lambda i, go: [go, read(*xs)])
    called = spoxlite.function("Read", domain="test")(lambda a, b: read(a, b))(*xs)
    outputs = {"main": read(*xs), "branch": branch, "loop": steps[0], "function": called}
    if not IS_RECENT:
        del outputs["loop"]  # onnxruntime crashes on any Loop that stacks strings.
    return Model(dict(zip(key, xs, strict=True)), outputs)


def assert_joins(model, frame):
    asked = pd.concat([month(1), month(2)])[list(model.inputs)]
    expected = asked.merge(frame, how="left")["name"].fillna("?").tolist()
    for count in (len(asked), 0):
        results = model.run(asked[:count]).values()
        assert [each.tolist() for each in results] == [expected[:count]] * len(results)


FORMS = {
    "as written": lambda m: m,
    "loaded twice": lambda m: load(load(m.build()).build(opset=23)),
    "folded": lambda m: rewrite(load(m.build()), fold),
    "pickled": lambda m: pickle.loads(pickle.dumps(m)),
}


@pytest.mark.parametrize(
    ("form", "key"),
    list(zip(FORMS.values(), [["shop", "id"], ["code", "shop"]] * 2, strict=True)),
    ids=FORMS,
)
def test_an_exact_table_is_read_again_refreshed_and_compared(key, form, either_way):
    january, february = month(1), month(2)
    model = form(scoring(january, key))
    assert_joins(model, january)
    table = model.tables["t"]
    columns = {label: array.tolist() for label, array in table.columns().items()}
    assert columns == january[[*key, "name"]].to_dict("list")
    assert_joins(model.replace(outputs={"y": lookup(model.inputs, table, default="?")}), january)
    later = load(substitute(model, {table: scoring(february, key).tables["t"]}).build())
    assert_joins(later, february)
    both, counts = january.merge(february, on=key), diff(model, later).tables["t"]
    assert counts.added == counts.removed == 40 - len(both)
    assert counts.changed == (both["name_x"] != both["name_y"]).sum() > 0
    assert "cannot show" not in str(counts)


def test_the_groups_of_an_as_of_table(either_way):
    frame, asked = month(1).sort_values("id"), month(2).sort_values("id")[["shop", "id"]]
    options = {"values": "name", "name": "t", "layout": "hashed", "exact": True}
    frame = frame[frame["shop"] != "!"]
    table = Table.from_frame(frame, key="shop", asof="id", **options)
    xs = {"shop": arg(str, "N"), "id": arg(np.int64, "N")}
    model = load(build(xs, {"y": lookup(xs, table, default="?")}))
    expected = pd.merge_asof(asked, frame, on="id", by="shop")["name"].fillna("?").tolist()
    again = Model(xs, {"y": lookup(xs, model.tables["t"], default="?")})
    assert model.run(asked)["y"].tolist() == again.run(asked)["y"].tolist() == expected
    assert model.tables["t"].columns()["shop"].tolist() == frame["shop"].tolist()


def test_an_empty_exact_table(either_way):
    x, nothing = arg(str, "N"), np.array([], str)
    table = Table(nothing, nothing, name="t", layout="hashed", exact=True)
    model = load(build({"x": x}, {"y": lookup(x, table, default="?")}))
    assert model.run({"x": [""]})["y"].tolist() == ["?"]
    assert [each.tolist() for each in model.tables["t"].columns().values()] == [[], []]


@needs_recent("onnxruntime crashes on any Loop that stacks strings")
@pytest.mark.parametrize("name", [None, "t"])
@pytest.mark.parametrize("options", [{"opset": 17}, {"opset": 12}, {"ir_version": 8}], ids=str)
def test_an_older_opset_gets_the_values_whole(options, name, in_pieces):
    x, table = arg(np.int64, "N"), Table(range(10), ODD, name=name, layout="hashed")
    (steps,) = op.loop(1, None, [], body=lambda i, go: [go, lookup(x + i, table, default="?")])
    y = spoxlite.named(lookup(x, table, default="?"), "inner")
    model = Model({"x": x}, {"y": op.concat([y, steps[0]], axis=0)}, **options)
    newer = model.build(opset=None, ir_version=None)
    assert opsets(newer) == {"": 20}
    for proto in [model.build(), *([load(newer).build(**{"opset": 18} | options)] if name else [])]:
        onnx.checker.check_model(proto, full_check=True)
        assert stored_strings(proto) == [each.encode() for each in ODD]
        assert run_model(proto, x=np.arange(11))[0].tolist() == [*ODD, "?"] * 2
        assert list(load(proto).tables) == ([name] if name else [])
    assert model.run({"x": [4]})["y"].tolist() == ["😀"] * 2
    assert spoxlite.trace(model, {"x": [4]})[y].tolist() == ["😀"]
    assert not diff(model, model.build())
    edited = substitute(model, {model.values["inner"]: op.const(["new"])})
    assert edited.run({"x": [4]})["y"].tolist() == ["new", "😀"]


def test_an_older_opset_still_refuses_other_nodes(in_pieces):
    x = arg(np.int64, "N")
    y = lookup(x, Table(range(10), ODD, layout="hashed"), default="?")
    with pytest.raises(OpsetError, match="StringConcat"):
        spoxlite.build({"x": x}, {"y": y + "!"}, opset=17)


@pytest.mark.parametrize("layout", ["encoder", "sorted"])
def test_other_layouts_need_no_string_concat(layout, in_pieces):
    x, frame = arg(np.int64, "N"), month(1)
    row = lookup(x, Table.from_frame(frame, key="id", layout=layout), default="?")
    proto = build({"x": x}, {"y": row["name"]})
    assert "StringConcat" not in op_types(proto.graph)
    assert run_model(proto, x=frame["id"].to_numpy())[0].tolist() == frame["name"].tolist()


@pytest.mark.large
def test_exact_keys_and_values_past_two_gib_are_served(tmp_path):
    def text(number):
        return f"{number:01024}"

    count, x = 2_200_000, arg(str, "N")
    assert count * len(text(0)) > 2**31
    strings = list(map(text, range(count)))
    y = lookup(x, Table(strings, strings[::-1], layout="hashed", exact=True), default="?")
    spoxlite.export({"x": x}, {"y": y}, tmp_path / "m.onnx")
    asked = [0, count - 1, count, *np.random.default_rng(6).integers(0, 2 * count, 9000).tolist()]
    (found,) = run_model(tmp_path / "m.onnx", x=texts(list(map(text, asked))))
    assert found.tolist() == [text(count - 1 - n) if n < count else "?" for n in asked]
