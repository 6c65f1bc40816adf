"""`argument(missing=)` through a model's life, and `Model.feeds` in a plain session."""

import json
import pickle
from datetime import date

import ml_dtypes
import numpy as np
import onnx
import onnxruntime as ort
import pytest

import spoxlite
import spoxlite.opset.ai.onnx.v17 as op
from spoxlite import Model, Optional, Sequence, Tensor, argument
from spoxlite.errors import SpoxliteError
from tests.support import arg

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")
pa = pytest.importorskip("pyarrow")

DATA = {
    "age": [30, None, 50],
    "city": [None, "Oslo", "Rome"],
    "income": [1.5, 2.5, None],
    "since": [date(2024, 1, 2), date(2020, 1, 1), None],
}
EXPECTED = [30 + 7 + 1.5 + 1, -1 + 100 + 2.5, np.nan]


def scoring(age_missing=-1):
    age = argument(Tensor(np.int32, ("N",)), missing=age_missing)
    city = argument(Tensor(str, ("N",)), missing="nowhere")
    income = arg(np.float64, "N")
    since = argument(Tensor(np.int64, ("N",)), missing=np.datetime64("NaT"))
    bonus = spoxlite.lookup(city, {"Oslo": 100, "nowhere": 7}, default=0)
    score = age + bonus + income + (since >= date(2024, 1, 1))
    return Model({"age": age, "city": city, "income": income, "since": since}, {"score": score})


@pytest.mark.parametrize("frame_of", [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch])
def test_a_plain_session_takes_the_feeds_of_a_loaded_model(frame_of, tmp_path):
    scoring().export(tmp_path / "m.onnx")
    model, session = spoxlite.load(tmp_path / "m.onnx"), ort.InferenceSession(tmp_path / "m.onnx")
    frame = frame_of(DATA | {"other": [None, "x", None]})
    np.testing.assert_array_equal(session.run(None, model.feeds(frame))[0], EXPECTED)
    np.testing.assert_array_equal(model.run(frame)["score"], EXPECTED)
    for row, expected in enumerate(EXPECTED):
        (score,) = session.run(None, model.feeds(frame[row : row + 1]))
        np.testing.assert_array_equal(score, [expected])


def _with_another_output(model):
    score = model.outputs["score"]
    return model.replace(outputs={"score": score, "twice": score * 2})


def _renamed(model):
    inputs = {name.upper(): var for name, var in model.inputs.items()}
    there = spoxlite.load(model.replace(inputs=inputs).build())
    return there.replace(inputs={name.lower(): var for name, var in there.inputs.items()})


@pytest.mark.parametrize(
    "change",
    [
        lambda model: pickle.loads(pickle.dumps(model)),
        lambda model: spoxlite.rewrite(model, lambda node: None),
        lambda model: spoxlite.substitute(model, {model.inputs["income"]: arg(np.float64, "N")}),
        lambda model: model.replace(metadata={"by": "me"}, opset=21),
        _with_another_output,
        _renamed,
    ],
)
def test_missing_survives(change):
    for model in (scoring(), spoxlite.load(scoring().build())):
        changed = change(model)
        for each in (changed, spoxlite.load(changed.build())):
            np.testing.assert_array_equal(each.run(DATA)["score"], EXPECTED)


def test_missing_survives_a_new_default_and_a_cut_elsewhere():
    x = argument(Tensor(np.int64, ("N",)), default=[1], missing=5)
    inner = arg(np.int64, "N") * 2
    model = Model({"x": x, "inner": inner}, {"y": x + inner})
    changed = spoxlite.load(spoxlite.substitute(model, {x: [2]}).build())
    assert changed.run({"inner": [10]})["y"].tolist() == [12]
    assert changed.run({"x": [None], "inner": [10]})["y"].tolist() == [15]


