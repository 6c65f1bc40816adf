"""`nodes`, `substitute` and `rewrite`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from collections.abc import Sequence as Seq
from dataclasses import replace
from typing import Any, TypeAlias, TypeVar

from spoxlite._attributes.classes import Attr
from spoxlite._authoring.node import Node
from spoxlite._authoring.operands import checked_value
from spoxlite._authoring.sources import data_of
from spoxlite._authoring.var import Var, unwrap
from spoxlite._editing.cutting import Cut
from spoxlite._editing.liveness import LiveUsers
from spoxlite._editing.rewriting import rewritten
from spoxlite._editing.substituting import substituted
from spoxlite._graph.info import Info
from spoxlite._graph.labels import Labels
from spoxlite._graph.nodes import NodeRecord, Value, ValueId
from spoxlite._graph.walk import walk
from spoxlite._inference.mixed import MixedList
from spoxlite._making.context import emit
from spoxlite._models.graphs import AnyGraph, Graph, Readable
from spoxlite._models.inputs import inputs_after_edit
from spoxlite._models.model import Model, cut_of, model_of, parts_of
from spoxlite._ops.domains import ONNX
from spoxlite._ops.operators import ARGUMENT, INITIALIZER, PARAMETER
from spoxlite._payloads.fill_values import checked_missing, to_literal
from spoxlite._payloads.foreign import has_dtype
from spoxlite._tables.contents import Contents
from spoxlite._tables.table import Table, contents_of
from spoxlite._tables.uses import Survey, refreshed, refuse_remains
from spoxlite._types.algebra import compatible, dims_differ, shape_within
from spoxlite._types.dtypes import STRING
from spoxlite._types.kinds import Optional, Sequence, Tensor
from spoxlite._types.text import ErrorsOf, show
from spoxlite.errors import BadTypeError, BadValueError

_Graph = TypeVar("_Graph", bound=AnyGraph)


def nodes(graph: Readable) -> list[Node]:
    """The nodes of a graph, producers first: weights too, and those in subgraphs and functions."""
    found = walk(Graph.of(graph, "nodes").cut().outputs.values(), bodies=True)
    return [Node(node) for node in found if node.op is not ARGUMENT and node.op is not PARAMETER]


def substitute(graph: _Graph, replacements: Mapping[Any, object]) -> _Graph:
    """The graph with each old Var's users given the new Var or array, and typed again.

    A new Var may be computed from its old one. Otherwise it takes over the old one's name.
    An array becomes a weight, and a Python list one of the old Var's dtype. With an old
    and a new Table, every lookup and `contains` reads the new one, and keeps its default.
    """
    whole = Graph.of(graph, "substitute", reads_files=False)
    with ErrorsOf("substitute"):
        pairs, tables = _checked_pairs(replacements), _checked_tables(replacements)
        cut = whole.cut(tuple(alias for old, _ in pairs for alias in old.aliases))
        expressions = refreshed(_survey(cut.outputs.values()), tables) if tables else {}
        results = substituted(cut, pairs, expressions)
        if tables:
            refuse_remains(_survey(results), tables)
    edited = in_given_form(whole, cut, results, pairs)
    return _able_to_join(edited) if tables and whole.model else edited  # type: ignore[no-any-return]


def _able_to_join(model: Model) -> Any:
    """Hashed strings need StringConcat, which the opset of last month's file may lack."""
    options, nodes = parts_of(model)[2], walk(cut_of(model).outputs.values(), bodies=True)
    needed = max((node.op.version for node in nodes if node.op.is_a("StringConcat")), default=0)
    kept = options.opset if options.keeps_opset and isinstance(options.opset, Mapping) else {}
    return model.replace(opset=needed) if kept.get(ONNX, needed) < needed else model


def _survey(results: Iterable[Value]) -> Survey:
    return Survey.of(walk(results, bodies=True))


def _checked_tables(replacements: Mapping[Any, object]) -> dict[Contents, Contents]:
    tables = {}
    for old, new in replacements.items():
        if isinstance(old, Table):
            if not isinstance(new, Table):
                raise BadTypeError(f"A Table is replaced by a Table, not by {show(new)}.")
            tables[contents_of(old)] = contents_of(new)
    return tables


def _checked_pairs(replacements: object) -> list[tuple[Value, Value]]:
    if not isinstance(replacements, Mapping):
        raise BadTypeError(f"Give a dict from old Vars to new ones, not {show(replacements)}.")
    pairs: dict[ValueId, tuple[Value, Value]] = {}
    for key, given in replacements.items():
        if isinstance(key, Table):
            continue
        if isinstance(key, str):
            raise BadTypeError(
                f"A key must be a Var. For {show(key)}, see the Model's .values or .tables."
            )
        old = checked_value(key, "Each key")
        if old.identity in pairs:
            raise BadValueError(f"Two keys are one value, from {old.node}.")
        pairs[old.identity] = old, _replacement(given, old)
    return [(old, new) for old, new in pairs.values() if new is not old]


