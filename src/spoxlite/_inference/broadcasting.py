"""NumPy's broadcasting, for dimensions that may be names or unknown."""

from __future__ import annotations

from spoxlite._inference.checks import require
from spoxlite._types import formulas
from spoxlite._types.algebra import dims_differ
from spoxlite._types.kinds import Dim, Shape


def broadcast(a: Shape, b: Shape) -> Shape:
    """The shape that both broadcast to."""
    if a == b or not b:
        return a
    rank = max(len(a), len(b))
    padded_a = (1,) * (rank - len(a)) + a
    padded_b = (1,) * (rank - len(b)) + b
    return tuple(map(broadcast_dim, padded_a, padded_b))


def broadcast_dim(a: Dim, b: Dim) -> Dim:
    """The length that both lengths of one axis broadcast to."""
    if a == 1:
        return b
    if b == 1 or a == b:
        return a
    require(not dims_differ(a, b), f"{a} does not broadcast with {b}")
    # A name may stand for 1, and a number other than 1 prevails.
    if isinstance(a, int):
        return a
    if isinstance(b, int):
        return b
    # Where min(S, 512) is not S, it is less and not 0. So it is 1, or the operator fails.
    if formulas.is_capped(a, b):
        return b
    return a if formulas.is_capped(b, a) else None


def may_broadcast_to(own: Shape | None, target: Shape | None) -> bool:
    """Whether `own` can stretch to `target` without enlarging it. An unknown length can."""
    if own is None or target is None:
        return True
    pairs = zip(reversed(own), reversed(target), strict=False)
    return len(own) <= len(target) and not any(a != 1 and dims_differ(a, b) for a, b in pairs)
