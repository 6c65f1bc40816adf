"""Making a model's nodes again, on a caller's values."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Mapping, MutableMapping
from functools import partial
from typing import NamedTuple, TypeAlias

from spoxlite._attributes.classes import Attr
from spoxlite._attributes.face import renamed
from spoxlite._authoring.context import user_origin
from spoxlite._authoring.control_flow import MAKERS, make_loop, make_scan
from spoxlite._authoring.inlining.declared import Declarations
from spoxlite._authoring.inlining.templates import (
    FunctionKey,
    FunctionTemplate,
    GraphTemplate,
    NodeTemplate,
)
from spoxlite._authoring.inlining.validation import refuse_node
from spoxlite._authoring.making import emit
from spoxlite._authoring.tracing import trace
from spoxlite._graph.info import ABSENT, Info
from spoxlite._graph.labels import Labels
from spoxlite._graph.nodes import Attrs, Body, Inputs, Node, Subgraph, Value, infos_of
from spoxlite._inference.emitting import Emitter
from spoxlite._inference.flow_rules import truth
from spoxlite._inference.infer import can_infer
from spoxlite._lowering.conversions.control_flow import batched_scan
from spoxlite._lowering.conversions.convert import convert
from spoxlite._lowering.conversions.steps import OPSET_IF_UNTYPED, REPAIRS, RETIRED
from spoxlite._ops.operators import Op
from spoxlite._ops.standard import StandardOp, plainest_op
from spoxlite._types.algebra import static_shape
from spoxlite._types.dtypes import BOOL, INT64
from spoxlite._types.kinds import Shape, Tensor, Type, tensor
from spoxlite.errors import ModelFileError, SpoxliteError

_Values: TypeAlias = MutableMapping[str, Value | None]
"""The value for each of a model's names. A function's input that is left out has None."""


class _Site(NamedTuple):
    """One node of the model, with what this replay hands it."""

    template: NodeTemplate
    inputs: Inputs
    attrs: Attrs
    graph: GraphTemplate
    values: _Values
    emit: Emitter

    def attrs_by_name(self) -> dict[str, Attr]:
        return {attr.name: attr for attr in self.attrs}


class Replay(NamedTuple):
    """How the nodes at hand are replayed."""

    functions: Mapping[FunctionKey, FunctionTemplate]
    declarations: Declarations
    is_strict: bool
    """Whether operands that do not fit are an error. In a subgraph they may never be reached."""
    attributes: Mapping[str, Attr] = {}
    """Those of the function that is being expanded."""
    is_for_call: bool = True
    """Whether nodes may be fitted to these operands: an If becomes the branch that is taken."""
    prefix: str = ""
    """What goes before the names in an expanded function."""
    renames: Mapping[str, str] = {}
    """For the outputs of a graph that stands in for a node, the names of that node's."""

    def graph(
        self, graph: GraphTemplate, given: _Values, outer: _Values | None = None
    ) -> list[Value]:
        """The graph's outputs, for these inputs and the values of the enclosing graphs."""
        values: _Values = {**graph.constants, **given}
        if outer is not None:
            values = ChainMap(values, outer)
        origin = user_origin()
        emitter = Emitter(lambda: origin, is_strict=self.is_strict)
        for node in graph.nodes:
            inputs = tuple([values[name] if name else None for name in node.inputs])
            attrs = self._with_references(node) if node.references else node.attrs
            site = _Site(node, inputs, attrs, graph, values, emitter)
            made = self._node(site)
            if isinstance(made, Node):
                self._finish(made, site)
                continue
            for name, result in zip(node.outputs, made, strict=False):
                if name:
                    values[name] = self.declarations.applied_to(result, graph.declared.get(name))
        outputs = [value for value in map(values.get, graph.outputs) if value is not None]
        if len(outputs) < len(graph.outputs):
            raise ModelFileError(
                f"An output of the model, or of a part of it, is absent: {graph.outputs}."
            )
        return outputs

    def _finish(self, node: Node, site: _Site) -> None:
        """Give a new node what the model says of it, and its outputs their names."""
        labels, declared = site.template.labels, site.graph.declared
        if self.prefix or self.renames:
            outputs = tuple(map(self._renamed, labels.outputs))
            labels = labels._replace(
                name=labels.name and self.prefix + labels.name, outputs=outputs
            )
        node.labels = labels
        if not declared.keys().isdisjoint(site.template.outputs):
            stated = [*map(declared.get, site.template.outputs), *[None] * len(node.outputs)]
            node.outputs = tuple(map(self.declarations.merged, node.outputs, stated))
        for index, name in enumerate(site.template.outputs[: len(node.outputs)]):
            if name:
                site.values[name] = Value(node, index, node.outputs[index])

    def _renamed(self, name: str) -> str:
        return name and (self.renames.get(name) or self.prefix + name)

    def _standing_in(self, graph: GraphTemplate, site: _Site) -> Replay:
        names = map(self._renamed, site.template.outputs)
        return self._replace(renames=dict(zip(graph.outputs, names, strict=False)))

    def _with_references(self, node: NodeTemplate) -> Attrs:
        attrs = {attr.name: attr for attr in node.attrs}
        for name, parameter in node.references.items():
            if parameter in self.attributes:
                attrs[name] = renamed(self.attributes[parameter], name)
        return tuple(attrs.values())

    def _node(self, site: _Site) -> Node | list[Value]:
        """The node that is made for one of the model's, or else the values that stand for it."""
        op = site.template.op
        if not isinstance(op, StandardOp):
            if (function := self.functions.get(site.template.function_key)) is not None:
                return self._function(function, site)
            if (rewrite := RETIRED.find(op)) is not None:
                return _own_node(_rewritten(rewrite, site), site)
        if MAKERS.find(op) is not None:
            return self._control_flow(site)
        if can_infer(op) and not site.template.graphs:
            return self._operator(site)
        return self._foreign(site)

    def _operator(self, site: _Site) -> Node | list[Value]:
        op, inputs, attrs = site.template.op, site.inputs, site.attrs
        if (repair := REPAIRS.find(op)) is not None:
            by_name = site.attrs_by_name()
            inputs = repair(emit, inputs, by_name)
            attrs = tuple(by_name.values())
        node = site.emit.inferred(op, inputs, attrs, site.template.output_count)
        if (
            node.outputs[0].type is None
            and self.is_for_call
            and (opset := OPSET_IF_UNTYPED.find(op))
        ):
            return list(filter(None, convert(node, [True], opset).results))
        return node

    def _function(self, function: FunctionTemplate, site: _Site) -> list[Value]:
        body, defaults = function
        given: _Values = dict.fromkeys(body.inputs)
        given.update(zip(body.inputs, site.inputs, strict=False))
        prefix = f"{self.prefix}{site.template.labels.name or site.template.op.name}/"
        inner = self._standing_in(body, site)._replace(
            attributes=defaults | site.attrs_by_name(), prefix=prefix
        )
        return inner.graph(body, given)

    def body(self, graph: GraphTemplate, outer: _Values, *, loops: bool = False) -> Body:
        """A subgraph as a callback."""
        declarations = self.declarations.in_loop() if loops else self.declarations
        inner = self._replace(is_strict=False, declarations=declarations)

        def body(*parameters: Value) -> list[Value]:
            given: _Values = {}
            for name, value in zip(graph.parameters, parameters, strict=False):
                value.node.labels = Labels(outputs=(self.prefix + name,))
                given[name] = declarations.applied_to(value, graph.declared.get(name))
            return inner.graph(graph, given, outer)

        return body

    def _control_flow(self, site: _Site) -> Node | list[Value]:
        node, op = site.template, site.template.op
        if node.references.keys() & {"body", "then_branch", "else_branch"}:
            raise ModelFileError(
                f"{op.name} takes its graph from a function's attribute, which is not supported."
            )
        if (
            op.is_a("If")
            and self.is_for_call
            and (taken := truth(infos_of(site.inputs)[0])) is not None
        ):
            # The other branch need not make sense for the caller's shapes.
            branch = node.graphs["then_branch" if taken else "else_branch"]
            return list(self._standing_in(branch, site).body(branch, site.values)())
        inner = self._replace(renames={})
        bodies = {
            name: inner.body(graph, site.values, loops=op.is_a("Loop"))
            for name, graph in node.graphs.items()
        }
        if op.is_a("Loop"):
            made = _loop(op, site.inputs, node.graphs["body"], bodies["body"])
        elif op.is_a("Scan") and op.version == 8:
            scan = partial(make_scan, plainest_op("Scan"))
            made = batched_scan(emit, scan, site.inputs, site.attrs_by_name(), bodies["body"])
        else:
            make = MAKERS.find(op)
            assert make is not None
            made = make(op, site.inputs, site.attrs, **bodies)
        made.subgraphs = tuple(_titled(each, node.graphs[each.name]) for each in made.subgraphs)
        return made

    def _foreign(self, site: _Site) -> Node:
        """A node that only its runtime understands keeps all that the model says of it."""
        node = site.template
        subgraphs = []
        for name, graph in node.graphs.items():
            infos = [self._as_declared(graph, parameter) for parameter in graph.parameters]
            traced = trace(name, self.body(graph, site.values), infos, repeats=True)
            labels = (*graph.parameters, *graph.outputs)
            subgraphs.append(_titled(traced, graph)._replace(labels=labels))
        outputs = [self._as_declared(site.graph, name) if name else ABSENT for name in node.outputs]
        return emit.node(node.op, site.inputs, site.attrs, outputs, tuple(subgraphs))

    def _as_declared(self, graph: GraphTemplate, name: str) -> Info:
        return self.declarations.merged(Info(None), graph.declared.get(name))


