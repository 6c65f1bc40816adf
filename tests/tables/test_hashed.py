import io
import pickle
import sys

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import spoxlite
import spoxlite.opset.ai.onnx.v21 as op
from spoxlite import Table, Tensor, lookup
from spoxlite._tables import perfect, words
from spoxlite._tables.murmur import murmur3
from spoxlite.errors import BadValueError, TooLargeError
from tests.support import (
    IS_RECENT,
    arg,
    build,
    evaluate,
    in_new_process,
    nodes_of,
    opsets,
    run_model,
)

TWINS = ('!dCN"%l1', 'y\x05dC"%\x1dm')


def texts(strings):
    return np.array(strings, object)


def murmur_in_onnxruntime(strings, seed):
    murmur = spoxlite.custom_op(
        "MurmurHash3", domain="com.microsoft", output_types=Tensor(np.uint32, ("N",))
    )
    x = arg(str, "N")
    return evaluate(murmur(x, seed=seed), {x: texts(strings)})


def rows_found(keys, asked, dtype):
    x = arg(dtype, "N")
    table = Table(keys, range(len(keys)), layout="hashed")
    return evaluate(lookup(x, table, default=-1), {x: asked}).tolist()


@pytest.mark.parametrize("longest", [3, 40, 3000])
@pytest.mark.parametrize("count", [1, 16, 17, 500])
def test_murmur_is_onnxruntimes(count, longest):
    random, letters = np.random.default_rng(0), list("aZ\0é語😀")
    strings = [
        "".join(random.choice(texts(letters), n)) for n in random.integers(0, longest, count)
    ]
    encoded = [string.encode() for string in strings]
    lengths = np.array(list(map(len, encoded)))
    data, seeds = np.frombuffer(b"".join(encoded), np.uint8), np.full(count, 7, np.uint32)
    ours = murmur3(data, np.cumsum(lengths) - lengths, lengths, seeds)
    np.testing.assert_array_equal(ours, murmur_in_onnxruntime(strings, 7))


def test_strings_that_collide_under_every_seed_stay_apart():
    assert all(len(set(murmur_in_onnxruntime(TWINS, seed))) == 1 for seed in range(3))
    assert rows_found(TWINS[:1], texts(TWINS), str) == [0, -1]
    family = [""]
    for _ in range(14):
        family = [start + twin for start in family for twin in TWINS]
    half = len(family) // 2
    assert rows_found(family[:half], texts(family), str) == [*range(half), *[-1] * half]


@pytest.mark.parametrize(
    "keys",
    [
        np.arange(50_000) << 32,
        np.arange(-16_384, 16_384) << 49,
        np.arange(50_000) * (2**40 - 87),
        np.arange(50_000, dtype=np.uint64) + np.uint64(2**64 - 50_000),
        np.ldexp(1.0, np.arange(-1074, 1024)),
        np.arange(50_000) * 1e-300,
        texts(["x" * 300 + str(i) for i in range(20_000)]),
        texts(["é" * 500_000, *map(str, range(20_000))]),
    ],
    ids=lambda keys: str(keys[-1])[-12:],
)
def test_keys_with_a_pattern_place_like_random_ones(keys, monkeypatch):
    work, slot_of = [], perfect.slot_of

    def counted(code, *others):
        work.append(np.size(code) if isinstance(code, np.ndarray) else 0)
        return slot_of(code, *others)

    monkeypatch.setattr(perfect, "slot_of", counted)
    half = len(keys) // 2
    found = rows_found(keys[:half], keys, str if keys.dtype == object else keys.dtype)
    assert found == [*range(half), *[-1] * (len(keys) - half)]
    # Random keys try about five slots each, the final check included.
    assert sum(work) < 8 * half


@pytest.mark.parametrize("shift", [0, 32, 52])
def test_nearly_every_size_is_placed_at_the_first_salt(shift):
    codes = perfect.code_of([np.arange(2000) << shift], [False], 0)
    counts = [*range(1, 100), *range(1900, 2000)]
    placed = [perfect.place(codes[:count], lambda done: None) for count in counts]
    assert placed.count(None) <= 2


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_float_is_told_from_its_neighbours(dtype):
    bits = np.random.default_rng(6).integers(0, 256, 40_000, np.uint8).view(dtype)
    with np.errstate(all="ignore"):
        powers = np.ldexp(1.0, np.arange(-1080, 1025)).astype(dtype)
        keys = np.unique(np.concatenate([bits[bits == bits], powers, -powers, [dtype("nan")]]))
        asked = np.concatenate([keys, np.nextafter(keys, dtype(0)), np.nextafter(keys, keys * 2)])
    asked = np.concatenate([asked, np.array([-0.0, -np.nan], dtype)])
    x = arg(dtype, "N")
    expected = evaluate(lookup(x, keys, range(len(keys)), default=-1), {x: asked})
    assert rows_found(keys, asked, dtype) == expected.tolist()
    assert expected[: len(keys)].tolist() == list(range(len(keys)))
    assert min(expected[-2:]) >= 0


