"""Cutting a vector of strings into a padded matrix, and joining it again.

onnxruntime's string operators fail or lose an axis when there is no row or no token. So each
helper here adds a row or a column, and drops it afterwards.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy

import spoxlite.opset.ai.onnx.v20 as op
from spoxlite import Tensor, Var, custom_op
from spoxlite.text._regex import up_to

np: Any = numpy
"""NumPy, whose type stubs do not know that it takes a Var."""

OnRows = Callable[[Var], Var]

_SHORT, _MEDIUM = 48, 1000


def _a_matrix(*operands: object, **attributes: object) -> Tensor:
    """As a rule, and not a type, so that it holds after an edit too."""
    return Tensor(str, (None, None))


_TOKENIZER = custom_op("Tokenizer", domain="com.microsoft", output_types=_a_matrix)


def row_by_row(function: OnRows, s: Var) -> Var:
    """A function of a vector, for a tensor of any rank."""
    return op.reshape(function(op.reshape(s, [-1])), op.shape(s), allowzero=1)


def patched(quick: OnRows, general: OnRows, rows: Var, is_easy: Var) -> Var:
    """`quick` for the easy rows, which also gets "" for each other one, and `general` for those."""
    result = quick(op.where(is_easy, rows, ""))

    def with_the_others() -> list[Var]:
        places = np.flatnonzero(~is_easy)
        return [op.scatter_elements(result, places, _in_groups(general, rows[places]))]

    return op.if_(is_easy.all(), then_branch=lambda: [result], else_branch=with_the_others)[0]


def padded_safely(function: OnRows, rows: Var) -> Var:
    """A function that pads each row to the longest, with the long rows kept apart."""
    return patched(function, function, rows, op.regex_full_match(rows, pattern=up_to(_SHORT)))


def _in_groups(function: OnRows, rows: Var) -> Var:
    """Short rows together, medium ones together, and each long one alone."""
    is_short, is_not_long = (op.regex_full_match(rows, pattern=up_to(n)) for n in (_SHORT, _MEDIUM))
    size = 2 - is_short.astype(np.int64) - is_not_long
    counts = op.concat([[(size == 0).sum(), (size == 1).sum()], size[size == 2] - 1], axis=0)
    order = size.argsort()
    groups = op.split_to_sequence(rows[order], counts[counts > 0])
    (results,) = op.sequence_map(groups, body=lambda group: [function(group)])
    return op.concat_from_sequence(results, axis=0)[order.argsort()]


def _with_row(rows: Var) -> Var:
    return op.concat([rows, ["."]], axis=0)


def _with_blank_column(matrix: Var) -> Var:
    return op.concat([matrix, op.expand("", [op.shape(matrix)[0], 1])], axis=1)


def _tokens(rows: Var, **how: object) -> Var:
    """A row of tokens for each string, which ends in at least one ""."""
    found = _TOKENIZER(_with_row(rows), mark=0, mincharnum=1, pad_value="", **how)
    return _with_blank_column(found)[:-1]


def characters(rows: Var) -> Var:
    """The code points."""
    return _tokens(rows, separators=[""])


def count_characters(rows: Var) -> Var:
    """The number of code points."""
    return (characters(rows) != "").sum(axis=1)


def only_token(rows: Var, pattern: str) -> Var:
    """The longest match, or "", of a pattern in RE2's syntax that cannot match twice."""
    return _tokens(rows, tokenexp=pattern)[:, 0]


def without(rows: Var, pattern: str) -> Var:
    """What is left beside the match of a pattern that is tied to one end."""
    return _tokens(rows, separators=[pattern])[:, 0]


def head(rows: Var, count: int) -> Var:
    """The first `count` characters."""
    return only_token(rows, f"^{up_to(count)}")


def tail(rows: Var, count: int) -> Var:
    """The last `count` characters."""
    return only_token(rows, f"{up_to(count)}$")


def pieces(rows: Var, separator: str, most: int | None = None) -> tuple[Var, Var]:
    """`row.split(separator, most)`, and how long each such list is."""
    parts, count = op.string_split(_with_row(rows), delimiter=separator, maxsplit=most)
    # StringSplit finds no part in "", where Python finds one.
    return parts[:-1], np.maximum(count[:-1], 1)


def joined(matrix: Var) -> Var:
    """Each row's strings as one. Neighbours are joined in pairs, so that long rows stay cheap."""

    def halve(turn: Var, onward: Var, strings: Var) -> list[Var]:
        padded = _with_blank_column(strings)
        pairs = strings[:, ::2] + padded[:, 1::2]
        return [op.shape(pairs)[1] > 1, pairs]

    return op.loop(cond=op.shape(matrix)[1] > 1, v_initial=[matrix], body=halve)[0][:, 0]
