"""`with_shapes`, against NumPy and against single runs of the old model."""

import numpy as np
import onnx
import pytest

import spoxlite
import spoxlite.opset.ai.onnx.v21 as op
import spoxlite.opset.ai.onnx.v23 as op23
from spoxlite import Model, errors, with_shapes
from tests.support import arg, needs_recent, op_types, session

f32 = np.float32


def numbers(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(f32)


def exported(program, shape, **options):
    """As a file has it: the program's lengths are constants, and nothing tells which."""
    x = arg(f32, *shape)
    return spoxlite.load(spoxlite.build({"x": x}, {"y": program(x, *shape)}, **options))


def run(model, **feeds):
    proto = model.build()
    onnx.checker.check_model(proto, full_check=True)
    return session(proto, optimize=False).run(None, feeds)[0]


def assert_follows(program, old, new, make=exported):
    """The oracle is the program, written for the new lengths."""
    data = numbers(*new)
    expected = run(exported(program, new), x=data)
    names = [
        f"n{at}" if was != now else was for at, (was, now) in enumerate(zip(old, new, strict=True))
    ]
    for shape in (new, names):
        model = with_shapes(make(program, old), {"x": shape})
        assert model.inputs["x"].shape == tuple(shape)
        actual = run(model, x=data)
        assert actual.shape == expected.shape
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6)


def zeros(*shape):
    return op.constant_of_shape(shape)


