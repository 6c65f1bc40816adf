"""The one way to make a node, for users' calls, Python's operators and conversions alike."""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Iterable, Iterator
from collections.abc import Sequence as Seq
from itertools import groupby
from typing import Any, NamedTuple

from spoxlite._attributes import face
from spoxlite._attributes.choosing import attribute_of
from spoxlite._attributes.classes import Attr, AttrDtype, AttrTensor
from spoxlite._graph.info import Info, declared_info
from spoxlite._graph.labels import Labels
from spoxlite._graph.nodes import Attrs, Inputs, NodeRecord, SubgraphRecord, Value, types_of
from spoxlite._graph.origin import Origin
from spoxlite._inference.entries import constant_info
from spoxlite._inference.infer import infer, infer_or_guess
from spoxlite._inference.literals import literal_dtype
from spoxlite._inference.mixed import MixedList, check_entry
from spoxlite._ops.operators import ARGUMENT, INITIALIZER, Op
from spoxlite._ops.signature import Formal
from spoxlite._ops.standard import plainest_op
from spoxlite._payloads.arrays import to_tensor
from spoxlite._payloads.fill_values import to_literal
from spoxlite._payloads.tensors import TensorData
from spoxlite._types.dtypes import CODE_OF_DTYPE, DType
from spoxlite._types.kinds import Type, tensor
from spoxlite._types.recent import Recent
from spoxlite._types.text import ErrorsOf
from spoxlite.errors import BadTypeError


class _ConstantParts(NamedTuple):
    op: Op
    attrs: Attrs
    outputs: tuple[Info, ...]


# Graphs repeat a few literals, such as 1 and [0, 0, -1], hundreds of times.
_LITERALS: Recent[_ConstantParts] = Recent()


def _literal_key(literal: object, dtype: DType | None) -> Hashable:
    """The cache key of up to eight Python numbers, or None for any other literal."""
    entries: Seq[Any] = literal if type(literal) is list or type(literal) is tuple else [literal]
    if len(entries) > 8:
        return None
    for entry in entries:
        # This also leaves out NaN, whose text does not show its sign.
        is_number = type(entry) is int or type(entry) is float
        if not (is_number and abs(entry) < 2**64):
            return None
    # The text tells 1 from 1.0, and 0.0 from -0.0.
    return repr(literal), None if dtype is None else CODE_OF_DTYPE[dtype]


def _constant_parts(data: TensorData) -> _ConstantParts:
    op = plainest_op("Constant", (), [data.type])
    attrs = (face.from_payload(AttrTensor, data, "value"),)
    return _ConstantParts(op, attrs, infer(op, (), attrs, 1).outputs)


