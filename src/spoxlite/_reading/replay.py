"""Making the typed nodes of a model's templates."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Mapping, MutableMapping
from collections.abc import Sequence as Seq
from dataclasses import replace
from typing import NamedTuple, TypeAlias

from spoxlite._attributes.classes import Attr
from spoxlite._attributes.face import renamed
from spoxlite._editing.claims import Claims
from spoxlite._graph.info import ABSENT, Info
from spoxlite._graph.labels import Labels
from spoxlite._graph.nodes import Attrs, Inputs, NodeRecord, SubgraphRecord, Value
from spoxlite._graph.origin import Origin
from spoxlite._inference.infer import can_infer, infer_or_guess
from spoxlite._making.context import emit, user_origin
from spoxlite._making.makers import MAKERS, make
from spoxlite._making.repairs import REPAIRS
from spoxlite._making.tracing import Tracer, region_in, trace_body
from spoxlite._ops.operators import Op
from spoxlite._ops.standard import StandardOp
from spoxlite._payloads.marks import TABLE_MARK
from spoxlite._reading.retired import RETIRED, batched_scan
from spoxlite._reading.templates import (
    FunctionKey,
    FunctionTemplate,
    GraphTemplate,
    ModelTemplate,
    NodeTemplate,
)
from spoxlite._reading.validation import refuse_node
from spoxlite._types.algebra import static_shape, without_lengths
from spoxlite._types.dtypes import BOOL, INT64
from spoxlite._types.kinds import Tensor, Type, tensor
from spoxlite.errors import BadTypeError, InferenceError, ModelFileError, SpoxliteError

_Values: TypeAlias = MutableMapping[str, Value | None]
"""The value for each of a model's names. A function's input that is left out has None."""
Marked: TypeAlias = dict[NodeRecord, _Values]
"""Each node that has a table's mark, and the values in its scope."""


def replay_model(
    template: ModelTemplate, inputs: Mapping[str, Value], marked: Marked
) -> list[Value]:
    """The model's outputs. Nodes that do not fit get vague types, as runtimes forgive many.

    `marked` is filled.
    """
    try:
        return _Replay(template.functions, Claims(), marked).graph(template.graph, dict(inputs))
    except (InferenceError, BadTypeError) as error:
        raise ModelFileError(f"The model is damaged. {error}") from None


def replay_function(
    function: FunctionTemplate, inputs: Inputs, attributes: Mapping[str, Attr]
) -> list[Value]:
    """The outputs of a function that calls no other."""
    return _Replay({}, Claims(), {}).function(function, inputs, attributes)


