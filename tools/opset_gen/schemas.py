"""The schemas of onnx and of onnxruntime, in one plain form."""

from typing import Any, NamedTuple

import onnx

from spoxlite._ops.domains import MICROSOFT
from spoxlite._ops.standard import plain_value


class Formal(NamedTuple):
    """An input or output."""

    name: str
    type: str
    """A type, or the name of one of the schema's constraints."""
    option: str
    """Single, Optional or Variadic."""
    is_homogeneous: bool


class Attribute(NamedTuple):
    """An attribute, whose `type` is as AttributeProto names it."""

    name: str
    type: str
    required: bool
    default: object


class Schema(NamedTuple):
    """One version of an operator."""

    name: str
    domain: str
    version: int
    inputs: list[Formal]
    outputs: list[Formal]
    attributes: list[Attribute]
    constraints: dict[str, list[str]]
    min_inputs: int


def of_onnx(domain: str, version: int) -> list[Schema]:
    """The operators of one opset."""
    everything = onnx.defs.get_all_schemas_with_history()
    names = {s.name for s in everything if s.domain == domain and s.since_version <= version}
    found = (onnx.defs.get_schema(name, version, domain) for name in sorted(names))
    return [_plain(schema) for schema in found if not schema.deprecated]


def of_onnxruntime() -> list[Schema]:
    """The operators of com.microsoft."""
    from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

    found = [schema for schema in get_all_operator_schema() if schema.domain == MICROSOFT]
    return sorted(map(_plain, found))


def _plain(schema: Any) -> Schema:
    return Schema(
        schema.name,
        schema.domain,
        schema.since_version,
        list(map(_formal, schema.inputs)),
        list(map(_formal, schema.outputs)),
        sorted(map(_attribute, schema.attributes.values())),
        {each.type_param_str: list(each.allowed_type_strs) for each in schema.type_constraints},
        schema.min_input,
    )


def _formal(formal: Any) -> Formal:
    if hasattr(formal, "type_str"):
        return Formal(formal.name, formal.type_str, formal.option.name, formal.is_homogeneous)
    return Formal(formal.name, formal.typeStr, formal.option.name, formal.isHomogeneous)


def _attribute(attribute: Any) -> Attribute:
    # onnxruntime gives the default only in this form.
    default = onnx.AttributeProto.FromString(attribute._default_value)  # noqa: SLF001
    return Attribute(attribute.name, attribute.type.name, attribute.required, plain_value(default))
