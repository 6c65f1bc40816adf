"""Putting a drawn node through onnxruntime alone, and through spoxlite."""

import math

import numpy as np
import onnx
import pytest
from onnx import helper

import spoxlite
import spoxlite.opset.ai.onnx.v21 as op
from spoxlite import Map, Sequence, Tensor
from spoxlite._attributes.choosing import attribute_of
from spoxlite._authoring.apply import apply
from spoxlite._authoring.var import unwrap
from spoxlite._ops.standard import versions_of
from spoxlite._types.protos import to_proto
from spoxlite._types.sizes import Polynomial
from spoxlite.errors import OpsetError
from tests.oracle.draws import NEWEST_OPSET
from tests.oracle.recipes import draw_node
from tests.support import assert_has_type, session


def _dtype(data):
    return str if data.dtype == object else data.dtype


def _vague_type(data):
    """Only the rank, so that onnx's inference has no say in what onnxruntime does."""
    if isinstance(data, dict):
        return Map(type(next(iter(data))), Tensor(np.float32, ()))
    if isinstance(data, list):
        return Sequence(Tensor(_dtype(data[0]), None))
    return Tensor(_dtype(data), [None] * data.ndim)


def has_halves(drawn):
    return any(getattr(data, "dtype", None) == np.float16 for data in drawn.inputs)


def feeds_of(drawn):
    return {f"x{i}": data for i, data in enumerate(drawn.inputs) if data is not None}


def _attribute(name, value):
    if isinstance(value, np.ndarray):
        return helper.make_attribute(name, onnx.numpy_helper.from_array(value))
    kind = onnx.AttributeProto.INTS if value == [] else None
    return helper.make_attribute(name, value, attr_type=kind)


def needs_lengths(drawn):
    """Whether onnxruntime refuses the node unless its operands' lengths are declared."""
    return drawn.op.name.endswith("EmbedLayerNormalization")


def model_of(drawn):
    """The node as a model that spoxlite had no part in."""
    feeds, domain = feeds_of(drawn), drawn.op.domain
    inputs = ["" if data is None else f"x{i}" for i, data in enumerate(drawn.inputs)]
    outputs = [f"y{i}" for i in range(drawn.outputs)]
    node = helper.make_node(drawn.op.name, inputs, outputs, domain=domain)
    node.attribute.extend(_attribute(name, value) for name, value in drawn.attrs.items())
    type_of = (lambda data: Tensor(data.dtype, data.shape)) if needs_lengths(drawn) else _vague_type
    declared = [helper.make_value_info(n, to_proto(type_of(data))) for n, data in feeds.items()]
    graph = helper.make_graph([node], "g", declared, [onnx.ValueInfoProto(name=n) for n in outputs])
    opsets = {"": 17, domain: drawn.op.version} if domain else {"": max(drawn.op.version, 7)}
    imports = [helper.make_opsetid(*pair) for pair in opsets.items()]
    return helper.make_model(graph, opset_imports=imports, ir_version=10)


def truth_of(drawn):
    """What onnxruntime gives, or its error."""
    try:
        return session(model_of(drawn), optimize=False).run(None, feeds_of(drawn))
    except Exception as error:
        return error


def depths(*, quick, deep):
    """How many nodes a test draws for each operator, in `make test` and `make test-large`."""
    return pytest.mark.parametrize("count", [quick, pytest.param(deep, marks=pytest.mark.large)])


def truths(name, count, draw=draw_node, *, only=lambda d, drawn: True):
    """The dice, the node and onnxruntime's results, for `count` nodes that it runs.

    A node that `only` rejects is replaced by another draw.
    """
    found, truth = 0, "none is wanted"
    for seed in range(100 * count):
        d, drawn = draw(name, seed)
        if not only(d, drawn):
            continue
        truth = truth_of(drawn)
        if not isinstance(truth, Exception):
            yield d, drawn, truth
            found += 1
        if found == count:
            return
    pytest.fail(f"onnxruntime runs only {found} of {count} drawn {name}. The last: {truth}")


