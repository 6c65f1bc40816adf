"""The operators that onnx defines, and their signatures from its schemas."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from collections.abc import Sequence as Seq
from enum import Enum
from functools import cache, cached_property
from typing import Any, cast

import onnx
from onnx.defs import OpSchema

from spoxlite._ops.domains import BASE_OPSET, ONNX, STANDARD_DOMAINS, domain_name, newest_opset
from spoxlite._ops.operators import Op
from spoxlite._ops.signature import Formal, Signature
from spoxlite._types.kinds import Type
from spoxlite.errors import OpsetError

# Operators that many rules treat alike. ReduceSum changed in other versions than these did.
REDUCTIONS = (
    "ReduceL1",
    "ReduceL2",
    "ReduceLogSum",
    "ReduceLogSumExp",
    "ReduceMax",
    "ReduceMean",
    "ReduceMin",
    "ReduceProd",
    "ReduceSumSquare",
)


class StandardOp(Op):
    """One version of an operator of ai.onnx or ai.onnx.ml. Get it from `standard_op`."""

    def __reduce__(self) -> tuple[Callable[..., Op], tuple[object, ...]]:
        return standard_op, (self.name, self.version, self.domain)

    @cached_property
    def schema(self) -> OpSchema:
        """onnx's own record, which its inference and its function bodies need."""
        if op_at(self.name, self.version, self.domain) is not self:
            raise OpsetError(
                f"{self.name} of {domain_name(self.domain)} {self.version} is newer than the "
                f"installed onnx {onnx.__version__}. Upgrade onnx, or use an older opset module."
            )
        return onnx.defs.get_schema(self.name, self.version, self.domain)

    @property
    def has_function_body(self) -> bool:
        """Whether onnx defines it in terms of other operators."""
        # onnx's stubs lack all that concerns functions.
        schema: Any = self.schema
        return bool(schema.has_function or schema.has_context_dependent_function)

    def function_body(
        self, node: onnx.NodeProto, types: Seq[onnx.TypeProto | None]
    ) -> onnx.FunctionProto | None:
        """onnx's definition of one node in other operators, in the oldest opset that has one."""
        schema: Any = self.schema
        if schema.has_function:
            encoded = schema.get_function_with_opset_version(min(schema.function_opset_versions))
        else:
            opset = min(schema.context_dependent_function_opset_versions)
            encoded_types = [(typ or onnx.TypeProto()).SerializeToString() for typ in types]
            try:
                encoded = schema.get_context_dependent_function_with_opset_version(
                    opset, node.SerializeToString(), encoded_types
                )
            except (RuntimeError, ValueError, onnx.shape_inference.InferenceError):
                return None
        function = onnx.FunctionProto.FromString(encoded)
        return function if function.node else None

    @cached_property
    def signature(self) -> Signature:
        """What the operator takes and gives."""
        schema = self.schema
        defaults, required = {}, set()
        for name, attribute in schema.attributes.items():
            defaults[name] = plain_value(attribute.default_value)
            if attribute.required and attribute.type != OpSchema.AttrType.GRAPH:
                required.add(name)
        return Signature(
            inputs=_formals(schema, schema.inputs),
            outputs=_formals(schema, schema.outputs),
            defaults=defaults,
            kinds={name: cast(Enum, each.type).value for name, each in schema.attributes.items()},
            required=frozenset(required),
            min_inputs=schema.min_input,
            is_deprecated=schema.deprecated,
        )


def _formals(
    schema: OpSchema, parameters: Iterable[OpSchema.FormalParameter]
) -> tuple[Formal, ...]:
    groups = {each.type_param_str: each.allowed_type_strs for each in schema.type_constraints}
    formals = []
    for parameter in parameters:
        allowed = groups.get(parameter.type_str, [parameter.type_str])
        formal = Formal(
            parameter.name,
            frozenset(spelled.replace(" ", "") for spelled in allowed),
            group=parameter.type_str if parameter.is_homogeneous else None,
            optional=parameter.option == OpSchema.FormalParameterOption.Optional,
            variadic=parameter.option == OpSchema.FormalParameterOption.Variadic,
        )
        formals.append(formal)
    return tuple(formals)


def plain_value(attribute: onnx.AttributeProto) -> object:
    """A schema's default as `Attr.value` would give it, or None if it is empty."""
    default = onnx.helper.get_attribute_value(attribute)
    if isinstance(default, list):
        return tuple(map(_as_text, default))
    return _as_text(default)


def _as_text(entry: object) -> object:
    return entry.decode() if isinstance(entry, bytes) else entry


_STANDARD: dict[tuple[str, int, str], StandardOp] = {}


def standard_op(name: str, version: int, domain: str = ONNX) -> StandardOp:
    """The operator whose `since_version` is `version`. Its schema loads on first use."""
    return _STANDARD.setdefault((name, version, domain), StandardOp(name, domain, version))


def op_at(name: str, opset: int, domain: str = ONNX) -> StandardOp | None:
    """The operator that `name` means in an opset, if the installed onnx has one."""
    found = None
    for op in versions_of(name, domain):
        if op.version <= opset:
            found = op
    return found


# Only the names that onnx knows are kept, since users may make up any number of others.
_VERSIONS: dict[tuple[str, str], tuple[StandardOp, ...]] = {}


def versions_of(name: str, domain: str = ONNX) -> tuple[StandardOp, ...]:
    """Every version of an operator, oldest first."""
    if (domain, name) not in _VERSIONS:
        if domain not in STANDARD_DOMAINS or not onnx.defs.has(name, domain):
            return ()
        versions: list[StandardOp] = []
        opset = newest_opset(domain)
        while opset >= 1 and onnx.defs.has(name, opset, domain):
            since = onnx.defs.get_schema(name, opset, domain).since_version
            versions.insert(0, standard_op(name, since, domain))
            opset = since - 1
        _VERSIONS[domain, name] = tuple(versions)
    return _VERSIONS[domain, name]


@cache
def _base_op(name: str) -> StandardOp:
    return op_at(name, BASE_OPSET) or versions_of(name)[0]


def plainest_op(
    name: str, inputs: Seq[Type | None] = (), outputs: Seq[Type | None] = ()
) -> StandardOp:
    """The version of an ai.onnx operator that takes these types and raises the opset least."""
    base = _base_op(name)
    if base.signature.type_problem(inputs, outputs) is None:
        return base
    for op in versions_of(name):
        if op.version > base.version and op.signature.type_problem(inputs, outputs) is None:
            return op
    return base
