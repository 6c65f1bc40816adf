"""`nodes`, `substitute` and `rewrite`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from collections.abc import Sequence as Seq
from dataclasses import replace
from typing import Any, TypeVar

from spoxlite._attributes.classes import Attr
from spoxlite._authoring.node import Node
from spoxlite._authoring.operands import checked_value
from spoxlite._authoring.sources import data_of
from spoxlite._authoring.var import Var, unwrap
from spoxlite._editing.rewriting import rewritten
from spoxlite._editing.substituting import substituted
from spoxlite._graph.labels import Labels
from spoxlite._graph.nodes import NodeRecord, Value, ValueId
from spoxlite._graph.walk import walk
from spoxlite._inference.mixed import MixedList
from spoxlite._making.context import emit
from spoxlite._models.graphs import AnyGraph, Graph, Readable
from spoxlite._models.inputs import inputs_after_edit
from spoxlite._models.model import model_of, parts_of
from spoxlite._ops.operators import ARGUMENT, INITIALIZER, PARAMETER
from spoxlite._payloads.arrays import to_tensor
from spoxlite._payloads.foreign import has_dtype
from spoxlite._types.algebra import compatible
from spoxlite._types.kinds import Tensor
from spoxlite._types.text import ErrorsOf, show
from spoxlite.errors import BadTypeError, BadValueError

_Graph = TypeVar("_Graph", bound=AnyGraph)


def nodes(graph: Readable) -> list[Node]:
    """The nodes of a graph, producers first: weights too, and those in subgraphs and functions."""
    found = walk(Graph.of(graph, "nodes").cut.outputs.values(), bodies=True)
    return [Node(node) for node in found if node.op is not ARGUMENT and node.op is not PARAMETER]


def substitute(graph: _Graph, replacements: Mapping[Var, object]) -> _Graph:
    """The graph with each old Var's users given the new Var or array, and typed again.

    A new Var may be computed from its old one. Otherwise it takes over the old one's name.
    An array becomes a weight, and a Python list one of the old Var's dtype.
    """
    whole = Graph.of(graph, "substitute", reads_files=False)
    with ErrorsOf("substitute"):
        pairs = _checked_pairs(replacements)
        results = substituted(whole.cut, pairs)
    return _like(whole, results, pairs)  # type: ignore[no-any-return]


def _checked_pairs(replacements: object) -> list[tuple[Value, Value]]:
    if not isinstance(replacements, Mapping):
        raise BadTypeError(f"Give a dict from old Vars to new ones, not {show(replacements)}.")
    pairs: dict[ValueId, tuple[Value, Value]] = {}
    for key, given in replacements.items():
        if isinstance(key, str):
            raise BadTypeError(f"A key must be a Var. For {show(key)}, see the Model's .values.")
        old = checked_value(key, "Each key")
        if old.identity in pairs:
            raise BadValueError(f"Two keys are one value, from {old.node}.")
        pairs[old.identity] = old, _as_value(given, old)
    return [(old, new) for old, new in pairs.values() if new is not old]


def _as_value(given: object, old: Value) -> Value:
    """Data becomes what the old value was, if that was a constant or had a default."""
    if isinstance(value := unwrap(given), Value):
        return value
    if isinstance(value, MixedList):
        return emit.constant(value, old.dtype if isinstance(old.type, Tensor) else None)
    if isinstance(given, Attr) or has_dtype(given) or not isinstance(old.type, Tensor):
        data = data_of(given, None, hold=True)
    else:
        data = to_tensor(given, "the new value", old.dtype)
    if old.node.op.is_a("Constant"):
        new = emit.constant(data)
    elif old.node.default is not None:
        new = emit.argument(old.type if compatible(old.type, data.type) else data.type, data)
    else:
        like = old.node.tensor
        new = emit.weight(data.described(like.doc, like.is_mapped) if like else data)
    labels = None if old.node.inputs else old.node.labels
    if labels is not None and new.node.op is INITIALIZER:
        labels = Labels(outputs=labels.outputs, model=labels.model)
    prefix = (old if labels else new).node.origin.prefix
    return replace(
        new.node, labels=labels, origin=new.node.origin.within(prefix, old.node.region)
    ).value()


def rewrite(graph: _Graph, rule: Callable[[Node], Any]) -> _Graph:
    """The graph with each node replaced as `rule` says, and typed again.

    `rule` sees each node once, producers first, with its inputs already rewritten. It returns
    None to keep the node, a Node in its place, or a Var or array for each output.
    """
    whole = Graph.of(graph, "rewrite", reads_files=False)
    if not callable(rule):
        raise BadTypeError(f"rewrite: rule must be a function of a Node, not {show(rule)}.")
    results = rewritten(whole.cut, lambda node: _new_outputs(node, rule(Node(node))))
    return _like(whole, results, [])  # type: ignore[no-any-return]


def _new_outputs(node: NodeRecord, answer: object) -> dict[int, Value]:
    if answer is None:
        return {}
    if isinstance(answer, Node):
        answer = answer.outputs
    given = list(answer) if isinstance(answer, list | tuple) else [answer]
    if len(given) != len(node.outputs):
        raise BadValueError(
            f"rewrite: the rule gave {len(given)} values for {node}, which has "
            f"{len(node.outputs)}. Give one for each output, or None to keep it."
        )
    new = {}
    for old, each in zip(node.values(), given, strict=True):
        if not (each is None or isinstance(each, Var) or has_dtype(each)):
            raise BadTypeError(f"rewrite: the rule gave {show(each)} for {node}, and no Var.")
        value = old if each is None else _as_value(each, old)
        if value.identity != old.identity or value.firm_name or value.info is not old.info:
            new[old.index] = value
    return new


def _like(graph: Graph, results: list[Value], pairs: Seq[tuple[Value, Value]]) -> Any:
    """The edited graph, in the form that the old one was given in."""
    results = graph.cut.uncut(results)
    outputs = graph.arranged([Var(value) for value in results])
    if graph.model is None:
        return tuple(outputs) if isinstance(graph.given, tuple) else outputs
    inputs, _, options = parts_of(graph.model)
    inputs = inputs_after_edit(inputs, results, pairs, set(outputs))
    return model_of({n: Var(v) for n, v in inputs.items()}, outputs, options)
