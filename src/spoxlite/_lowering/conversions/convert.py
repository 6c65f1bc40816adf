"""Converting one node to an opset, a version at a time."""

from __future__ import annotations

from collections.abc import Sequence as Seq

from spoxlite._attributes.classes import AttrString
from spoxlite._graph.nodes import NodeRecord, types_of
from spoxlite._lowering.conversions.draft import Conversion, Draft, Refusal, refuse_unless
from spoxlite._lowering.conversions.expansion import expand, has_definition
from spoxlite._lowering.conversions.steps import DOWN, UP, VersionStep
from spoxlite._ops.choices import choices
from spoxlite._ops.operators import Op
from spoxlite._ops.standard import StandardOp, op_at, versions_of


def needs_conversion(op: Op, opset: int) -> bool:
    """Whether the operator is written otherwise in this opset of its domain."""
    if not isinstance(op, StandardOp):
        return False
    return op_at(op.name, opset, op.domain) is not op or op.signature.is_deprecated


def convert(node: NodeRecord, keep: Seq[bool], opset: int) -> Conversion:
    """Nodes that mean in `opset` what `node` means. Raises Refusal if there are none."""
    try:
        return _by_steps(node, keep, opset)
    except Refusal as refusal:
        op = node.op
        is_too_new = op.version > opset or op.signature.is_deprecated
        if not (is_too_new and has_definition(op)):
            raise
        try:
            return expand(node, keep, opset)
        except Refusal:
            raise refusal from None


def _by_steps(node: NodeRecord, keep: Seq[bool], opset: int) -> Conversion:
    draft = Draft(node, keep, opset)
    goes_down = draft.op.version > opset
    while draft.op is not op_at(draft.op.name, opset, draft.op.domain):
        if goes_down:
            _step_down(draft)
        else:
            _step_up(draft)
    _check_form(draft)
    _check_choices(draft, node.op)
    conversion = draft.finish()
    _check_types(conversion)
    return conversion


def _step_up(draft: Draft) -> None:
    versions = versions_of(draft.op.name, draft.op.domain)
    newer = next(op for op in versions if op.version > draft.op.version)
    step = UP.find(newer)
    if step is None:
        raise Refusal(f"version {newer.version} is newer than this spoxlite")
    _take(step, draft, newer)


def _step_down(draft: Draft) -> None:
    op = draft.op
    older = op_at(op.name, op.version - 1, op.domain)
    if older is None:
        raise Refusal("the operator does not exist there")
    step = DOWN.find(op)
    if step is None:
        raise Refusal(f"its meaning changed in version {op.version}")
    _take(step, draft, older)


def _take(step: VersionStep, draft: Draft, neighbour: Op) -> None:
    op = draft.op
    step(draft)
    # A step may have handed the node to another operator.
    if draft.op is op:
        _carry_attributes(draft, neighbour)
        draft.op = neighbour


def _carry_attributes(draft: Draft, neighbour: Op) -> None:
    """State the defaults that differ in the neighbour, and drop those that it lacks."""
    # A hint for memory planning in the oldest versions.
    draft.attrs.pop("consumed_inputs", None)
    their_defaults = neighbour.signature.defaults
    for name, default in draft.op.signature.defaults.items():
        if name not in their_defaults:
            refuse_unless(_has_no_effect(draft, name, default), f"it has no attribute {name}")
            draft.attrs.pop(name, None)
        elif name not in draft.attrs and default not in (None, their_defaults[name]):
            draft.set_attr(name, default)


def _has_no_effect(draft: Draft, name: str, default: object) -> bool:
    if name not in draft.attrs:
        return True
    if name == "dilations":
        return set(draft.attr(name)) == {1}
    return default is not None and bool(draft.attr(name) == default)


def _check_form(draft: Draft) -> None:
    signature = draft.op.signature
    refuse_unless(not signature.is_deprecated, "the operator is deprecated there")
    while len(draft.inputs) > signature.min_inputs and draft.inputs[-1] is None:
        draft.set_inputs(draft.inputs[:-1])
    if draft.inputs and signature.input_at(len(draft.inputs) - 1) is None:
        raise Refusal(f"it takes at most {len(signature.inputs)} inputs")
    for position, formal in enumerate(signature.inputs):
        may_be_absent = formal.optional or formal.variadic
        refuse_unless(may_be_absent or draft.info(position), f"it needs the input {formal.name}")
    is_enough = len(draft.inputs) >= signature.min_inputs
    refuse_unless(is_enough, f"it takes at least {signature.min_inputs} inputs")


def _check_choices(draft: Draft, first: Op) -> None:
    """A string that the first version did not know either is left to the runtime."""
    for name, attr in draft.attrs.items():
        if isinstance(attr, AttrString) and attr.value in choices(first, name):
            allowed = choices(draft.op, name)
            refuse_unless(not allowed or attr.value in allowed, f"{name} cannot be {attr.value!r}")


def _check_types(conversion: Conversion) -> None:
    node = conversion.main
    assert node is not None
    pairs = zip(node.outputs, conversion.nodes[node], strict=True)
    outputs = [info.type if is_kept else None for info, is_kept in pairs]
    if problem := node.op.signature.type_problem(types_of(node.inputs), outputs):
        raise Refusal(problem)
