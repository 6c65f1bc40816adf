"""Rows of text as columns."""

from __future__ import annotations

from collections.abc import Iterable
from collections.abc import Sequence as Seq

from spoxlite._types.text import printable, shorten


def aligned(rows: Iterable[Seq[str]]) -> list[str]:
    """A line for each row, with the first cell to the left and the others to the right."""
    cells = [[printable(shorten(cell, 40)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join([title.ljust(widths[0]), *map(str.rjust, figures, widths[1:])])
        for title, *figures in cells
    ]
