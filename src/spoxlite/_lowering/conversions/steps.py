"""The tables of conversions, and the rules that several families share.

A step goes between an operator's version and the one before it, and is listed under
the newer of the two. Schemas do not show every change of meaning, so a step that is
not listed is refused.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from spoxlite._graph.nodes import Value
from spoxlite._lowering.conversions.draft import Draft, Refusal
from spoxlite._ops.domains import ONNX
from spoxlite._ops.rules import RuleTable
from spoxlite._ops.standard import standard_op
from spoxlite._types.dtypes import FLOAT32

VersionStep: TypeAlias = Callable[[Draft], None]

UP: RuleTable[VersionStep] = RuleTable("steps up to this version")
DOWN: RuleTable[VersionStep] = RuleTable("steps down from this version")

OPSET_IF_UNTYPED: RuleTable[int] = RuleTable("the opset that it needs if its type is unknown")


def up(version: int, *names: str, domain: str = ONNX) -> Callable[[VersionStep], VersionStep]:
    """List a step up to `version`."""
    return UP.rule(*names, domain=domain, since=version, before=version + 1)


def down(version: int, *names: str, domain: str = ONNX) -> Callable[[VersionStep], VersionStep]:
    """List a step down from `version`."""
    return DOWN.rule(*names, domain=domain, since=version, before=version + 1)


def unchanged(draft: Draft) -> None:
    """The other version reads the node as it stands."""


def only_grew(*names: str, at: tuple[int, ...], domain: str = ONNX) -> None:
    """These versions only allowed more types, or added attributes, choices, inputs or outputs.

    The conversion itself checks that a node on its way down uses none of those.
    """
    for version in at:
        up(version, *names, domain=domain)(unchanged)
        down(version, *names, domain=domain)(unchanged)


def reads_old_nodes(*names: str, at: tuple[int, ...]) -> None:
    """A node of the version before means the same in these. The way down is another matter."""
    for version in at:
        up(version, *names)(unchanged)


def refused(reason: str) -> VersionStep:
    """The other version cannot say the same."""

    def step(draft: Draft) -> None:
        raise Refusal(reason)

    return step


def attrs_to_inputs(*names: str) -> VersionStep:
    """The attributes become the inputs after the first."""

    def step(draft: Draft) -> None:
        for position, name in enumerate(names, 1):
            draft.attr_to_input(name, position)

    return step


def inputs_to_attrs(*names: str) -> VersionStep:
    """The inputs after the first, which must be constants, become attributes."""

    def step(draft: Draft) -> None:
        for position, name in enumerate(names, 1):
            if (entries := draft.pop_constant(position)) is not None:
                draft.set_attr(name, entries)

    return step


def drop_attr(name: str) -> VersionStep:
    """The attribute has no effect on a result."""

    def step(draft: Draft) -> None:
        draft.pop_attr(name)

    return step


def default_attr(name: str, value: object) -> VersionStep:
    """The attribute is stated, since the next version has no default or another one."""

    def step(draft: Draft) -> None:
        if not draft.has(name):
            draft.set_attr(name, value)

    return step


def becomes(name: str, version: int) -> VersionStep:
    """Another operator takes over."""

    def step(draft: Draft) -> None:
        draft.op = standard_op(name, version)

    return step


def axes_to_input(draft: Draft) -> None:
    """An empty list of axes meant the same as none."""
    if draft.length("axes"):
        draft.attr_to_input("axes", 1)
    draft.attrs.pop("axes", None)


def positive_axes(draft: Draft, new_axes: int = 0) -> None:
    """Axes count from the back only from version 11 on."""
    axis, axes = draft.attr("axis"), draft.attr("axes") or ()
    if axis is not None and axis < 0:
        draft.set_attr("axis", axis + draft.needed_rank())
    if min(axes, default=0) < 0:
        rank = draft.needed_rank() + new_axes
        draft.set_attr("axes", [each % rank for each in axes])


def attr_to_scalar_like_data(draft: Draft, name: str, position: int) -> None:
    """A float attribute becomes an input of the first input's dtype."""
    if draft.type(0) is not None:
        draft.attr_to_input(name, position, draft.dtype(0))
    elif name in draft.attrs:
        number = draft.emit.constant(draft.pop_attr(name), FLOAT32)
        draft.set_input(position, draft.emit("CastLike", number, draft.input(0)))


def for_all_axes(
    draft: Draft, axes: tuple[int, ...], entries: tuple[float, ...], fill: float
) -> list[float]:
    """Entries for some axes as entries for all. Like Pad's, they may come in several runs."""
    rank = draft.needed_rank()
    spread: list[float] = []
    for start in range(0, len(entries), len(axes) or 1):
        run = [fill] * rank
        for axis, entry in zip(axes, entries[start:], strict=False):
            run[axis] = entry
        spread += run
    return spread


def run_on_matrix(draft: Draft, axis: int) -> None:
    """Flatten the first input at `axis`, and give the result the first shape again."""
    x = draft.input(0)
    draft.set_input(0, draft.emit("Flatten", x, axis=axis))

    def restore(y: Value) -> Value:
        allowzero = int(draft.opset >= 14)
        return draft.emit("Reshape", y, draft.emit("Shape", x), allowzero=allowzero)

    draft.then(restore)
