import subprocess
import sys

import ml_dtypes
import numpy as np
import onnx
import pytest
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import spoxlite
import spoxlite.opset.ai.onnx.ml.v3 as ml
import spoxlite.opset.ai.onnx.v21 as op
from spoxlite import Tensor
from spoxlite.errors import PitfallWarning, RunError, SpoxliteError
from tests.support import SHORTEST_AXIS, arg, assert_same, build, evaluate, given_often

f32 = np.float32


@pytest.mark.parametrize("shape", [(), (3,), (2, 3), (2, 3, 4)])
def test_ndim_t_and_astype_are_numpys(shape):
    x, array = arg(f32, *shape), np.arange(np.prod(shape), dtype=f32).reshape(shape) - 1.5
    assert (x.ndim, np.ndim(x), np.shape(x)) == (array.ndim, array.ndim, shape)
    found = evaluate([x.T, x.astype(int), x.astype(bool)], {x: np.asarray(array)})
    assert_same(found, [array.T, array.astype(int), array.astype(bool)])
    assert x.astype("f4") is x and spoxlite.argument(Tensor(f32)).ndim is None


@pytest.mark.parametrize("dtype", [np.float16, f32, np.float64])
def test_astype_between_text_and_floats_warns_and_is_cast(dtype):
    for data, target in [(np.array([1, 0.1], dtype), str), (np.array(["1", "0.5"]), dtype)]:
        x = arg(data.dtype, "N")
        with pytest.warns(PitfallWarning, match="op.cast") as said:
            y = x.astype(target)
        assert [each.filename for each in said] == [__file__]
        assert_same(*evaluate([y, op.cast(x, to=target)], {x: data}))


@pytest.mark.filterwarnings("error")
def test_the_way_to_text_that_the_warning_gives_is_exact_and_silent():
    x, ids = arg(np.float64, "N"), np.array([123456789.0, 123456788.0])
    text = x.astype(np.int64).astype(str).astype(str)
    assert_same(evaluate(text, {x: ids}), ids.astype(np.int64).astype(str))


def test_a_list_may_mix_scalar_vars_and_numbers():
    x, small, half = arg(f32, "B", "S", 8), arg(np.int32), arg(np.float16)
    batch, length = op.shape(x)[0], op.shape(x)[1]
    flat = op.reshape(x, [-1, 8])
    assert op.reshape(flat @ np.ones((8, 5), f32), [batch, length, -1]).shape == ("B", "S", 5)
    assert op.reshape(op.expand(1.0, [batch * length, 2]), (batch, length, 2)).shape == (
        "B",
        "S",
        2,
    )
    feeds = {x: np.zeros((2, 3, 8), f32), small: 4, half: 0.5}
    pairs = [
        (op.shape(op.reshape(x, [small, -1])), np.array([4, 12])),
        (op.identity([[half, 1], [2, 3]]), np.float16([[0.5, 1], [2, 3]])),
        (op.const([small, 1.5]), np.array([4, 1.5])),
        (x[0, 0, :2] + [half, small], np.array([0.5, 4])),
        (op.concat([[batch], [-1], op.shape(x)[1:]], axis=0), np.array([2, -1, 3, 8])),
        (op.const([10, 20, 30, 40])[[length, 0]], np.array([40, 10])),
        (op.identity([op.cast(half, to=str), "b"]), np.array(["0.5", "b"])),
    ]
    assert_same(evaluate([var for var, _ in pairs], feeds), [array for _, array in pairs])
    for mistake, words in [
        (lambda: op.reshape(x, [half, -1]), "shape must be int64, but has a Var of float16"),
        (lambda: op.reshape(x, [op.shape(x), -1]), "must be a scalar"),
        (lambda: op.reshape(x, [batch, 0.5]), "0.5"),
        (lambda: op.identity([batch, None]), "is None"),
        (lambda: op.transpose(x, perm=[batch, 0, 1]), "not a number"),
    ]:
        with pytest.raises(SpoxliteError, match=words):
            mistake()


