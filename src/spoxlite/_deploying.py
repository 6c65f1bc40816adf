"""What the command `spoxlite simplify` does: all passes on one model, and a table of the effect."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from spoxlite._inspection.costs import stats
from spoxlite._inspection.layout import aligned
from spoxlite._models.model import Model
from spoxlite._output.progress import nodes_bar
from spoxlite._passes.resizing.with_shapes import with_shapes
from spoxlite._passes.retyping import retype
from spoxlite._passes.simplifying import simplified
from spoxlite._types.kinds import Dim
from spoxlite._types.text import show
from spoxlite.errors import BadValueError

_MOST_OPERATORS = 8


def parsed_shapes(texts: Iterable[str]) -> dict[str, list[Dim]]:
    """From arguments such as `x=batch,3,64,64`."""
    shapes: dict[str, list[Dim]] = {}
    for text in texts:
        name, _, dims = text.rpartition("=")
        words = [word.strip() for word in dims.split(",")] if dims else []
        is_clear = all(word.isdecimal() or word.isidentifier() or word == "?" for word in words)
        if not name or not is_clear:
            raise BadValueError(
                f"--shape takes an input's name and its lengths, as in x=batch,3,64,64. Each is a "
                f"number, a name or ?, which {show(text)} does not follow."
            )
        if name in shapes:
            raise BadValueError(f"--shape is given twice for {show(name)}.")
        shapes[name] = [_dim(word) for word in words]
    return shapes


def _dim(word: str) -> Dim:
    if word in ("?", "None"):
        return None
    return int(word) if word.isdecimal() else word


def for_production(model: Model, shapes: dict[str, list[Dim]], *, float16: bool) -> Model:
    """Shapes come first, since simplifying folds lengths, and halving last, since it rounds."""
    if shapes:
        model = with_shapes(model, shapes)
    with nodes_bar("simplify") as advance:
        model = simplified(model, advance)
    return retype(model, np.float32, np.float16) if float16 else model


def before_and_after(old: Model, new: Model) -> str:
    """The totals, the operators whose count changed most, and each input whose type did."""
    old_stats, new_stats = stats(old), stats(new)
    before, after = old_stats.operators, new_stats.operators
    changes = (before - after) + (after - before)
    counted = [
        ("weight bytes", old_stats.weight_bytes, new_stats.weight_bytes),
        ("nodes", before.total(), after.total()),
        *((f"  {op}", before[op], after[op]) for op, _ in changes.most_common(_MOST_OPERATORS)),
    ]
    rows = [("", "before", "after"), *((name, f"{a:,}", f"{b:,}") for name, a, b in counted)]
    for name, var in old.inputs.items():
        if var.type != new.inputs[name].type:
            rows.append((name, str(var.type), str(new.inputs[name].type)))
    return "\n".join(aligned(rows))
