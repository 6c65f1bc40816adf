import copy
import cProfile
import gc
import pickle
import pstats
import weakref

import numpy as np
import onnx
import pytest
import scipy.sparse
from onnx.helper import make_attribute, make_graph
from onnx.numpy_helper import from_array

import spoxlite
import spoxlite.opset.ai.onnx.ml.v3 as ml
import spoxlite.opset.ai.onnx.ml.v4 as ml4
import spoxlite.opset.ai.onnx.v21 as op
from spoxlite import Tensor, attributes
from spoxlite._attributes.face import is_large
from spoxlite._payloads.records import Records
from spoxlite._payloads.tensors import TensorData
from spoxlite.attributes import Attr, AttrFloat32s, AttrInt64, AttrRef, AttrStrings, AttrTensor
from spoxlite.errors import InferenceError
from tests.support import arg, build, evaluate

ARRAY = np.arange(3.0)
TYPE = onnx.helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, ["N"])
SPARSE = onnx.helper.make_sparse_tensor(from_array(ARRAY), from_array(np.arange(3)), [5])
GRAPH = make_graph([], "g", [], [])
KEYS = [str(i) for i in range(2000)]

# Each kind, a value, and the same value as onnx.helper takes it.
KINDS = [
    ("AttrFloat32", 0.1, 0.1),
    ("AttrFloat32", -0.0, -0.0),
    ("AttrInt64", -3, -3),
    ("AttrDtype", np.float16, 10),
    ("AttrDtype", 10, 10),
    ("AttrString", "é\0", "é\0"),
    ("AttrTensor", ARRAY, from_array(ARRAY)),
    ("AttrType", Tensor(np.float32, ["N"]), TYPE),
    ("AttrSparseTensor", SPARSE, SPARSE),
    ("AttrGraph", GRAPH, GRAPH),
    ("AttrFloat32s", [0.5], [0.5]),
    ("AttrInt64s", [-1, 2], [-1, 2]),
    ("AttrStrings", ["", "a"], ["", "a"]),
    ("AttrTensors", [ARRAY] * 2, [from_array(ARRAY)] * 2),
    ("AttrTypes", [Tensor(np.float32, ["N"])], [TYPE]),
    ("AttrSparseTensors", [SPARSE], [SPARSE]),
    ("AttrGraphs", [GRAPH], [GRAPH]),
]


@pytest.mark.parametrize(("kind", "value", "plain"), KINDS, ids=[kind for kind, *_ in KINDS])
def test_each_kind_makes_the_proto_that_onnx_makes(kind, value, plain, tmp_path):
    attr, expected = getattr(attributes, kind)(value, "a"), make_attribute("a", plain)
    assert attr.proto.SerializeToString() == expected.SerializeToString()
    assert attr.proto is attr.proto
    assert copy.deepcopy(attr) is attr
    assert pickle.loads(pickle.dumps(attr)).proto == type(attr)(attr.value, "a").proto == expected
    y = spoxlite.custom_op("Op", domain="x", output_types=Tensor(bool, ()))(a=attr)
    spoxlite.export({}, {"y": y}, tmp_path / "m.onnx")
    assert (tmp_path / "m.onnx").read_bytes() == spoxlite.build({}, {"y": y}).SerializeToString()


def test_onnx_has_no_other_kind():
    covered = {make_attribute("a", plain).type for _, _, plain in KINDS}
    assert covered == set(onnx.AttributeProto.AttributeType.values()) - {0}


def test_a_reference_has_the_inner_name_and_refers_to_the_outer():
    proto = AttrRef(AttrInt64(1, "outer"), "inner").proto
    assert proto == onnx.AttributeProto(name="inner", ref_attr_name="outer", type="INT")


def test_a_sparse_constant_has_its_dense_type_and_value():
    dense = np.array([[0, 2], [3, 0]], np.float32)
    y = op.constant(sparse_value=scipy.sparse.csr_array(dense))
    np.testing.assert_array_equal(y.value, dense)
    np.testing.assert_array_equal(evaluate(y + 1), dense + 1)


def test_an_attribute_is_a_snapshot_and_cannot_be_renamed():
    strings, array = list(KEYS), np.zeros(2000)
    attrs = AttrStrings(strings, "a"), AttrFloat32s(array, "a"), AttrTensor(array, "a")
    strings[0], array[0] = "changed", 1
    assert [attr.value[0] for attr in attrs] == ["0", 0, 0]
    with pytest.raises(AttributeError):
        attrs[0].name = "b"
    with pytest.raises(ValueError, match="WRITEABLE"):
        attrs[2].value.flags.writeable = True


