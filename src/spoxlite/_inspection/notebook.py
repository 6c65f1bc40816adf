"""A Model in a notebook."""

from __future__ import annotations

import html
from collections.abc import Iterator, Mapping
from itertools import islice

from spoxlite import Model, Var
from spoxlite._inspection.costs import stats
from spoxlite._types.text import printable, shorten

_MOST_NAMES = 8
_MOST_ROWS = 10


def as_html(model: Model) -> str:
    """Its inputs, outputs and `stats`, in at most 35 lines."""
    lines = [*_listed("inputs", model.inputs), *_listed("outputs", model.outputs)]
    text = "\n".join([*map(printable, lines), "", stats(model).text(limit=_MOST_ROWS)])
    return f"<pre>{html.escape(text, quote=False)}</pre>"


def _listed(title: str, values: Mapping[str, Var]) -> Iterator[str]:
    yield title
    for name, var in islice(values.items(), _MOST_NAMES):
        yield f"  {shorten(name)}: {shorten(str(var.type or '?'))}"
    if len(values) > _MOST_NAMES:
        yield f"  ... and {len(values) - _MOST_NAMES:,} more"
