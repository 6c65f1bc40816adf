"""The shape that Einsum gives. Each label broadcasts, as each axis of an ellipsis does."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence as Seq

from spoxlite._inference.broadcasting import broadcast, broadcast_dim
from spoxlite._inference.checks import require
from spoxlite._types.kinds import Dim, Shape

_ELLIPSIS = "..."


def einsum_shape(equation: str, shapes: Seq[Shape]) -> Shape:
    """The result's shape, for an equation that onnx has accepted."""
    left, arrow, result = "".join(equation.split()).partition("->")
    lengths: dict[str, Dim] = {}
    batch: Shape = ()
    for term, shape in zip(left.split(","), shapes, strict=False):
        front, dots, back = term.partition(_ELLIPSIS)
        unlabelled = len(shape) - len(front) - len(back)
        require(unlabelled == 0 or (dots and unlabelled > 0), f"{term!r} does not fit its operand")
        end_of_batch = len(front) + unlabelled
        batch = broadcast(batch, shape[len(front) : end_of_batch])
        for label, dim in zip(
            front + back, shape[: len(front)] + shape[end_of_batch:], strict=True
        ):
            lengths[label] = broadcast_dim(lengths.get(label, 1), dim)
    if not arrow:
        uses = Counter(left.replace(_ELLIPSIS, "").replace(",", ""))
        result = _ELLIPSIS + "".join(sorted(label for label in uses if uses[label] == 1))
    front, dots, back = result.partition(_ELLIPSIS)
    require(set(front + back) <= lengths.keys(), "the result has a label that no operand has")
    return (*map(lengths.get, front), *(batch if dots else ()), *map(lengths.get, back))
