"""`with_shapes`, in two copies of the graph.

The first gives each changing axis a name, and computes from Shape what constants held. The second
gives the inputs their new shapes, and turns what has become constant back into constants.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from collections.abc import Sequence as Seq
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from spoxlite._authoring.var import Var
from spoxlite._editing.claims import Claims
from spoxlite._editing.copier import Copier, Misfit
from spoxlite._graph.calls import Call
from spoxlite._graph.info import declared_info
from spoxlite._graph.nodes import NodeRecord, Value, ValueId
from spoxlite._graph.walk import walk
from spoxlite._inference.emitting import emitter_beside
from spoxlite._inference.onnx_rules import known_array
from spoxlite._models.binding import listed
from spoxlite._models.model import Model, cut_of, model_of, parts_of
from spoxlite._passes.resizing.following import Following
from spoxlite._passes.resizing.guesses import Guesses
from spoxlite._passes.resizing.moving_axes import Axes, Root, dims_of
from spoxlite._passes.resizing.sites import Attempt, Site
from spoxlite._passes.resizing.stretching import is_even, stretched
from spoxlite._runtime.values import value_of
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
from spoxlite.settings import ValuePropBackend

_Roots: TypeAlias = Mapping[tuple[str, int], Root]
"""By an input's name and axis."""

# Each attempt copies the graph.
_MOST_ATTEMPTS = 50
# Guesses for each node apart are too many to try in a large graph.
_MOST_NODES = 10_000


def with_shapes(model: Model, shapes: Mapping[Any, Iterable[int | str | None]]) -> Model:
    """The model for inputs of other shapes, such as `{"x": ("batch", 3, 224, 224)}`.

    A key is an input's name or its Var, as in feeds. A length is a number, a name or None.
    Constants that hold an old length follow, and where one cannot, this raises and names it.
    Along an axis that was 1 long, each entry gets the results that the old model gives for it
    alone.
    """
    with ErrorsOf("with_shapes"), collector_paused():
        if not isinstance(model, Model):
            raise BadTypeError(f"Give a Model, not {show(model)}. `load` makes one of a file.")
        cut = cut_of(model)
        new = _checked_shapes(model, shapes)
        graph = _Graph(cut.inputs, list(cut.outputs.values()))
        if _roots(graph, new, 0):
            graph = _made_dynamic(_with_open_axes_set(graph, new), new)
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


def _checked_shapes(model: Model, shapes: object) -> dict[str, Shape]:
    if not isinstance(shapes, Mapping):
        raise BadTypeError(f"Give a dict from input names to shapes, not {show(shapes)}.")
    inputs, checked = cut_of(model).inputs, {}
    names = {var: name for name, var in model.inputs.items()}
    for key, shape in shapes.items():
        name = names.get(key, key)
        if name not in inputs:
            shown = repr(key) if isinstance(key, Var) else show(key)
            raise MissingNameError(f"There is no input {shown}, only {listed(list(inputs))}.")
        if name in checked:
            raise BadValueError(f"The input {show(name)} is given by its name and by its Var.")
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


def _roots(graph: _Graph, shapes: Mapping[str, Shape], shared: int) -> _Roots:
    """Each fixed axis that changes. Those that get one name or number share a Root.

    Those that become None share one only at the first `shared` positions.
    """
    roots, known = {}, dict[object, Root]()
    for name, shape in shapes.items():
        ones = Counter[Dim]()
        for at, (old, new) in enumerate(zip(dims_of(graph.inputs[name]), shape, strict=False)):
            if not isinstance(old, int) or old == new:
                continue
            # Two axes of 1 in one input have their own rows, however long both become.
            ones[new] += old == 1
            which = (at, at < shared or name) if new is None else old == 1 and ones[new]
            root = Root(f"axis {at} of {name!r}", old, new)
            roots[name, at] = known.setdefault((old, new, which), root)
    return roots


def _with_open_axes_set(graph: _Graph, shapes: Mapping[str, Shape]) -> _Graph:
    """The axes that are not fixed get their new lengths first, so that more is known."""
    first = {}
    for name, shape in shapes.items():
        old = dims_of(graph.inputs[name]) or (None,) * len(shape)
        first[name] = tuple(
            was if isinstance(was, int) else f"<axis {at} of {name!r}>" if new is None else new
            for at, (was, new) in enumerate(zip(old, shape, strict=True))
        )
    return _with_inputs(graph, {n: s for n, s in first.items() if s != dims_of(graph.inputs[n])})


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