@pytest.fixture
def protos_made(monkeypatch):
    made, make = [], Attr._make_proto
    monkeypatch.setattr(Attr, "_make_proto", lambda attr: made.append(attr) or make(attr))
    return made


def test_a_proto_is_made_once_and_a_model_shares_nothing_with_it(protos_made):
    x, keys = arg(str, "N"), AttrStrings(KEYS, "keys_strings")
    y = ml.label_encoder(x, keys_strings=keys, values_floats=range(2000))
    assert keys not in protos_made
    first = build({"x": x}, {"y": y})
    written = first.SerializeToString()
    (table,) = (a for a in first.graph.node[0].attribute if a.name == "keys_strings")
    table.name, table.strings[0] = "changed", b"changed"
    assert build({"x": x}, {"y": y}).SerializeToString() == written
    assert (keys.proto.name, keys.proto.strings[0]) == ("keys_strings", b"0")
    assert protos_made.count(keys) == 1
    assert len(protos_made) == len(set(protos_made))


def test_protobuf_copies_on_append():
    node, attribute = onnx.NodeProto(), make_attribute("a", ["x"])
    node.attribute.append(attribute)
    node.attribute.add().CopyFrom(attribute)
    attribute.strings[0] = b"changed"
    assert [list(each.strings) for each in node.attribute] == [[b"x"], [b"x"]]


def test_a_ready_attribute_shares_its_payload_under_any_name():
    names, numbers = AttrStrings(KEYS, "keys_strings"), AttrFloat32s(range(2000), "numbers")
    x = arg(str, "N")
    there = ml.label_encoder(x, keys_strings=names, values_floats=numbers)
    back = ml.label_encoder(there, keys_floats=numbers, values_strings=names)
    large = {a._payload for y in (there, back) for a in y._graph_value.node.attrs if is_large(a)}
    assert large == {names._payload, numbers._payload}
    assert (names.name, numbers.proto.name) == ("keys_strings", "numbers")
    assert evaluate(back, {x: ["17", "no"]}).tolist() == ["17", "0"]
    with pytest.raises(TypeError, match="keys_int64s takes an AttrInt64s, not an AttrStrings"):
        ml.label_encoder(x, keys_int64s=names)


def test_only_output_reads_a_table(monkeypatch, protos_made, tmp_path):
    x, keys, values = arg(str, "N"), AttrStrings(KEYS, "k"), AttrTensor(np.ones(2000), "v")
    read = []
    for owner, name in [(Records, "_parsed"), (TensorData, "array"), (TensorData, "fill")]:
        method = getattr(owner, name)
        spy = lambda self, *rest, method=method: read.append(self.nbytes) or method(self, *rest)  # noqa: E731
        monkeypatch.setattr(owner, name, spy)
    y = ml4.label_encoder(x, keys_strings=keys, values_tensor=values, default_tensor=[0.0])
    with pytest.raises(InferenceError) as caught:
        ml4.label_encoder(y, keys_strings=keys, values_tensor=values)
    shown = [repr(keys), repr(values), repr(y), str(caught.value), spoxlite.summary(y)]
    spoxlite.export({"x": x}, {"y": y}, tmp_path / "m.onnx", opset=21)
    assert max(map(len, shown)) < 400
    assert max(read, default=0) < 100
    assert not any(is_large(attr) for attr in protos_made)


def test_no_cache_keeps_a_table_alive():
    y = ml.label_encoder(arg(str, "N"), keys_strings=KEYS, values_floats=range(2000))
    payloads = [weakref.ref(a._payload) for a in y._graph_value.node.attrs if is_large(a)]
    del y
    gc.collect()
    assert [payload() for payload in payloads] == [None, None]


def test_a_million_entries_take_under_50000_calls(tmp_path):
    keys, values = list(map(str, range(10**6))), list(map(float, range(10**6)))
    x = arg(str, "N")
    with cProfile.Profile() as profile:
        y = ml.label_encoder(x, keys_strings=keys, values_floats=values)
        spoxlite.export({"x": x}, {"y": y}, tmp_path / "m.onnx")
    assert pstats.Stats(profile).total_calls < 50_000
