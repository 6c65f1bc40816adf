"""Operators that onnx does not define."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterable, Mapping
from collections.abc import Sequence as Seq
from dataclasses import replace
from functools import partial
from types import EllipsisType
from typing import Any, Protocol, TypeVar, overload
from uuid import uuid4
from weakref import WeakValueDictionary

from spoxlite._attributes.choosing import attribute_of
from spoxlite._attributes.classes import AttrInt64s
from spoxlite._authoring.operands import checked_value
from spoxlite._authoring.var import Var, VarLike, unwrap
from spoxlite._graph.info import ABSENT, Info
from spoxlite._graph.nodes import Attrs, Inputs, NodeRecord, Value, types_of
from spoxlite._inference.literals import natural_dtype
from spoxlite._making.context import emit
from spoxlite._ops.domains import domain_key
from spoxlite._ops.operators import Op
from spoxlite._ops.standard import versions_of
from spoxlite._payloads.foreign import has_dtype
from spoxlite._types.algebra import same_elements, with_shape
from spoxlite._types.dtypes import FLOAT64, FLOATS
from spoxlite._types.kinds import Tensor, Type, checked_type
from spoxlite._types.text import checked_text, show
from spoxlite.errors import BadTypeError, BadValueError

_Result_co = TypeVar("_Result_co", covariant=True)

# A lambda cannot be pickled, but is found here if the pickle stays in the process or its forks.
_RULES: WeakValueDictionary[str, _OutputTypes] = WeakValueDictionary()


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
    name: str,
    *,
    domain: str,
    version: int = 1,
    output_types: Type | EllipsisType | Callable[..., Type],
) -> CustomOp[Var]: ...
@overload
def custom_op(
    name: str,
    *,
    domain: str,
    version: int = 1,
    output_types: Seq[Type | EllipsisType] | Callable[..., Seq[Type]],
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
    left out if nothing uses it. `...` in place of a Type says that the type is unknown.
    """
    op = checked_op(name, domain, version)
    op.optional_outputs = frozenset(AttrInt64s(optional_outputs, "optional_outputs").value)
    if not callable(output_types) and not isinstance(output_types, Type | EllipsisType):
        output_types = _checked_types(output_types, name)

    rule = _OutputTypes(name, output_types)

    def apply_custom(*inputs: VarLike | None, **attributes: object) -> object:
        variables = [_as_var(operand, inputs, f"input {i}") for i, operand in enumerate(inputs)]
        attrs = [attribute_of(value, key) for key, value in attributes.items() if value is not None]
        values = [None if var is None else checked_value(var, name) for var in variables]
        types, infos = rule.of(values, attributes)
        node = emit.node(op, values, attrs, infos)
        if callable(output_types):
            node = replace(node, type_rule=partial(_retyped, rule, attributes, node.attrs))
        outputs = [None if value.info.is_absent else Var(value) for value in node.values()]
        return outputs[0] if isinstance(types, Type | EllipsisType) else tuple(outputs)

    return apply_custom


class _OutputTypes:
    """The `output_types` of one custom operator. `given` is None if pickling lost it."""

    def __init__(self, name: str, output_types: object) -> None:
        self.name = name
        self.given = output_types
        self._token = uuid4().hex
        _RULES[self._token] = self

    def of(
        self, values: Seq[Value | None], attributes: Mapping[str, object]
    ) -> tuple[object, list[Info]]:
        types = self.given
        if callable(types):
            variables = [None if value is None else Var(value) for value in values]
            types = types(*variables, **attributes)
        # If the callable saw hearsay, its shapes are hearsay too.
        is_hearsay = callable(self.given) and any(v and v.info.hearsay for v in values)
        return types, [_info_of(typ, is_hearsay) for typ in _checked_types(types, self.name)]

    def __reduce__(self) -> tuple[object, ...]:
        try:
            pickled = pickle.dumps(self.given)
        except (pickle.PicklingError, AttributeError, TypeError):
            pickled = pickle.dumps(None)
        return _restored_rule, (self._token, self.name, pickled)


def _restored_rule(token: str, name: str, pickled: bytes) -> _OutputTypes:
    return _RULES.get(token) or _OutputTypes(name, pickle.loads(pickled))


def _retyped(
    rule: _OutputTypes,
    attributes: Mapping[str, object],
    first_attrs: Attrs,
    old: NodeRecord,
    inputs: Inputs,
    attrs: Attrs,
) -> list[Info] | None:
    """The callable gets each attribute as the user gave it, unless an edit has replaced it."""
    if rule.given is None:
        if all(map(same_elements, types_of(inputs), types_of(old.inputs))):
            return None
        raise BadTypeError(
            "Its output_types could not be pickled, so its operands must keep their dtypes. "
            "Give custom_op a module's function in place of a lambda."
        )
    keywords: dict[str, object] = {key: None for key, value in attributes.items() if value is None}
    for attr in attrs:
        is_original = any(attr is first for first in first_attrs)
        keywords[attr.name] = attributes[attr.name] if is_original else attr.value
    return rule.of(inputs, keywords)[1]


def _checked_types(types: object, name: str) -> list[Type | EllipsisType | None]:
    listed = types if isinstance(types, list | tuple) and types else [types]
    what, has_any = f"{name}: each of output_types", any(typ is not None for typ in listed)
    return [
        typ if typ is ... or (typ is None and has_any) else checked_type(typ, what)
        for typ in listed
    ]


def _info_of(typ: Type | EllipsisType | None, is_hearsay: bool) -> Info:
    if typ is None:
        return ABSENT
    if isinstance(typ, EllipsisType):
        return Info(None)
    return Info(with_shape(typ, None), hearsay=Info(typ)) if is_hearsay else Info(typ)


def _as_var(operand: object, operands: Seq[object], name: str) -> Var | None:
    """With no schema to ask, Python's floats follow the first float Var."""
    if operand is None or isinstance(operand, Var):
        return operand
    operand = unwrap(operand)
    is_python_float = not has_dtype(operand) and natural_dtype(operand, name) == FLOAT64
    tensors = (each for each in operands if isinstance(each, Var) and isinstance(each.type, Tensor))
    floats = (each.dtype for each in tensors if each.dtype in FLOATS)
    dtype = next(floats, None) if is_python_float else None
    return Var(emit.constant(operand, dtype, name))
