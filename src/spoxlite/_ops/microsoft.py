"""The operators of com.microsoft, from the schemas that tools/opset_gen has written down."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Mapping
from functools import cache, cached_property
from typing import Any

from onnx import AttributeProto

from spoxlite._ops.domains import MICROSOFT
from spoxlite._ops.operators import Op
from spoxlite._ops.signature import Formal, Signature


@cache
def _schemas() -> Mapping[str, Any]:
    with open(os.path.join(os.path.dirname(__file__), "microsoft.json"), encoding="utf-8") as file:
        schemas: Mapping[str, Any] = json.load(file)
    return schemas


class MicrosoftOp(Op):
    """One of onnxruntime's own operators. Get it from `microsoft_op`."""

    def __reduce__(self) -> tuple[Callable[..., Op], tuple[object, ...]]:
        return microsoft_op, (self.name,)

    @cached_property
    def signature(self) -> Signature:
        """What the operator takes and gives."""
        schema = _schemas()[self.name]
        defaults, kinds, required = {}, {}, set()
        for name, kind, is_required, default in schema["attributes"]:
            defaults[name], kinds[name] = default, AttributeProto.AttributeType.Value(kind)
            if is_required:
                required.add(name)
        inputs, outputs = (
            tuple(_formal(each, schema["constraints"]) for each in schema[side])
            for side in ("inputs", "outputs")
        )
        return Signature(
            inputs, outputs, defaults, kinds, frozenset(required), schema["min_inputs"]
        )


def _formal(record: list[Any], constraints: Mapping[str, list[str]]) -> Formal:
    name, typ, option, is_homogeneous = record
    return Formal(
        name,
        frozenset(constraints.get(typ, [typ])),
        group=typ if is_homogeneous else None,
        optional=option == "Optional",
        variadic=option == "Variadic",
    )


@cache
def microsoft_op(name: str) -> MicrosoftOp:
    """The operator of this name. Its schema loads on first use."""
    return MicrosoftOp(name, MICROSOFT, 1)


def is_microsoft_op(name: str, domain: str, version: int) -> bool:
    """Whether we have a schema for this address."""
    return (domain, version) == (MICROSOFT, 1) and name in _schemas()
