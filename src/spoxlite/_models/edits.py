"""`nodes`, `substitute` and `rewrite`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from collections.abc import Sequence as Seq
from typing import Any, TypeVar

from spoxlite._attributes.classes import Attr
from spoxlite._authoring.editing.clock import Backdating, loops_of
from spoxlite._authoring.editing.editor import Edit, edited
from spoxlite._authoring.editing.order import Replacements
from spoxlite._authoring.making import emit
from spoxlite._authoring.operands import checked_value
from spoxlite._authoring.sources import data_of, new_argument
from spoxlite._authoring.tracing import INNERMOST_CALLBACK
from spoxlite._authoring.var import Node, Var, unwrap
from spoxlite._graph import nodes as records
from spoxlite._graph.labels import Labels
from spoxlite._graph.nodes import Value, ValueId, tick
from spoxlite._graph.walk import MadeBefore, operands, walk
from spoxlite._inference.mixed import MixedList
from spoxlite._models.graphs import Graph, GraphLike
from spoxlite._models.inputs import inputs_after_edit
from spoxlite._models.model import model_of, parts_of
from spoxlite._ops.operators import ARGUMENT, INITIALIZER, PARAMETER
from spoxlite._payloads.arrays import to_tensor
from spoxlite._payloads.foreign import has_dtype
from spoxlite._types.algebra import compatible
from spoxlite._types.kinds import Tensor
from spoxlite._types.text import ErrorsOf, show
from spoxlite.errors import BadTypeError, BadValueError

_Graph = TypeVar("_Graph", bound=GraphLike)


def nodes(graph: GraphLike) -> list[Node]:
    """The nodes of a graph, producers first: weights too, and those in subgraphs and functions."""
    return [Node(node) for node in _records(Graph.of(graph, "nodes")) if _is_shown(node)]


def _records(graph: Graph) -> list[records.Node]:
    cut = graph.cut
    found = (n for n in walk(cut.outputs.values(), bodies=True) if n not in cut.original_inputs)
    return list(dict.fromkeys(cut.original_nodes.get(node, node) for node in found))


def _is_shown(node: records.Node) -> bool:
    return node.op is not ARGUMENT and node.op is not PARAMETER


def substitute(graph: _Graph, replacements: Mapping[Var, object]) -> _Graph:
    """The graph with each old Var's users given the new Var or array, and typed again.

    A new Var may be computed from its old one. Otherwise it takes over the old one's name.
    An array becomes a weight, and a Python list one of the old Var's dtype.
    """
    whole = Graph.of(graph, "substitute")
    inputs = {} if whole.model is None else parts_of(whole.model)[0]
    with ErrorsOf("substitute"):
        existing = _records(whole)
        known = {*existing, *(value.node for value in inputs.values())}
        pairs = _checked_pairs(replacements, known)
        edit = _edit_of(existing)
        additions: set[records.Node] = set()
        backdating = Backdating(body.body_start for body in loops_of(existing))
        # Of two old values that one new node serves, the earlier decides its place.
        for old, new in sorted(pairs, key=lambda pair: pair[0].node.made_at):
            added = walk([new], known)
            additions.update(added)
            edit.drift.note(old.info, new.info)
            if not edit.is_now:
                backdating.apply(added, old.node)
        news = {old.identity: new for old, new in pairs}
        edit.replacements = Replacements(news, additions, set())
        edit.kept_firm = _firm_names(walk(news.values()))
        ends = {value.identity: value for value in inputs.values() if value.identity not in news}
        results = edited(whole.results, edit, ends)
    return _like(whole, inputs, results, pairs)  # type: ignore[no-any-return]


def _checked_pairs(replacements: object, known: set[records.Node]) -> list[tuple[Value, Value]]:
    if not isinstance(replacements, Mapping):
        raise BadTypeError(f"Give a dict from old Vars to new ones, not {show(replacements)}.")
    pairs: dict[ValueId, tuple[Value, Value]] = {}
    for key, given in replacements.items():
        if isinstance(key, str):
            raise BadTypeError(f"A key must be a Var. For {show(key)}, see the Model's .values.")
        old = checked_value(key, "Each key")
        if old.node not in known:
            raise BadValueError(f"The key from {old.node} is not in the graph.")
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
        new = new_argument(old.type if compatible(old.type, data.type) else data.type, data)
    else:
        doc = old.node.tensor.doc if old.node.tensor else ""
        new = emit.weight(data.with_doc(doc))
    labels = old.node.labels
    if labels is not None and not old.node.inputs:
        new.node.labels = labels if new.node.op is not INITIALIZER else _of_weight(labels)
        new.node.origin = new.node.origin.within(old.node.origin.prefix)
    return new


def _of_weight(labels: Labels) -> Labels:
    return Labels(outputs=labels.outputs, model=labels.model)


def _firm_names(nodes: Iterable[records.Node]) -> set[str]:
    return {value.name for node in nodes for value in operands(node) if value.is_firm}


def _edit_of(existing: Seq[records.Node]) -> Edit:
    """Inside a callback, what an edit makes belongs to that body, as the user's own nodes do."""
    if INNERMOST_CALLBACK.get() is None:
        return Edit()
    return Edit(is_now=True, copies_all=any(loops_of(existing)))


def rewrite(graph: _Graph, rule: Callable[[Node], Any]) -> _Graph:
    """The graph with each node replaced as `rule` says, and typed again.

    `rule` sees each node once, producers first, with its inputs already rewritten. It returns
    None to keep the node, or a Var or array for each output.
    """
    whole = Graph.of(graph, "rewrite")
    if not callable(rule):
        raise BadTypeError(f"rewrite: rule must be a function of a Node, not {show(rule)}.")
    cut = whole.cut
    existing = walk(cut.outputs.values(), bodies=True)
    edit = _edit_of(existing)
    backdating = Backdating(body.body_start for body in loops_of(existing))
    # A small constant may stand in the graph and in a function's body at once.
    decided: dict[records.Node, dict[int, Value]] = {}

    def apply_rule(node: records.Node) -> dict[int, Value]:
        if _is_shown(node) and node not in decided:
            start = tick()
            decided[node] = _new_outputs(node, rule(Node(node)))
            if not edit.is_now:
                backdating.apply(walk(decided[node].values(), MadeBefore(start)), node)
            for index, new in decided[node].items():
                edit.drift.note(node.outputs[index], new.info)
        return decided.get(node, {})

    edit.rule = apply_rule
    return _like(whole, cut.inputs, edited(list(cut.outputs.values()), edit), [])  # type: ignore[no-any-return]


def _new_outputs(node: records.Node, answer: object) -> dict[int, Value]:
    if answer is None:
        return {}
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
        if value.identity != old.identity or value.is_firm or value.info is not old.info:
            new[old.index] = value
    return new


def _like(
    graph: Graph, inputs: dict[str, Value], results: list[Value], pairs: Seq[tuple[Value, Value]]
) -> Any:
    """The edited graph, in the form that the old one was given in."""
    outputs = graph.arranged([Var(value) for value in results])
    if graph.model is None:
        return tuple(outputs) if isinstance(graph.given, tuple) else outputs
    inputs = inputs_after_edit(inputs, results, pairs, set(outputs))
    return model_of({n: Var(v) for n, v in inputs.items()}, outputs, parts_of(graph.model)[2])
