"""Running all that can be run of a graph in which a node fails."""

from __future__ import annotations

from bisect import bisect_left
from typing import NamedTuple

from spoxlite._lowering.plan import Step
from spoxlite._models.feeds import Runnable
from spoxlite._runtime.sessions import SessionSettings, run_plan
from spoxlite.errors import RunError, SpoxliteError

# The search for each takes several sessions.
_MOST_FAILURES = 4


class Failure(NamedTuple):
    """The first step that fails, and the text of its RunError."""

    step: Step
    words: str


def salvaged(
    whole: Runnable, settings: SessionSettings
) -> tuple[dict[str, object], Failure | None]:
    """By name, what the steps of the main graph give, except for those that need one that fails."""
    steps, failures = whole.plan.graph.steps, list[Failure]()
    while (results := _attempt(whole.of_steps(steps), settings)) is None:
        place = _first_failing(whole, steps, settings)
        try:
            whole.of_steps(steps[: place + 1]).results(settings)
        except RunError as error:
            failures.append(Failure(steps[place], str(error)))
        else:
            failures.append(Failure(steps[place], "It fails on some runs, and not on others."))
        is_enough = len(failures) >= _MOST_FAILURES
        steps = steps[:place] if is_enough else _without(steps, steps[place])
    return results, next(iter(failures), None)


def _attempt(part: Runnable, settings: SessionSettings) -> dict[str, object] | None:
    names = [name for name, _ in part.plan.graph.outputs]
    try:
        results = run_plan(part.plan, part.data, settings) if names else []
    except SpoxliteError:
        raise
    except Exception:
        # onnxruntime's errors have no common base.
        return None
    return dict(zip(names, results, strict=True))


def _first_failing(whole: Runnable, steps: list[Step], settings: SessionSettings) -> int:
    """onnxruntime's own message does not always name the node."""

    def fails_up_to(place: int) -> bool:
        return _attempt(whole.of_steps(steps[: place + 1]), settings) is None

    return bisect_left(range(len(steps) - 1), True, key=fails_up_to)


def _without(steps: list[Step], failing: Step) -> list[Step]:
    """The steps that do not need the failing one."""
    lost, kept = set[str](), []
    for step in steps:
        inner = [each for graph in step.graphs.values() for each in graph.all_steps()]
        if step is failing or any(lost.intersection(each.inputs) for each in (step, *inner)):
            lost.update(filter(None, step.outputs))
        else:
            kept.append(step)
    return kept
