"""The tables of conversions, and the steps that several families share.

A step goes between an operator's version and the one before it, and is listed under
the newer of the two. Schemas do not show every change of meaning, so a step that is
not listed is refused.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from spoxlite._lowering.conversions.draft import Draft, Refusal
from spoxlite._ops.domains import ONNX
from spoxlite._ops.rules import RuleTable
from spoxlite._ops.standard import standard_op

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
    """These versions read a node of the version before unchanged. No step down is implied."""
    for version in at:
        up(version, *names)(unchanged)


def refused(reason: str) -> VersionStep:
    """A step that is always refused, for this reason."""

    def step(draft: Draft) -> None:
        raise Refusal(reason)

    return step


def default_attr(name: str, value: object) -> VersionStep:
    """A step that writes out a default which the next version lacks or changes."""

    def step(draft: Draft) -> None:
        if not draft.has(name):
            draft.set_attr(name, value)

    return step


def becomes(name: str, version: int) -> VersionStep:
    """A step that hands the node to the operator that succeeded its own."""

    def step(draft: Draft) -> None:
        draft.op = standard_op(name, version)

    return step