@given_often(
    st.data(),
    hnp.array_shapes(min_dims=1, max_dims=4, min_side=SHORTEST_AXIS, max_side=3),
    st.booleans(),
    quick=120,
    deep=500,
)
def test_one_list_array_or_mask_indexes_as_in_numpy(data, shape, has_names):
    array = (
        np.arange(np.prod(shape)).reshape(shape).astype(data.draw(st.sampled_from(["i8", "U3"])))
    )
    slices = st.sampled_from([slice(None), slice(1, None), slice(None, None, -1)])
    parts = [data.draw(slices | st.integers(-n, n - 1) if n else slices) for n in shape]
    axis = data.draw(st.integers(0, len(shape) - 1))
    if data.draw(st.booleans()) or not shape[axis]:
        end = data.draw(st.integers(axis + 1, len(shape)))
        selector = data.draw(hnp.arrays(bool, shape[axis:end]))
    else:
        end, positions = axis + 1, st.integers(-shape[axis], shape[axis] - 1)
        selector = data.draw(
            hnp.arrays(
                "i4", hnp.array_shapes(max_dims=2, min_side=0, max_side=3), elements=positions
            )
        )
    before, after = parts[:axis], parts[end:]
    side = data.draw(st.sampled_from([before, after, []]))
    start = data.draw(st.integers(0, len(side)))
    side[start : data.draw(st.integers(start, len(side)))] = [...]
    for side in data.draw(st.lists(st.sampled_from([before, after]), max_size=2)):
        side.insert(data.draw(st.integers(0, len(side))), None)

    x = arg(array.dtype, *("abcd"[: len(shape)] if has_names else shape))
    own = arg(selector.dtype, *([None] * selector.ndim if has_names else selector.shape))
    given_as = data.draw(
        st.sampled_from([own, selector, selector.tolist() if selector.size else own])
    )
    found = evaluate(x[(*before, given_as, *after)], {x: array, own: selector})
    assert_same(found, array[(*before, selector, *after)])


def test_an_index_that_does_not_fit_is_refused():
    x, mask = arg(f32, 3, "N"), arg(bool, "M")
    for key, error in [
        ([3], IndexError),
        ([True, False], IndexError),
        (([0], [0]), TypeError),
        ([0.5], TypeError),
    ]:
        with pytest.raises(error):
            x[key]
    with pytest.raises(RunError):
        spoxlite.run(x[:, mask], {x: np.ones((3, 2)), mask: [True]})
    assert x[[]].shape == (0, "N")


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def assert_is_taken_as(make, array):
    """Wherever an array is taken, `make(array)` gives the same model."""
    x, keys = arg(array.dtype, len(array)), arg(np.int64, 1)
    custom = spoxlite.custom_op("Any", domain="test", output_types=x.type)

    def model(given):
        w = spoxlite.initializer(array)
        outputs = [
            spoxlite.initializer(given()),
            spoxlite.initializer(given(), np.float64),
            spoxlite.initializer([given(), given()]),
            op.const(given()),
            op.constant(value=given()),
            op.identity(given()),
            op.add(x, given()),
            x * given(),
            given() * x,
            custom(given(), table=given()),
            ml.scaler(x.astype(f32), offset=given(), scale=given()),
            spoxlite.lookup(keys, range(len(array)), given(), default=0),
            spoxlite.interp(keys, given(), given()),
            spoxlite.substitute(-w, {w: given()}),
            spoxlite.argument(x.type, default=given()),
        ]
        return spoxlite.build({"x": x, "keys": keys}, {f"y{i}": y for i, y in enumerate(outputs)})

    assert model(lambda: make(array)) == model(lambda: array)
    assert spoxlite.run(op.identity(x), {x: make(array)}).tobytes() == array.tobytes()


@pytest.mark.parametrize("dtype", [f32, np.float16, np.int64])
@pytest.mark.parametrize("make", [OnlyDLPack, onnx.numpy_helper.from_array])
def test_dlpack_and_tensor_protos_are_arrays(make, dtype):
    assert_is_taken_as(make, np.arange(3).astype(dtype))