def test_strings_whose_hashes_collide_get_other_seeds(monkeypatch):
    def blind_at_first(data, starts, lengths, seeds):
        return murmur3(data, starts, lengths, seeds) * (seeds >= 3)

    monkeypatch.setattr(words, "murmur3", blind_at_first)
    assert rows_found(["a", "b"], texts(["b", "c", "a"]), str) == [1, -1, 0]
    monkeypatch.setattr(words, "murmur3", lambda data, starts, lengths, seeds: seeds)
    with pytest.raises(BadValueError, match="layout='encoder'"):
        Table(["a", "b"], layout="hashed")


def test_numbers_whose_codes_collide_get_another_salt(monkeypatch):
    code_of = perfect.code_of
    monkeypatch.setattr(perfect, "code_of", lambda *given: code_of(*given) * min(given[-1], 1))
    assert rows_found([5, 6], [6, 7, 5], np.int64) == [1, -1, 0]


@pytest.mark.parametrize("dtype", [np.int32, np.float32])
@pytest.mark.parametrize("opset", [None, 12, 21])
def test_number_keys_take_standard_operators_only(dtype, opset):
    x, table = arg(dtype, "N"), Table([3, -8], ["a", "b"], layout="hashed")
    model = build({"x": x}, {"y": lookup(x, table, default="?")}, opset=opset)
    assert opsets(model) == {"": opset or 14}
    feeds = {"x": np.array([-8, 0, 3], dtype)}
    assert run_model(model, **feeds)[0].tolist() == ["b", "?", "a"]
    if dtype is np.float32 and not IS_RECENT:
        pytest.skip("onnx's reference gathers elements from at most 64")
    with np.errstate(all="ignore"):
        assert ReferenceEvaluator(model).run(None, feeds)[0].tolist() == ["b", "?", "a"]


def test_constant_keys_have_a_value():
    table = Table({2**62: 1.5, 7: 2.5}, layout="hashed")
    y = lookup(op.const([7, 2**62, 8]), table, default=0)
    assert y.value.tolist() == evaluate(y).tolist() == [2.5, 1.5, 0]


@pytest.mark.parametrize("layout", ["encoder", "hashed"])
def test_values_come_out_bit_for_bit(layout):
    x = arg(np.int64, "N")
    for values in (
        np.array([-0.0, np.nan, np.inf]),
        np.array([-0.0, 1.5, 3e38], ml_dtypes.bfloat16),
        np.array([2**64 - 1, 0, 2**63], np.uint64),
    ):
        default = spoxlite.initializer(values[1])
        y = lookup(x, Table([0, 1, 2], values, layout=layout), default=default)
        assert spoxlite.run(y, {x: [0, 1, 2, 3]}).tobytes() == values[[0, 1, 2, 1]].tobytes()


def test_a_table_is_stored_once_wherever_it_is_used():
    table = Table(range(5000), np.arange(5000.0) * 2, name="rates", layout="hashed")
    x, narrow, flag = arg(np.int64, "N"), arg(np.int32, "N"), arg(bool)

    @spoxlite.function("Rate", domain="test")
    def rate(keys):
        return lookup(keys, table, default=-1)

    with spoxlite.scope("elsewhere"):
        (branch,) = op.if_(flag, then_branch=lambda: [rate(x)], else_branch=lambda: [x * 1.0])
    (steps,) = op.loop(2, body=lambda i, onward: [onward, lookup(x + i, table, default=0)])
    outputs = {"a": branch, "b": steps, "c": rate(narrow), "d": table.contains(narrow)}
    model = build({"x": x, "narrow": narrow, "flag": flag}, outputs)
    names = {weight.name for weight in model.graph.initializer}
    assert names == {f"rates/{part}" for part in ("keys", "values", "rows", "multipliers")}
    assert model.ByteSize() < 5000 * 26
    assert any(node.name.startswith("rates/Equal") for node in nodes_of(model.graph))
    found = run_model(model, x=np.array([4999]), narrow=np.int32([5000, 1]), flag=np.array(True))
    assert [each.tolist() for each in found] == [[9998], [[9998], [0]], [-1, 2], [False, True]]


def test_string_values_are_stored_once_each():
    x = arg(np.int64, "N")
    table = Table(range(3000), ["red", "", "grün"] * 1000, layout="hashed")
    model = build({"x": x}, {"y": lookup(x, table, default="?")})
    stored = [entry for weight in model.graph.initializer for entry in weight.string_data]
    assert stored == [b"red", b"", "grün".encode()]
    assert run_model(model, x=np.array([2999, 1, 3000]))[0].tolist() == ["grün", "", "?"]


