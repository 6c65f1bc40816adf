"""Refusing, from known sizes, a model that no parser could read."""

from __future__ import annotations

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


def _large_parts(plan: ModelPlan) -> list[tuple[str, Payload]]:
    parts: list[tuple[str, Payload]] = [
        (f"initializer {shorten(name)}", data) for name, data in plan.graph.initializers
    ]
    for step in plan.all_steps():
        for attr in step.attrs:
            if attr._key is None and attr._is_large:
                parts.append((f"{attr.name} of {shorten(step.name)}", attr._payload))
    return parts


def _can_move(payload: Payload) -> bool:
    return isinstance(payload, TensorData) and payload.dtype != STRING


def check_size(plan: ModelPlan) -> None:
    """Refuse a plan that does not fit in one message. One far from the limit is not measured."""
    large = sum(payload.nbytes for _, payload in _large_parts(plan))
    if large + _NODE_ALLOWANCE * len(plan.graph.steps) > MESSAGE_LIMIT * 0.75:
        size = wire.size_of(ModelWriter(plan).pieces())
        if size > MESSAGE_LIMIT:
            raise too_large(plan, size, moved=False)


def too_large(plan: ModelPlan, size: int, *, moved: bool) -> TooLargeError:
    parts = [part for part in _large_parts(plan) if not (moved and _can_move(part[1]))]
    parts.sort(key=lambda part: -part[1].nbytes)
    listed = ", ".join(f"{name} ({payload.nbytes / 2**20:,.0f} MiB)" for name, payload in parts[:3])
    fixed = size - sum(payload.nbytes for _, payload in parts if _can_move(payload))
    advice = (
        "Use export with external_data='auto' or True."
        if fixed <= MESSAGE_LIMIT
        else "Strings and list attributes cannot be external data. Give numbers as tensors "
        "(values_tensor, initializer), or split the tables across models."
    )
    return TooLargeError(
        f"The model would take {size / 2**20:,.0f} MiB, and protobuf's limit is 2 GiB. "
        f"Its largest parts: {listed or 'its nodes'}. {advice}"
    )