class Operands:
    """Vars for a node's data. Each is a constant, an argument, or computed from a shape.

    Now and then an argument has no rank, unless `ranked` is set. A model's inputs need one.
    """

    def __init__(self, d, drawn, *, constant=False, ranked=False):
        self.d, self.drawn, self.constant, self.ranked = d, drawn, constant, ranked
        self.lengths, self.feeds = {}, {}
        self.variables = {name: self._var(data) for name, data in feeds_of(drawn).items()}

    def applied(self):
        """The node's outputs, made as the generated function of its version would."""
        drawn = self.drawn
        operands = [self.variables.get(f"x{i}") for i in range(len(drawn.inputs))]
        attrs = [attribute_of(value, name) for name, value in drawn.attrs.items()]
        return apply(drawn.op, tuple(operands), tuple(attrs), drawn.outputs)

    def _var(self, data):
        d = self.d
        if isinstance(data, dict):
            return self._argument(_vague_type(data), data)
        if isinstance(data, list):
            return op.sequence_construct([self._var(item) for item in data])
        holds_sizes = data.dtype == np.int64 and data.ndim <= 1 and 0 < data.size <= 8
        if self.constant or d.chance(0.6 if data.size <= 8 else 0.2):
            return op.const(data, _dtype(data))
        if holds_sizes and d.chance(0.7):
            entries = op.concat([self._size(entry) for entry in data.ravel().tolist()], axis=0)
            return entries if data.ndim else entries[0]
        shape = data.shape if d.chance(0.3) else [self._dim(length) for length in data.shape]
        if d.chance(0.05) and not self.ranked:
            shape = None
        return self._argument(Tensor(_dtype(data), shape), data)

    def _argument(self, typ, data):
        var = spoxlite.argument(typ)
        self.feeds[var] = data
        return var

    def _dim(self, length):
        name = f"{self.d.choice('aab')}{length}"
        self.lengths[name] = length
        return self.d.choice([length, length, name, name, name, None])

    def _size(self, entry):
        if not 0 <= entry < 100:
            return op.const([entry])
        return op.shape(
            self._argument(Tensor(np.float32, [self._dim(entry)]), np.zeros(entry, "f"))
        )


def target_opsets(op):
    """Each opset in which the operator or a common helper of its conversions changes."""
    if op.domain:
        return [{op.domain: version} for version in range(1, 6)]
    versions = {each.version for each in versions_of(op.name)}
    near = versions | {version - 1 for version in versions} | {7, 9, 10, 11, 13, 17}
    return sorted(version for version in near if 7 <= version <= NEWEST_OPSET)


def _lacks_rank(var):
    return var.type is None or (isinstance(var.type, Tensor) and var.shape is None)


def converted_results(operands, outputs, truth, opset):
    """What the model gives at an opset, or None if it is refused or onnxruntime has no kernel."""
    inputs = {f"x{i}": var for i, var in enumerate(operands.feeds)}
    named = {}
    for index, (var, result) in enumerate(zip(outputs, truth, strict=True)):
        if isinstance(result, np.ndarray) and _lacks_rank(var):
            var = spoxlite.assume(var, _vague_type(result))
        named[f"y{index}"] = var
    try:
        model = spoxlite.build(inputs, named, opset=opset)
    except OpsetError as refusal:
        assert "opset that works is" in str(refusal)
        return None
    onnx.checker.check_model(model)
    feeds = dict(zip(inputs, operands.feeds.values(), strict=True))
    try:
        return session(model, optimize=False).run(None, feeds)
    except Exception as error:
        if "NOT_IMPLEMENTED" not in str(error):
            raise
        return None


def assert_is_true_of(var, result, lengths, drawn=None):
    """The type and the known entries may say less than the result, but nothing else.

    Returns the kinds of claim that the Var made, to be counted, since silence is never false.
    """
    if var.type is None:
        return []
    try:
        assert_has_type(result, var.type, dict(lengths))
    except AssertionError as error:
        raise AssertionError(f"{drawn}: {error}") from None
    entries = unwrap(var).info.entries
    for entry, real in zip(entries or (), np.ravel(result) if entries else (), strict=True):
        if isinstance(entry, Polynomial):
            entry = sum(factor * math.prod(map(lengths.get, names)) for names, factor in entry)
        assert entry is None or entry == real or real != real, (str(drawn), entries, result)
    shape = _innermost(var.type).shape
    claims = {
        "types": True,
        "ranks": shape is not None,
        "lengths": any(dim is not None for dim in shape or ()),
        "entries": any(entry is not None for entry in entries or ()),
    }
    return [kind for kind, is_made in claims.items() if is_made]


def _innermost(typ):
    """The type of the tensors in a sequence, an optional or a map."""
    while not isinstance(typ, Tensor):
        typ = typ.value_type if isinstance(typ, Map) else typ.elem_type
    return typ
