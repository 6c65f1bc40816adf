"""`inline`: a model as a callable from Vars to Vars."""

from __future__ import annotations

import os
from collections.abc import Sequence as Seq
from pathlib import Path

import onnx

from spoxlite._authoring.inlining.declared import Declarations
from spoxlite._authoring.inlining.loading import DataFolder, load_model
from spoxlite._authoring.inlining.reading import read_model
from spoxlite._authoring.inlining.replay import Replay
from spoxlite._authoring.inlining.templates import ModelTemplate
from spoxlite._authoring.making import emit
from spoxlite._authoring.var import Var, VarLike, unwrap
from spoxlite._graph.info import Info
from spoxlite._graph.nodes import Value
from spoxlite._ops.operators import ARGUMENT
from spoxlite._types.algebra import compatible
from spoxlite._types.kinds import Tensor
from spoxlite._types.text import shorten, show
from spoxlite.errors import BadTypeError, InferenceError, ModelFileError


def inline(model: onnx.ModelProto | str | os.PathLike[str]) -> InlinedModel:
    """A model as a callable that adds its nodes to your graph.

    Call it with Vars by position or by input name; it returns a dict of output Vars.
    The model is read now, once. External weights stay in their files until they are
    written.
    """
    if isinstance(model, onnx.ModelProto):
        return InlinedModel(read_model(model, DataFolder(None)))
    if not isinstance(model, str | os.PathLike):
        raise BadTypeError(f"inline takes an onnx.ModelProto or a path, not {show(model)}.")
    return InlinedModel(read_model(load_model(Path(model)), DataFolder(Path(model))))


class InlinedModel:
    """What `inline` returns."""

    def __init__(self, template: ModelTemplate) -> None:
        self._graph, self._functions = template
        self._required = self._graph.parameters

    def __repr__(self) -> str:
        return f"<inlined model: {_listed(self._required)} -> {_listed(self._graph.outputs)}>"

    def __call__(self, /, *args: VarLike, **kwargs: VarLike) -> dict[str, Var]:
        given = {name: self._checked(name, arg) for name, arg in self._bind(args, kwargs).items()}
        try:
            results = self._replay(given, is_strict=True)
        except (InferenceError, BadTypeError):
            if self._infers_alone():
                raise
            results = self._replay_despite_faults(given)
        return dict(zip(self._graph.outputs, map(Var, results), strict=True))

    def _bind(self, args: Seq[VarLike], kwargs: dict[str, VarLike]) -> dict[str, VarLike]:
        inputs = self._graph.inputs
        takes = f"The inlined model takes {_listed(self._required)}"
        if len(args) > len(inputs):
            raise BadTypeError(f"{takes}, but got {len(args)} positional arguments.")
        wanted = [name for name in self._required if name not in kwargs]
        # Old models list their weights among their inputs, in any order.
        positional = wanted if len(args) == len(wanted) else inputs
        bound = dict(zip(positional, args, strict=False))
        for name in kwargs:
            if name not in inputs:
                raise BadTypeError(f"{takes}, and has no input {show(name)}.")
            if name in bound:
                raise BadTypeError(f"{takes}, and got {show(name)} twice.")
        if missing := [name for name in wanted if name not in bound]:
            raise BadTypeError(f"{takes}, and is missing {_listed(missing)}.")
        return bound | kwargs

    def _checked(self, name: str, arg: VarLike) -> Value:
        declared, what = self._graph.declared.get(name), f"The inlined model's input {show(name)}"
        value = unwrap(arg)
        if not isinstance(value, Value):
            dtype = declared.dtype if isinstance(declared, Tensor) else None
            value = emit.constant(value, dtype, what)
        if not compatible(value.type, declared):
            raise BadTypeError(f"{what} must be {declared}, not {value.type}.")
        return value

    def _replay(self, given: dict[str, Value], *, is_strict: bool) -> list[Value]:
        graph = self._graph
        declarations = Declarations.for_call(graph.declared, given)
        inputs: dict[str, Value | None] = {
            name: declarations.applied_to(value, graph.declared.get(name))
            for name, value in given.items()
        }
        return Replay(self._functions, declarations, is_strict).graph(graph, inputs)

    def _replay_despite_faults(self, given: dict[str, Value]) -> list[Value]:
        """The fault is the model's own, and runtimes forgive many of those."""
        try:
            return self._replay(given, is_strict=False)
        except (InferenceError, BadTypeError) as error:
            raise ModelFileError(f"The model is damaged. {error}") from None

    def _infers_alone(self) -> bool:
        """Whether the model's nodes fit together for the inputs that it declares."""
        own_inputs = {}
        for name in self._required:
            info = Info(self._graph.declared.get(name))
            own_inputs[name] = emit.node(ARGUMENT, (), (), [info]).value()
        try:
            self._replay(own_inputs, is_strict=True)
        except (InferenceError, BadTypeError):
            return False
        return True


def _listed(names: Seq[str]) -> str:
    return shorten(", ".join(map(show, names[:10])), 200) or "no inputs"
