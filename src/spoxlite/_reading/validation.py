"""What makes a model damaged. It is all checked once, as the model is read.

Whatever onnxruntime runs is let through, even where the specification forbids it.
"""

from __future__ import annotations

import graphlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import NoReturn

from onnx import AttributeProto

from spoxlite._attributes.face import kind_of
from spoxlite._ops.domains import STANDARD_DOMAINS
from spoxlite._ops.operators import Op
from spoxlite._ops.rules import RuleTable
from spoxlite._ops.standard import StandardOp
from spoxlite._reading.retired import RETIRED
from spoxlite._reading.templates import FunctionKey, FunctionTemplate, GraphTemplate, NodeTemplate
from spoxlite._reading.workarounds import (
    OWN_STANDARD_OPERATORS,
    TAKES_ANY_ATTRIBUTE,
    plain_constant,
)
from spoxlite._types.text import shorten, show
from spoxlite.errors import ModelFileError

MOST_FUNCTION_DEPTH = 64
MOST_EXPANDED_NODES = 2_000_000

SUBGRAPH_ARITY: RuleTable[Callable[[NodeTemplate], tuple[int, int]]] = RuleTable(
    "how many inputs its subgraphs take, and how many outputs they give at least"
)
SUBGRAPH_ARITY.add(lambda node: (0, node.output_count), "If")
SUBGRAPH_ARITY.add(lambda node: (max(len(node.inputs), 2), 1 + node.output_count), "Loop")
SUBGRAPH_ARITY.add(lambda node: (len(node.inputs) - 1, node.output_count), "Scan", before=9)
SUBGRAPH_ARITY.add(lambda node: (len(node.inputs), node.output_count), "Scan", since=9)
SUBGRAPH_ARITY.add(lambda node: (len(node.inputs), node.output_count), "SequenceMap")


def refuse_node(node: NodeTemplate, problem: str) -> NoReturn:
    """Raise for a node, which is named by its first output."""
    made = f" that makes {show(node.outputs[0])}" if node.outputs else ""
    raise ModelFileError(f"The {shorten(node.op.name)} node{made} {problem}.")


def check_defined_once(names: Iterable[str]) -> None:
    """Each name of a graph stands for one value."""
    seen = set()
    for name in filter(None, names):
        if name in seen:
            raise ModelFileError(f"The model defines the value {show(name)} twice.")
        seen.add(name)


def looks_misspelt(op: Op) -> bool:
    """Whether the operator is in a standard domain, and neither onnx nor onnxruntime has it."""
    if op.domain not in STANDARD_DOMAINS or isinstance(op, StandardOp):
        return False
    return not (RETIRED.find(op) or OWN_STANDARD_OPERATORS.find(op))


def checked_node(node: NodeTemplate, sound_forms: set[Hashable]) -> NodeTemplate:
    """The node, if it has the inputs, outputs, attributes and subgraphs of its signature.

    Most nodes of a model are alike in all of that, so the forms that passed are noted.
    """
    if node.op.is_a("Constant"):
        node = plain_constant(node)
    if node.graphs or node.references or "" in node.inputs or "" in node.outputs:
        _check_form(node)
        formals = [node.op.signature.input_at(i) for i in range(len(node.inputs))]
        return node._replace(inputs=node.inputs[: len(formals) - formals.count(None)])
    form: tuple[Hashable, ...] = node.op, len(node.inputs), len(node.outputs)
    for attr in node.attrs:
        form += attr.name, type(attr)
    if form not in sound_forms:
        _check_form(node)
        sound_forms.add(form)
    return node


def _check_form(node: NodeTemplate) -> None:
    signature = node.op.signature
    if len(node.inputs) < signature.min_inputs and not node.op.is_a("Loop"):
        refuse_node(node, f"has {len(node.inputs)} inputs, and needs {signature.min_inputs}")
    for position, name in enumerate(node.inputs):
        formal = signature.input_at(position)
        if formal is None and name:
            refuse_node(node, f"has more than its {len(signature.inputs)} inputs")
        if formal is not None and not name and not formal.optional:
            refuse_node(node, f"lacks its input {formal.name}")
    if signature.output_at(node.output_count - 1) is None:
        refuse_node(node, f"cannot have {len(node.outputs)} outputs")
    if node.op.is_a("Constant") and not (node.attrs or node.references):
        refuse_node(node, "has no value")
    _check_attributes(node)
    _check_subgraphs(node)


