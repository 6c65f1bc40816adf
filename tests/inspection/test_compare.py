import math

import numpy as np
import pandas as pd
import pytest

import spoxlite
import spoxlite.opset.ai.onnx.ml.v3 as ml
import spoxlite.opset.ai.onnx.v17 as op
import spoxlite.opset.com.microsoft.v1 as ms
from spoxlite import Model, compare, diff, initializer, named, simplify, substitute
from spoxlite.errors import BadValueError, MissingInputError
from tests.inspection.faults import hunt, planted, renamed
from tests.support import arg, op_types, run_model

f32 = np.float32
IMAGES = {"x": np.random.default_rng(1).normal(size=(2, 4, 6, 6)).astype(f32)}


def residual_net():
    random = np.random.default_rng(0)

    def weight(*shape, low=-0.3):
        return initializer(random.uniform(low, low + 0.6, shape), f32)

    def layer(y, name):
        y = named(op.conv(y, weight(4, 4, 3, 3), pads=[1] * 4), f"{name}/conv")
        y = op.batch_normalization(y, weight(4, low=1), weight(4), weight(4), weight(4, low=1))[0]
        return named(y, f"{name}/norm")

    x = y = arg(f32, "N", 4, 6, 6)
    for block in range(3):
        y = op.relu(y + layer(op.relu(layer(y, f"{block}a")), f"{block}b"))
    logits = named(op.flatten(op.global_average_pool(y)) @ weight(4, 5), "logits")
    return spoxlite.load(Model({"x": x}, {"y": op.softmax(logits)}).build())


def test_a_correct_fold_is_not_blamed_and_a_fault_after_it_is():
    old = residual_net()
    new = simplify(old)
    assert "BatchNormalization" not in op_types(new.build().graph)
    found = compare(old, new, IMAGES)
    assert found.agree and found.culprit is None
    assert "first result" not in str(diff(old, new, IMAGES))
    assert "On these feeds, the results" in str(diff(old, new, IMAGES))

    wrong = planted(new, "logits", "negated")
    found = compare(old, wrong, IMAGES)
    (ours,), (theirs,) = (run_model(each.build(), **IMAGES) for each in (old, wrong))
    assert found.errors == {"y": pytest.approx(np.abs(ours - theirs).max())}
    assert not found.agree and found.culprit is wrong.values["logits"]
    assert str(found).startswith("'y': 10 of 10 entries differ") and "'logits'" in str(found)
    assert diff(old, wrong, IMAGES).differences[0] == found.finding


@pytest.mark.parametrize("hides_names", [False, True])
@pytest.mark.parametrize("is_halved", [False, True])
def test_a_planted_fault_is_found_where_it_lies(is_halved, hides_names):
    old = residual_net()
    new = spoxlite.retype(simplify(old), f32, np.float16) if is_halved else simplify(old)
    atol = 2e-3 if is_halved else 1e-5
    assert compare(old, new, IMAGES, atol=atol).agree
    found = hunt(old, new, IMAGES, 20, hides_names=hides_names, atol=atol)
    assert len(found) >= 11 and set(found.values()) == {0}, found


@pytest.mark.parametrize("hides_names", [False, True])
def test_a_changed_weight_or_a_lost_node_is_blamed_on_its_node(hides_names):
    old = residual_net()
    new, blamed = simplify(old), []
    for name, var in new.values.items():
        if var.node and var.node.op_type in ("Conv", "Relu") and len(var.node.inputs) != 2:
            first, *weights = var.node.inputs
            if weights:
                wrong = substitute(new, {weights[0]: weights[0].value[::-1]})
            else:
                wrong = substitute(new, {var: named(op.identity(first), name)})
            wrong, old_names = renamed(wrong) if hides_names else (wrong, {})
            culprit = compare(old, wrong, IMAGES).culprit
            found = next(key for key, each in wrong.values.items() if each is culprit)
            blamed.append((name, old_names.get(found, found), bool(weights)))
    assert len(blamed) == 12
    # Without its name, an Identity is right, and its user is the first to be wrong.
    assert all(name == found for name, found, is_conv in blamed if is_conv or not hides_names)


def attending(height=-1e4, scale_first=False, fault=lambda y: y):
    x, keep = arg(f32, 4, 4), arg(f32, 4)
    mask, y = named((1 - keep) * height, "mask"), x
    for layer in range(3):
        q = named(y * 0.5 if scale_first else y * 1, f"q{layer}")
        scores = named(q @ y.T * (1 if scale_first else 0.5), f"scores{layer}")
        y = op.softmax(named(scores + mask, f"masked{layer}")) @ y + y
        y = named(fault(y) if layer == 1 else y, f"y{layer}")
    return Model({"x": x, "keep": keep}, {"y": op.tanh(y / 8)})


