"""Operators that onnx does not define."""

from __future__ import annotations

from collections.abc import Callable
from collections.abc import Sequence as Seq
from typing import Any, Protocol, TypeVar, overload

from spoxlite._authoring.attribute_kinds import attribute_of
from spoxlite._authoring.literals import natural_dtype
from spoxlite._authoring.making import constant, make_node
from spoxlite._authoring.var import Var, VarLike, outputs_of
from spoxlite._graph.nodes import Info
from spoxlite._graph.ops import Op, domain_key, versions_of
from spoxlite._types.dtypes import FLOAT64, FLOATS
from spoxlite._types.kinds import Tensor, Type, checked_type
from spoxlite._types.text import checked_text, show
from spoxlite.errors import BadTypeError, BadValueError

_Result_co = TypeVar("_Result_co", covariant=True)


class CustomOp(Protocol[_Result_co]):
    def __call__(self, /, *inputs: VarLike | None, **attributes: Any) -> _Result_co: ...


def checked_op(name: str, domain: str, version: int) -> Op:
    name = checked_text(name, "An operator's name")
    domain = domain_key(checked_text(domain, "domain", empty=True))
    if isinstance(version, bool) or not isinstance(version, int):
        raise BadTypeError(f"{name}: version must be an int, not {show(version)}.")
    if not 0 < version < 2**31:
        raise BadValueError(f"{name}: version must be a positive 32-bit int, not {show(version)}.")
    if versions_of(name, domain):
        raise BadValueError(f"{name} is a standard operator. Call it from spoxlite.opset.")
    return Op(name, domain, version)


@overload
def custom_op(
    name: str, *, domain: str, version: int = 1, output_types: Type | Callable[..., Type]
) -> CustomOp[Var]: ...
@overload
def custom_op(
    name: str, *, domain: str, version: int = 1, output_types: Seq[Type] | Callable[..., Seq[Type]]
) -> CustomOp[tuple[Var, ...]]: ...
def custom_op(name: str, *, domain: str, version: int = 1, output_types: Any) -> CustomOp[Any]:
    """An operator of another domain, as a callable `(*inputs, **attributes)`.

    `output_types` is a Type (one Var comes back), a list of them (a tuple comes back),
    or a callable that gets the call's arguments and returns either.
    """
    op = checked_op(name, domain, version)
    if not callable(output_types):
        fixed = _checked_types(output_types, name)
        output_types = output_types if isinstance(output_types, Type) else fixed

    def call(*inputs: VarLike | None, **attributes: Any) -> Any:
        variables = [_as_var(operand, inputs, f"input {i}") for i, operand in enumerate(inputs)]
        attrs = [attribute_of(value, key) for key, value in attributes.items() if value is not None]
        types = output_types(*variables, **attributes) if callable(output_types) else output_types
        values = [None if var is None else var._value for var in variables]
        outputs = outputs_of(make_node(op, values, attrs, map(Info, _checked_types(types, name))))
        return outputs[0] if isinstance(types, Type) else outputs

    return call


def _checked_types(types: Any, name: str) -> list[Type]:
    listed = types if isinstance(types, list | tuple) and types else [types]
    return [checked_type(typ, f"{name}: each of output_types") for typ in listed]


def _as_var(operand: Any, operands: Seq[Any], name: str) -> Var | None:
    """With no schema to ask, Python's floats follow the first float Var."""
    if operand is None or isinstance(operand, Var):
        return operand
    dtype = None
    if not hasattr(operand, "dtype") and natural_dtype(operand, name) == FLOAT64:
        dtypes = (v.dtype for v in operands if isinstance(v, Var) and isinstance(v.type, Tensor))
        dtype = next((each for each in dtypes if each in FLOATS), None)
    return Var(constant(operand, name, dtype))
