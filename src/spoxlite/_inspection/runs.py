"""Running two models on the same feeds, though their inputs may have other names."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any

from spoxlite import Model, Trace, Var, trace
from spoxlite._inspection.counterparts import Computed, computed_in
from spoxlite._inspection.results import Result
from spoxlite._types.text import ErrorsOf
from spoxlite.errors import BadValueError, RunError


class ModelRun:
    """A model on its feeds. Its inner values are computed only if they are asked for."""

    def __init__(self, title: str, model: Model, feeds: Any, settings: Mapping[str, Any]) -> None:
        """`settings` are the keywords of `run` and `trace`."""
        self.model, self._feeds, self._settings = model, feeds, settings
        with ErrorsOf(f"in {title}"):
            self.outputs = self._results(feeds)

    @cached_property
    def _trace(self) -> Trace:
        return trace(self.model, self._feeds, **self._settings)

    @cached_property
    def values(self) -> dict[str, Computed]:
        """Those of the main graph, unoptimized."""
        return computed_in(self.model, self._trace)

    def traced_output(self, name: str) -> Computed:
        """The one of `values` behind an output. A weight is added to them."""
        var = self.model.outputs[name]
        weight = Computed(var, name, self.outputs[name], [], is_fed=False)
        return self.values.setdefault(self._trace.name_of(var) or name, weight)

    def outputs_with(self, given: Mapping[Var, object]) -> dict[str, Result] | None:
        """The outputs if these Vars had these results, or None if the model then fails."""
        feeds = self._feeds
        if not isinstance(feeds, Mapping):
            feeds = {
                var: self._trace[var] for var in self.model.inputs.values() if var in self._trace
            }
        try:
            return self._results({**feeds, **given})
        except (RunError, BadValueError):
            return None

    def _results(self, feeds: Any) -> dict[str, Result]:
        outputs = self.model.run(feeds, **self._settings)
        return {name: Result(each) for name, each in outputs.items()}


def partners_of(a: Collection[str], b: Collection[str]) -> dict[str, str]:
    """For each name of `a`, the same of `b`. The others pair in order, if there are as many."""
    only_a, only_b = [name for name in a if name not in b], [name for name in b if name not in a]
    others = dict(zip(only_a, only_b, strict=True)) if len(only_a) == len(only_b) else {}
    return {name: others.get(name, name) for name in a if name in b or name in others}


def runs_of(a: Model, b: Model, feeds: Any, **settings: Any) -> tuple[ModelRun, ModelRun]:
    """A feed for an input of one model serves its partner in the other too."""
    partners = partners_of(a.inputs, b.inputs)
    if not isinstance(feeds, Mapping):
        if all(ours == theirs for ours, theirs in partners.items()):
            return ModelRun("a", a, feeds, settings), ModelRun("b", b, feeds, settings)
        feeds = a.feeds(feeds)
    from_b = {theirs: ours for ours, theirs in partners.items()}
    ours = ModelRun("a", a, _feeds_for(a, feeds, b, from_b), settings)
    return ours, ModelRun("b", b, _feeds_for(b, feeds, a, partners), settings)


def _feeds_for(
    model: Model, feeds: Mapping[Any, object], other: Model, own_names: dict[str, str]
) -> dict[Any, object]:
    """By Var. `own_names` has the model's name for an input of the other."""
    own, foreign = _input_names(model), _input_names(other)
    borrowed, direct = {}, {}
    for key, data in feeds.items():
        if key in own:
            direct[model.inputs[own[key]]] = data
        elif key not in foreign:
            # The graph is cut there, or `run` says what is wrong with it.
            direct[key] = data
        elif foreign[key] in own_names:
            borrowed[model.inputs[own_names[foreign[key]]]] = data
    return borrowed | direct


def _input_names(model: Model) -> dict[str | Var, str]:
    """A feed's key is an input's name or its Var."""
    return {key: name for name, var in model.inputs.items() for key in (name, var)}