def test_a_difference_that_is_restored_or_does_no_harm_is_not_blamed():
    feeds = {"x": IMAGES["x"][0, 0, :4, :4], "keep": [1, 1, 0, 0]}
    assert compare(attending(), attending(-1e9, scale_first=True), feeds).agree
    wrong = attending(-1e9, scale_first=True, fault=op.abs)
    assert compare(attending(), wrong, feeds).culprit is wrong.values["y1"]
    too_low = attending(-1.0)
    assert compare(attending(), too_low, feeds).culprit is too_low.values["mask"]


def test_of_two_faults_the_first_is_named():
    old = residual_net()
    once = planted(simplify(old), "0b/norm", "slightly scaled")
    twice = substitute(once, {once.values["logits"]: once.values["logits"] * 1.02})
    assert compare(old, twice, IMAGES).culprit is twice.values["0b/norm"]


@pytest.mark.parametrize("place", [0, 1])
def test_a_fused_operator_without_its_name_is_blamed(place):
    weights = np.random.default_rng(0).normal(size=(3, 4, 4, 3, 3)).astype(f32)
    x = plain = arg(f32, 2, 4, 6, 6)
    fused = [x]
    for layer, w in enumerate(weights):
        plain, w = op.relu(op.conv(plain, w, pads=[1] * 4)), w[::-1] if layer == place else w
        fused.append(ms.fused_conv(fused[-1], w, pads=[1] * 4, activation="Relu"))
    assert compare(plain, fused[-1], {x: IMAGES["x"]}).culprit is fused[place + 1]


def test_right_numbers_in_the_wrong_shape_or_place_are_blamed():
    x = arg(f32, 3)
    feeds, row, column = {x: [1, 0.5, -1]}, op.unsqueeze(x, [0]), op.unsqueeze(x, [1])
    assert compare(op.tanh(row) * x, op.tanh(column) * x, feeds).culprit is column
    gate, wrong = op.sigmoid(x), op.sigmoid(x)
    assert compare(op.exp(op.relu(x)) + gate, op.exp(wrong) + gate, feeds).culprit is wrong


def test_the_noise_of_quantization_is_not_blamed_for_a_fault_that_magnifies_it():
    old = residual_net()
    noisy = old.values["0a/norm"]
    coarse = op.dequantize_linear(op.quantize_linear(noisy, f32(0.1), np.int8(0)), f32(0.1))
    new = substitute(old, {noisy: coarse})
    assert compare(old, new, IMAGES, atol=0.01).agree
    wrong = substitute(new, {new.values["2b/norm"]: named(new.values["2b/norm"] * 30, "fault")})
    assert compare(old, wrong, IMAGES, atol=0.01).culprit is wrong.values["fault"]


def test_an_overflow_in_float16_is_blamed_where_it_happens():
    x = arg(f32, 3)
    narrow = x.astype(np.float16)
    square = narrow * narrow
    found = compare(op.sqrt(x * x), op.sqrt(square).astype(f32), {x: [1, 2, 300]})
    # onnxruntime's CPU widens float16 between nodes, unless the value is asked for.
    assert found.agree
    found = compare([op.sqrt(x * x), x * x], [op.sqrt(square), square], {x: [1, 2, 300]})
    assert found.culprit is square and found.errors["output1"] == math.inf


@pytest.mark.parametrize(
    ("a", "b", "error", "agree"),
    [
        (f32([1, np.nan, np.inf]), f32([1, np.nan, np.inf]), 0, True),
        (f32([1, np.nan]), f32([1, 1]), math.inf, False),
        (f32([np.inf]), f32([3e38]), math.inf, False),
        (f32([1000]), f32([1000.0625]), 0.0625, True),
        (f32([1]), np.float16([1]), 0, True),
        (f32([1, 1]), f32([[1, 1]]), math.inf, False),
        (f32([]), f32([]), 0, True),
        (np.int64([2**62]), np.int64([2**62 + 1]), 1, False),
        (np.int64([123456789]), f32([123456789]), 3, False),
        (np.uint8([0]), np.uint8([255]), 255, False),
        (np.array([True]), np.array([False]), 1, False),
        (np.array(["a", "b"]), np.array(["a", "b"]), 0, True),
        (np.array(["a", "b"]), np.array(["a", "c"]), math.inf, False),
        (np.array(["1"]), f32([1]), math.inf, False),
    ],
)
def test_what_agrees(a, b, error, agree):
    theirs = op.identity(op.const(b))
    found = compare({"y": op.const(a)}, {"y": theirs}, {})
    assert (found.errors, found.agree) == ({"y": error}, agree)
    assert found.culprit is (None if agree else theirs)


