"""The metadata in which a file keeps the `missing` of its inputs. A runtime needs none of it.

It is a JSON object by input name. JSON has no infinite or complex number, so those are strings.
"""

from __future__ import annotations

import json
import math
from collections.abc import Mapping

from spoxlite._graph.nodes import Value
from spoxlite._making.context import warn_user
from spoxlite._payloads.fill_values import checked_missing
from spoxlite._payloads.tensors import TensorData
from spoxlite._types.dtypes import FLOATS
from spoxlite._types.kinds import Tensor, Type
from spoxlite._types.text import show

MISSING_KEY = "spoxlite.missing"


def describe_missing(inputs: Mapping[str, Value]) -> dict[str, str]:
    """The metadata for these inputs, which is none unless one has a `missing`."""
    values = {name: _as_json(data) for name, v in inputs.items() if (data := v.node.missing)}
    return {MISSING_KEY: json.dumps(values, separators=(",", ":"))} if values else {}


def _as_json(data: TensorData) -> object:
    value = data.array().item()
    is_odd = isinstance(value, complex) or (isinstance(value, float) and not math.isfinite(value))
    return str(value) if is_odd else value


def listed_missing(metadata: Mapping[str, str] | None) -> dict[str, object]:
    """What a model's metadata lists, unchecked."""
    try:
        listed = json.loads((metadata or {}).get(MISSING_KEY, "{}"))
    except (ValueError, RecursionError):
        listed = None
    if isinstance(listed, dict):
        return listed
    warn_user(f"The model's metadata {MISSING_KEY!r} cannot be read, so no input has a `missing`.")
    return {}


def read_missing(listed: object, name: str, typ: Type | None) -> TensorData | None:
    """One input's value. Another tool may have changed the input's type since it was listed."""
    if listed is None:
        return None
    try:
        if isinstance(typ, Tensor):
            if isinstance(listed, str) and (typ.dtype in FLOATS or typ.dtype.kind == "c"):
                listed = complex(listed) if typ.dtype.kind == "c" else float(listed)
            return checked_missing(listed, "missing", typ.dtype)
    except (TypeError, ValueError):
        pass
    warn_user(f"The input {show(name)} is {typ}, so it loses its missing={show(listed)}.")
    return None
