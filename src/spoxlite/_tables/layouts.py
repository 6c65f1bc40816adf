"""Which layout a table's options ask for."""

from __future__ import annotations

from spoxlite._tables.encoder import ENCODER
from spoxlite._tables.hashed import EXACTLY_HASHED, HASHED
from spoxlite._tables.ordered import ordered
from spoxlite._tables.search import Layout, Spec
from spoxlite._types.text import show
from spoxlite.errors import BadValueError

# The sorted layout is mapped, as the hashed one is, but few runtimes have StringConcat.
_LAYOUTS = {"encoder": ENCODER, "hashed": HASHED, "sorted": HASHED._replace(may_cut=False)}


def layout_of(spec: Spec) -> Layout:
    """Reads the spec's `layout`, `exact`, `match` and `tolerance`."""
    if not isinstance(spec.layout, str) or spec.layout not in _LAYOUTS:
        raise BadValueError(
            f"layout must be 'encoder', 'hashed' or 'sorted', not {show(spec.layout)}."
        )
    layout = EXACTLY_HASHED if spec.layout == "hashed" and spec.exact else _LAYOUTS[spec.layout]
    return ordered(spec, layout) if spec.layout == "sorted" or spec.match != "equal" else layout