def _replacement(given: object, old: Value) -> Value:
    """The nodes of a hashed table have its size in their constants."""
    new, data = _as_value(given, old), old.node.tensor
    length = (shape_within(new.type) or [None])[0]
    if data and data.is_mapped and data.dtype != STRING and dims_differ(length, data.shape[0]):
        raise BadValueError(
            f"{old.node} is part of a table, whose nodes fit only its size. Replace the whole "
            "table, with substitute(model, {model.tables[name]: new}), or each lookup's result."
        )
    return new


def _as_value(given: object, old: Value) -> Value:
    """Data becomes what the old value was, if that was a constant or had a default."""
    if isinstance(value := unwrap(given), Value):
        return value
    if isinstance(old.type, Optional) and not isinstance(value, MixedList):
        return emit("Optional", _as_value(given, old.with_info(Info(old.type.elem_type))))
    if isinstance(old.type, Sequence) and isinstance(given, list | tuple):
        element = old.with_info(Info(old.type.elem_type))
        if not given:
            return emit("SequenceEmpty", dtype=element.dtype)
        return emit("SequenceConstruct", *(_as_value(each, element) for each in given))
    if isinstance(value, MixedList):
        return emit.constant(value, old.dtype if isinstance(old.type, Tensor) else None)
    if isinstance(given, Attr) or has_dtype(given) or not isinstance(old.type, Tensor):
        data = data_of(given, None, hold=True)
    else:
        data = to_literal(given, "the new value", old.dtype)
    if old.node.op.is_a("Constant"):
        new = emit.constant(data)
    elif old.node.default is not None:
        typ = old.type if compatible(old.type, data.type) else data.type
        missing = old.node.missing
        if missing is not None and missing.dtype != data.dtype:
            missing = checked_missing(missing.array(), "the input's missing", data.dtype)
        new = emit.argument(typ, data, missing=missing)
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


class GraphRule(ABC):
    """A rule that looks at more of the graph than its node."""

    @abstractmethod
    def _for_graph(self, graph: Cut, users: LiveUsers) -> Callable[[Node], object]:
        """The plain rule, for one rewrite of this graph."""


AnyRule: TypeAlias = Callable[[Node], Any] | GraphRule


def rewrite(graph: _Graph, rule: AnyRule | Seq[AnyRule]) -> _Graph:
    """The graph with each node replaced as `rule` says, and typed again.

    `rule` sees each node once, producers first, with its inputs already rewritten. It returns
    None to keep the node, a Node in its place, or a Var or array for each output. It may also
    be a Pattern, or a list of rules, of which the first that changes a node has it.
    """
    whole = Graph.of(graph, "rewrite", reads_files=False)
    given = _checked_rules(rule)
    cut, users = whole.cut(), LiveUsers()
    rules = [
        each._for_graph(cut, users) if isinstance(each, GraphRule) else each  # noqa: SLF001
        for each in given
    ]

    def first_answer(node: NodeRecord) -> dict[int, Value]:
        handle = Node(node)
        return next(filter(None, (_new_outputs(node, each(handle)) for each in rules)), {})

    counts_users = any(isinstance(each, GraphRule) for each in given)
    results = rewritten(cut, first_answer, users=users if counts_users else None)
    return in_given_form(whole, cut, results, [])  # type: ignore[no-any-return]


def _checked_rules(given: Any) -> list[AnyRule]:
    rules = list(given) if isinstance(given, list | tuple) and not callable(given) else [given]
    for rule in rules:
        if not (callable(rule) or isinstance(rule, GraphRule)):
            raise BadTypeError(
                "rewrite: rule must be a function of a Node, a Pattern or a list of those, "
                f"not {show(rule)}."
            )
    return rules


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
        is_sequence = isinstance(each, list | tuple) and not isinstance(old.type, Tensor)
        if not (each is None or isinstance(each, Var) or has_dtype(each) or is_sequence):
            raise BadTypeError(f"rewrite: the rule gave {show(each)} for {node}, and no Var.")
        value = old if each is None else _replacement(each, old)
        if value.identity != old.identity or value.firm_name or value.info is not old.info:
            new[old.index] = value
    return new


def in_given_form(
    graph: Graph, cut: Cut, results: list[Value], pairs: Seq[tuple[Value, Value]]
) -> Any:
    """The edited graph, in the form that the old one was given in."""
    outputs = graph.arranged([Var(value) for value in cut.uncut(results)])
    if graph.model is None:
        return tuple(outputs) if isinstance(graph.given, tuple) else outputs
    inputs = inputs_after_edit(cut, results, pairs, set(outputs))
    kept = {
        name: var
        for name, var in graph.model.inputs.items()
        if inputs.get(name) is cut.inputs[name]
    }
    variables = {name: Var(value) for name, value in inputs.items()} | kept
    return model_of(variables, outputs, parts_of(graph.model)[2])
