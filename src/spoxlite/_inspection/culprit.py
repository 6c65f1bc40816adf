"""Finding the value from which two models' results stay apart.

1. Walk back from the outputs that differ, and stop at each value that is right. What a fusion
   changed and a later node restored is never reached.
2. The values on the way that have a counterpart are the suspects.
3. A suspect may differ and do no harm, as a mask of another height does. So run `b` again with
   the first few suspects given a's results. The culprit is the one that makes the outputs move.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from spoxlite import Var
from spoxlite._inspection.counterparts import Computed, Pairing
from spoxlite._inspection.results import gap

# The relative error that a deep network gathers by rounding alone.
_NOISE_OF_FLOAT32, _NOISE_OF_FLOAT16 = 5e-5, 2e-2
_MOST_FUSED = 3


class Suspect(NamedTuple):
    """A value of `b` that differs, and the value of `a` that it should equal."""

    value: Computed
    counterpart: Computed


def culprit_among(
    a: dict[str, Computed],
    b: dict[str, Computed],
    outputs: list[Suspect],
    moves_outputs: Callable[[Mapping[Var, object]], bool],
) -> Suspect:
    """`outputs` are those that differ. `moves_outputs` runs `b` with some Vars given results."""
    suspects = _suspects(b, outputs, Pairing(a, b, _noise(a, b, outputs)))

    def matters(place: int) -> bool:
        mended = suspects[: place + 1]
        if any(each.value.result.form != each.counterpart.result.form for each in mended):
            return True
        return moves_outputs({each.value.var: _as_feed(each) for each in mended})

    # The first suspect is usually the one, and each question is a run.
    if len(suspects) == 1 or matters(0):
        return suspects[0]
    return suspects[bisect_left(range(len(suspects) - 1), True, lo=1, key=matters)]


def _noise(a: dict[str, Computed], b: dict[str, Computed], outputs: list[Suspect]) -> float:
    """The gap up to which a value counts as right. It stays well below that of the outputs."""
    coarsest = max(float(value.result.limits.eps) for value in [*a.values(), *b.values()])
    rounding = _NOISE_OF_FLOAT16 if coarsest > np.finfo(np.float32).eps else _NOISE_OF_FLOAT32
    smallest = min(gap(each.counterpart.result, each.value.result) for each in outputs)
    return min(rounding, smallest / 10 or math.inf)


def _suspects(b: dict[str, Computed], outputs: list[Suspect], pairing: Pairing) -> list[Suspect]:
    """In the order in which they take effect."""
    counterparts, hints = dict(outputs), dict[Computed, Computed]()
    places = {value: place for place, value in enumerate(b.values())}
    times = {value: places[value] for value in counterparts}
    for value in filter(times.__contains__, reversed(b.values())):
        if other := counterparts.get(value) or pairing.counterpart(value, hints.get(value)):
            counterparts[value] = other
            hints |= _operands_paired(value, other)
        for operand in value.operands:
            if operand not in pairing.matched or operand in counterparts:
                # What is computed from weights alone takes effect where it is first used.
                times[operand] = places[operand] if operand.is_fed else times[value]
    ordered = sorted(counterparts, key=lambda value: (times[value], places[value]))
    return [Suspect(value, counterparts[value]) for value in ordered]


def _operands_paired(value: Computed, other: Computed) -> dict[Computed, Computed]:
    """A node that was put in has no counterpart of its own. Its user tells what it stands for."""
    if value.op_type == "Cast" != other.op_type:
        return dict.fromkeys(value.operands, other)
    # The node may have swallowed some that followed it, as a Conv does a BatchNormalization.
    for _ in range(_MOST_FUSED):
        if not value.is_kin_of(other) and len(other.fed_operands) == 1:
            (other,) = other.fed_operands
    if not value.is_kin_of(other):
        return {}
    pairs = zip(value.fed_operands, other.fed_operands, strict=False)
    return {ours: theirs for ours, theirs in pairs if ours.result.form == theirs.result.form}


def _as_feed(suspect: Suspect) -> Any:
    """The counterpart's result, as near as the suspect's dtype can hold it."""
    own, wanted = suspect.value.result, suspect.counterpart.result
    if not isinstance(own.given, np.ndarray) or own.given.dtype == wanted.given.dtype:
        return wanted.given
    if own.is_text or wanted.is_text:
        return own.given
    most = float(own.limits.max)
    with np.errstate(all="ignore"):
        return np.clip(wanted.numbers, -most, most).astype(own.given.dtype).reshape(own.given.shape)
