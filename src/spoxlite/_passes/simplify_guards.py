"""The nodes that do nothing, and stay because onnxruntime 1.32 goes wrong without them.

NumPy's functions put them in on purpose, and a file does not tell them from any other.
"""

from __future__ import annotations

import numpy as np

from spoxlite._graph.calls import Call
from spoxlite._graph.nodes import NodeRecord, Value
from spoxlite._passes.simplify_site import RuleSite, is_plain
from spoxlite._types.dtypes import BOOL, DType
from spoxlite._types.kinds import Tensor


def exposes_a_fault(site: RuleSite, stand_in: Value) -> bool:
    """Whether the node's readers would compute something else if they read `stand_in`."""
    if not isinstance(stand_in.type, Tensor):
        return False
    # It computes float16 in float32, and only rounds for a node that has a float16 kernel.
    if site.op.is_a("Reshape") and stand_in.dtype == np.float16 and stand_in.node.inputs:
        return site.operand().identity == stand_in.identity
    if site.op.name in ("Cast", "Identity"):
        # Its optimizer looks through these.
        return False
    return any(_is_fused_wrongly(stand_in.node, reader) for reader in site.readers())


def _is_fused_wrongly(first: NodeRecord, second: NodeRecord) -> bool:
    match first.op.name, second.op.name:
        case "Cast", "Cast":
            source, middle = Call.of(first).type(0), first.value().dtype
            return middle != BOOL and not (
                isinstance(source, Tensor) and holds(middle, source.dtype)
            )
        case "Transpose", "MatMul":
            return Call.of(second).rank(1) in (1, None)
        case "Pow", "ReduceMean":
            return True
    return False


def holds(wide: DType, narrow: DType) -> bool:
    """Whether every number of one dtype is exactly one of another."""
    if not (is_plain(wide) and is_plain(narrow)):
        return False
    if narrow.kind in "iu" and wide.kind == "f":
        # NumPy calls int64 to float64 safe.
        return narrow.itemsize < wide.itemsize
    return bool(np.can_cast(narrow, wide))
