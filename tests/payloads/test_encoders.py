"""The wire encoders against protobuf's own serializer."""

import numpy as np
import onnx
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from onnx import AttributeProto

import spoxlite
import spoxlite.opset.ai.onnx.v21 as op
from spoxlite._payloads import wire
from spoxlite._payloads.blocks import BLOCK
from spoxlite._types.dtypes import DTYPE_OF_CODE, STRING
from spoxlite.attributes import AttrFloat32s, AttrInt64s, AttrStrings, AttrTensor
from tests.support import build

LENGTHS = st.sampled_from([1, 2, 33, 300, BLOCK - 1, BLOCK, BLOCK + 1, 4 * BLOCK + 5])
TEXT = st.one_of(
    st.text(max_size=6),
    st.text("ab\0\x4a\x32", max_size=4),
    st.text("abc", max_size=12),
    st.builds(
        str.__mul__, st.sampled_from("aé\0😀"), st.sampled_from([31, 32, 127, 128, 129, 300])
    ),
)


@st.composite
def long_lists(draw, entries):
    """A short pattern repeated across blocks, with another entry near a boundary."""
    pattern, length = draw(st.lists(entries, min_size=1, max_size=5)), draw(LENGTHS)
    data = (pattern * length)[:length]
    data[draw(st.sampled_from([0, BLOCK - 1, BLOCK, -1])) % length] = draw(entries)
    return data


def assert_encodes(attr, **fields):
    expected = AttributeProto(name="a", **fields).SerializeToString()
    # Compared as a bool, since a diff of such long values takes minutes.
    is_same = wire.joined(attr._pieces()) == expected == attr.proto.SerializeToString()
    assert is_same


@settings(max_examples=150)
@given(long_lists(TEXT), st.sampled_from([list, tuple, iter, pa.array, "U", "T", "O", "bytes"]))
def test_strings(data, form):
    if form == "bytes":
        column = [string.encode() for string in data]
    elif isinstance(form, str):
        column = np.array(data, form)
        data = column.tolist()
    else:
        column = form(data)
    expected = [string.encode() for string in data]
    assert_encodes(AttrStrings(column, "a"), type=AttributeProto.STRINGS, strings=expected)


@pytest.mark.parametrize("size", [127, 128, 16383, 16384, 2**21 - 1, 2**21])
@pytest.mark.parametrize("form", [list, pa.array])
@pytest.mark.parametrize("others", [[], ["", "x" * 200, "é"], ["x" * 200] * 99, [""] * 99])
def test_strings_at_each_width_of_the_length(size, form, others):
    data = ["a" * size, *others, "b" * size]
    expected = [string.encode() for string in data]
    assert_encodes(AttrStrings(form(data), "a"), type=AttributeProto.STRINGS, strings=expected)


@given(
    long_lists(st.integers(-(2**63), 2**63 - 1) | st.integers(0, 300)),
    st.sampled_from([list, tuple, iter, np.array, lambda data: np.array(data, ">i8")]),
)
def test_ints(data, form):
    assert_encodes(AttrInt64s(form(data), "a"), type=AttributeProto.INTS, ints=data)


@pytest.mark.parametrize(
    "data", [range(0), range(-5, 3 * BLOCK, 3), range(9, -9, -2), range(2**63 - 3, 2**63)]
)
def test_ranges(data):
    assert_encodes(AttrInt64s(data, "a"), type=AttributeProto.INTS, ints=data)
    assert_encodes(AttrFloat32s(data, "a"), type=AttributeProto.FLOATS, floats=data)


@given(
    long_lists(st.floats(-3e38, 3e38) | st.sampled_from([np.inf, -np.inf, np.nan, -0.0, 7])),
    st.sampled_from([list, tuple, iter, np.array, lambda data: np.array(data[::-1], ">f8")[::-1]]),
)
def test_floats(data, form):
    assert_encodes(AttrFloat32s(form(data), "a"), type=AttributeProto.FLOATS, floats=data)


@pytest.mark.parametrize(
    ("kind", "name"), [(AttrStrings, "STRINGS"), (AttrFloat32s, "FLOATS"), (AttrInt64s, "INTS")]
)
@pytest.mark.parametrize("empty", [[], (), np.array([]), {}.keys()])
def test_an_empty_list_keeps_its_kind(kind, name, empty):
    assert_encodes(kind(empty, "a"), type=name)


@given(
    hnp.arrays(
        st.sampled_from(["<f2", ">f4", ">f8", ">i2", "u1", ">u8", "?", ">c8", ">U3"]),
        hnp.array_shapes(min_dims=0, min_side=0),
    ),
    st.sampled_from([np.asarray, np.transpose, np.flip]),
)
def test_tensors_of_any_byte_order_and_strides(array, view):
    array = np.asarray(view(array))
    native = array.astype(object if array.dtype.kind == "U" else array.dtype.newbyteorder("="))
    expected = onnx.numpy_helper.from_array(native)
    assert_encodes(AttrTensor(array, "a"), type=AttributeProto.TENSOR, t=expected)


@pytest.mark.parametrize("dtype", [d for d in DTYPE_OF_CODE.values() if d != STRING], ids=str)
@pytest.mark.parametrize("count", [1, 7, 8])
def test_every_element_type_is_packed_as_onnx_packs_it(dtype, count):
    array = np.array([1, 0, 1, 1, 0, 1, 0.5, 1])[:count].astype(dtype)
    attr = AttrTensor(array, "a")
    assert attr.proto.t.raw_data == onnx.numpy_helper.from_array(array).raw_data
    assert onnx.numpy_helper.to_array(attr.proto.t).tobytes() == array.tobytes()
    weight = spoxlite.initializer(array)
    assert weight.dtype == op.const(array).dtype == dtype
    if "float6" not in dtype.name:
        # No Identity takes float6, and an initializer needs one to be an output.
        model = build({}, {"y": weight})
        assert spoxlite.inline(model)()["y"].value.tobytes() == array.tobytes()
