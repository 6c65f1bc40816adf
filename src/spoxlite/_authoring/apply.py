"""What the generated operator functions call."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
import onnx

from spoxlite import settings
from spoxlite._attributes.choosing import attribute_of
from spoxlite._attributes.classes import Attr, AttrInt64, AttrTensor
from spoxlite._attributes.face import from_payload, small_encoding
from spoxlite._authoring.operands import checked_list, checked_values
from spoxlite._authoring.sources import data_of
from spoxlite._authoring.var import Data, Var, VarLike, first_var, outputs_of, unwrap
from spoxlite._editing.moving import with_helper_threads
from spoxlite._graph.calls import describe_operands
from spoxlite._graph.info import Info
from spoxlite._graph.nodes import Attrs, Body, Inputs, NodeRecord, Value, infos_of
from spoxlite._inference.entries import constant_info
from spoxlite._inference.infer import can_hold, infer
from spoxlite._inference.mixed import MixedList
from spoxlite._making.context import emit, user_origin, warn_user
from spoxlite._making.makers import make_from_bodies
from spoxlite._ops.operators import Op
from spoxlite._ops.standard import plainest_op
from spoxlite._types.algebra import static_shape
from spoxlite._types.dtypes import as_dtype
from spoxlite._types.kinds import Type, checked_type
from spoxlite._types.text import show
from spoxlite.errors import BadTypeError, InferenceError, InferenceWarning

Float: TypeAlias = "float | np.floating[Any] | np.integer[Any] | Attr"
Int: TypeAlias = "int | np.integer[Any] | np.bool_ | Attr"
Floats: TypeAlias = "Iterable[float | np.floating[Any] | np.integer[Any]] | Attr"
Ints: TypeAlias = "Iterable[int | np.integer[Any] | np.bool_] | Attr"
GraphLike: TypeAlias = "onnx.GraphProto | Attr"
Strings: TypeAlias = "Iterable[str] | Attr"
TensorLike: TypeAlias = "Data | Attr"
DTypeLike: TypeAlias = "npt.DTypeLike | Int"

_Operands: TypeAlias = "tuple[VarLike | None, ...]"
_MaybeAttrs: TypeAlias = tuple[Attr | None, ...]


class _Variadic(tuple[Var, ...]):
    """Spox gives a list here, so a program may join it with one."""

    __slots__ = ()

    def __add__(self, other: Iterable[Var]) -> list[Var] | tuple[Var, ...]:  # type: ignore[override]
        if isinstance(other, list):
            return [*self, *other]
        return (*self, *other) if isinstance(other, tuple) else NotImplemented

    def __radd__(self, other: list[Var]) -> list[Var]:
        return [*other, *self] if isinstance(other, list) else NotImplemented


def apply(op: Op, operands: _Operands, attrs: _MaybeAttrs = (), count: int = 1) -> tuple[Var, ...]:
    """Make a node with `count` outputs. An attribute that is None is left out."""
    node = _requested_node(op, _inputs(op, operands), _given(attrs) if attrs else (), count)
    if count == 1:
        return (first_var(node),)
    return outputs_of(node)


def _requested_node(op: Op, inputs: Inputs, attrs: Attrs, output_count: int = 1) -> NodeRecord:
    """A node that the user asked for by name, and so is warned about if its type is vague."""
    outputs, warning_level = infer(op, inputs, attrs, output_count)
    if warning_level is not None and warning_level <= settings.WARNING_LEVEL.get():
        problem = f"{op.name}: the rank or type of an output is unknown; `assume` can state it."
        warn_user(f"{problem} {describe_operands(op, infos_of(inputs))}", InferenceWarning)
    # The user called a public function, which called a helper such as `apply`, which came here.
    return NodeRecord(op, inputs, attrs, outputs, (), user_origin(own_frames=4))


def _inputs(op: Op, operands: _Operands) -> Inputs:
    values = []
    for operand in operands:
        if type(operand) is not Var:
            return emit.with_literals(op, [unwrap(each) for each in operands])
        values.append(operand._graph_value)
    return tuple(values)


def _given(attrs: _MaybeAttrs) -> Attrs:
    given = []
    for attr in attrs:
        if attr is not None:
            given.append(attr)
    return tuple(given)


def variadic(operands: Iterable[VarLike], name: str) -> Iterable[VarLike]:
    """The operands of a variadic input, which come as one sequence."""
    listed = checked_list(operands, name)
    for operand in listed:
        if operand is None:
            raise BadTypeError(f"{name} must be a list of Vars, but holds None.")
    return listed


def unless_default(value: str | Attr, default: str) -> str | Attr | None:
    """None in place of the default, so that the attribute is left out."""
    return None if isinstance(value, str) and value == default else value


def without_defaults(op: Op, attrs: _MaybeAttrs) -> _MaybeAttrs:
    """onnxruntime adds attributes to its operators, and an older release refuses those."""
    return tuple(attr for attr in _given(attrs) if not _is_default(op, attr))


def _is_default(op: Op, attr: Attr) -> bool:
    default = op.signature.defaults[attr.name]
    if default is None or (encoded := small_encoding(attr)) is None:
        return False
    return encoded == small_encoding(attribute_of(default, attr.name))


def apply_typed(
    op: Op, operands: _Operands, attrs: _MaybeAttrs, output_types: Iterable[Type]
) -> tuple[Var, ...]:
    """Make a node whose outputs only the user knows."""
    types = [checked_type(typ, f"{op.name}: each of output_types") for typ in output_types]
    inputs, given = _inputs(op, operands), _given(attrs)
    # Only to check the operands and attributes.
    infer(op, inputs, given, len(types))
    stated = Op(op.name, op.domain, op.version)
    return outputs_of(emit.node(stated, inputs, given, map(Info, types)))


def apply_const(op: Op, value: TensorLike, dtype: npt.DTypeLike | None) -> Var:
    """A Constant in the module's version, or in a later one if the dtype needs that."""
    if isinstance(mixed := unwrap(value), MixedList):
        return Var(emit.constant(mixed, None if dtype is None else as_dtype(dtype)))
    data = data_of(value, dtype, hold=False)
    if not can_hold(op, data.dtype):
        op = plainest_op("Constant", (), [data.type])
        if not can_hold(op, data.dtype):
            # No Constant holds float6.
            return Var(emit.weight(data))
    attrs, outputs = (from_payload(AttrTensor, data, "value"),), (constant_info(data),)
    return first_var(NodeRecord(op, (), attrs, outputs, (), user_origin(own_frames=3)))


