import copy
import pickle

import numpy as np
import onnx
import pytest

import spoxlite
from spoxlite import Map, Optional, Sequence, Tensor
from spoxlite.errors import SpoxliteError
from tests.support import build

TYPES = [
    Tensor(np.float32),
    Tensor(np.float32, ()),
    Tensor(np.float32, (2, "N", None)),
    Tensor(str, (0,)),
    Sequence(Tensor(np.int64, (1,))),
    Optional(Tensor(np.int64, (1,))),
    Optional(Sequence(Tensor(bool))),
    Map(str, Tensor(np.float32, ())),
    Map(np.int64, Tensor(np.float32, ())),
]


def test_types_are_values():
    protocols = range(pickle.HIGHEST_PROTOCOL + 1)
    for protocol in protocols:
        twins = pickle.loads(pickle.dumps(TYPES, protocol))
        assert twins == TYPES
        assert len({*TYPES, *twins}) == len(TYPES)
    assert all(copy.deepcopy(typ) is typ for typ in TYPES)


@pytest.mark.parametrize("spelling", [str, np.str_, "U7", np.dtypes.StringDType()])
def test_every_spelling_of_text_is_one_dtype(spelling):
    assert Tensor(spelling).dtype == np.dtype(str)


def test_byte_order_and_numpy_ints_do_not_make_another_type():
    assert Tensor(">f4", [np.int32(2)]) == Tensor(np.float32, (2,))


def test_a_type_is_written_as_onnx_writes_it():
    x = spoxlite.argument(Sequence(Tensor(np.float16, (0, "N", None))))
    inner = onnx.helper.make_tensor_type_proto(onnx.TensorProto.FLOAT16, [0, "N", None])
    written = build({"x": x}, {"y": x}).graph.input[0].type
    assert written == onnx.helper.make_sequence_type_proto(inner)


@pytest.mark.parametrize(
    ("make", "error"),
    [
        (lambda: Tensor(object), TypeError),
        (lambda: Tensor(None), TypeError),
        (lambda: Tensor("datetime64[s]"), TypeError),
        (lambda: Tensor(np.float32, "N"), TypeError),
        (lambda: Tensor(np.float32, 3), TypeError),
        (lambda: Tensor(np.float32, (1.5,)), TypeError),
        (lambda: Tensor(np.float32, (-1,)), ValueError),
        (lambda: Sequence(np.float32), TypeError),
        (lambda: Map(np.float32, Tensor(str)), TypeError),
        (lambda: Tensor(str).unwrap_sequence(), TypeError),
        (lambda: spoxlite.argument(np.float32), TypeError),
    ],
)
def test_bad_types_are_refused(make, error):
    with pytest.raises(error) as caught:
        make()
    assert isinstance(caught.value, SpoxliteError)
