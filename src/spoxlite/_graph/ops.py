"""Operators, and what their schemas allow."""

from __future__ import annotations

from collections.abc import Iterable
from collections.abc import Sequence as Seq
from functools import cache, cached_property
from typing import Any, NamedTuple

import onnx
from onnx.defs import OpSchema

from spoxlite._types.kinds import Type
from spoxlite._types.protos import schema_name
from spoxlite._types.shared import Shared
from spoxlite.errors import OpsetError

ONNX, ML = "", "ai.onnx.ml"
BASE_OPSET = 14
"""No model gets a lower ai.onnx version unless the user asks for one."""

# ReduceSum is not among these, since it changed in other versions than they did.
REDUCTIONS = (
    "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
    "ReduceSumSquare"
)

RANDOM = frozenset(
    {
        "Bernoulli",
        "Multinomial",
        "RandomNormal",
        "RandomNormalLike",
        "RandomUniform",
        "RandomUniformLike",
    }
)


def domain_name(domain: str) -> str:
    return domain or "ai.onnx"


def domain_key(domain: str) -> str:
    return ONNX if domain == "ai.onnx" else domain


def newest_opset(domain: str) -> int:
    return onnx.defs.onnx_ml_opset_version() if domain == ML else onnx.defs.onnx_opset_version()


class Formal(NamedTuple):
    """An input or output of a schema. Those of one `group` must have one type."""

    name: str
    group: str | None
    allowed: frozenset[str]
    optional: bool
    variadic: bool


class Op(Shared):
    """An operator that onnx does not define. `version` is that of its domain."""

    def __init__(self, name: str, domain: str, version: int) -> None:
        self.name, self.domain, self.version = name, domain, version


class _Source(Op):
    """A node that has a value and computes nothing."""

    def __reduce__(self) -> str:
        return self.name.upper()


ARGUMENT = _Source("Argument", ONNX, 1)
PARAMETER = _Source("Parameter", ONNX, 1)
INITIALIZER = _Source("Initializer", ONNX, 1)


class StandardOp(Op):
    """One version of an operator of ai.onnx or ai.onnx.ml. Get it from `standard_op`."""

    def __reduce__(self) -> tuple[Any, ...]:
        return standard_op, (self.name, self.version, self.domain)

    @cached_property
    def schema(self) -> OpSchema:
        if op_at(self.name, self.version, self.domain) is not self:
            raise OpsetError(
                f"{self.name} of {domain_name(self.domain)} {self.version} is newer than the "
                f"installed onnx {onnx.__version__}. Upgrade onnx, or use an older opset module."
            )
        return onnx.defs.get_schema(self.name, self.version, self.domain)

    @cached_property
    def inputs(self) -> tuple[Formal, ...]:
        return self._formals(self.schema.inputs)

    @cached_property
    def outputs(self) -> tuple[Formal, ...]:
        return self._formals(self.schema.outputs)

    def _formals(self, parameters: Iterable[OpSchema.FormalParameter]) -> tuple[Formal, ...]:
        groups = {c.type_param_str: c.allowed_type_strs for c in self.schema.type_constraints}
        return tuple(
            Formal(
                p.name,
                p.type_str if p.is_homogeneous else None,
                frozenset(t.replace(" ", "") for t in groups.get(p.type_str, [p.type_str])),
                p.option == OpSchema.FormalParameterOption.Optional,
                p.option == OpSchema.FormalParameterOption.Variadic,
            )
            for p in parameters
        )

    @cached_property
    def defaults(self) -> dict[str, Any]:
        """Every attribute's default value, or None where it has none."""
        return {
            name: _plain(onnx.helper.get_attribute_value(attribute.default_value))
            for name, attribute in self.schema.attributes.items()
        }

    @cached_property
    def required(self) -> frozenset[str]:
        """The attributes that must be given, subgraphs aside."""
        attributes, graph = self.schema.attributes.items(), OpSchema.AttrType.GRAPH
        return frozenset(name for name, a in attributes if a.required and a.type != graph)

    def misfit(self, inputs: Seq[Type | None], outputs: Seq[Type | None] = ()) -> str | None:
        """Why the schema does not allow these types, or None if it does."""
        bound: dict[str, tuple[str, str]] = {}
        for formals, types in ((self.inputs, inputs), (self.outputs, outputs)):
            for position, typ in enumerate(types):
                if typ is None:
                    continue
                formal, spelled = formal_at(formals, position), schema_name(typ)
                if formal is None:
                    side = "input" if formals is self.inputs else "output"
                    return f"it has no {side} {position}"
                if spelled not in formal.allowed:
                    return f"{formal.name} cannot be {spelled}"
                if formal.group is not None:
                    other, expected = bound.setdefault(formal.group, (formal.name, spelled))
                    if spelled != expected:
                        who = (
                            f"all of {other}"
                            if other == formal.name
                            else f"{other} and {formal.name}"
                        )
                        return f"{who} must have one element type"
        return None


def formal_at(formals: tuple[Formal, ...], position: int) -> Formal | None:
    if position < len(formals):
        return formals[position]
    return formals[-1] if formals and formals[-1].variadic else None


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_plain, value))
    return value.decode() if isinstance(value, bytes) else value


_STANDARD: dict[tuple[str, int, str], StandardOp] = {}


def standard_op(name: str, version: int, domain: str = ONNX) -> StandardOp:
    """The operator whose `since_version` is `version`. Its schema loads on first use."""
    return _STANDARD.setdefault((name, version, domain), StandardOp(name, domain, version))


@cache
def op_at(name: str, opset: int, domain: str = ONNX) -> StandardOp | None:
    """The operator that `name` means in an opset, if the installed onnx has one."""
    if domain not in (ONNX, ML) or opset < 1 or not onnx.defs.has(name, opset, domain):
        return None
    return standard_op(name, onnx.defs.get_schema(name, opset, domain).since_version, domain)


@cache
def versions_of(name: str, domain: str = ONNX) -> tuple[StandardOp, ...]:
    """Every version of an operator, oldest first."""
    found = (op_at(name, opset, domain) for opset in range(1, newest_opset(domain) + 1))
    return tuple(dict.fromkeys(op for op in found if op is not None))


def plainest_op(
    name: str, inputs: Seq[Type | None] = (), outputs: Seq[Type | None] = ()
) -> StandardOp:
    """The version of an ai.onnx operator that takes these types and raises the opset least."""
    base = op_at(name, BASE_OPSET) or versions_of(name)[0]
    if base.misfit(inputs, outputs) is None:
        return base
    later = (op for op in versions_of(name) if op.version > base.version)
    return next((op for op in later if op.misfit(inputs, outputs) is None), base)
