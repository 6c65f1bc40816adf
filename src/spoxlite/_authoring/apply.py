"""What the generated operator functions call."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from operator import is_not
from typing import Any, TypeAlias, TypeGuard

import numpy as np
import numpy.typing as npt

from spoxlite._authoring.control_flow import MAKERS
from spoxlite._authoring.making import infer_node, with_literals
from spoxlite._authoring.sources import weight
from spoxlite._authoring.tracing import Body
from spoxlite._authoring.var import Var, VarLike, checked_values, outputs_of, unwrap
from spoxlite._graph.nodes import Value
from spoxlite._graph.ops import StandardOp, plainest_op
from spoxlite._payloads.arrays import to_tensor
from spoxlite._types.algebra import static_shape
from spoxlite._types.dtypes import as_dtype
from spoxlite._types.text import show
from spoxlite.attributes import Attr, AttrInt64, AttrTensor
from spoxlite.errors import BadTypeError, InferenceError

Floats: TypeAlias = "Iterable[float] | Attr"
Ints: TypeAlias = "Iterable[int] | Attr"
Strings: TypeAlias = "Iterable[str] | Attr"
TensorLike: TypeAlias = "npt.ArrayLike | Iterable[Any] | Attr"
DTypeLike: TypeAlias = "npt.DTypeLike | int | Attr"

_is_given: Callable[[Attr | None], TypeGuard[Attr]] = partial(is_not, None)  # type: ignore[assignment]


class _Variadic(tuple[Var, ...]):
    """Spox gives a list here, so a program may join it with one."""

    __slots__ = ()

    def __add__(self, other: Any) -> Any:
        return [*self, *other] if isinstance(other, list) else super().__add__(other)

    def __radd__(self, other: Any) -> Any:
        return [*other, *self] if isinstance(other, list) else NotImplemented


def apply(
    op: StandardOp,
    operands: tuple[VarLike | None, ...],
    attrs: tuple[Attr | None, ...] = (),
    count: int = 1,
) -> tuple[Var, ...]:
    """Make a node with `count` outputs. An attribute that is None is left out."""
    values = []
    for operand in operands:
        if operand.__class__ is Var:
            values.append(operand._value)
        elif operand is None:
            values.append(None)  # type: ignore[arg-type]
        else:
            inputs = with_literals(op, [unwrap(each) for each in operands])
            break
    else:
        inputs = tuple(values)
    given = tuple(filter(_is_given, attrs)) if attrs else ()
    node = infer_node(op, inputs, given, count)
    if count == 1:
        return (Var(Value(node, 0, node.outputs[0])),)
    return outputs_of(node)


def variadic(operands: Iterable[VarLike], name: str) -> Iterable[VarLike]:
    """The operands of a variadic input, which come as one sequence."""
    if type(operands) is not list and (
        isinstance(operands, Var | str | set | dict) or not isinstance(operands, Iterable)
    ):
        shown = "one Var" if isinstance(operands, Var) else show(operands)
        raise BadTypeError(f"{name} must be a list of Vars, not {shown}.")
    operands = tuple(operands)
    for operand in operands:
        if operand is None:
            raise BadTypeError(f"{name} must be a list of Vars, but holds None.")
    return operands


def unless_default(value: str | Attr, default: str) -> str | Attr | None:
    return None if isinstance(value, str) and value == default else value


def apply_const(op: StandardOp, value: Any, dtype: npt.DTypeLike | None) -> Var:
    if isinstance(value, AttrTensor):
        value = value._payload if dtype is None else value.value
    data = to_tensor(value, "value", None if dtype is None else as_dtype(dtype), exact=False)
    if op.misfit((), [data.type]):
        op = plainest_op("Constant", (), [data.type])
        if op.misfit((), [data.type]):
            # No Constant holds float6.
            return Var(weight(data, None))
    return apply(op, (), (AttrTensor(data, "value"),))[0]


def apply_split(
    op: StandardOp,
    operands: tuple[VarLike | None, ...],
    attrs: tuple[Attr | None, ...],
    outputs_count: int | None,
) -> tuple[Var, ...]:
    """Split's count comes from its sizes, `num_outputs` or `outputs_count`."""
    inputs = with_literals(op, [unwrap(operand) for operand in operands])
    sizes = inputs[1]
    given = {attr.name: attr for attr in filter(_is_given, attrs)}
    if outputs_count is not None and not isinstance(outputs_count, int | np.integer):
        raise BadTypeError(f"Split: outputs_count must be an int, not {show(outputs_count)}.")
    counts = {
        "split": None if sizes is None else (static_shape(sizes.type) or [None])[0],
        "num_outputs": given["num_outputs"].value if "num_outputs" in given else None,
        "outputs_count": outputs_count,
    }
    stated = {name: int(count) for name, count in counts.items() if count is not None}
    if len(set(stated.values())) != 1 or min(stated.values()) < 1:
        raise InferenceError(
            "Split: the number of outputs must be positive and stated once, by the length of "
            f"split, by num_outputs or by outputs_count. Got {stated or 'none of them'}."
        )
    count = min(stated.values())
    if sizes is not None:
        given.pop("num_outputs", None)
    elif "num_outputs" in op.defaults:
        given.setdefault("num_outputs", AttrInt64(count, "num_outputs"))
    return _Variadic(outputs_of(infer_node(op, inputs, tuple(given.values()), count)))


def apply_control_flow(
    op: StandardOp,
    operands: tuple[VarLike | None, ...],
    attrs: tuple[Attr | None, ...],
    **callbacks: Callable[..., Iterable[Var]],
) -> tuple[Var, ...]:
    """What the generated functions call, with the user's callbacks by attribute name."""
    bodies = {
        name: _on_values(callback, f"{op.name}: {name}") for name, callback in callbacks.items()
    }
    inputs = with_literals(op, [unwrap(operand) for operand in operands])
    given = tuple(filter(_is_given, attrs))
    return _Variadic(outputs_of(MAKERS[op.name](op, inputs, given, **bodies)))


def _on_values(callback: Any, what: str) -> Body:
    if not callable(callback):
        raise BadTypeError(f"{what} must be a function that returns Vars, not {show(callback)}.")
    return lambda *values: checked_values(callback(*map(Var, values)), f"{what}'s result")