def apply_split(
    op: Op, operands: _Operands, attrs: _MaybeAttrs, outputs_count: int | None
) -> tuple[Var, ...]:
    """Split's count comes from its sizes, `num_outputs` or `outputs_count`."""
    inputs = _inputs(op, operands)
    parts = inputs[1]
    by_name = {attr.name: attr for attr in _given(attrs)}
    count = _split_count(parts, by_name.get("num_outputs"), outputs_count)
    if parts is not None:
        by_name.pop("num_outputs", None)
    elif "num_outputs" in op.signature.defaults:
        by_name.setdefault("num_outputs", AttrInt64(count, "num_outputs"))
    return _Variadic(outputs_of(_requested_node(op, inputs, tuple(by_name.values()), count)))


def _split_count(parts: Value | None, num_outputs: Attr | None, outputs_count: object) -> int:
    stated = {}
    if parts is not None and (shape := static_shape(parts.believed.type)):
        stated["split"] = shape[0]
    if num_outputs is not None and num_outputs.value is not None:
        stated["num_outputs"] = num_outputs.value
    if isinstance(outputs_count, int | np.integer):
        stated["outputs_count"] = int(outputs_count)
    elif outputs_count is not None:
        raise BadTypeError(f"Split: outputs_count must be an int, not {show(outputs_count)}.")
    counts = set(stated.values())
    if len(counts) != 1 or min(counts) < 1:
        raise InferenceError(
            "Split: the number of outputs must be positive and stated once, by the length of "
            f"split, by num_outputs or by outputs_count. Got {stated or 'none of them'}."
        )
    return counts.pop()


def apply_control_flow(
    op: Op, operands: _Operands, attrs: _MaybeAttrs, **callbacks: Callable[..., Iterable[Var]]
) -> tuple[Var, ...]:
    """Make a node whose subgraphs come from the user's callbacks, given by attribute name."""
    bodies = {name: _on_values(each, f"{op.name}: {name}") for name, each in callbacks.items()}
    node = make_from_bodies(op, _inputs(op, operands), _given(attrs), **bodies)
    return _Variadic(outputs_of(node))


def _on_values(callback: object, what: str) -> Body:
    if not callable(callback):
        raise BadTypeError(f"{what} must be a function that returns Vars, not {show(callback)}.")
    return with_helper_threads(
        lambda *values: checked_values(callback(*map(Var, values)), f"{what}'s result")
    )
