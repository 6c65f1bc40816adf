"""Making nodes. Standard, custom and inlined ones are all made here."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterable
from collections.abc import Sequence as Seq
from typing import Any

from spoxlite import settings
from spoxlite._authoring.context import PACKAGE, PREFIX, user_frame
from spoxlite._authoring.literals import literal_dtype
from spoxlite._graph.calls import describe_operands
from spoxlite._graph.nodes import Info, Node, Subgraph, Value, infos_of, types_of
from spoxlite._graph.ops import Op, StandardOp, formal_at, plainest_op
from spoxlite._inference.infer import RECENT, infer
from spoxlite._payloads.arrays import to_tensor
from spoxlite._types.dtypes import DType
from spoxlite._types.kinds import tensor
from spoxlite.attributes import (
    CLASS_OF_KIND,
    Attr,
    AttrDtype,
    AttrInt64,
    AttrInt64s,
    AttrRef,
    AttrTensor,
)
from spoxlite.errors import BadTypeError, InferenceWarning, SpoxliteError

_CONSTANT_ATTRIBUTE = {
    "AttrFloat32": "value_float",
    "AttrFloat32s": "value_floats",
    "AttrInt64": "value_int",
    "AttrInt64s": "value_ints",
    "AttrString": "value_string",
    "AttrStrings": "value_strings",
    "AttrTensor": "value",
}
_prefix, _frame, _recent = PREFIX.get, sys._getframe, RECENT.get


def make_node(
    op: Op,
    inputs: Iterable[Value | None],
    attrs: Iterable[Attr],
    outputs: Iterable[Info],
    subgraphs: tuple[Subgraph, ...] = (),
) -> Node:
    """A node whose outputs the caller has worked out."""
    frame, parts = user_frame(_frame(1)), (tuple(inputs), tuple(attrs), tuple(outputs))
    return Node(op, *parts, subgraphs, _prefix(), frame.f_code, frame.f_lasti)


def infer_node(
    op: StandardOp, inputs: tuple[Value | None, ...], attrs: tuple[Attr, ...], count: int
) -> Node:
    """A node whose outputs are inferred. Every operator call comes here, so it is terse."""
    parts: list[Any] = [op, count]
    for value in inputs:
        parts.append(value and value.info.key)
    for attr in attrs:
        parts.append(attr._key)
    key = tuple(parts)
    outputs, level, attrs = _recent(key) or infer(op, infos_of(inputs), attrs, count, key)
    # Every caller has a public function above it.
    frame = _frame(3)
    if (code := frame.f_code).co_filename.startswith(PACKAGE):
        frame = user_frame(frame)
        code = frame.f_code
    node = Node(op, inputs, attrs, outputs, (), _prefix(), code, frame.f_lasti)
    if level is not None and level <= settings._WARNING_LEVEL.get():
        _warn(node)
    return node


def _warn(node: Node) -> None:
    operands = describe_operands(node.op, infos_of(node.inputs))
    message = f"{node.op.name}: the rank or type of an output is unknown; `assume` can state it."
    module = user_frame(_frame(1)).f_globals
    registry = module.setdefault("__warningregistry__", {})
    warnings.warn_explicit(
        f"{message} {operands}", InferenceWarning, *node.source, module.get("__name__"), registry
    )


def constant(literal: Any, name: str, dtype: DType | None = None) -> Value:
    """A Constant that holds a literal exactly, in the oldest opset that can."""
    if isinstance(literal, Attr):
        return _attribute_as_value(literal, name, dtype)
    data = to_tensor(literal, name, dtype)
    op = plainest_op("Constant", (), [data.type])
    return infer_node(op, (), (AttrTensor(data, "value"),), 1).value()


def _attribute_as_value(attr: Attr, name: str, dtype: DType | None) -> Value:
    """A ready attribute, or an attribute of the enclosing function, as an operand."""
    role = _CONSTANT_ATTRIBUTE.get(CLASS_OF_KIND[attr._kind].__name__)
    if role is None or (isinstance(attr, AttrRef) and attr._resolved() is None):
        raise BadTypeError(f"{name} cannot be {attr!r}, which holds no tensor.")
    if isinstance(attr, AttrTensor) and dtype is None:
        return constant(attr._payload, name)
    value = infer_node(plainest_op("Constant"), (), (attr._named(role),), 1).value()
    if dtype is None or (value.type and value.type.unwrap_tensor().dtype == dtype):
        return value
    # Only to refuse what the dtype cannot hold.
    to_tensor(attr.value, name, dtype)
    return cast(value, dtype)


def with_literals(op: StandardOp, operands: Seq[Any]) -> tuple[Value | None, ...]:
    """The operands, with a Constant for each one that is neither a Value nor None."""
    # Choosing a dtype and encoding may each read a literal.
    operands = [list(o) if hasattr(o, "__next__") else o for o in operands]
    values = list(operands)
    for position, operand in enumerate(operands):
        if operand is not None and not isinstance(operand, Value):
            formal = formal_at(op.inputs, position)
            try:
                dtype = literal_dtype(op, operands, position)
                values[position] = constant(operand, formal.name if formal else "input", dtype)
            except SpoxliteError as error:
                raise type(error)(f"{op.name}: {error}") from None
    return tuple(values)


def call(name: str, *operands: Any, **attributes: Any) -> Value:
    """An ai.onnx operator in the version that raises the model's opset least.

    Attributes are ints, lists of ints, or ready Attrs.
    """
    attrs = tuple(
        v if isinstance(v, Attr) else (AttrInt64 if isinstance(v, int) else AttrInt64s)(v, key)
        for key, v in attributes.items()
    )
    inputs = with_literals(plainest_op(name), operands)
    op = plainest_op(name, types_of(inputs))
    with settings.type_warning_level(settings.TypeWarningLevel.NONE):
        return infer_node(op, inputs, attrs, 1).value()


def cast(value: Value, dtype: DType) -> Value:
    typ = None if value.type is None else value.type.unwrap_tensor()
    if typ is not None and typ.dtype == dtype:
        return value
    op = plainest_op("Cast", [typ], [tensor(dtype, None)])
    with settings.type_warning_level(settings.TypeWarningLevel.NONE):
        return infer_node(op, (value,), (AttrDtype(dtype, "to"),), 1).value()