class _Replay(NamedTuple):
    """How the nodes of one graph or function are made."""

    functions: Mapping[FunctionKey, FunctionTemplate]
    claims: Claims
    marked: Marked
    is_in_loop: bool = False
    attributes: Mapping[str, Attr] = {}
    """Those of the function that is being expanded."""
    prefix: str = ""
    """What goes before the names in an expanded function."""
    renames: Mapping[str, str] = {}
    """For the outputs of an expanded function, the names of its call's."""

    def graph(
        self, graph: GraphTemplate, given: _Values, outer: _Values | None = None
    ) -> list[Value]:
        """The graph's outputs, for these inputs and the values of the enclosing graphs."""
        values: _Values = {**graph.constants, **given}
        if outer is not None:
            values = ChainMap(values, outer)
        origin = user_origin()
        for node in graph.nodes:
            inputs = tuple([values[name] if name else None for name in node.inputs])
            attrs = self._with_references(node) if node.references else node.attrs
            if type(node.op) is StandardOp and not node.graphs:
                made = self._operator(node, inputs, attrs, graph, origin)
            else:
                made = self._other(node, inputs, attrs, graph, values)
            for name, value in zip(node.outputs, made, strict=False):
                if name:
                    values[name] = value
            if node.labels.doc.startswith(TABLE_MARK) and made:
                # The names in a mark hold in the node's own graph or function.
                self.marked[made[0].node] = values
        outputs = list(filter(None, map(values.get, graph.outputs)))
        if len(outputs) < len(graph.outputs):
            raise ModelFileError(
                f"An output of the model, or of a part of it, is absent: {graph.outputs}."
            )
        return outputs

    def function(
        self, function: FunctionTemplate, inputs: Inputs, attributes: Mapping[str, Attr]
    ) -> list[Value]:
        body, defaults = function
        given: _Values = dict.fromkeys(body.inputs)
        given.update(zip(body.inputs, inputs, strict=False))
        return self._replace(attributes={**defaults, **attributes}).graph(body, given)

    def _with_references(self, node: NodeTemplate) -> Attrs:
        attrs = {attr.name: attr for attr in node.attrs}
        for name, parameter in node.references.items():
            if parameter in self.attributes:
                attrs[name] = renamed(self.attributes[parameter], name)
        return tuple(attrs.values())

    def _labels(self, node: NodeTemplate) -> Labels:
        labels = node.labels.under(self.prefix)
        if self.renames:
            pairs = zip(node.outputs, labels.outputs, strict=True)
            return labels._replace(outputs=tuple(self.renames.get(a) or b for a, b in pairs))
        return labels

    def _declared(self, info: Info, declared: Type | None) -> Info:
        """In a Loop, declared shapes often describe only the first step."""
        if declared is None or declared == info.type or (self.is_in_loop and info.type):
            return info
        return self.claims.declared(
            info, without_lengths(declared) if self.is_in_loop else declared
        )

    def _as_declared(
        self, outputs: tuple[Info, ...], node: NodeTemplate, graph: GraphTemplate
    ) -> tuple[Info, ...]:
        if graph.declared.keys().isdisjoint(node.outputs):
            return outputs
        stated = [*map(graph.declared.get, node.outputs), *[None] * len(outputs)]
        return tuple(map(self._declared, outputs, stated))

    def _with_declared(self, value: Value, declared: Type | None) -> Value:
        info = self._declared(value.info, declared)
        return value if info is value.info else value.with_info(info)

    def _operator(
        self, node: NodeTemplate, inputs: Inputs, attrs: Attrs, graph: GraphTemplate, origin: Origin
    ) -> Seq[Value]:
        op = node.op
        if (repair := REPAIRS.find(op)) is not None:
            inputs, attrs = repair(inputs, attrs)
        outputs = self._as_declared(
            infer_or_guess(op, inputs, attrs, node.output_count), node, graph
        )
        return NodeRecord(op, inputs, attrs, outputs, (), origin, self._labels(node)).values()

    def _other(
        self,
        node: NodeTemplate,
        inputs: Inputs,
        attrs: Attrs,
        graph: GraphTemplate,
        values: _Values,
    ) -> Seq[Value]:
        op = node.op
        function = None if isinstance(op, StandardOp) else self.functions.get(node.function_key)
        if function is not None:
            results = self._call(function, node, inputs, attrs)
            return list(map(self._with_declared, results, map(graph.declared.get, node.outputs)))
        if not isinstance(op, StandardOp) and (retired := RETIRED.find(op)) is not None:
            result = _in_todays_operators(retired, node, inputs, attrs)
            if any(value and value.node is result.node for value in inputs):
                return [result]
            made = result.node
        elif MAKERS.find(op) is not None:
            made = self._control_flow(node, inputs, attrs, values)
        elif can_infer(op) and not node.graphs:
            return self._operator(node, inputs, attrs, graph, user_origin())
        else:
            made = self._foreign(node, inputs, attrs, values)
        outputs = self._as_declared(made.outputs, node, graph)
        return replace(made, outputs=outputs, labels=self._labels(node)).values()

    def _call(
        self, function: FunctionTemplate, node: NodeTemplate, inputs: Inputs, attrs: Attrs
    ) -> list[Value]:
        inner = self._replace(
            prefix=f"{self.prefix}{node.labels.name or node.op.name}/",
            renames=dict(zip(function.body.outputs, self._labels(node).outputs, strict=False)),
        )
        return inner.function(function, inputs, {attr.name: attr for attr in attrs})

    def _tracer(self, owner: Op, name: str, graph: GraphTemplate, outer: _Values) -> Tracer:
        inner = self._replace(is_in_loop=self.is_in_loop or owner.is_a("Loop"), renames={})

        def body(*parameters: Value) -> list[Value]:
            pairs = zip(graph.parameters, parameters, strict=False)
            given: _Values = {n: inner._with_declared(v, graph.declared.get(n)) for n, v in pairs}
            return inner.graph(graph, given, outer)

        def trace(infos: Seq[Info]) -> SubgraphRecord:
            if owner.is_a("Loop"):
                infos = [*map(Info, _loop_controls(graph)), *infos[2:]]
            names = [self.prefix + each for each in graph.parameters]
            traced = trace_body(name, body, region_in(owner), infos, names)
            return traced._replace(title=graph.title, doc=graph.doc)

        return trace

    def _control_flow(
        self, node: NodeTemplate, inputs: Inputs, attrs: Attrs, values: _Values
    ) -> NodeRecord:
        op = node.op
        tracers = {name: self._tracer(op, name, each, values) for name, each in node.graphs.items()}
        if op.is_a("Scan") and op.version == 8:
            return batched_scan(inputs, {attr.name: attr for attr in attrs}, tracers["body"])
        if op.is_a("Loop"):
            count, condition, *carried = inputs + (None,) * (2 - len(inputs))
            shape = _loop_controls(node.graphs["body"])[1].shape
            if condition is not None and static_shape(condition.type) != shape:
                condition = emit("Reshape", condition, shape)
            inputs = (count, condition, *carried)
        return make(op, inputs, attrs, **tracers)

    def _foreign(
        self, node: NodeTemplate, inputs: Inputs, attrs: Attrs, values: _Values
    ) -> NodeRecord:
        """A node that only its runtime understands keeps all that the model says of it."""
        subgraphs = []
        for name, graph in node.graphs.items():
            infos = [self._declared(Info(None), graph.declared.get(n)) for n in graph.parameters]
            traced = self._tracer(node.op, name, graph, values)(infos)
            subgraphs.append(traced._replace(names=(*graph.parameters, *graph.outputs)))
        outputs = [Info(None) if name else ABSENT for name in node.outputs]
        return emit.node(node.op, inputs, attrs, outputs, tuple(subgraphs))


def _in_todays_operators(
    rule: Callable[..., Value], node: NodeTemplate, inputs: Inputs, attrs: Attrs
) -> Value:
    """A retired operator has no signature, so its rule is what checks the node."""
    try:
        return rule(*inputs, **{attr.name: attr.value for attr in attrs})
    except SpoxliteError:
        raise
    except (TypeError, ValueError):
        refuse_node(node, "has other inputs or attributes than that operator took")


def _loop_controls(body: GraphTemplate) -> list[Tensor]:
    """A Loop's body was written for a counter and a condition of the ranks that it declares."""
    declared = map(body.declared.get, body.inputs[:2])
    shapes = [(1,) if isinstance(typ, Tensor) and typ.shape else () for typ in declared]
    return list(map(tensor, (INT64, BOOL), shapes))
