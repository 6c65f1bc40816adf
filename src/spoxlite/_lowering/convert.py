"""Converting one node to an opset, a version at a time."""

from __future__ import annotations

from collections.abc import Sequence as Seq
from typing import NamedTuple

from spoxlite._graph.choices import choices
from spoxlite._graph.nodes import Node, Value, types_of
from spoxlite._graph.ops import StandardOp, op_at, versions_of
from spoxlite._lowering.downgrades import DOWNGRADES
from spoxlite._lowering.draft import Draft, Refusal
from spoxlite._lowering.upgrades import UPGRADES
from spoxlite.attributes import AttrString


class Conversion(NamedTuple):
    """`nodes` in order, among them `main`, which keeps the outputs marked in `keep`."""

    nodes: list[Node]
    main: Node
    keep: Seq[bool]
    results: list[Value]


def is_current(op: StandardOp, opset: int) -> bool:
    return op_at(op.name, opset, op.domain) is op and not op.schema.deprecated


def convert(node: Node, keep: Seq[bool], opset: int) -> Conversion:
    """Nodes that mean in `opset` what `node` means. Raises Refusal if there are none."""
    draft = Draft(node, keep, opset)
    goes_down = draft.op.version > opset
    while (op := draft.op) is not op_at(op.name, opset, op.domain):
        versions = versions_of(op.name, op.domain)
        position = versions.index(op) + (-1 if goes_down else 1)
        if position < 0:
            raise Refusal("the operator does not exist there")
        neighbour = versions[position]
        if goes_down:
            rule = DOWNGRADES.get((op.name, op.version))
            if rule is None:
                raise Refusal(f"its meaning changed in version {op.version}")
        else:
            rule = UPGRADES.get((op.name, neighbour.version))
        if rule is not None:
            rule(draft)
        if draft.op is op:
            _carry_attributes(draft, neighbour)
            draft.op = neighbour
    _check(draft, goes_down)
    main, results = draft.finish()
    return Conversion(draft.nodes, main, draft.keep, results)


def _carry_attributes(draft: Draft, other: StandardOp) -> None:
    draft.attrs.pop("consumed_inputs", None)
    for name, default in draft.op.defaults.items():
        if name not in other.defaults:
            if name in draft.attrs and (default is None or draft.attr(name) != default):
                implied = name == "dilations" and set(draft.attr(name)) == {1}
                if not implied:
                    raise Refusal(f"it has no attribute {name}")
            draft.attrs.pop(name, None)
        elif name not in draft.attrs and default not in (None, other.defaults[name]):
            draft.set_attr(name, default)


def _check(draft: Draft, goes_down: bool) -> None:
    op = draft.op
    if op.schema.deprecated:
        raise Refusal("the operator is deprecated there")
    while len(draft.inputs) > op.schema.min_input and draft.inputs[-1] is None:
        draft.set_inputs(draft.inputs[:-1])
    if len(draft.inputs) > op.schema.max_input:
        raise Refusal(f"it takes at most {op.schema.max_input} inputs")
    for position, formal in enumerate(op.inputs):
        if draft.info(position) is None and not (formal.optional or formal.variadic):
            raise Refusal(f"it needs the input {formal.name}")
    outputs = [i.type if kept else None for i, kept in zip(draft.outputs, draft.keep, strict=False)]
    if misfit := op.misfit(types_of(draft.infos), outputs):
        raise Refusal(misfit)
    for name, attr in draft.attrs.items():
        allowed = choices(op, name) if goes_down and isinstance(attr, AttrString) else None
        if allowed is not None and attr.value not in allowed:
            raise Refusal(f"{name} cannot be {attr.value!r}")
