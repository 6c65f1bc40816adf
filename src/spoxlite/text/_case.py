"""Upper and lower case, from the tables of the Python that writes the graph."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import spoxlite.opset.ai.onnx.v20 as op
from spoxlite import Table, Var, lookup
from spoxlite.text._regex import any_of, assigned_characters
from spoxlite.text._tokens import OnRows, characters, joined, np, patched


def lower(rows: Var) -> Var:
    """`str.lower` of a vector."""

    def general(rows: Var) -> Var:
        return _mapped(_with_final_sigmas(characters(rows)), str.lower)

    return _ascii_or(general, rows, "LOWER")


def upper(rows: Var) -> Var:
    """`str.upper` of a vector."""
    return _ascii_or(lambda rows: _mapped(characters(rows), str.upper), rows, "UPPER")


def _ascii_or(general: OnRows, rows: Var, action: str) -> Var:
    def quick(rows: Var) -> Var:
        # Every host has the locale "C". The operator fails on no rows.
        padded = op.concat([rows, ["."]], axis=0)
        return op.string_normalizer(padded, case_change_action=action, locale="C")[:-1]

    return patched(quick, general, rows, op.regex_full_match(rows, pattern="[[:ascii:]]*"))


@cache
def _changes(change: Callable[[str], str]) -> Table[Var]:
    return Table({each: change(each) for each in assigned_characters() if change(each) != each})


def _mapped(letters: Var, change: Callable[[str], str]) -> Var:
    changed = lookup(letters, _changes(change), default="")
    return joined(op.where(changed == "", letters, changed))


@cache
def _around_a_sigma() -> tuple[str, str]:
    """The characters that count as letters beside a sigma, and those that are looked past."""
    after_a_letter = [each for each in assigned_characters() if f"A{each}Σ".lower()[-1] == "ς"]
    letters = {each for each in after_a_letter if f"{each}Σ".lower()[-1] == "ς"}
    return any_of(letters), any_of(set(after_a_letter) - letters)


def _with_final_sigmas(letters: Var) -> Var:
    """A capital sigma at the end of a word has a lower case of its own."""
    letter, looked_past = _around_a_sigma()
    flat = letters.ravel()
    places = np.flatnonzero(~op.regex_full_match(flat, pattern=looked_past))
    is_letter = op.regex_full_match(flat[places], pattern=letter)
    is_final = (flat[places] == "Σ") & np.roll(is_letter, 1) & ~np.roll(is_letter, -1)
    finals = places[is_final]
    return op.scatter_elements(flat, finals, op.expand("ς", op.shape(finals))).reshape(
        np.shape(letters)
    )