def test_run_trace_and_diff_fill_nulls():
    model = scoring()
    by_var = {model.inputs[name]: column for name, column in DATA.items()}
    np.testing.assert_array_equal(spoxlite.run(model.outputs["score"], by_var), EXPECTED)
    np.testing.assert_array_equal(spoxlite.trace(model, DATA)[model.outputs["score"]], EXPECTED)
    assert not spoxlite.diff(model, model.build(), DATA)
    assert str(spoxlite.diff(model, scoring(0))) == "~ missing= of input 'age': -1 became 0"
    assert spoxlite.diff(model, scoring(None))
    assert "missing=-1" in str(spoxlite.summary(model))


def test_the_file_is_reproducible_and_lists_plain_json(tmp_path):
    proto = scoring().build()
    loaded = spoxlite.load(proto)
    loaded.export(tmp_path / "m.onnx")
    assert (tmp_path / "m.onnx").read_bytes() == proto.SerializeToString()
    assert scoring().build() == proto and not loaded.options["metadata"]
    (entry,) = proto.metadata_props
    assert json.loads(entry.value) == {"age": -1, "city": "nowhere", "since": -(2**63)}
    onnx.checker.check_model(proto, full_check=True)


@pytest.mark.parametrize(
    ("dtype", "missing"),
    [
        (np.uint64, 2**64 - 1),
        (np.float32, 0.1),
        (np.float64, -np.inf),
        (np.float16, np.nan),
        (ml_dtypes.bfloat16, 1.5),
        (np.complex64, 1 + 2j),
        (bool, False),
        (str, ""),
        (str, "inf"),
        (str, 'é"\0'),
    ],
)
def test_a_value_comes_back_exactly(dtype, missing):
    x = argument(Tensor(dtype, ("N",)), missing=missing)
    fed = spoxlite.load(spoxlite.build({"x": x}, {"y": op.identity(x)})).feeds({"x": [None]})
    expected = np.array([missing], object if dtype is str else dtype)
    np.testing.assert_array_equal(fed["x"], expected, strict=True)


@pytest.mark.parametrize("text", ["[", "[1]", '{"age": "old"}', '{"age": [1]}'])
def test_a_file_with_damaged_metadata_opens_with_a_warning(text):
    proto = scoring().build()
    proto.metadata_props[0].value = text
    with pytest.warns(UserWarning, match="missing"):
        model = spoxlite.load(proto)
    with pytest.raises(SpoxliteError, match=r"'age'\[1\] is None"):
        model.feeds(DATA)


def test_feeds_are_those_that_the_file_asks_for():
    x, unused, scale = arg(float, "N"), arg(str), argument(Tensor(float, ()), default=2)
    maybe, parts = argument(Optional(Tensor(float, ()))), argument(Sequence(Tensor(str, ("M",))))
    inputs = {"x": x, "unused": unused, "scale": scale, "maybe": maybe, "parts": parts}
    outputs = {
        "y": x * scale,
        "has": op.optional_has_element(maybe),
        "n": op.sequence_length(parts),
    }
    model, data = Model(inputs, outputs), {"x": [1], "parts": [["a"], ["b"]]}
    with pytest.raises(SpoxliteError, match="lacks the input 'unused'"):
        model.feeds(data)
    for each in (model, model.replace(drop_unused_inputs=True)):
        session = ort.InferenceSession(each.build().SerializeToString())
        found = session.run(None, each.feeds(data | {"unused": "a"}))
        assert [result.tolist() for result in found] == [[2], False, 2]
    with pytest.raises(SpoxliteError, match="is no input"):
        model.feeds({outputs["y"]: [1]})


@pytest.mark.parametrize(
    ("typ", "missing", "words"),
    [
        (Tensor(np.int8), 300, "missing is 300, which int8 cannot hold"),
        (Tensor(np.int64), np.nan, "missing is nan, which int64 cannot hold"),
        (Tensor(np.int64), "?", "not a number"),
        (Tensor(str), 0, "not a str"),
        (Tensor(np.int64), [0], "must be one value"),
        (Tensor(np.float64), date(2024, 1, 1), "goes with int64"),
        (Sequence(Tensor(np.int64)), 0, "only a tensor"),
    ],
)
def test_a_value_that_does_not_fit_is_refused_at_the_call(typ, missing, words):
    with pytest.raises(SpoxliteError, match=words):
        argument(typ, missing=missing)
