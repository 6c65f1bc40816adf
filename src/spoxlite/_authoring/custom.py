"""Operators that onnx does not define."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from collections.abc import Sequence as Seq
from typing import Any, Protocol, TypeVar, overload

from spoxlite._attributes.choosing import attribute_of
from spoxlite._attributes.classes import AttrInt64s
from spoxlite._authoring.making import emit
from spoxlite._authoring.operands import checked_value
from spoxlite._authoring.var import Var, VarLike, unwrap
from spoxlite._graph.info import ABSENT, Info
from spoxlite._graph.nodes import Value
from spoxlite._inference.literals import natural_dtype
from spoxlite._ops.domains import domain_key
from spoxlite._ops.operators import Op
from spoxlite._ops.standard import versions_of
from spoxlite._payloads.foreign import has_dtype
from spoxlite._types.algebra import with_shape
from spoxlite._types.dtypes import FLOAT64, FLOATS, DType
from spoxlite._types.kinds import Tensor, Type, checked_type
from spoxlite._types.text import checked_text, show
from spoxlite.errors import BadTypeError, BadValueError

_Result_co = TypeVar("_Result_co", covariant=True)

TYPE_RULE = "output_types"
"""The key in a node's memo of a function that gives its outputs for other operands."""


class CustomOp(Protocol[_Result_co]):
    """What `custom_op` returns."""

    def __call__(self, /, *inputs: VarLike | None, **attributes: object) -> _Result_co: ...


def checked_op(name: str, domain: str, version: int) -> Op:
    """The operator at an address that the user chose, which must not be a standard one's."""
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
    name: str,
    *,
    domain: str,
    version: int = 1,
    output_types: Seq[Type] | Callable[..., Seq[Type]],
    optional_outputs: Iterable[int] = (),
) -> CustomOp[tuple[Var, ...]]: ...


@overload
def custom_op(
    name: str,
    *,
    domain: str,
    version: int = 1,
    output_types: Seq[Type | None] | Callable[..., Seq[Type | None]],
    optional_outputs: Iterable[int] = (),
) -> CustomOp[tuple[Any, ...]]: ...


def custom_op(
    name: str,
    *,
    domain: str,
    version: int = 1,
    output_types: object,
    optional_outputs: Iterable[int] = (),
) -> CustomOp[Any]:
    """An operator of another domain, as a callable `(*inputs, **attributes)`.

    `output_types` is a Type (one Var comes back), a list of them (a tuple comes back),
    or a callable that gets the call's arguments and returns either. An output whose type is
    None is left out, and comes back as None. One whose position is in `optional_outputs` is
    left out if nothing uses it.
    """
    op = checked_op(name, domain, version)
    op.optional_outputs = frozenset(AttrInt64s(optional_outputs, "optional_outputs").value)
    if not callable(output_types) and not isinstance(output_types, Type):
        output_types = _checked_types(output_types, name)

    def outputs_for(
        values: Seq[Value | None], attributes: dict[str, object]
    ) -> tuple[object, list[Info]]:
        variables = [None if value is None else Var(value) for value in values]
        types = output_types(*variables, **attributes) if callable(output_types) else output_types
        # If the callable saw hearsay, its shapes are hearsay too.
        is_hearsay = callable(output_types) and any(v and v.info.hearsay for v in values)
        infos = [_info_of(typ, is_hearsay) for typ in _checked_types(types, name)]
        return types, infos

    def apply_custom(*inputs: VarLike | None, **attributes: object) -> object:
        variables = [_as_var(operand, inputs, f"input {i}") for i, operand in enumerate(inputs)]
        attrs = [attribute_of(value, key) for key, value in attributes.items() if value is not None]
        values = [None if var is None else checked_value(var, name) for var in variables]
        types, infos = outputs_for(values, attributes)
        node = emit.node(op, values, attrs, infos)
        if callable(output_types):
            node.computed = {TYPE_RULE: lambda values: outputs_for(values, attributes)[1]}
        outputs = [None if value.info.is_absent else Var(value) for value in node.values()]
        return outputs[0] if isinstance(types, Type) else tuple(outputs)

    return apply_custom


def _checked_types(types: object, name: str) -> list[Type | None]:
    listed = types if isinstance(types, list | tuple) and types else [types]
    what, has_any = f"{name}: each of output_types", any(typ is not None for typ in listed)
    return [None if typ is None and has_any else checked_type(typ, what) for typ in listed]


def _info_of(typ: Type | None, is_hearsay: bool) -> Info:
    if typ is None:
        return ABSENT
    return Info(with_shape(typ, None), hearsay=Info(typ)) if is_hearsay else Info(typ)


def _as_var(operand: object, operands: Seq[object], name: str) -> Var | None:
    """With no schema to ask, Python's floats follow the first float Var."""
    if operand is None or isinstance(operand, Var):
        return operand
    operand = unwrap(operand)
    is_python_float = not has_dtype(operand) and natural_dtype(operand, name) == FLOAT64
    dtype = _first_float_dtype(operands) if is_python_float else None
    return Var(emit.constant(operand, dtype, name))


def _first_float_dtype(operands: Seq[object]) -> DType | None:
    for operand in operands:
        if (
            isinstance(operand, Var)
            and isinstance(operand.type, Tensor)
            and operand.dtype in FLOATS
        ):
            return operand.dtype
    return None
