import sys

import ml_dtypes
import numpy as np
import onnxruntime as ort
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import spoxlite
import spoxlite.opset.ai.onnx.ml.v4 as ml
import spoxlite.opset.ai.onnx.v21 as op
from spoxlite import Optional, Sequence, Tensor, check_runtime, run
from spoxlite.errors import RunError, SpoxliteError
from tests.support import arg, assert_same

f32 = np.float32


def test_run_converts_lists_and_gives_one_result_or_a_list():
    x, text, unused = arg(np.float16, "N"), arg(str, 1), arg(bool)
    assert_same(run(x * 2, {x: [1, 2], unused: True}), np.float16([2, 4]))
    assert_same(run([text, op.const(1)], {text: ["é"]}), [np.array(["é"]), np.array(1)])


def test_run_takes_containers_narrow_types_and_unknown_ranks():
    items = spoxlite.argument(Sequence(Tensor(f32)))
    assert_same(run(op.sequence_at(items, 1), {items: [[1], [[2]]]}), f32([[2]]))
    maybe = spoxlite.argument(Optional(Tensor(f32, ())))
    assert [run(op.optional_has_element(maybe), {maybe: v}) for v in (None, 1)] == [False, True]
    narrow = arg(ml_dtypes.bfloat16, 2)
    assert run(op.cast(narrow, to=f32), {narrow: [1, 2.5]}).tolist() == [1, 2.5]
    assert run(op.cast(op.const(f32([1, -2, 3])), to=ml_dtypes.int4)).tolist() == [1, -2, 3]


@pytest.mark.parametrize(
    ("feeds", "words"),
    [(None, r"argument of type int8\[2\]"), ([1, 300], "300"), ([1, 2, 3], r"shape \(3,\)")],
)
def test_bad_feeds_are_refused(feeds, words):
    x = arg(np.int8, 2)
    with pytest.raises(SpoxliteError, match=words):
        run(-x, feeds and {x: feeds})


def test_providers_and_session_options_reach_onnxruntime(tmp_path):
    x, options = arg(f32), ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    settings = {"providers": ["CPUExecutionProvider"], "session_options": options}
    options.optimized_model_filepath = str(tmp_path / "run.onnx")
    run(-x, {x: 1}, **settings)
    options.optimized_model_filepath = str(tmp_path / "check.onnx")
    check_runtime({"x": x}, {"y": -x}, opset=17, **settings)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["check.onnx", "run.onnx"]


def test_a_check_does_not_pass_on_another_provider_than_the_one_asked_for():
    with pytest.raises(RunError, match="none of the providers"):
        check_runtime({}, {"y": op.const(1)}, providers=["AbsentExecutionProvider"])


def _without_kernel(x):
    return ml.label_encoder(x, keys_tensor=np.int32([1]), values_floats=[2])


LINE = _without_kernel.__code__.co_firstlineno + 1


@pytest.mark.parametrize(
    "wrap",
    [
        _without_kernel,
        spoxlite.function("Wrapped", domain="test")(_without_kernel),
        lambda x: op.loop(x[0] + np.int64(1), body=lambda i, go: [go, _without_kernel(x)])[0],
    ],
    ids=["plain", "function", "loop"],
)
def test_a_missing_kernel_is_named_with_its_types_and_line(wrap):
    x = arg(np.int32, "N")
    y = op.relu(wrap(x + 1))
    for call in (lambda: check_runtime({"x": x}, {"y": y}), lambda: run(y, {x: [1]})):
        with pytest.raises(RunError) as caught:
            call()
        (culprit,) = str(caught.value).splitlines()[1:-1]
        assert f"LabelEncoder (ai.onnx.ml 4) at {__file__}:{LINE}. X: int32[N]" in culprit


def test_an_unknown_operator_and_a_failure_at_run_time_are_placed():
    x = arg(np.int64)
    unknown = spoxlite.custom_op("Nope", domain="far", output_types=x.type)
    y, z, line = unknown(x), op.gather([1, 2], x), sys._getframe().f_lineno
    with pytest.raises(RunError, match=rf"Nope \(far 1\) at .*:{line}"):
        check_runtime({"x": x}, {"y": y})
    with pytest.raises(RunError, match=rf"Gather .* at .*:{line}"):
        run(z, {x: 5})


def test_a_dict_gives_a_dict_and_a_model_takes_names_or_a_frame():
    x, text = arg(f32, "N", 1), arg(str, "N")
    outputs = {"twice": x * 2, "text": text}
    model = spoxlite.Model({"x": x, "text": text, "unused": arg(bool)}, outputs)
    columns = {"x": [1, 2], "text": ["a", "é"], "other": [0, 0]}
    for found in (
        run(outputs, {x: [[1], [2]], text: ["a", "é"]}),
        run(model, {"x": [[1], [2]], text: ["a", "é"]}),
        *(model.run(form(columns)) for form in (pd.DataFrame, pl.DataFrame, pa.table)),
    ):
        assert list(found) == ["twice", "text"]
        assert_same(list(found.values()), [f32([[2], [4]]), np.array(["a", "é"])])


@pytest.mark.parametrize(
    ("feeds", "words"),
    [
        ({"a": [1]}, r"lacks the input 'b' \(float32\[N\]\)"),
        (pd.DataFrame({"a": [1]}), "lacks the input 'b'"),
        ({"a": [1], "b": [[1]]}, r"the feed 'b' has shape \(1, 1\), but must be float32\[N\]"),
        ({"a": [1], "b": ["x"]}, r"the feed 'b'\[0\] is 'x'"),
        ({"a": [1], "b": [1], "c": [1]}, "feeds has 'c', but the inputs are 'a', 'b'"),
        ({"a": [1, 2], "b": [1, 2, 3]}, "'N' is 2 in the feed 'a', and 3 in 'b'"),
        ([1], "must be a dict"),
    ],
)
def test_a_missing_or_misshapen_feed_is_named(feeds, words):
    a, b = arg(f32, "N"), arg(f32, "N")
    with pytest.raises(SpoxliteError, match=words):
        spoxlite.Model({"a": a, "b": b}, {"y": a + b}).run(feeds)


def test_a_long_error_of_onnxruntimes_keeps_its_reason():
    x = arg(np.float32, "N")
    with pytest.raises(RunError, match=r"running Mod node.*fmod attribute must be true"):
        run(op.mod(x, x), {x: [1]})
