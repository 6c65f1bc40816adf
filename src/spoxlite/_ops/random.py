"""The operators that give other results each time that they run."""

from __future__ import annotations

from spoxlite._ops.operators import Op
from spoxlite._ops.rules import RuleTable
from spoxlite._ops.signature import UNSTATED

RANDOM: RuleTable[bool] = RuleTable("has no one value")
RANDOM.add(True, "Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike")
RANDOM.add(True, "RandomUniform", "RandomUniformLike")


def may_draw(op: Op) -> bool:
    """Whether the operator may be random. A function or a custom operator may be anything."""
    return bool(RANDOM.find(op)) or op.is_a("Dropout") or op.signature is UNSTATED
