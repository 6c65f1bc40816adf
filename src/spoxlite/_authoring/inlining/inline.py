"""`inline`: a model as a callable from Vars to Vars."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import onnx

from spoxlite import settings
from spoxlite._authoring.inlining.loading import DataFolder, load_model
from spoxlite._authoring.inlining.replay import Replay
from spoxlite._authoring.inlining.templates import ModelTemplate, read_model
from spoxlite._authoring.making import constant, make_node
from spoxlite._authoring.var import Var, VarLike
from spoxlite._graph.nodes import Info, Value
from spoxlite._graph.ops import ARGUMENT
from spoxlite._types.algebra import compatible, innermost
from spoxlite._types.kinds import Dim, Tensor
from spoxlite._types.text import shorten, show
from spoxlite.errors import BadTypeError, InferenceError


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
        self._required = [name for name in self._graph.inputs if name not in self._graph.constants]

    def __repr__(self) -> str:
        return f"<inlined model: {_listed(self._required)} -> {_listed(self._graph.outputs)}>"

    def __call__(self, /, *args: VarLike, **kwargs: VarLike) -> dict[str, Var]:
        given = {name: self._checked(name, arg) for name, arg in self._bind(args, kwargs).items()}
        try:
            results = self._replay(given, is_strict=True)
        except InferenceError:
            if self._infers_alone():
                raise
            # The fault is the model's own, and runtimes forgive many of those.
            results = self._replay(given, is_strict=False)
        return dict(zip(self._graph.outputs, map(Var, results), strict=True))

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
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

    def _checked(self, name: str, arg: Any) -> Value:
        declared, what = self._graph.declared.get(name), f"The inlined model's input {show(name)}"
        if isinstance(arg, Var):
            value = arg._value
        else:
            value = constant(arg, what, declared.dtype if isinstance(declared, Tensor) else None)
        if not compatible(value.type, declared):
            raise BadTypeError(f"{what} must be {declared}, not {value.type}.")
        return value

    def _replay(self, given: dict[str, Value], *, is_strict: bool) -> list[Value]:
        graph = self._graph
        replay = Replay(self._functions, self._dims(given), is_strict)
        names: dict[str, Value | None] = {}
        for name, value in given.items():
            # A caller's unknown length stays unknown: inlined, the model's own is not enforced.
            has_rank = value.type is not None and innermost(value.type).shape is not None
            names[name] = value if has_rank else replay.merged(value, graph.declared.get(name))
        with settings.type_warning_level(settings.TypeWarningLevel.NONE):
            return replay.graph(graph, names)

    def _dims(self, given: dict[str, Value]) -> dict[str, Dim]:
        """The caller's dimension for each name. A name that gets two means neither."""
        found: dict[str, set[Dim]] = {}
        for name, value in given.items():
            declared = self._graph.declared.get(name)
            shapes = [(typ and innermost(typ).shape) or () for typ in (declared, value.type)]
            for stated, dim in zip(*shapes, strict=False):
                if isinstance(stated, str) and dim is not None:
                    found.setdefault(stated, set()).add(dim)
        return {name: dims.pop() for name, dims in found.items() if len(dims) == 1}

    def _infers_alone(self) -> bool:
        declared = self._graph.declared
        own = {
            n: make_node(ARGUMENT, (), (), [Info(declared.get(n))]).value() for n in self._required
        }
        try:
            self._replay(own, is_strict=True)
        except InferenceError:
            return False
        return True


def _listed(names: Any) -> str:
    return shorten(", ".join(map(show, names[:10])), 200) or "no inputs"
