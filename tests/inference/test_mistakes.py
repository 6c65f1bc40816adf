import numpy as np
import pytest

import spoxlite
import spoxlite.opset.ai.onnx.ml.v3 as ml
import spoxlite.opset.ai.onnx.v21 as op
from spoxlite.errors import InferenceError, RunError
from tests.support import arg, evaluate, parse

f32, i64 = np.float32, np.int64


def x(*shape, dtype=f32):
    return arg(dtype, *shape)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: ml.imputer(x("N", 4), imputed_value_floats=[1, 2, 3]), "has 3 entries, not 4"),
        (lambda: ml.imputer(x("N", 4), imputed_value_int64s=[1]), "floats is required"),
        (lambda: ml.scaler(x(2, 5, 2), scale=[1, 2], offset=[1, 2]), "has 2 entries, not 5"),
        (lambda: ml.normalizer(x(2, 2, 2)), "rank 1 or 2"),
        (lambda: ml.linear_regressor(x("N", 3), coefficients=[1, 2]), "has 2 entries, not 3"),
        (lambda: op.split(x(4), x(2, 1, dtype=i64), outputs_count=2), "split must have rank 1"),
        (lambda: op.one_hot([1], np.zeros(0, np.int64), [0.0, 1.0]), "exactly one element"),
        (lambda: op.split(x(4), [5, -1]), "negative"),
        (lambda: op.split(x(4), [1, 2]), "Split"),
        (lambda: op.split([1], num_outputs=3), "1 cannot be cut in 3"),
        (lambda: op.split(x(5), num_outputs=4), "5 cannot be cut in 4"),
        (lambda: op.slice(x(4), x(1, dtype=i64), x(2, dtype=i64)), "differ in length"),
        (lambda: op.cumsum(x(4), [0, 0]), "axis must be a scalar"),
        (lambda: op.conv(x(1, 3, 8), x(4, 2, 3)), "take 2 channels, not 3"),
        (lambda: op.conv(x(1, 2, 8), x(4, 2, 3), x(3)), "W and B differ in maps"),
        (lambda: op.gemm(x(2, 3), x(3, 4), x(3)), "C does not broadcast"),
        (lambda: op.layer_normalization(x("N", 8), x(4)), "Scale does not broadcast"),
        (lambda: op.instance_normalization(x(1, 3, 4), x(3), x(2)), "differ in channels"),
        (lambda: op.group_normalization(x(1, 3, 4), x(3), x(3), num_groups=2), "do not make 2"),
        (lambda: op.gru(x(5, 1, 4), x(1, 6, 3), x(1, 6, 2), hidden_size=2), "differ in features"),
        (lambda: op.scatter_elements(x(4), x(2, dtype=i64), x(3)), "the same shape"),
        (lambda: op.scatter_nd(x(4, 3), x(2, 1, dtype=i64), x(2, 2)), "one slice of data"),
        (lambda: op.quantize_linear(x(2, 3), x(2)), "has 3 slices"),
        (lambda: op.depth_to_space(x(1, 6, 2, 2), blocksize=2), "4 must divide 6"),
        (lambda: op.einsum([x(2, 3), x(4)], equation="ij,j->i"), "does not broadcast"),
    ],
)
def test_a_mistake_is_refused_at_the_call(make, words):
    with pytest.raises(InferenceError, match=words):
        make()


@pytest.mark.parametrize("name", ["max", "min"])
def test_any_number_of_constants_keep_their_entries(name):
    y = getattr(op, name)([op.const([i]) for i in range(1, 200)])
    assert op.constant_of_shape(y).shape == (getattr(np, name)(range(1, 200)),)


@pytest.mark.parametrize("as_var", [False, True])
@pytest.mark.parametrize("row", range(-4, 4))
def test_a_row_of_strings_is_numpys_or_an_error(row, as_var):
    data, text, position = np.array([["a", "b"], ["c", "d"]]), arg(str, "N", 2), arg(i64)
    y, feeds = text[position if as_var else row], {text: data, position: row}
    if -2 <= row < 2:
        assert spoxlite.run(y, feeds).tolist() == data[row].tolist()
    else:
        with pytest.raises(RunError):
            spoxlite.run(y, feeds)


def test_the_first_group_normalization_leaves_its_model_checked():
    model = spoxlite.inline(
        parse("""<ir_version: 8, opset_import: ["": 18]>
        g (float[N, 2, L] x, float[K] z) => (float[N, 2, L] y)
        <float[1] s = {1}, float[1] b = {0}>
        { t = GroupNormalization<num_groups = 1>(x, s, b) y = Add(t, z) }""")
    )
    data, z = x("rows", 2, 3), x(3)
    assert evaluate(model(data, z)["y"], {data: np.ones((1, 2, 3), f32), z: [1, 2, 3]}).max() == 3
    with pytest.raises(InferenceError, match="Add"):
        model(data, x(4))