def _titled(subgraph: Subgraph, template: GraphTemplate) -> Subgraph:
    return subgraph._replace(title=template.title, doc=template.doc)


def _own_node(result: Value, site: _Site) -> Node | list[Value]:
    """A rule may give back an operand, whose node is not the site's to label."""
    is_operand = any(value and value.node is result.node for value in site.inputs)
    return [result] if is_operand else result.node


def _rewritten(rewrite: Callable[..., Value], site: _Site) -> Value:
    """A retired operator has no signature, so its rule is what checks the node."""
    keywords = {attr.name: attr.value for attr in site.attrs}
    try:
        return rewrite(emit, *site.inputs, **keywords)
    except SpoxliteError:
        raise
    except (TypeError, ValueError):
        refuse_node(site.template, "has other inputs or attributes than that operator took")


def _loop(op: Op, inputs: Inputs, template: GraphTemplate, body: Body) -> Node:
    """The body was written for a counter and a condition of the ranks that it declares."""
    counter_name, condition_name = template.inputs[:2]
    counter_type = tensor(INT64, _single_shape(template.declared.get(counter_name)))
    condition_type = tensor(BOOL, _single_shape(template.declared.get(condition_name)))
    count, condition, *carried = inputs + (None,) * (2 - len(inputs))
    if condition is not None and static_shape(condition.type) != condition_type.shape:
        condition = emit("Reshape", condition, condition_type.shape)
    return make_loop(op, (count, condition, *carried), (), body, (counter_type, condition_type))


def _single_shape(declared: Type | None) -> Shape:
    return (1,) if isinstance(declared, Tensor) and declared.shape else ()
