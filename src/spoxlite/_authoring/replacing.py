"""`Node.replace`: checking the new operands, attributes and name of a node."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
import onnx

from spoxlite._attributes import face
from spoxlite._attributes.choosing import attribute_of
from spoxlite._attributes.classes import CLASS_OF_CODE, Attr, AttrDtype, AttrTensor
from spoxlite._attributes.face import tensor_of
from spoxlite._editing.moving import with_operands
from spoxlite._graph.labels import Labels
from spoxlite._graph.nodes import Attrs, FunctionOp, Inputs, NodeRecord, Value
from spoxlite._graph.walk import bodies_of
from spoxlite._inference.entries import constant_info
from spoxlite._making.context import emit
from spoxlite._ops.operators import INITIALIZER, Op
from spoxlite._ops.signature import UNSTATED
from spoxlite._types.kinds import Tensor
from spoxlite._types.text import checked_text, show
from spoxlite.errors import BadTypeError, BadValueError


def replaced_node(
    node: NodeRecord, operands: Iterable[object] | None, attributes: object, name: str | None
) -> NodeRecord:
    """The operands are Values or literals, and None keeps the node's own."""
    inputs, op = node.inputs, node.op
    if isinstance(op, FunctionOp):
        inputs = inputs[: op.own_count]
    if operands is not None:
        inputs = _new_inputs(node, list(operands))
    attrs = node.attrs if attributes is None else _new_attrs(node, attributes)
    labels = node.labels
    if name is not None:
        name = checked_text(name, "name", empty=True).removeprefix(node.origin.prefix)
        labels = labels or Labels()
        labels = (
            labels._replace(outputs=(name,)) if op is INITIALIZER else labels._replace(name=name)
        )
    if op is INITIALIZER:
        if inputs or [(attr.name, type(attr)) for attr in attrs] != [("value", AttrTensor)]:
            raise BadValueError("A weight has no inputs, and the one attribute value.")
        return replace(
            node, attrs=attrs, outputs=(constant_info(tensor_of(attrs[0])),), labels=labels
        )
    return with_operands(node, inputs, attrs, labels)


def _new_inputs(node: NodeRecord, operands: list[object]) -> Inputs:
    op, count = node.op, len(operands)
    if isinstance(op, FunctionOp):
        # `inputs` shows the outer values that the call hands in, so they may come back.
        pairs = zip(operands[op.own_count :], node.inputs[op.own_count :], strict=False)
        if not all(isinstance(a, Value) and b and a.identity == b.identity for a, b in pairs):
            raise BadValueError("To change a value that a function closes over, use substitute.")
        operands = operands[: op.own_count]
    has_fixed_count = bodies_of(node) and not op.is_a("If")
    if has_fixed_count and count not in (len(node.inputs), getattr(op, "own_count", None)):
        raise BadValueError(f"{op.name} needs {len(node.inputs)} inputs for its body, not {count}.")
    if op.signature is UNSTATED:
        # With no schema to ask, a literal gets the dtype of the operand that it replaces.
        for position, old in enumerate(node.inputs[: len(operands)]):
            if (
                old
                and isinstance(old.type, Tensor)
                and not isinstance(operands[position], Value | None)
            ):
                operands[position] = emit.constant(operands[position], old.dtype)
    inputs = emit.with_literals(op, operands)
    for position, formal in enumerate(op.signature.inputs):
        if not (
            formal.optional
            or formal.variadic
            or any(inputs[position : position + 1])
            or op.is_a("Loop")
        ):
            raise BadValueError(f"{op.name} needs its input {formal.name}.")
    if isinstance(op, FunctionOp) and None in inputs:
        raise BadValueError(f"{op.name} needs all of its inputs.")
    return inputs


def _new_attrs(node: NodeRecord, changes: object) -> Attrs:
    if not isinstance(changes, Mapping):
        raise BadTypeError(f"attributes must be a dict by name, not {show(changes)}.")
    op, attrs = node.op, {attr.name: attr for attr in node.attrs}
    known = op.definition.attributes if isinstance(op, FunctionOp) else op.signature.kinds
    for name, value in changes.items():
        if any(body.name == name for body in node.subgraphs):
            raise BadValueError(f"{name} is a subgraph. To change its nodes, use rewrite.")
        if name not in known and (isinstance(op, FunctionOp) or op.signature is not UNSTATED):
            listed = ", ".join(known) or "none"
            raise BadValueError(f"{op.name} has no attribute {show(name)}. It has {listed}.")
        if value is None:
            attrs.pop(name, None)
        else:
            attrs[name] = _attribute(op, name, value, attrs.get(name))
    if missing := op.signature.required - attrs.keys():
        raise BadValueError(f"{op.name} needs its attribute {min(missing)}.")
    return tuple(attrs.values())


def _attribute(op: Op, name: str, value: object, old: Attr | None) -> Attr:
    """Of the kind that the operator asks for, else of the old attribute's, else of the value's."""
    code = op.signature.kinds.get(name) or (old is not None and face.kind_of(old).code)
    is_dtype = isinstance(value, np.dtype | type) and code == onnx.AttributeProto.INT
    if not code:
        return attribute_of(value, name)
    return (AttrDtype if is_dtype else CLASS_OF_CODE[code])(value, name)
