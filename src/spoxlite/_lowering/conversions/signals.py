"""Fourier transforms and windows."""

from __future__ import annotations

from spoxlite._lowering.conversions.draft import Draft, refuse_unless
from spoxlite._lowering.conversions.steps import down, up


@up(20, "DFT")
def _axis_to_input(draft: Draft) -> None:
    draft.set_input(2, draft.emit.constant(draft.pop_attr("axis")))


@down(20, "DFT")
def _axis_to_attr(draft: Draft) -> None:
    (axis,) = draft.pop_ints(2) or (-2,)
    # Version 17 takes a negative axis too, which is needed only if the rank is unknown.
    rank = draft.rank(0)
    draft.set_attr("axis", axis % rank if rank else axis)


# These are not the defaults of the attributes that version 29 added.
_OLD_HAMMING = {"alpha": 25 / 46, "beta": 21 / 46}


@up(29, "HammingWindow")
def _state_the_old_coefficients(draft: Draft) -> None:
    for name, coefficient in _OLD_HAMMING.items():
        draft.set_attr(name, coefficient)


@down(29, "HammingWindow")
def _only_the_old_coefficients(draft: Draft) -> None:
    for name, coefficient in _OLD_HAMMING.items():
        is_old = abs(draft.pop_attr(name) - coefficient) < 1e-6
        refuse_unless(is_old, "alpha must be 25/46 and beta 21/46")
