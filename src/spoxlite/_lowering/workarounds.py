"""Where lowering follows onnxruntime, since the specification is silent or differs.

Each entry gives the release of onnxruntime in which it was seen.
"""

from __future__ import annotations

from collections.abc import Callable
from collections.abc import Sequence as Seq

from spoxlite._graph.nodes import SubgraphRecord, Value
from spoxlite._inference.emitting import Emitter
from spoxlite._ops.domains import ML
from spoxlite._ops.rules import RuleTable
from spoxlite._types.dtypes import FLOAT32

# What is declared

HIDES_LENGTHS: RuleTable[bool] = RuleTable("its output is declared without lengths")
# 1.32 works in place where it can tell that input and output have one size, and its L2
# norm then reads each sign after it has squared the number.
HIDES_LENGTHS.add(True, "Normalizer", domain=ML)

NEEDS_RANKS: RuleTable[Callable[[SubgraphRecord], range]] = RuleTable(
    "results of its body whose ranks must be declared"
)


@NEEDS_RANKS.rule("Loop")
def _stacked_results(body: SubgraphRecord) -> range:
    """After no steps, 1.32 takes the shape of a stacked output from its declaration."""
    return range(len(body.parameters) - 1, len(body.results))


@NEEDS_RANKS.rule("Scan")
def _all_results(body: SubgraphRecord) -> range:
    """1.32 allocates a Scan's outputs from their declarations."""
    return range(len(body.results))


# Conversions


def dropout_mask_differs(keep: Seq[bool]) -> bool:
    """Outside training, 1.32 gives a mask of all false before version 12, and all true since."""
    return any(keep[1:])


def nearest_resize_10(emit: Emitter, x: Value, scales: Value) -> tuple[Value, Value, str]:
    """The data, scales and `nearest_mode` with which Resize-11 does what Resize-10 does.

    In version 10, 1.32 rounds down on an axis that grows, and up on one that shrinks.
    """
    entries = scales.info.constant
    if entries is not None and min(entries) >= 1:
        return x, scales, "floor"
    if entries is not None and max(entries) <= 1:
        return x, scales, "ceil"

    def resize(data: Value, factors: Value, rounding: str) -> Value:
        sampling = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": rounding}
        return emit("Resize", data, None, factors, **sampling)

    one, half = emit.constant(1, FLOAT32), emit.constant(0.5, FLOAT32)
    shrinks = emit("Less", scales, one)
    x = resize(x, emit("Min", scales, one), "ceil")
    # 1.32 skips a Resize that keeps the shape, as a scale of 1.1 may. Doubling the axes
    # that have shrunk prevents that, and halving them again is exact.
    x = resize(x, emit("Where", shrinks, 2, scales), "floor")
    return x, emit("Where", shrinks, half, one), "floor"
