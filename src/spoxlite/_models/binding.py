"""Matching the arguments of a call with a model's inputs."""

from __future__ import annotations

from collections.abc import Mapping
from collections.abc import Sequence as Seq

from spoxlite._authoring.var import unwrap
from spoxlite._graph.nodes import Value
from spoxlite._making.context import emit
from spoxlite._types.algebra import compatible
from spoxlite._types.kinds import Tensor, Type
from spoxlite._types.text import shorten, show
from spoxlite.errors import BadTypeError


def bind(
    inputs: Mapping[str, Value], args: Seq[object], kwargs: Mapping[str, object]
) -> dict[str, Value]:
    """The caller's value for each of the model's inputs that is given."""
    required = [name for name, v in inputs.items() if not (v.node.default or v.node.tensor)]
    takes = f"The model takes {listed(required)}"
    if len(args) > len(inputs):
        raise BadTypeError(f"{takes}, but got {len(args)} positional arguments.")
    wanted = [name for name in required if name not in kwargs]
    # Old models list their weights among their inputs, in any order.
    bound = dict(zip(wanted if len(args) == len(wanted) else inputs, args, strict=False))
    for name in kwargs:
        if name not in inputs:
            raise BadTypeError(f"{takes}, and has no input {show(name)}.")
        if name in bound:
            raise BadTypeError(f"{takes}, and got {show(name)} twice.")
    if missing := [name for name in wanted if name not in bound]:
        raise BadTypeError(f"{takes}, and is missing {listed(missing)}.")
    return {
        name: _checked(name, arg, inputs[name].type) for name, arg in (bound | dict(kwargs)).items()
    }


def _checked(name: str, arg: object, declared: Type | None) -> Value:
    """A literal becomes a constant."""
    value, what = unwrap(arg), f"The model's input {show(name)}"
    if not isinstance(value, Value):
        value = emit.constant(value, declared.dtype if isinstance(declared, Tensor) else None, what)
    if not compatible(value.type, declared):
        raise BadTypeError(f"{what} must be {declared}, not {value.type}.")
    return value


def listed(names: Seq[str]) -> str:
    """Some of a model's names, for a message."""
    return shorten(", ".join(map(show, names[:10])), 200) or "no inputs"