def _check_attributes(node: NodeTemplate) -> None:
    signature = node.op.signature
    codes: dict[str, int] = {attr.name: kind_of(attr).code for attr in node.attrs}
    codes.update(dict.fromkeys(node.graphs, AttributeProto.GRAPH))
    for name, code in codes.items():
        if name not in signature.kinds and not TAKES_ANY_ATTRIBUTE.find(node.op):
            refuse_node(node, f"has the unknown attribute {show(name)}")
        if signature.kinds.get(name, code) != code:
            refuse_node(node, f"has an attribute {name} of the wrong type")
    graphs = [name for name, code in signature.kinds.items() if code == AttributeProto.GRAPH]
    for name in sorted([*signature.required, *graphs]):
        if name not in (node.graphs if name in graphs else codes) and name not in node.references:
            refuse_node(node, f"lacks its attribute {name}")


def _check_subgraphs(node: NodeTemplate) -> None:
    arity = SUBGRAPH_ARITY.find(node.op)
    if arity is None:
        return
    inputs, outputs = arity(node)
    for name, graph in node.graphs.items():
        if len(graph.parameters) != inputs or len(graph.outputs) < outputs:
            refuse_node(node, f"needs a {name} of {inputs} inputs and {outputs} outputs")


def _all_nodes(graph: GraphTemplate) -> Iterator[NodeTemplate]:
    """The graph's nodes and those of its subgraphs."""
    for node in graph.nodes:
        yield node
        for subgraph in node.graphs.values():
            yield from _all_nodes(subgraph)


def check_functions(
    graph: GraphTemplate, functions: Mapping[FunctionKey, FunctionTemplate]
) -> None:
    """Expanding the functions must end, and soon. That is worked out without expanding them."""
    if not functions:
        return
    callees = {key: _checked_calls(each.body, functions) for key, each in functions.items()}
    try:
        order = list(graphlib.TopologicalSorter(callees).static_order())
    except graphlib.CycleError as cycle:
        name = shorten(cycle.args[1][0].name)
        raise ModelFileError(f"The model's function {name} calls itself.") from None
    depths: dict[FunctionKey, int] = {}
    sizes: dict[FunctionKey, int] = {}
    for key in order:
        depths[key] = 1 + max(map(depths.__getitem__, callees[key]), default=0)
        if depths[key] > MOST_FUNCTION_DEPTH:
            raise ModelFileError(
                f"The model's functions nest more than {MOST_FUNCTION_DEPTH} deep."
            )
        sizes[key] = 1 + _expanded_size(functions[key].body, sizes)
    _checked_calls(graph, functions)
    if _expanded_size(graph, sizes) - len(graph.nodes) > MOST_EXPANDED_NODES:
        raise ModelFileError(
            f"The model's functions expand to more than {MOST_EXPANDED_NODES:,} nodes."
        )


def _expanded_size(graph: GraphTemplate, sizes: Mapping[FunctionKey, int]) -> int:
    """A bound, since each node of a function may use the graphs that its call hands in."""
    size = 0
    for node in graph.nodes:
        within = sum(_expanded_size(each, sizes) for each in node.graphs.values())
        size += sizes.get(node.function_key, 1) * (1 + within)
    return size


def _checked_calls(
    graph: GraphTemplate, functions: Mapping[FunctionKey, FunctionTemplate]
) -> list[FunctionKey]:
    calls = [node for node in _all_nodes(graph) if node.function_key in functions]
    for node in calls:
        body = functions[node.function_key].body
        if any(node.inputs[len(body.inputs) :]) or node.output_count > len(body.outputs):
            refuse_node(node, "has more inputs or outputs than its function")
    return [node.function_key for node in calls]
