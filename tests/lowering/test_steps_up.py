"""Each step up, taken by a node of the older version and run in onnxruntime.

The expected result is onnxruntime's for the old node. Where it has no kernel that old,
the result is NumPy's, following the old specification.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np
import onnx
import pytest

import spoxlite
from spoxlite._lowering.conversions import convert
from spoxlite._lowering.conversions.steps import UP, unchanged
from spoxlite._ops.standard import REDUCTIONS, versions_of
from tests.conformance import cases
from tests.support import IS_RECENT, arg, assert_same, build, needs_recent

f32 = np.float32
RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.uniform(0.5, 2, shape).astype(f32)


CUBE, ROW, IMAGE = floats(2, 3, 4), floats(3), floats(1, 4, 3, 4)
COLUMN = ROW[:, None]


class Old(NamedTuple):
    name: str
    opset: int
    inputs: list
    attrs: dict = {}  # noqa: RUF012
    expected: list | None = None
    outputs: int = 1
    domain: str = ""
    target: int = 21
    as_of: tuple | None = None
    """An opset in which onnxruntime runs a node that means the same, and its attributes."""
    constants: tuple = ()
    """The positions of inputs that are initializers."""


def _aligned(name, function, a=CUBE, b=ROW):
    return Old(name, 6, [a, b], {"broadcast": 1, "axis": 1}, [function(a, b[:, None])])


def _recurrent(name, gates, opset):
    inputs = [floats(2, 1, 3), floats(1, 2 * gates, 3), floats(1, 2 * gates, 2)]
    attrs = {"hidden_size": 2}
    return Old(name, opset, inputs, attrs | {"output_sequence": 1}, as_of=(7, attrs))


def _batch_norm(opset, shape, attrs, **more):
    return Old(
        "BatchNormalization", opset, [CUBE, *(floats(*shape) for _ in "1234")], attrs, **more
    )


_NEAREST_TWICE = IMAGE.repeat(2, 2).repeat(2, 3)
_POOL = {"kernel_shape": [2, 2]}
_TABLE = {"keys_floats": [np.nan, 1.0], "values_int64s": [5, 6]}
_STUMP = {
    "nodes_treeids": [0, 0, 0],
    "nodes_nodeids": [0, 1, 2],
    "nodes_featureids": [0, 0, 0],
    "nodes_values": [1.0, 0.0, 0.0],
    "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
    "nodes_truenodeids": [1, 0, 0],
    "nodes_falsenodeids": [2, 0, 0],
}
_LEAVES = {"treeids": [0, 0], "nodeids": [1, 2], "ids": [0, 1], "weights": [0.25, 0.75]}
_TARGETS = {f"target_{name}": column for name, column in _LEAVES.items()} | {"n_targets": 2}
_CLASSES = {f"class_{name}": each for name, each in _LEAVES.items()} | {
    "classlabels_int64s": [3, 4]
}
_ANGLES = 2 * np.pi * np.arange(8) / 8

OLD_NODES = [
    _aligned("Add", np.add),
    _aligned("Sub", np.subtract),
    _aligned("Mul", np.multiply),
    _aligned("Div", np.divide),
    _aligned("Pow", np.power),
    _aligned("Less", np.less),
    _aligned("Greater", np.greater),
    _aligned("Equal", np.equal, CUBE.astype(np.int64), np.array([0, 1, 0])),
    *(
        _aligned(name, getattr(np, f"logical_{name.lower()}"), CUBE > 1, np.array([1, 0, 1], bool))
        for name in ("And", "Or", "Xor")
    ),
    Old("PRelu", 6, [CUBE - 1, ROW], {}, [np.where(CUBE < 1, (CUBE - 1) * COLUMN, CUBE - 1)]),
    Old("Clip", 10, [CUBE], {"min": 0.75, "max": 1.5}),
    Old("Dropout", 6, [CUBE], {"is_test": 1, "ratio": 0.25}, [CUBE]),
    Old("Cast", 5, [CUBE], {"to": "INT32"}, [CUBE.astype(np.int32)]),
    Old("Concat", 3, [CUBE, CUBE], {}, [np.concatenate([CUBE, CUBE], 1)]),
    Old("Reshape", 4, [CUBE], {"shape": [0, -1]}, [CUBE.reshape(2, -1)]),
    Old(
        "Pad",
        1,
        [ROW],
        {"paddings": [1, 2], "value": 7.0},
        [np.pad(ROW, (1, 2), constant_values=7)],
    ),
    Old("Pad", 10, [ROW], {"pads": [1, 2], "value": 7.0}),
    Old("Slice", 9, [CUBE], {"starts": [1], "ends": [-1], "axes": [2]}),
    Old("Split", 12, [CUBE], {"split": [1, 3], "axis": 2}, outputs=2),
    Old("Split", 17, [CUBE], {"axis": 2}, outputs=2),
    Old("Split", 1, [ROW, f32([1, 2])], {"axis": 0}, [ROW[:1], ROW[1:]], 2, constants=(1,)),
    Old("Tile", 1, [CUBE, f32(2), f32(1)], {}, [np.tile(CUBE, (1, 2, 1))], constants=(1, 2)),
    Old("Dropout", 9, [CUBE], outputs=2),
    Old("Attention", 23, [IMAGE, IMAGE, IMAGE, floats(3, 3)], target=24),
    Old("TreeEnsembleRegressor", 1, [ROW], _STUMP | _TARGETS, domain="ai.onnx.ml", target=3),
    Old("TreeEnsembleClassifier", 1, [ROW], _STUMP | _CLASSES, None, 2, "ai.onnx.ml", 3),
    Old("Squeeze", 12, [IMAGE], {"axes": [0]}),
    Old("Unsqueeze", 12, [IMAGE], {"axes": [-1, 1]}),
    Old("Scatter", 9, [ROW, np.array([2]), f32([9])]),
    Old("TopK", 9, [CUBE], {"k": 2}, outputs=2),
    *(Old(name, 12, [CUBE], {"axes": [1]}) for name in (*REDUCTIONS, "ReduceSum")),
    Old("ReduceLogSumExp", 17, [np.float16([1000, 1000, -np.inf])]),
    Old("ReduceLogSumExp", 17, [CUBE * 1000], {"axes": [1], "keepdims": 0}, target=28),
    *(Old(name, 12, [CUBE], {"axis": 1}) for name in ("Softmax", "LogSoftmax", "Hardmax")),
    _batch_norm(6, [3], {"is_test": 1}, as_of=(7, {})),
    _batch_norm(7, [3, 4], {"spatial": 0}),
    Old("GroupNormalization", 18, [IMAGE, floats(2), floats(2)], {"num_groups": 2}),
    Old(
        "Gemm",
        6,
        [CUBE[0], CUBE[1], ROW],
        {"broadcast": 1, "transB": 1},
        [CUBE[0] @ CUBE[1].T + ROW],
    ),
    _recurrent("GRU", 3, 2),
    _recurrent("LSTM", 4, 6),
    _recurrent("RNN", 1, 6),
    Old("LpPool", 1, [IMAGE], _POOL | {"p": 3.0}, as_of=(2, _POOL | {"p": 3})),
    Old("GlobalLpPool", 1, [IMAGE], {"p": 3.0}, as_of=(2, {"p": 3})),
    Old("Upsample", 6, [IMAGE], {"height_scale": 2.0, "width_scale": 2.0}, [_NEAREST_TWICE]),
    Old("Upsample", 7, [IMAGE], {"scales": [1.0, 1.0, 2.0, 1.5], "mode": "linear"}),
    Old("Resize", 10, [IMAGE, f32([1, 1, 0.7, 0.6])]),
    Old("GridSample", 16, [IMAGE, floats(1, 2, 2, 2) - 1], {"mode": "bicubic"}),
    Old("RoiAlign", 10, [IMAGE, f32([[0, 0, 2, 2]]), np.array([0])]),
    Old("DFT", 17, [floats(1, 4, 3, 1)]),
    Old("HammingWindow", 17, [np.array(8)], {}, [f32(25 - 21 * np.cos(_ANGLES)) / 46], target=29),
    Old(
        "LabelEncoder",
        1,
        [np.array(["b", "z"])],
        {"classes_strings": ["a", "b"]},
        domain="ai.onnx.ml",
        target=4,
    ),
    Old("LabelEncoder", 2, [f32([np.nan, 1])], _TABLE, domain="ai.onnx.ml", target=4),
]


def _model(old, opset, attrs):
    inputs = [f"x{i}" for i in range(len(old.inputs))]
    outputs = [f"y{i}" for i in range(old.outputs)]
    node = onnx.helper.make_node(old.name, inputs, outputs, domain=old.domain, **attrs)
    declared = [
        onnx.helper.make_tensor_value_info(
            name, onnx.helper.np_dtype_to_tensor_dtype(data.dtype), data.shape
        )
        for name, data in zip(inputs, old.inputs, strict=True)
    ]
    results = [onnx.ValueInfoProto(name=name) for name in outputs]
    imports = [onnx.helper.make_opsetid(*pair) for pair in ({"": 13} | {old.domain: opset}).items()]
    graph = onnx.helper.make_graph([node], "old", declared, results)
    return onnx.helper.make_model(graph, opset_imports=imports, ir_version=8)


def _converted(old):
    inputs = {f"x{i}": arg(data.dtype, *data.shape) for i, data in enumerate(old.inputs)}
    constants = {f"x{i}": spoxlite.initializer(np.asarray(old.inputs[i])) for i in old.constants}
    outputs = spoxlite.inline(_model(old, old.opset, old.attrs))(**inputs | constants)
    for name, var in outputs.items():
        if var.shape is None:
            # onnx infers no shape for many of the first versions.
            rank = _expected(old)[0].ndim
            outputs[name] = spoxlite.assume(var, spoxlite.Tensor(var.dtype, [None] * rank))
    return build(inputs, outputs, opset={old.domain: old.target})


def _feeds(old):
    return {f"x{i}": cases.plain(data) for i, data in enumerate(old.inputs)}


def _expected(old):
    opset, attrs = old.as_of or (old.opset, old.attrs)
    return old.expected or cases.in_onnxruntime(_model(old, opset, attrs), _feeds(old))


@pytest.mark.parametrize("old", OLD_NODES, ids=lambda old: f"{old.name}-{old.opset}")
def test_an_old_node_gives_the_same_result_in_a_new_opset(old):
    if old.target > onnx.defs.onnx_opset_version():
        pytest.skip("the installed onnx lacks that opset")
    if old.target > 23 and not IS_RECENT:
        pytest.skip("onnxruntime does not load that opset")
    # onnxruntime does not load opset 29 yet.
    run = cases.in_reference if old.target == 29 else cases.in_onnxruntime
    assert_same(run(_converted(old), _feeds(old)), _expected(old), rtol=1e-4, atol=1e-5)


@needs_recent("some listed versions are missing")
def test_those_nodes_take_every_listed_step(monkeypatch):
    taken, take = set(), convert._take

    def spy(step, draft, neighbour):
        taken.add((neighbour.name, neighbour.version))
        take(step, draft, neighbour)

    monkeypatch.setattr(convert, "_take", spy)
    for old in OLD_NODES:
        _converted(old)
    listed = {(at.name, at.versions.start) for at, step in UP if step is not unchanged}
    refused = {("Scan", 9), ("TreeEnsembleClassifier", 5), ("TreeEnsembleRegressor", 5)}
    assert listed - taken == refused


def test_each_step_up_that_onnx_has_is_reviewed_once():
    """When this fails after an upgrade of onnx, read both versions and list the step."""
    listed = Counter((at.domain, at.name, at.versions.start) for at, _ in UP)
    operators = {(each.domain, each.name) for each in onnx.defs.get_all_schemas()}
    steps = [op for domain, name in operators for op in versions_of(name, domain)[1:]]
    assert [op for op in steps if listed[op.domain, op.name, op.version] != 1] == []


def test_a_step_up_that_is_not_listed_is_refused(monkeypatch):
    monkeypatch.delitem(UP._rules, next(key for key in UP._rules if "Abs" in key))
    with pytest.raises(spoxlite.errors.OpsetError, match="version 13 is newer than this spoxlite"):
        _converted(Old("Abs", 12, [ROW]))