class _DeadEnd(NamedTuple):
    progress: int
    node: NodeRecord
    error: SpoxliteError


def _made_dynamic(graph: _Graph, shapes: Mapping[str, Shape]) -> _Graph:
    """Axes that become None are taken for one length only if the model needs that."""
    tries: list[_Roots] = []
    for shared in (0, 1, max(map(len, shapes.values()))):
        if (roots := _roots(graph, shapes, shared)) not in tries:
            tries.append(roots)
    for roots in tries[:-1]:
        with suppress(InferenceError):
            return _checked(_followed(graph, roots), shapes, roots)
    return _checked(_followed(graph, tries[-1]), shapes, tries[-1])


def _followed(graph: _Graph, roots: _Roots) -> _Graph:
    """The graph under the first guesses that work. Otherwise those that got furthest raise."""
    failures, size = [], len(walk(graph.results))
    for by_node in (False, True):
        guesses = Guesses(by_node=by_node)
        for _ in range(min(_MOST_ATTEMPTS, _MOST_NODES // size) if by_node else _MOST_ATTEMPTS):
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


def _require_no_other_reading(graph: _Graph, roots: _Roots, guesses: Guesses) -> None:
    for guess in [each for each in guesses.made.values() if each.doubt]:
        taken = guess.taken
        for other in range(taken + 1, guess.count):
            guess.taken = other
            if isinstance(_attempt(graph, roots, guesses), _Graph):
                raise InferenceError(f"{guess.doubt} Start from a model of another length.")
        guess.taken = taken


def _attempt(graph: _Graph, roots: _Roots, guesses: Guesses) -> _Graph | _DeadEnd:
    axes, shapes = Axes(), dict[str, Shape]()
    for (name, at), root in roots.items():
        shape = shapes.get(name) or dims_of(graph.inputs[name])
        dim = axes.name(root.axis)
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
        return _DeadEnd(*copier.culprits[error], error)
    for old, new in zip(graph.results, results, strict=True):
        if old.node in attempt.row_counts:
            problem = f"The node {old.node} gives an output that depends on the number of rows."
            return _DeadEnd(2**62, old.node, InferenceError(problem))
        for axis in axes.of(new).values():
            if any(length.is_rows and outer != 1 for length, outer in axis.marks):
                problem = (
                    f"The node {old.node} gives an output that interleaves the rows of {axis}."
                )
                return _DeadEnd(2**62, old.node, InferenceError(problem))
    results = [_filled(attempt, value, roots) for value in results]
    return _Graph(inputs, results, set(attempt.added), axes.are_tied)


def _filled(attempt: Attempt, output: Value, roots: _Roots) -> Value:
    """An output such as `zeros_like(x)`, which is one number in the old lengths of an input."""
    dims = dims_of(output)
    wanted = {at: root.axis for (_, at), root in roots.items() if dims[at : at + 1] == (root.old,)}
    array = value_of(output, ValuePropBackend.REFERENCE) if wanted else None
    if not isinstance(array, np.ndarray) or array.size < 2 or not is_even(array.ravel(), 0):
        return output
    return stretched(Site(attempt, output.node, (), ()), output, wanted, broadcasts=False)


# The second copy


def _with_inputs(graph: _Graph, shapes: Mapping[str, Shape]) -> _Graph:
    inputs, claims = _arguments(graph, shapes)
    names = {dim for shape in shapes.values() for dim in shape if isinstance(dim, str)}
    copier = _Fixing(_stand_ins(graph.inputs, inputs), claims, graph.added, names)
    return _Graph(inputs, copier.copy(graph.results))


def _checked(graph: _Graph, shapes: Mapping[str, Shape], roots: _Roots) -> _Graph:
    """Inference takes a name to fit anything, and sees more with a number in its place."""
    longer = {name: list(shape) for name, shape in shapes.items()}
    free = {place: root for place, root in roots.items() if not isinstance(root.new, int)}
    for (name, at), root in free.items():
        longer[name][at] = 2 * root.old or 1
    if free and not graph.are_tied:
        with ErrorsOf("at twice the old length"):
            _with_inputs(graph, {name: tuple(shape) for name, shape in longer.items()})
    return graph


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