def external_weights(path):
    graph = onnx.load(path, load_external_data=False).graph
    return {weight.name for weight in graph.initializer if weight.external_data}


def test_only_a_big_table_goes_to_external_data_by_itself(tmp_path):
    x, other = arg(str, "N"), spoxlite.initializer(np.ones((1000, 1)), name="other")
    path, again = tmp_path / "m.onnx", tmp_path / "again.onnx"
    for count, is_big in ((1000, False), (100_000, True)):
        table = Table(map(str, range(count)), range(count), name="t", layout="hashed")
        y = lookup(x, table, default=-1) * other
        spoxlite.export({"x": x}, {"y": y}, path)
        spoxlite.export({"x": x}, spoxlite.inline(path)(x), again)
        for file in (path, again):
            onnx.checker.check_model(file, full_check=True)
            assert sum(name.startswith("t/") for name in external_weights(file)) == 5 * is_big
            assert "other" not in external_weights(file)
            assert run_model(file, x=texts(["999", "x"]))[0][0].tolist() == [999, -1]
    spoxlite.export({"x": x}, {"y": y}, path, external_data=False)
    assert path.read_bytes() == spoxlite.build({"x": x}, {"y": y}).SerializeToString()


def test_the_limit_on_string_keys_points_here(monkeypatch, tmp_path):
    monkeypatch.setattr("spoxlite._output.limits.MESSAGE_LIMIT", 20_000)
    x, keys = arg(str, "N"), [f"{i:020}" for i in range(2000)]
    with pytest.raises(TooLargeError, match="layout='hashed'"):
        spoxlite.export({"x": x}, {"y": Table(keys).contains(x)}, tmp_path / "m.onnx")
    y = Table(keys, layout="hashed").contains(x)
    spoxlite.export({"x": x}, {"y": y}, tmp_path / "m.onnx")
    assert run_model(tmp_path / "m.onnx", x=texts([keys[-1], ""]))[0].tolist() == [True, False]


def test_the_same_data_gives_the_same_bytes_without_onnxruntime():
    program = """
        import hashlib, sys, spoxlite
        sys.modules["onnxruntime"] = None
        x = spoxlite.argument(spoxlite.Tensor(str, ("N",)))
        y = spoxlite.Table({str(i) for i in range(30_000)}, layout="hashed").contains(x)
        print(hashlib.sha256(spoxlite.build({"x": x}, {"y": y}).SerializeToString()).hexdigest())
    """
    assert len({in_new_process(program, PYTHONHASHSEED=seed) for seed in "12"}) == 1


def test_making_takes_no_python_step_for_each_key():
    keys, lines = [f"key {i}" for i in range(200_000)], []

    def count_lines(frame, event, argument):
        lines.append(event)
        return count_lines

    x, previous = arg(str, "N"), sys.gettrace()
    # The first lookup in a process also reads the operators' schemas.
    lookup(x, Table(keys, keys, layout="hashed"), default="")
    sys.settrace(count_lines)
    try:
        lookup(x, Table(keys, keys, layout="hashed"), default="")
    finally:
        sys.settrace(previous)
    assert len(lines) < len(keys) // 2


@pytest.mark.parametrize("layout", ["encoder", "hashed"])
@pytest.mark.parametrize("is_terminal", [False, True])
def test_progress_shows_on_a_terminal(layout, is_terminal, monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: is_terminal
    monkeypatch.setattr("sys.stderr", screen)
    monkeypatch.setattr("spoxlite._output.progress._QUIET_SECONDS", 0)
    Table(list(map(str, range(20_000))), range(20_000), name="rates", layout=layout)
    assert ("rates: 100%" in screen.getvalue()) == is_terminal


@pytest.mark.parametrize("layout", ["encoder", "hashed"])
def test_a_table_is_a_snapshot_that_pickles(layout):
    x, keys, values = arg(np.int64, "N"), np.array([1, 2]), np.array([10, 20])
    table = Table(keys, values, layout=layout)
    keys[:], values[:] = 0, 0
    for each in (table, pickle.loads(pickle.dumps(table))):
        assert evaluate(lookup(x, each, default=0), {x: [2, 0]}).tolist() == [20, 0]


@pytest.mark.large
def test_string_keys_past_two_gib_are_served(tmp_path):
    def key(number):
        return f"{number:0256}"

    count, x = 8_500_000, arg(str, "N")
    assert count * len(key(0)) > 2**31
    table = Table(map(key, range(count)), np.arange(count, dtype=np.int32), layout="hashed")
    spoxlite.export({"x": x}, {"y": lookup(x, table, default=-1)}, tmp_path / "m.onnx")
    asked = np.append(
        np.random.default_rng(6).integers(0, 2 * count, 200_000), [0, count - 1, count]
    )
    (found,) = run_model(tmp_path / "m.onnx", x=texts(list(map(key, asked))))
    np.testing.assert_array_equal(found, np.where(asked < count, asked, -1))