class Emitter:
    """Makes nodes. Call it with an operator's name, operands and attributes to get a Value."""

    def __init__(
        self,
        find_origin: Callable[[], Origin],
        *,
        is_strict: bool = True,
        log: list[NodeRecord] | None = None,
    ) -> None:
        """Unless `is_strict`, operands that do not fit only make the outputs vague.

        Each new node is added to `log`.
        """
        self._find_origin = find_origin
        self._is_strict = is_strict
        self._log = log

    def __call__(self, name: str, /, *operands: object, **attributes: object) -> Value:
        """An ai.onnx operator, in the version that raises the model's opset least."""
        attrs = tuple(attribute_of(value, key) for key, value in attributes.items())
        inputs = self.with_literals(plainest_op(name), operands)
        return self.inferred(plainest_op(name, types_of(inputs)), inputs, attrs).value()

    def node(
        self,
        op: Op,
        inputs: Iterable[Value | None],
        attrs: Iterable[Attr],
        outputs: Iterable[Info],
        subgraphs: tuple[SubgraphRecord, ...] = (),
        labels: Labels | None = None,
    ) -> NodeRecord:
        """A node whose outputs the caller has worked out."""
        origin = self._find_origin()
        node = NodeRecord(
            op, tuple(inputs), tuple(attrs), tuple(outputs), subgraphs, origin, labels
        )
        if self._log is not None:
            self._log.append(node)
        return node

    def inferred(self, op: Op, inputs: Inputs, attrs: Attrs, output_count: int = 1) -> NodeRecord:
        """A node whose outputs are inferred."""
        if self._is_strict:
            outputs = infer(op, inputs, attrs, output_count).outputs
        else:
            outputs = infer_or_guess(op, inputs, attrs, output_count)
        return self.node(op, inputs, attrs, outputs)

    def cast(self, value: Value, dtype: DType) -> Value:
        """The value as `dtype`, which takes no node if it has that already."""
        if value.type is not None and value.dtype == dtype:
            return value
        op = plainest_op("Cast", [value.type], [tensor(dtype, None)])
        return self.inferred(op, (value,), (AttrDtype(dtype, "to"),)).value()

    def weight(self, data: TensorData, name: str | None = None, model: int | None = None) -> Value:
        """An initializer. `model` numbers the loaded model that it came from."""
        attrs = [face.from_payload(AttrTensor, data, "value")]
        labels = Labels(outputs=(name,), model=model) if name else None
        return self.node(INITIALIZER, (), attrs, [constant_info(data)], (), labels).value()

    def argument(
        self,
        typ: Type | None,
        default: TensorData | None = None,
        name: str | None = None,
        doubted: Container[str] = (),
        missing: TensorData | None = None,
    ) -> Value:
        """An argument, from parts that need no check. `doubted` names prove no dimension."""
        given = {"default": default, "missing": missing}
        attrs = [AttrTensor(data, role) for role, data in given.items() if data is not None]
        labels = Labels(outputs=(name,)) if name else None
        return self.node(ARGUMENT, (), attrs, [declared_info(typ, doubted)], (), labels).value()

    def constant(self, literal: object, dtype: DType | None = None, name: str = "value") -> Value:
        """A Constant that holds a literal exactly. `name` is the literal's, for errors."""
        if isinstance(literal, Attr):
            return self._attribute_as_value(literal, dtype, name)
        if isinstance(literal, MixedList):
            return self._stacked(literal, literal.dtype if dtype is None else dtype, name)
        key = _literal_key(literal, dtype)
        parts = _LITERALS.get(key) or _constant_parts(to_literal(literal, name, dtype))
        if key is not None:
            _LITERALS.keep(key, parts)
        return self.node(parts.op, (), parts.attrs, parts.outputs).value()

    def _stacked(self, mixed: MixedList, dtype: DType, name: str) -> Value:
        parts = []
        for is_data, run in groupby(mixed.entries, lambda e: not isinstance(e, Value | MixedList)):
            if is_data:
                parts.append(self.constant(list(run), dtype, name))
                continue
            for entry in run:
                if isinstance(entry, MixedList):
                    entry = self._stacked(entry, dtype, name)
                else:
                    check_entry(entry, dtype, name)
                parts.append(self("Unsqueeze", self.cast(entry, dtype), [0]))
        return parts[0] if len(parts) == 1 else self("Concat", *parts, axis=0)

    def _attribute_as_value(self, attr: Attr, dtype: DType | None, name: str) -> Value:
        """An Attr that the user made, or an attribute of the enclosing function, as an operand."""
        role = face.kind_of(attr).constant_attribute
        if role is None or face.resolved(attr) is None:
            raise BadTypeError(f"{name} cannot be {attr!r}, which holds no tensor.")
        if isinstance(attr, AttrTensor) and dtype is None:
            return self.constant(face.tensor_of(attr), name=name)
        value = self.inferred(plainest_op("Constant"), (), (face.renamed(attr, role),)).value()
        if dtype is None or value.dtype == dtype:
            return value
        # Only to refuse what the dtype cannot hold.
        to_tensor(attr.value, name, dtype)
        return self.cast(value, dtype)

    def with_literals(self, op: Op, operands: Seq[object]) -> Inputs:
        """The operands, with a Constant for each one that is neither a Value nor None."""
        # Choosing a dtype and encoding may each read a literal.
        operands = [list(each) if isinstance(each, Iterator) else each for each in operands]
        inputs: list[Value | None] = []
        # The literals of a variadic input share one dtype, and one that it repeats is one node.
        dtypes: dict[Formal | None, DType | None] = {}
        constants: dict[tuple[Formal | None, int], Value] = {}
        for position, operand in enumerate(operands):
            if operand is None or isinstance(operand, Value):
                inputs.append(operand)
                continue
            formal = op.signature.input_at(position)
            key = formal, id(operand)
            if key not in constants:
                with ErrorsOf(op.name):
                    if formal not in dtypes:
                        dtypes[formal] = literal_dtype(op, operands, position)
                    name = formal.name if formal else "input"
                    constants[key] = self.constant(operand, dtypes[formal], name)
            inputs.append(constants[key])
        return tuple(inputs)


def emitter_beside(node: NodeRecord, log: list[NodeRecord] | None = None) -> Emitter:
    """An emitter whose nodes get the source line, scope and region of `node`.

    It refuses no operands, since `node` may stand in a branch that never runs and need not fit.
    """
    return Emitter(lambda: node.origin, is_strict=False, log=log)
