"""`inline`: a model as a callable from Vars to Vars."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial

import onnx

from spoxlite._authoring.inlining.binding import Parameters, listed
from spoxlite._authoring.inlining.declared import Declarations
from spoxlite._authoring.inlining.loading import open_model
from spoxlite._authoring.inlining.reading import read_model
from spoxlite._authoring.inlining.replay import Replay
from spoxlite._authoring.inlining.templates import ModelTemplate
from spoxlite._authoring.sources import new_argument
from spoxlite._authoring.var import Var, VarLike
from spoxlite._graph.nodes import Value
from spoxlite.errors import BadTypeError, InferenceError, ModelFileError


def inline(model: onnx.ModelProto | str | os.PathLike[str]) -> InlinedModel:
    """A model as a callable that adds its nodes to your graph.

    Call it with Vars by position or by input name; it returns a dict of output Vars.
    The model is read now, once. External weights stay in their files until they are
    written. Nodes and values keep their names, under the `scope` of the call.
    """
    return InlinedModel(read_model(*open_model(model, "inline"), is_loaded=False))


class InlinedModel:
    """What `inline` returns."""

    def __init__(self, template: ModelTemplate) -> None:
        self._graph, self._functions = template.graph, template.functions
        self._required = self._graph.parameters

    def __repr__(self) -> str:
        return f"<inlined model: {listed(self._required)} -> {listed(self._graph.outputs)}>"

    def __call__(self, /, *args: VarLike, **kwargs: VarLike) -> dict[str, Var]:
        graph = self._graph
        parameters = Parameters("The inlined model", graph.inputs, self._required, graph.declared)
        given = parameters.bind(args, kwargs)
        try:
            results = self._replay(given, is_strict=True)
        except (InferenceError, BadTypeError):
            if self._infers_alone():
                raise
            results = _despite_faults(partial(self._replay, given))
        return dict(zip(self._graph.outputs, map(Var, results), strict=True))

    def _replay(self, given: dict[str, Value], *, is_strict: bool) -> list[Value]:
        graph = self._graph
        declarations = Declarations.for_call(graph.declared, given)
        inputs: dict[str, Value | None] = {
            name: declarations.applied_to(value, graph.declared.get(name))
            for name, value in given.items()
        }
        return Replay(self._functions, declarations, is_strict).graph(graph, inputs)

    def _infers_alone(self) -> bool:
        """Whether the model's nodes fit together for the inputs that it declares."""
        own_inputs = {name: new_argument(self._graph.declared.get(name)) for name in self._required}
        try:
            self._replay(own_inputs, is_strict=True)
        except (InferenceError, BadTypeError):
            return False
        return True


def replay_alone(template: ModelTemplate, inputs: dict[str, Value]) -> list[Value]:
    """A model's outputs for its own inputs, with all its nodes and the names of its dimensions."""

    def replay(*, is_strict: bool) -> list[Value]:
        declarations = Declarations(None, lengths_hold=True)
        whole = Replay(template.functions, declarations, is_strict, is_for_call=False)
        return whole.graph(template.graph, dict(inputs))

    return _despite_faults(replay)


def _despite_faults(replay: Callable[..., list[Value]]) -> list[Value]:
    """A fault is the model's own, and runtimes forgive many of those."""
    try:
        return replay(is_strict=False)
    except (InferenceError, BadTypeError) as error:
        raise ModelFileError(f"The model is damaged. {error}") from None