def test_a_tensor_proto_brings_its_name_and_any_dtype():
    for array in (np.array(["é", ""]), np.array([1, -2], ml_dtypes.int4), np.empty((0, 2), str)):
        weight = spoxlite.initializer(onnx.numpy_helper.from_array(array, "w"))
        assert (weight.node.name, weight.value.tolist()) == ("w", array.tolist())
        assert weight.type == Tensor(array.dtype, array.shape)
    for proto in (onnx.TensorProto(), onnx.TensorProto(data_type=1, dims=[2], data_location=1)):
        with pytest.raises(SpoxliteError, match="TensorProto"):
            op.const(proto)


@pytest.mark.large
@pytest.mark.parametrize("name", ["float32", "float16", "bfloat16"])
def test_torch_tensors_and_parameters_are_arrays(name):
    import torch

    array = np.array([-1.5, 0, 3]).astype(name)

    def tensor(array):
        return torch.tensor(array.astype(f32), dtype=getattr(torch, name))

    assert_is_taken_as(tensor, array)
    assert_is_taken_as(lambda array: torch.nn.Parameter(tensor(array)), array)

    layer, x = torch.nn.Linear(3, 2, dtype=getattr(torch, name)), arg(f32, 3)
    y = x @ spoxlite.initializer(layer.weight.T).astype(f32) + spoxlite.initializer(layer.bias, f32)
    expected = layer.float()(torch.ones(3)).detach().numpy()
    layer.weight.data.zero_()
    assert_same(evaluate(y, {x: [1, 1, 1]}), expected)
    narrow = spoxlite.initializer(torch.tensor([1.5]).to(torch.float8_e4m3fn))
    assert build({}, {"y": narrow}).graph.initializer[0].data_type == onnx.TensorProto.FLOAT8E4M3FN
    with pytest.raises(SpoxliteError, match="cannot be read"):
        op.const(torch.empty(2, device="meta"))


PROGRAM = """
from typing import assert_type

import numpy as np
import numpy.typing as npt
import onnx
import spoxlite
import spoxlite.opset.ai.onnx.v21 as op
import spoxlite.opset.com.microsoft.v1 as ms
from spoxlite import Model, Table, Var

x = spoxlite.argument(spoxlite.Tensor(np.float32, (np.int64(2), "N")))
array: npt.NDArray[np.float32] = np.ones(2, np.float32)
assert_type(array * x, Var)
assert_type(np.ones(2) @ x - np.arange(2) / x, Var)
assert_type(np.float32(2) * x, Var)
assert_type(op.leaky_relu(x.T.astype(np.float16), alpha=np.float32(0.1)), Var)
assert_type(op.transpose(op.softmax(x, axis=np.int64(0)), perm=[np.int32(1), 0]), Var)
assert_type(ms.quick_gelu(op.reshape(x, [op.shape(x)[0], -1])), Var)
assert_type(spoxlite.initializer(onnx.TensorProto()), Var)
assert_type(spoxlite.lookup(x, Table({1: 2}), default=0), Var)
assert_type(spoxlite.lookup(x, Table.from_frame({}, key="k"), default=0), dict[str, Var])
assert_type(spoxlite.substitute(spoxlite.load("m.onnx"), {x: array}), Model)
assert_type(spoxlite.rewrite([x], lambda node: None), list[Var])
assert_type(x.reshape("N", -1).sum(axis=(0, 1), keepdims=True).clip(0, x).round(2), Var)
assert_type((x > 0).nonzero(), tuple[Var, ...])
assert_type(1 << x.argmax(0), Var)
x.sum(axes=0)  # type: ignore[call-arg]
op.softmax(x, axis=0.5)  # type: ignore[arg-type]
"""


@pytest.mark.large
def test_a_users_mypy_passes_numpy_operands_and_attributes(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", "--strict", "program.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_errors_say_what_to_write_for_tuples_zeros_and_times():
    x = arg(f32, "N", 1, 4)
    for mistake, advice in [
        (lambda: op.relu(op.max_pool(x, kernel_shape=[2])), "tuple of outputs"),
        (lambda: np.zeros(np.shape(x), like=x), "np.full"),
        (lambda: Tensor("datetime64[ns]", ("N",)), "int64 microseconds"),
    ]:
        with pytest.raises(TypeError, match=advice):
            mistake()
