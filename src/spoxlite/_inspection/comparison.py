"""`compare`: whether two models give the same results, and where they part."""

from __future__ import annotations

import math
from collections.abc import Mapping
from collections.abc import Sequence as Seq
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING

from spoxlite import Var, as_model
from spoxlite._inspection.culprit import Suspect, culprit_among
from spoxlite._inspection.results import Tolerance, agree, difference, largest_error
from spoxlite._inspection.runs import ModelRun, partners_of, runs_of
from spoxlite._types.text import ErrorsOf, printable, shorten, show
from spoxlite.errors import BadTypeError, BadValueError

if TYPE_CHECKING:
    from onnxruntime import SessionOptions

    from spoxlite._models.feeds import Feeds
    from spoxlite._models.graphs import Readable

_MOST_OUTPUTS = 20
# A value that explains less of the outputs' error than this share is not its cause. A loose
# tolerance tells of float16 or quantization, whose noise a later fault may magnify.
_LEAST_SHARE, _LEAST_SHARE_IF_LOOSE, _LOOSE = 0.02, 0.15, 1e-3


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """What `compare` found. Its text has the outputs' errors, and then the culprit."""

    errors: Mapping[str, float]
    """The largest absolute error of each output. It is infinite for another shape, other text,
    a NaN on one side, and an output that only one model has."""
    differing: Mapping[str, str]
    """For each output that does not agree, a few words on how."""
    culprit: Var | None
    """The first Var of `b` whose difference lasts to an output, or None."""
    finding: str
    """A line that says where the results part, or that they agree."""

    @property
    def agree(self) -> bool:
        """Whether all outputs do."""
        return not self.differing

    def __bool__(self) -> bool:
        raise BadTypeError("A Comparison has no truth value. Ask for its .agree.")

    def __repr__(self) -> str:
        names = sorted(self.errors, key=lambda name: name not in self.differing)
        lines = [f"{show(name)}: {self._verdict(name)}" for name in names[:_MOST_OUTPUTS]]
        if len(names) > _MOST_OUTPUTS:
            lines.append(f"... and {len(names) - _MOST_OUTPUTS:,} more outputs")
        return "\n".join(map(printable, [*lines, self.finding]))

    def _verdict(self, name: str) -> str:
        return self.differing.get(name) or f"agrees, with errors up to {self.errors[name]:.3g}"


def compare(
    a: Readable,
    b: Readable,
    feeds: Feeds,
    *,
    rtol: float = 1e-4,
    atol: float = 1e-5,
    providers: Seq[str | tuple[str, Mapping[str, object]]] | None = None,
    session_options: SessionOptions | None = None,
) -> Comparison:
    """Run two graphs or files on the same feeds, and find where their results part.

    An entry of `b` agrees if it is within `atol + rtol * abs(a's)`. Integers get only `atol`,
    and NaN agrees with NaN. Inputs and outputs are paired by name, and the rest in order.
    The models may differ in names and structure, as they do after `simplify` or `retype`.
    `providers` and `session_options` are those of `run` and `trace`, for both models.
    """
    with ErrorsOf("compare"):
        tolerance = Tolerance(_checked(rtol, "rtol"), _checked(atol, "atol"))
        ours, theirs = runs_of(
            as_model(a), as_model(b), feeds, providers=providers, session_options=session_options
        )
    partners = partners_of(ours.outputs, theirs.outputs)
    errors, differing = {}, {}
    for name, other in partners.items():
        pair = ours.outputs[name], theirs.outputs[other]
        errors[name] = largest_error(*pair)
        if not agree(*pair, tolerance):
            differing[name] = difference(*pair, tolerance)
    apart = {name: partners[name] for name in differing}
    unpaired = {name: "only a has it" for name in ours.outputs if name not in partners}
    unpaired |= {name: "only b has it" for name in theirs.outputs if name not in partners.values()}
    errors, differing = errors | dict.fromkeys(unpaired, math.inf), differing | unpaired
    if apart:
        return Comparison(errors, differing, *_where_they_part(ours, theirs, apart, tolerance))
    if unpaired:
        return Comparison(errors, differing, None, "The models have other outputs.")
    is_empty = not any(result.entries.size for result in ours.outputs.values())
    return Comparison(
        errors, {}, None, "The outputs agree" + (", but are empty." if is_empty else ".")
    )


def _checked(tolerance: object, name: str) -> float:
    if not isinstance(tolerance, Real) or not 0 <= float(tolerance) < math.inf:
        raise BadValueError(f"{name} must be a number of at least 0, not {show(tolerance)}.")
    return float(tolerance)


def _where_they_part(
    a: ModelRun, b: ModelRun, apart: dict[str, str], tolerance: Tolerance
) -> tuple[Var, str]:
    """`apart` has a's name and b's for each output that differs."""
    outputs = [Suspect(b.traced_output(apart[name]), a.traced_output(name)) for name in apart]
    differing = [
        each for each in outputs if not agree(each.counterpart.result, each.value.result, tolerance)
    ]
    if not differing:
        name = next(iter(apart.values()))
        words = "differs only when onnxruntime optimizes the graphs, or it is random"
        return b.model.outputs[name], f"The output {show(name)} {words}."
    errors = {other: largest_error(a.outputs[n], b.outputs[other]) for n, other in apart.items()}

    share = _LEAST_SHARE_IF_LOOSE if max(tolerance) >= _LOOSE else _LEAST_SHARE

    def moves_outputs(mended: Mapping[Var, object]) -> bool:
        after = b.outputs_with(mended)
        return after is None or any(
            not agree(b.outputs[name], after[name], tolerance)
            and largest_error(b.outputs[name], after[name]) >= share * error
            for name, error in errors.items()
        )

    value, counterpart = culprit_among(a.values, b.values, differing, moves_outputs)
    words = difference(counterpart.result, value.result, tolerance)
    first = f"The first result that differs is {shorten(counterpart.name, 100)!r} in a"
    place = f"{value.op_type or 'the input'} {shorten(value.name, 100)!r}"
    return value.var, f"{first}, which is {place} in b: {words}"
