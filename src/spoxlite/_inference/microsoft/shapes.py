"""What the shape rules of com.microsoft share."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from collections.abc import Sequence as Seq
from typing import TypeAlias

from spoxlite._graph.calls import Call
from spoxlite._inference.checks import require
from spoxlite._inference.shape_rules import SHAPES
from spoxlite._ops.domains import MICROSOFT
from spoxlite._types import sizes
from spoxlite._types.kinds import Shape
from spoxlite._types.sizes import Size

Lengths: TypeAlias = Seq[Size] | None
"""A shape that arithmetic can be done on, or None if the rank is unknown."""
LengthsRule: TypeAlias = Callable[[Call], Seq[Lengths]]
"""Gives the lengths of each output. One that it leaves out has an unknown rank."""


def shapes(*names: str) -> Callable[[LengthsRule], LengthsRule]:
    """A decorator that gives these operators a rule."""

    def register(rule: LengthsRule) -> LengthsRule:
        def of_output(call: Call, index: int, by_onnx: Shape | None) -> Shape | None:
            found = rule(call)
            lengths = found[index] if index < len(found) else None
            return None if lengths is None else tuple(map(sizes.to_product_dim, lengths))

        SHAPES.add(of_output, *names, domain=MICROSOFT)
        return rule

    return register


def as_lengths(shape: Iterable[int | str | None] | None) -> list[Size] | None:
    """The dimensions as sizes."""
    return None if shape is None else list(map(sizes.of_dim, shape))


def lengths_of(call: Call, which: int | str) -> list[Size] | None:
    """The lengths of an input, if it is given and its rank is known."""
    return as_lengths(call.shape(which))


def of_rank(call: Call, which: int | str, rank: int) -> list[Size]:
    """The lengths of an input that must have this rank. Each is unknown if it is left out."""
    lengths = lengths_of(call, which)
    if lengths is None:
        return [None] * rank
    name = which if isinstance(which, str) else call.op.signature.inputs[which].name
    require(len(lengths) == rank, f"{name} must have rank {rank}")
    return lengths


def with_last(lengths: Lengths, last: Size) -> Lengths:
    """The same lengths, but for the last axis."""
    return [*lengths[:-1], last] if lengths else None