def heads_by_time(x, b, s, e):
    """As torch's MultiheadAttention: time first, and the batch merged with the heads."""
    q = op.transpose(
        op.reshape(op.transpose(x, perm=[1, 0, 2]), [s, b * 2, e // 2]), perm=[1, 0, 2]
    )
    bias = np.tile(np.arange(2, dtype=f32), b).reshape(b * 2, 1, 1)
    mixed = op.softmax(q @ op.transpose(q, perm=[0, 2, 1]) * bias) @ q
    flat = op.reshape(op.transpose(mixed, perm=[1, 0, 2]), [s * b, e])
    return op.transpose(op.reshape(op.gemm(flat, numbers(e, e)), [s, b, e]), perm=[1, 0, 2])


def shared_shape(x, b, s, e):
    """One constant, of which only one use is about the batch."""
    shape = op.const([2, 8])
    weights = op.reshape(numbers(16), shape)
    return op.reshape(x[:, :1], [b, e]) @ op.transpose(weights)


def recurrent(x, b, s, e):
    steps, weights = op.transpose(x, perm=[1, 0, 2]), (numbers(1, 12, e), numbers(1, 12, 3))
    state = np.tile(numbers(1, 1, 3), (1, b, 1))
    y = op.lstm(
        steps, *weights, None, np.full(b, s, np.int32), state, zeros(1, b, 3), hidden_size=3
    )
    return op.transpose(op.reshape(y[0], [s, b, 3]), perm=[1, 0, 2])


def in_branches(x, b, s, e):
    def summed():
        return [op.reshape(op.reshape(x, [b * s, e]) @ numbers(e, 3), [b, s, 3])]

    is_on = op.random_uniform(shape=[1]) < 2
    (y,) = op.if_(is_on, then_branch=summed, else_branch=lambda: [zeros(b, s, 3)])
    return op.reshape(y, [b, s * 3])


def in_a_loop(x, b, s, e):
    def step(index, onward, state):
        state = op.tanh(state + op.reshape(op.gather(x, index, axis=1), [b, e]))
        return [onward, state, state]

    last, each = op.loop(s, None, [zeros(b, e)], body=step)
    return op.transpose(op.reshape(each, [s, b, e]) + last, perm=[1, 0, 2])


def in_a_scan(x, b, s, e):
    def step(state, row):
        return [op.tanh(state + op.reshape(row, [b, e]))]

    return op.scan([zeros(b, e), x], body=step, num_scan_inputs=1, scan_input_axes=[1])[0]


def joined_and_split(x, b, s, e):
    both = op.concat([np.tile(numbers(1, 9, e), (b, 1, 1)), x], axis=1)
    return op.reshape(op.split(both, [9, s], axis=1, outputs_count=2)[1], [b, s * e])


def masked_means(x, b, s, e):
    mask = op.expand(op.reshape(x[:, :, 0], [b, 1, s]), [b, s, s])
    return mask + x @ op.transpose(x, perm=[0, 2, 1])


def causal(x, b, s, e):
    mask = np.tile(np.triu(np.full((s, s), -np.inf, f32), 1), (b, 1, 1))
    return op.softmax(x @ op.transpose(x, perm=[0, 2, 1]) + mask)


def assigned(x, b, s, e):
    """`y = zeros(...); y[..., ::2] = x`, as torch writes it."""
    indices = np.stack(np.meshgrid(range(b), range(s), range(0, 2 * e, 2), indexing="ij"), -1)
    return op.scatter_nd(zeros(b, s, 2 * e), indices, x)


PROGRAMS = {
    "partly computed fill": lambda x, b, s, e: op.concat(
        [op.constant_of_shape(op.concat([op.shape(x, end=1), [s, 1]], axis=0)), x], axis=2
    ),
    "assignment": assigned,
    "assigned number": lambda x, b, s, e: op.scatter_nd(x, [[n, 0] for n in range(b)], zeros(b, e)),
    "filled output": lambda x, b, s, e: zeros(b, s, 3),
    "constant output": lambda x, b, s, e: op.const(numbers(1, 3)),
    "reshape": lambda x, b, s, e: op.reshape(op.reshape(x, [b * s, e]), [b, s, 2, e // 2]),
    "reshape with a rest": lambda x, b, s, e: op.reshape(x, [b, -1]),
    "reshape with a zero": lambda x, b, s, e: op.reshape(x, [0, s, 2, -1]),
    "flatten": lambda x, b, s, e: op.reshape(op.flatten(x, axis=2), [b, s, e]),
    "heads": heads_by_time,
    "shared": shared_shape,
    "expand": lambda x, b, s, e: op.expand(x[:, :, :1], [b, s, 3]),
    "expand a mask": masked_means,
    "class token": lambda x, b, s, e: op.concat([op.expand(numbers(e), [b, 1, e]), x], axis=1),
    "tile": lambda x, b, s, e: op.concat([op.tile(numbers(1, 1, e), [b, s, 1]), x], axis=2),
    "tile a summary": lambda x, b, s, e: op.concat([op.tile(x[:, :1], [1, s, 1]), x], axis=2),
    "fill": lambda x, b, s, e: op.where(x > 0, x, zeros(b, s, e)),
    "bias": lambda x, b, s, e: op.gemm(x[:, 0], numbers(e, 3), np.tile(numbers(3), (b, 1))),
    "einsum": lambda x, b, s, e: op.einsum([x, np.ones((b, e), f32)], equation="bse,be->bs"),
    "elements": lambda x, b, s, e: op.gather_elements(x, np.ones((b, s, 1), int), axis=2),
    "slice": lambda x, b, s, e: op.slice(x, [0, 1], [b, s], [0, 1]),
    "slice, reshape": lambda x, b, s, e: op.reshape(x[:, 1:], [b, (s - 1) * e]),
    "split": lambda x, b, s, e: op.split(x, [1, s - 1], axis=1, outputs_count=2)[1],
    "join and split": joined_and_split,
    "sort": lambda x, b, s, e: op.top_k(x, [s], axis=1)[0],
    "mean": lambda x, b, s, e: op.reduce_sum(x, [1]) / f32(s),
    "mean as a product": lambda x, b, s, e: f32(1 / s) * op.reduce_sum(x, [1]),
    "no mean": lambda x, b, s, e: op.reduce_sum(x, [2]) / f32(7),
    "causal mask": causal,
    "position ids": lambda x, b, s, e: x + op.gather(numbers(20, e), np.tile(np.arange(s), (b, 1))),
    "positions": lambda x, b, s, e: x + op.slice(numbers(20, e), [0], [s])[None],
    "lstm": recurrent,
    "if": in_branches,
    "loop": in_a_loop,
    "scan": in_a_scan,
}


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.parametrize(("old", "new"), [((2, 7), (3, 6)), ((1, 7), (5, 9))])
def test_the_result_is_the_program_written_for_the_new_lengths(name, old, new):
    assert_follows(PROGRAMS[name], (*old, 8), (*new, 8))


@pytest.mark.parametrize("name", ["heads", "expand a mask", "causal mask", "lstm", "loop"])
def test_lengths_that_were_equal_are_told_apart(name):
    assert_follows(PROGRAMS[name], (4, 4, 8), (3, 6, 8))


def as_written(program, shape):
    x = arg(f32, *shape)
    return Model({"x": x}, {"y": program(x, *shape)})


@pytest.mark.parametrize(
    "program",
    [
        lambda x, b, s, e: np.std(x, axis=1),
        lambda x, b, s, e: np.median(x, axis=1),
        lambda x, b, s, e: np.sort(x, axis=1),
        lambda x, b, s, e: np.roll(x, 1, axis=1),
        lambda x, b, s, e: x.reshape(b, s * e) + np.zeros((b, 1), f32),
        lambda x, b, s, e: np.concatenate([np.ones((b, s, 1), f32), x], axis=2),
    ],
)
@pytest.mark.parametrize(("old", "new"), [((1, 7), (5, 7)), ((2, 7), (3, 4))])
def test_numpy_calls_follow_before_they_are_exported(program, old, new):
    assert_follows(program, (*old, 8), (*new, 8), as_written)


def test_a_function_follows_for_each_call():
    def program(x, b, s, e):
        @spoxlite.function("halves", domain="my")
        def halves(y):
            return [op.reshape(op.softmax(op.reshape(y, [b * s * 2, e // 2])), [b, s, e])]

        return halves(halves(x)[0] + x)[0]

    assert_follows(program, (1, 7, 8), (5, 3, 8), as_written)
    model = with_shapes(as_written(program, (1, 7, 8)), {"x": ("N", 7, 8)})
    assert [function.name for function in model.build().functions] == ["halves"]


@needs_recent("Attention")
def test_attention_gets_its_mask():
    def program(x, b, s, e):
        q = op.transpose(op.reshape(x, [b, s, 2, e // 2]), perm=[0, 2, 1, 3])
        return op23.attention(q, q, q, np.tile(np.tri(s, dtype=bool), (b, 1, 1, 1)))[0]

    assert_follows(program, (2, 7, 8), (3, 5, 8))


def test_a_resize_follows_its_skip_connection():
    def program(x, b, c, h, w):
        small = op.max_pool(x, kernel_shape=[2, 2], strides=[2, 2])[0]
        return op.concat([op.resize(small, sizes=[b, c, h, w]), x], axis=1)

    assert_follows(program, (1, 3, 8, 8), (2, 3, 12, 6))
    assert_follows(
        lambda x, b, c, h, w: op.resize(x, sizes=[b, c, 5, 5]), (1, 3, 8, 8), (2, 3, 9, 6)
    )


def test_a_squeeze_does_not_take_a_batch_of_one_away():
    model = exported(lambda x, *_: op.squeeze(x), (2, 1, 3))
    assert run(with_shapes(model, {"x": ("N", 1, 3)}), x=numbers(1, 1, 3)).shape == (1, 3)
    model = exported(lambda x, *_: op.squeeze(x, [0]) @ numbers(3, 2), (1, 4, 3))
    data = numbers(5, 4, 3)
    expected = np.concatenate([run(model, x=row[None]) for row in data])
    assert np.allclose(run(with_shapes(model, {"x": (5, 4, 3)}), x=data), expected)


def test_an_empty_batch_runs():
    model = with_shapes(exported(heads_by_time, (1, 7, 8)), {"x": ("N", 7, 8)})
    assert model.outputs["y"].shape == ("N", 7, 8)
    assert run(model, x=numbers(0, 7, 8)).shape == (0, 7, 8)


def test_a_mask_may_be_as_long_as_the_cache_and_one_more():
    past, new, mask = arg(f32, 1, 4), arg(f32, 1, 1), arg(f32, 1, 5)
    y = op.reshape(op.concat([past, new], axis=1) * mask, [1, 5, 1])
    model = Model({"past": past, "new": new, "mask": mask}, {"y": y})
    model = with_shapes(model, {"past": ("B", "P"), "new": ("B", 1), "mask": ("B", "T")})
    a, b, c = numbers(2, 6), numbers(2, 1), numbers(2, 7)
    assert np.allclose(run(model, past=a, new=b, mask=c)[..., 0], np.hstack([a, b]) * c)


def test_an_input_that_is_expanded_to_the_batch_follows():
    x, state = arg(f32, 2, 3), arg(f32, 4)
    y = op.concat([op.expand(state, [2, 4]), x], axis=1)
    model = with_shapes(Model({"x": x, "state": state}, {"y": y}), {"x": ("N", 3)})
    assert (run(model, x=numbers(5, 3), state=numbers(4))[:, :4] == numbers(4)).all()


@pytest.mark.parametrize(
    "program",
    [
        lambda x: op.softmax(x, axis=0),
        lambda x: x - op.reduce_mean(x),
        lambda x: op.cum_sum(x, 0),
        lambda x: op.layer_normalization(x, np.ones((1, 4), f32), axis=0)[0],
        lambda x: x @ op.transpose(x),
        lambda x: op.transpose(x) @ x,
        lambda x: op.einsum([x, x], equation="bi,ci->b"),
        lambda x: x[0],
        lambda x: x[::-1],
        lambda x: op.trilu(x),
        lambda x: op.pad(x, [1, 0, -1, 0]),
        lambda x: op.concat([x, x], axis=0),
        lambda x: op.concat([x, op.reshape(op.transpose(x), [1, 4])], axis=1),
        lambda x: x + op.exp(op.random_normal(shape=[1, 4])),
        lambda x: op.non_zero(x),
        lambda x: op.dynamic_quantize_linear(x)[0],
        lambda x: op.scan([zeros(4), x], body=lambda s, row: [s + row], num_scan_inputs=1)[0],
    ],
)
def test_rows_are_never_mixed(program):
    with pytest.raises(errors.InferenceError, match="axis 0 of 'x'"):
        with_shapes(exported(lambda x, *_: program(x), (1, 4)), {"x": ("N", 4)})


def test_a_model_that_mixes_two_rows_mixes_any_number():
    assert_follows(lambda x, b, e: x - op.reduce_mean(x, [0]), (2, 4), (5, 4))


@pytest.mark.parametrize(
    ("program", "problem"),
    [
        (lambda x: x + spoxlite.initializer(numbers(6, 4), name="places"), "'places'"),
        (lambda x: op.transpose(x) @ np.full((6, 1), 1 / 6, f32), "MatMul.* sums over"),
        (lambda x: op.reshape(x, [4, 6]), "no one axis takes"),
        (lambda x: op.reshape(x, [-1, 8]), "no one axis takes"),
        (lambda x: op.expand(op.reduce_max(x, [0]), [6, 4]), "repeats an entry 6 times"),
        (lambda x: x[5], "position 5 of 6"),
        (lambda x: x[:3], "position 3 of 6"),
        (lambda x: op.split(x, [3, 3], outputs_count=2)[0], r"into \[3, 3\]"),
        (lambda x: op.split(x, num_outputs=3)[0], "3 equal parts"),
        (lambda x: op.expand(x[:, None], [6, 6, 4]), "repeats an entry 6 times"),
        (lambda x: op.scatter_nd(x, [[5 - n, 0] for n in range(6)], np.ones(6, f32)), "indices"),
        (lambda x: x + np.arange(6, dtype=f32)[:, None] ** 2, "cannot follow axis 0 of 'x'"),
        (lambda x: op.layer_normalization(x, numbers(6, 4), axis=0)[0], "twice the old length"),
    ],
)
def test_a_constant_that_cannot_follow_is_named(program, problem):
    with pytest.raises(errors.InferenceError, match=problem):
        with_shapes(exported(lambda x, *_: program(x), (6, 4)), {"x": ("N", 4)})


def test_a_band_is_no_causal_mask():
    band = np.tri(6, dtype=f32) - np.tri(6, k=-3, dtype=f32)
    model = exported(lambda x, *_: x @ op.transpose(x) * band, (6, 4))
    with pytest.raises(errors.InferenceError, match="cannot follow"):
        with_shapes(model, {"x": ("N", 4)})


def test_inputs_that_meet_must_change_alike():
    a, b = arg(f32, 2, 3), arg(f32, 2, 3)
    model = Model({"a": a, "b": spoxlite.named(b, "b")}, {"y": a + b})
    assert with_shapes(model, {"a": ("N", 3), "b": ("N", 3)}).outputs["y"].shape == ("N", 3)
    with pytest.raises(errors.InferenceError, match="Give it a new shape too"):
        with_shapes(model, {"a": ("N", 3)})
    with pytest.raises(errors.InferenceError, match="one length or name"):
        with_shapes(model, {"a": (4, 3), "b": (5, 3)})


def test_nothing_is_taken_on_trust_from_a_custom_operator():
    text = """<ir_version: 10, opset_import: ["": 21, "my": 1]>
        g (float[2,4] x) => (float[2,2,2] y) {
            z = my.Thing(x)
            shape = Constant<value_ints=[2, -1, 2]>()
            y = Reshape(z, shape)
        }"""
    with pytest.raises(errors.InferenceError, match="nothing tells"):
        with_shapes(spoxlite.load(onnx.parser.parse_model(text)), {"x": ("N", 4)})


def test_a_declared_name_does_not_hide_a_fixed_shape():
    model = exported(lambda x, *_: op.reshape(x, [1, 2, 2]), ("batch", 4))
    with pytest.raises(errors.InferenceError, match="fixes 'N'"):
        with_shapes(model, {"x": ("N", 4)})
    repaired = with_shapes(with_shapes(model, {"x": (1, 4)}), {"x": ("N", 4)})
    assert run(repaired, x=numbers(3, 4)).shape == (3, 2, 2)


def test_a_dynamic_model_becomes_static():
    model = exported(lambda x, *_: x.reshape(-1, 2)[1:], ("B", "S", 4))
    assert with_shapes(model, {"x": (2, 3, 4)}).outputs["y"].shape == (11, 2)


def test_fixed_lengths_take_no_more_nodes():
    model = exported(heads_by_time, (1, 7, 8))
    before, after = (
        op_types(m.build().graph) for m in (model, with_shapes(model, {"x": (5, 3, 8)}))
    )
    assert "Shape" not in after
    assert after.count("Transpose") == before.count("Transpose")
    plain = with_shapes(exported(PROGRAMS["reshape"], (1, 7, 8)), {"x": ("N", 7, 8)})
    assert set(op_types(plain.build().graph)) == {"Reshape"}


@pytest.mark.parametrize("layout", ["encoder", "hashed"])
def test_names_metadata_opsets_and_tables_are_kept(layout):
    keys, table = arg(np.int64, 1, 2), spoxlite.Table({1: 2.0, 3: 4.0}, name="rates", layout=layout)
    rates = spoxlite.named(spoxlite.lookup(keys, table, default=0.0), "found")
    y = spoxlite.named(op.reshape(rates, [1, 2, 1]), "column") * 2
    proto = spoxlite.build({"keys": keys}, {"y": y}, opset=21, metadata={"team": "risk"})
    model = with_shapes(spoxlite.load(proto), {"keys": ("N", 2)})
    new = model.build()
    assert (new.opset_import, new.metadata_props) == (proto.opset_import, proto.metadata_props)
    assert {"found", "column"} <= model.values.keys()
    model = spoxlite.load(new)
    model = spoxlite.substitute(model, {model.tables["rates"]: spoxlite.Table({5: 1.0})})
    assert run(model, keys=np.array([[1, 5], [5, 3]])).ravel().tolist() == [0, 2, 2, 0]


def test_an_old_opset_is_kept():
    def program(x, b, s, e):
        return op.concat([op.reshape(x, [b, s * e]), np.ones((b, 1), f32)], axis=1)

    model = with_shapes(exported(program, (2, 3, 4), opset=9), {"x": ("B", "S", 4)})
    assert model.build().opset_import[0].version == 9
    assert run(model, x=numbers(3, 5, 4)).shape == (3, 21)


@pytest.mark.parametrize(
    ("shapes", "error", "problem"),
    [
        ([("x", (1, 4))], errors.BadTypeError, "Give a dict"),
        ({"z": (1, 4)}, errors.MissingNameError, "no input 'z'"),
        ({"x": (4,)}, errors.BadValueError, "another rank"),
        ({"x": (-1, 4)}, errors.BadValueError, "Use None"),
        ({"x": "N,4"}, errors.BadTypeError, "A shape is a tuple"),
        ({"x": None}, errors.BadTypeError, "not None"),
    ],
)
def test_bad_shapes_are_refused(shapes, error, problem):
    with pytest.raises(error, match=f"with_shapes: .*{problem}"):
        with_shapes(exported(lambda x, *_: -x, (1, 4)), shapes)


def test_axes_that_become_none_are_one_length_only_if_they_meet():
    a, b = arg(f32, 2, 3), arg(f32, 2, 3)
    y = op.concat([op.reshape(each, [2, 3, 1]) for each in (a, b)], axis=1)
    model = with_shapes(Model({"a": a, "b": b}, {"y": y}), {"a": (None, None), "b": (None, None)})
    first, second = numbers(4, 2), numbers(4, 5)
    assert (run(model, a=first, b=second)[..., 0] == np.hstack([first, second])).all()


def test_two_axes_of_one_input_may_be_one_length():
    x, mask = arg(f32, 3, 4), arg(f32, 3, 3)
    model = Model({"x": x, "mask": mask}, {"y": x @ op.transpose(x) + mask})
    for n in (5, "S"):
        assert with_shapes(model, {"x": (n, 4), "mask": (n, n)}).outputs["y"].shape == (n, n)


@pytest.mark.parametrize("steps", ["S", None])
def test_a_fixed_batch_follows_behind_an_open_axis(steps):
    x = arg(f32, steps, 1, 4)
    y = op.reshape(op.softmax(op.reshape(x, [-1, 2, 2]), axis=0), [-1, 1, 4])
    model, data = Model({"x": x}, {"y": y}), numbers(3, 5, 4)
    expected = np.concatenate([run(model, x=data[:, [row]]) for row in range(5)], axis=1)
    assert np.allclose(run(with_shapes(model, {"x": (steps, "B", 4)}), x=data), expected)


def test_a_cut_that_did_nothing_at_the_old_length_counts():
    def program(x, b, s):
        return op.reshape(op.slice(x, [0], [9], [1]), [b, min(s, 9), 1])

    assert_follows(program, (2, 7), (3, 12))


def test_an_empty_cache_may_grow():
    def program(x, past, width):
        return op.reshape(op.concat([x, numbers(2, width)], axis=0), [past + 2, width, 1])

    assert_follows(program, (0, 4), (3, 4))


def test_an_input_at_a_cut_and_the_other_inputs_are_kept():
    x, scale = arg(f32, 1, 4), spoxlite.argument(spoxlite.Tensor(f32, ()), default=f32(2))
    hidden = op.relu(x)
    model = Model({"hidden": hidden, "scale": scale}, {"y": op.reshape(hidden * scale, [1, 2, 2])})
    new = with_shapes(model, {"hidden": ("N", 4)})
    assert new.inputs["scale"] is scale
    assert (run(new, hidden=numbers(3, 4)).ravel() == 2 * numbers(3, 4).ravel()).all()
    assert model.outputs["y"].shape == (1, 2, 2)


def test_softmax_before_version_13_spans_the_axes_from_its_own():
    text = """<ir_version: 6, opset_import: ["": 11]>
        g (float[3,1,4] x) => (float[3,1,4] y) { y = Softmax<axis=%d>(x) }"""
    with_shapes(spoxlite.load(onnx.parser.parse_model(text % 2)), {"x": (3, "N", 4)})
    with pytest.raises(errors.InferenceError, match="may mix"):
        with_shapes(spoxlite.load(onnx.parser.parse_model(text % 0)), {"x": (3, "N", 4)})


@pytest.mark.parametrize("rows", [1, 2])
@pytest.mark.parametrize(
    ("layout", "keys"),
    [("hashed", ["a", "b", "c"]), ("encoder", ["a", "b", "c"]), ("sorted", [4, 5, 6])],
)
def test_a_lookup_follows_in_each_layout(layout, keys, rows):
    table = spoxlite.Table(keys[:2], ["first", "second"], name="names", layout=layout)
    key = arg(type(keys[0]), rows)
    model = Model(
        {"key": key}, {"y": op.reshape(spoxlite.lookup(key, table, default=""), [rows, 1])}
    )
    for old in (model, spoxlite.load(model.build())):
        new = with_shapes(old, {"key": ("N",)})
        assert list(spoxlite.load(new.build()).tables) == ["names"]
        assert new.run({"key": keys})["y"].tolist() == [["first"], ["second"], [""]]


def test_an_input_is_given_by_its_name_or_its_var():
    x = arg(np.float32, 1, 2)
    model = Model({"x": x}, {"y": -x})
    assert with_shapes(model, {x: ("N", 2)}).outputs["y"].shape == ("N", 2)
    with pytest.raises(errors.MissingNameError, match="no input <Var from Neg"):
        with_shapes(model, {-x: (3, 2)})
    with pytest.raises(errors.BadValueError, match="by its name and by its Var"):
        with_shapes(model, {x: (3, 2), "x": (4, 2)})
