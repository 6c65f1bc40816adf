"""Refusing, from known sizes, a model that no parser could read."""

from __future__ import annotations

from typing import NamedTuple

from spoxlite._attributes.face import is_large, payload_of
from spoxlite._lowering.plan import ModelPlan
from spoxlite._output.stream import ModelWriter
from spoxlite._payloads import wire
from spoxlite._payloads.records import Payload
from spoxlite._payloads.tensors import TensorData
from spoxlite._types.dtypes import STRING
from spoxlite._types.text import shorten
from spoxlite.errors import TooLargeError

MESSAGE_LIMIT = 2**31 - 1

# Far more than the names and small attributes of a usual node take.
_NODE_ALLOWANCE = 2048


class _LargePart(NamedTuple):
    title: str
    payload: Payload

    @property
    def can_move(self) -> bool:
        return isinstance(self.payload, TensorData) and self.payload.dtype != STRING

    def __str__(self) -> str:
        return f"{self.title} ({_mebibytes(self.payload.nbytes)})"


def check_size(plan: ModelPlan) -> None:
    """Refuse a plan that does not fit in one message. One far from the limit is not measured."""
    large = sum(part.payload.nbytes for part in _large_parts(plan))
    if large + _NODE_ALLOWANCE * len(plan.graph.steps) > MESSAGE_LIMIT * 0.75:
        size = wire.size_of(ModelWriter(plan).pieces())
        if size > MESSAGE_LIMIT:
            raise too_large(plan, size, moved=False)


def too_large(plan: ModelPlan, size: int, *, moved: bool) -> TooLargeError:
    """The error for a model of `size` bytes. `moved` says that it has external data already."""
    parts = [part for part in _large_parts(plan) if not (moved and part.can_move)]
    parts.sort(key=lambda part: -part.payload.nbytes)
    largest = ", ".join(map(str, parts[:3])) or "its nodes"
    movable = sum(part.payload.nbytes for part in parts if part.can_move)
    if size - movable <= MESSAGE_LIMIT:
        advice = "Use export with external_data='auto' or True."
    else:
        advice = (
            "Strings and list attributes cannot be external data. Put strings in a Table "
            "with layout='hashed', and give numbers as tensors (values_tensor, initializer)."
        )
    return TooLargeError(
        f"The model would take {_mebibytes(size)}, and protobuf's limit is 2 GiB. "
        f"Its largest parts: {largest}. {advice}"
    )


def _large_parts(plan: ModelPlan) -> list[_LargePart]:
    parts = [
        _LargePart(f"initializer {shorten(name)}", data) for name, data in plan.graph.initializers
    ]
    for step in plan.all_steps():
        for attr in step.attrs:
            if is_large(attr):
                parts.append(_LargePart(f"{attr.name} of {shorten(step.name)}", payload_of(attr)))
    return parts


def _mebibytes(size: int) -> str:
    return f"{size / 2**20:,.0f} MiB"