def test_sequences_maps_weights_and_subgraphs():
    x, flag = arg(f32, "N", 2), arg(bool)
    feeds = {x: [[1, 2]], flag: True}

    def program(step, weight):
        inner = x + step
        (y,) = op.if_(flag, then_branch=lambda: [inner * 2], else_branch=lambda: [inner])
        outputs = [op.sequence_construct([y, x]), ml.zip_map(y, classlabels_strings=["a", "b"])]
        return [*outputs, initializer(f32([weight]))], y

    (a, _), (b, y), (c, _) = program(1, 0), program(2, 0), program(1, 3)
    assert compare(a, program(1, 0)[0], feeds).agree
    found = compare(a, b, feeds)
    assert list(found.errors.values()) == [2, 2, 0] and found.culprit.node.op_type == "Add"
    assert compare(a, c, feeds).culprit is c[2]
    assert compare(a, [op.sequence_construct([y]), *a[1:]], feeds).errors["output0"] == math.inf


def test_feeds_and_outputs_pair_by_name_and_then_in_order(tmp_path):
    x, w, other = arg(f32, "N"), arg(f32, "N"), arg(f32, "N")
    a = Model({"x": x, "w": w}, {"y": x - w, "z": -x})
    b = Model({"w": w, "input": other}, {"minus": -other, "y": other - w})
    b.export(tmp_path / "b.onnx")
    frame = pd.DataFrame({"x": [1.0, 5.0], "w": [2.0, 2.0], "unused": [0, 0]})
    for feeds in (frame, {x: [1], w: [2]}, {"input": [1], "w": [2]}, {"x": [], "w": []}):
        assert compare(a, tmp_path / "b.onnx", feeds).errors == {"y": 0, "z": 0}
    assert not compare(a, b, {"x": [1], "input": [2], "w": [0]}).agree
    wrong = a.replace(outputs={"y": op.relu(x + w), "z": -x})
    assert compare(a, wrong, frame).culprit.node.op_type in ("Add", "Relu")

    found = compare(a, a.replace(outputs={"y": x - w}), frame)
    assert not found.agree and found.culprit is None and "'z': only a has it" in str(found)
    with pytest.raises(MissingInputError, match=r"compare: in a: .*lacks the input 'w'"):
        compare(a, b, {"x": [1]})
    with pytest.raises(BadValueError, match="feeds has 'v'"):
        compare(a, b, {"x": [1], "w": [1], "v": [1]})
    with pytest.raises(BadValueError, match="rtol must be"):
        compare(a, b, frame, rtol=-1)
    with pytest.raises(TypeError, match=r"\.agree"):
        bool(found)


@pytest.mark.large
@pytest.mark.parametrize("hides_names", [False, True])
def test_a_fault_in_a_simplified_minilm_is_found(hides_names):
    from huggingface_hub import hf_hub_download

    old = spoxlite.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    ids = np.arange(22).reshape(2, 11) * 37 + 5
    feeds = {"input_ids": ids, "attention_mask": (ids < 550) * 1, "token_type_ids": ids * 0}
    found = hunt(old, simplify(old), feeds, 12, hides_names=hides_names)
    assert len(found) >= 10 and set(found.values()) == {0}, found


def test_both_models_run_with_the_given_providers_and_session_options(monkeypatch):
    import onnxruntime

    options, sessions, real = onnxruntime.SessionOptions(), [], onnxruntime.InferenceSession

    def recording(model, session_options, providers):
        sessions.append((session_options, list(providers)))
        return real(model, session_options, providers)

    monkeypatch.setattr(onnxruntime, "InferenceSession", recording)
    x, cpu = arg(np.float32, 2), [("CPUExecutionProvider", {})]
    wrong = op.exp(x)
    found = compare(-op.abs(x), -wrong, {x: [1, 2]}, providers=cpu, session_options=options)
    assert found.culprit is wrong
    # Each model is run once for its outputs, and traced once.
    assert len(sessions) >= 4 and all(each == (options, cpu) for each in sessions)
