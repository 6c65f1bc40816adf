"""`with_shapes`, in two copies of the graph.

The first gives each changing axis a name, and computes from Shape what constants held. The second
gives the inputs their new shapes, and turns what has become constant back into constants.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from collections.abc import Sequence as Seq
from dataclasses import replace
from typing import NamedTuple

from spoxlite._authoring.var import Var
from spoxlite._editing.claims import Claims
from spoxlite._editing.copier import Copier, Misfit
from spoxlite._graph.calls import Call
from spoxlite._graph.info import declared_info
from spoxlite._graph.nodes import NodeRecord, Value, ValueId
from spoxlite._inference.emitting import emitter_beside
from spoxlite._inference.onnx_rules import known_array
from spoxlite._models.binding import listed
from spoxlite._models.model import Model, cut_of, model_of, parts_of
from spoxlite._passes.resizing.following import Following
from spoxlite._passes.resizing.guesses import Guesses
from spoxlite._passes.resizing.moving_axes import Axes, Axis, Length, Root, dims_of
from spoxlite._passes.resizing.sites import Attempt
from spoxlite._types import sizes
from spoxlite._types.algebra import compatible
from spoxlite._types.collector import collector_paused
from spoxlite._types.kinds import Dim, Shape, Tensor, tensor
from spoxlite._types.text import ErrorsOf, show
from spoxlite.errors import (
    BadTypeError,
    BadValueError,
    InferenceError,
    MissingNameError,
    SpoxliteError,
)

_MOST_ATTEMPTS = 100


def with_shapes(model: Model, shapes: Mapping[str, Iterable[int | str | None]]) -> Model:
    """The model for inputs of other shapes, such as `{"x": ("batch", 3, 224, 224)}`.

    A length is a number, a name or None. Constants that hold an old length follow, and where
    one cannot, this raises and names it. Along an axis that was 1 long, each entry gets the
    results that the old model gives for it alone.
    """
    with ErrorsOf("with_shapes"), collector_paused():
        if not isinstance(model, Model):
            raise BadTypeError(f"Give a Model, not {show(model)}. `load` makes one of a file.")
        cut = cut_of(model)
        new = _checked_shapes(cut.inputs, shapes)
        roots = _roots(cut.inputs, new)
        graph = _Graph(cut.inputs, list(cut.outputs.values()))
        if roots:
            graph = _followed(graph, roots)
        if not (graph.are_tied or all(isinstance(root.new, int) for root in roots.values())):
            _try_longer(graph, new, roots)
        graph = _with_inputs(graph, new)
    inputs = {
        name: Var(graph.inputs[name]) if name in new else v for name, v in model.inputs.items()
    }
    outputs = dict(zip(model.outputs, map(Var, cut.uncut(graph.results)), strict=True))
    return model_of(inputs, outputs, parts_of(model)[2])


class _Graph(NamedTuple):
    inputs: Mapping[str, Value]
    results: Seq[Value]
    added: Collection[NodeRecord] = ()
    """The nodes that compute what constants held."""
    are_tied: bool = False
    """Whether the new lengths depend on each other, so that they cannot be chosen freely."""


def _checked_shapes(inputs: Mapping[str, Value], shapes: object) -> dict[str, Shape]:
    if not isinstance(shapes, Mapping):
        raise BadTypeError(f"Give a dict from input names to shapes, not {show(shapes)}.")
    checked = {}
    for name, shape in shapes.items():
        if name not in inputs:
            raise MissingNameError(f"There is no input {show(name)}, only {listed(list(inputs))}.")
        old, default = inputs[name].type, inputs[name].node.default
        with ErrorsOf(f"input {show(name)}"):
            if not isinstance(old, Tensor):
                raise BadTypeError(f"It is {old}, and only a tensor takes a shape.")
            new = Tensor(old.dtype, shape)
            if new.shape is None:
                raise BadTypeError("A shape is a tuple of lengths, not None.")
            if old.shape is not None and len(old.shape) != len(new.shape):
                raise BadValueError(f"It is {old}, and {new} has another rank.")
            if default is not None and not compatible(default.type, new):
                raise BadValueError(f"Its default is {default.type}, and not {new}.")
        checked[name] = new.shape
    return checked


def _roots(inputs: Mapping[str, Value], shapes: Mapping[str, Shape]) -> dict[tuple[str, int], Root]:
    """Each fixed axis that changes. Axes that change alike share a Root."""
    roots, known = {}, dict[object, Root]()
    for name, shape in shapes.items():
        seen = Counter[tuple[Dim, Dim]]()
        for at, (old, new) in enumerate(zip(dims_of(inputs[name]), shape, strict=False)):
            if isinstance(old, int) and old != new:
                # Two axes of one input stay apart: a height and a width may both become None.
                seen[old, new] += 1
                is_one = isinstance(new, str) and old != 1
                key = old, new, is_one or seen[old, new]
                roots[name, at] = known.setdefault(key, Root(f"axis {at} of {name!r}", old, new))
    return roots


def _arguments(graph: _Graph, shapes: Mapping[str, Shape]) -> tuple[dict[str, Value], Claims]:
    """The inputs with these shapes, and what that leaves of the declared ones."""
    inputs = dict(graph.inputs)
    for name, shape in shapes.items():
        info = declared_info(tensor(inputs[name].dtype, shape))
        inputs[name] = replace(inputs[name].node, outputs=(info,)).value()
    return inputs, Claims.for_call((graph.inputs[n].info, inputs[n].info) for n in inputs)


def _stand_ins(old: Mapping[str, Value], new: Mapping[str, Value]) -> dict[ValueId, Value]:
    return {old[name].identity: new[name] for name in old if new[name] is not old[name]}


# The first copy


class _Failure(NamedTuple):
    progress: int
    node: NodeRecord
    error: SpoxliteError


def _followed(graph: _Graph, roots: Mapping[tuple[str, int], Root]) -> _Graph:
    """The graph under the first guesses that work. Otherwise those that got furthest raise."""
    failures = []
    for by_node in (False, True):
        guesses = Guesses(by_node=by_node)
        for _ in range(_MOST_ATTEMPTS):
            outcome = _attempt(graph, roots, guesses)
            if isinstance(outcome, _Graph):
                _require_no_other_reading(graph, roots, guesses)
                return outcome
            failures.append(outcome)
            if not guesses.advance(outcome.node):
                break
        if len(failures) == 1:
            break
    raise max(failures, key=lambda failure: failure.progress).error


def _require_no_other_reading(
    graph: _Graph, roots: Mapping[tuple[str, int], Root], guesses: Guesses
) -> None:
    for guess in [each for each in guesses.made.values() if each.doubt]:
        taken = guess.taken
        for guess.taken in range(taken + 1, guess.count):
            if isinstance(_attempt(graph, roots, guesses), _Graph):
                raise InferenceError(f"{guess.doubt} Start from a model of another length.")
        guess.taken = taken


def _attempt(
    graph: _Graph, roots: Mapping[tuple[str, int], Root], guesses: Guesses
) -> _Graph | _Failure:
    axes, shapes = Axes(), dict[str, Shape]()
    for (name, at), root in roots.items():
        shape = shapes.get(name) or dims_of(graph.inputs[name])
        dim = axes.name(Axis.of(Length(root.old, frozenset([root]))))
        shapes[name] = (*shape[:at], dim, *shape[at + 1 :])
    inputs, claims = _arguments(graph, shapes)
    for value in inputs.values():
        for at, each in enumerate(dims_of(value) if isinstance(value.type, Tensor) else ()):
            if isinstance(each, str):
                axes.sources.setdefault(each, (value, at))
    attempt = Attempt(axes, guesses)
    copier = Following(attempt, _stand_ins(graph.inputs, inputs), claims)
    try:
        results = copier.copy(graph.results)
    except SpoxliteError as error:
        if error not in copier.culprits:
            raise
        return _Failure(*copier.culprits[error], error)
    for old, new in zip(graph.results, results, strict=True):
        for axis in axes.of(new).values():
            if any(length.is_rows and outer != 1 for length, outer in axis.marks):
                problem = (
                    f"The node {old.node} gives an output that interleaves the rows of {axis}."
                )
                return _Failure(2**62, old.node, InferenceError(problem))
    return _Graph(inputs, results, set(attempt.added), axes.are_tied)


# The second copy


def _with_inputs(graph: _Graph, shapes: Mapping[str, Shape]) -> _Graph:
    inputs, claims = _arguments(graph, shapes)
    names = {dim for shape in shapes.values() for dim in shape if isinstance(dim, str)}
    copier = _Fixing(_stand_ins(graph.inputs, inputs), claims, graph.added, names)
    return _Graph(inputs, copier.copy(graph.results))


def _try_longer(
    graph: _Graph,
    shapes: Mapping[str, Shape],
    roots: Mapping[tuple[str, int], Root],
) -> None:
    """Inference takes a name to fit anything, and sees more with a number in its place."""
    longer = {name: list(shape) for name, shape in shapes.items()}
    for (name, at), root in roots.items():
        if not isinstance(root.new, int):
            longer[name][at] = 2 * root.old or 1
    with ErrorsOf("at twice the old length"):
        _with_inputs(graph, {name: tuple(shape) for name, shape in longer.items()})


class _Fixing(Copier):
    """Folds the added nodes whose results are known under the new shapes."""

    def __init__(
        self,
        given: Mapping[ValueId, Value],
        claims: Claims,
        added: Collection[NodeRecord],
        names: set[str],
    ) -> None:
        super().__init__(given, claims)
        self._added = added
        self._names = names

    def remade(self, node: NodeRecord) -> NodeRecord | Seq[Value]:
        made = super().remade(node)
        if not isinstance(made, NodeRecord) or made is node:
            return made
        if made.op.is_a("Reshape") and made.region is None:
            self._require_room(made)
        array = known_array(made.outputs[0]) if node in self._added else None
        return made if array is None else emitter_beside(node).constant(array).node

    def _require_room(self, reshape: NodeRecord) -> None:
        """A file may declare a name for an axis that its constants fix."""
        call = Call.of(reshape)
        target, size = call.ints("shape"), sizes.product(map(sizes.of_dim, call.shape(0) or ()))
        names = sorted(sizes.names_in(size) & self._names)
        if names and target and min(target) > 0:
            problem = (
                f"The node {reshape} has the constant shape {list(target)}, which fixes "
                f"{names[0]!r}. Give the model the length that it was made for first."
            )
            raise Misfit(InferenceError(problem))
