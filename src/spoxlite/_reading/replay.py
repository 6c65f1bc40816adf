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
from spoxlite._graph.nodes import Inputs, NodeRecord, SubgraphRecord, Value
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
from spoxlite._reading.validation import checked_node, refuse_node
from spoxlite._types.algebra import static_shape, without_lengths
from spoxlite._types.dtypes import BOOL, INT64
from spoxlite._types.kinds import Tensor, Type, tensor
from spoxlite.errors import BadTypeError, InferenceError, ModelFileError, SpoxliteError

_Values: TypeAlias = MutableMapping[str, Value | None]
"""The value for each of a model's names. A function's input that is left out has None."""
Marked: TypeAlias = dict[NodeRecord, _Values]
"""Each node that has a table's mark, and the values in its scope."""
_Closures: TypeAlias = "Mapping[str, _Closure]"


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


class _Closure(NamedTuple):
    """A subgraph and what it may read. A call can hand it to a function, which has other names."""

    graph: GraphTemplate
    values: _Values
    replay: _Replay


class _Replay(NamedTuple):
    """How the nodes of one graph or function are made."""

    functions: Mapping[FunctionKey, FunctionTemplate]
    claims: Claims
    marked: Marked
    is_in_loop: bool = False
    attributes: Mapping[str, Attr] = {}
    """Those of the function that is being expanded."""
    closures: Mapping[str, _Closure] = {}
    """Its attributes that are graphs."""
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
            closures = self._closures_of(node, values) if node.graphs or node.references else {}
            if node.references:
                node = self._bound(node, closures)
            inputs = tuple([values[name] if name else None for name in node.inputs])
            if type(node.op) is StandardOp and not node.graphs:
                made = self._operator(node, inputs, graph, origin)
            else:
                made = self._other(node, inputs, graph, closures)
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

    def _closures_of(self, node: NodeTemplate, values: _Values) -> _Closures:
        closures = {name: _Closure(graph, values, self) for name, graph in node.graphs.items()}
        for name, parameter in node.references.items():
            if parameter in self.closures:
                closures[name] = self.closures[parameter]
        return closures

    def _bound(self, node: NodeTemplate, closures: _Closures) -> NodeTemplate:
        """The node as it stands in this call of its function. Only now can its form be checked."""
        attrs = {attr.name: attr for attr in node.attrs}
        for name, parameter in node.references.items():
            if parameter in self.attributes:
                attrs[name] = renamed(self.attributes[parameter], name)
        graphs = {name: closure.graph for name, closure in closures.items()}
        node = node._replace(attrs=tuple(attrs.values()), graphs=graphs, references={})
        return checked_node(node, set()) if isinstance(node.op, StandardOp) else node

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
        self, node: NodeTemplate, inputs: Inputs, graph: GraphTemplate, origin: Origin
    ) -> Seq[Value]:
        op, attrs = node.op, node.attrs
        if (repair := REPAIRS.find(op)) is not None:
            inputs, attrs = repair(inputs, attrs)
        outputs = self._as_declared(
            infer_or_guess(op, inputs, attrs, node.output_count), node, graph
        )
        return NodeRecord(op, inputs, attrs, outputs, (), origin, self._labels(node)).values()

    def _other(
        self, node: NodeTemplate, inputs: Inputs, graph: GraphTemplate, closures: _Closures
    ) -> Seq[Value]:
        op = node.op
        function = None if isinstance(op, StandardOp) else self.functions.get(node.function_key)
        if function is not None:
            results = self._call(function, node, inputs, closures)
            return list(map(self._with_declared, results, map(graph.declared.get, node.outputs)))
        if not isinstance(op, StandardOp) and (retired := RETIRED.find(op)) is not None:
            result = _in_todays_operators(retired, node, inputs)
            if any(value and value.node is result.node for value in inputs):
                return [result]
            made = result.node
        elif MAKERS.find(op) is not None:
            made = self._control_flow(node, inputs, closures)
        elif can_infer(op) and not node.graphs:
            return self._operator(node, inputs, graph, user_origin())
        else:
            made = self._foreign(node, inputs, closures)
        outputs = self._as_declared(made.outputs, node, graph)
        return replace(made, outputs=outputs, labels=self._labels(node)).values()

    def _call(
        self, function: FunctionTemplate, node: NodeTemplate, inputs: Inputs, closures: _Closures
    ) -> list[Value]:
        inner = self._replace(
            closures=closures,
            prefix=f"{self.prefix}{node.labels.name or node.op.name}/",
            renames=dict(zip(function.body.outputs, self._labels(node).outputs, strict=False)),
        )
        return inner.function(function, inputs, {attr.name: attr for attr in node.attrs})

    def _tracer(self, owner: Op, name: str, closure: _Closure) -> Tracer:
        graph, outer, home = closure
        inner = home._replace(is_in_loop=self.is_in_loop or owner.is_a("Loop"), renames={})

        def body(*parameters: Value) -> list[Value]:
            pairs = zip(graph.parameters, parameters, strict=False)
            given: _Values = {n: inner._with_declared(v, graph.declared.get(n)) for n, v in pairs}
            return inner.graph(graph, given, outer)

        def trace(infos: Seq[Info]) -> SubgraphRecord:
            if owner.is_a("Loop"):
                infos = [*map(Info, _loop_controls(graph)), *infos[2:]]
            names = [home.prefix + each for each in graph.parameters]
            traced = trace_body(name, body, region_in(owner), infos, names)
            return traced._replace(title=graph.title, doc=graph.doc)

        return trace

    def _control_flow(self, node: NodeTemplate, inputs: Inputs, closures: _Closures) -> NodeRecord:
        op, attrs = node.op, node.attrs
        tracers = {name: self._tracer(op, name, each) for name, each in closures.items()}
        if op.is_a("Scan") and op.version == 8:
            return batched_scan(inputs, {attr.name: attr for attr in attrs}, tracers["body"])
        if op.is_a("Loop"):
            count, condition, *carried = inputs + (None,) * (2 - len(inputs))
            shape = _loop_controls(node.graphs["body"])[1].shape
            if condition is not None and static_shape(condition.type) != shape:
                condition = emit("Reshape", condition, shape)
            inputs = (count, condition, *carried)
        return make(op, inputs, attrs, **tracers)

    def _foreign(self, node: NodeTemplate, inputs: Inputs, closures: _Closures) -> NodeRecord:
        """A node that only its runtime understands keeps all that the model says of it."""
        subgraphs = []
        for name, graph in node.graphs.items():
            infos = [self._declared(Info(None), graph.declared.get(n)) for n in graph.parameters]
            traced = self._tracer(node.op, name, closures[name])(infos)
            subgraphs.append(traced._replace(names=(*graph.parameters, *graph.outputs)))
        outputs = [Info(None) if name else ABSENT for name in node.outputs]
        return emit.node(node.op, inputs, node.attrs, outputs, tuple(subgraphs))


def _in_todays_operators(rule: Callable[..., Value], node: NodeTemplate, inputs: Inputs) -> Value:
    """A retired operator has no signature, so its rule is what checks the node."""
    try:
        return rule(*inputs, **{attr.name: attr.value for attr in node.attrs})
    except SpoxliteError:
        raise
    except (TypeError, ValueError):
        refuse_node(node, "has other inputs or attributes than that operator took")


def _loop_controls(body: GraphTemplate) -> list[Tensor]:
    """A Loop's body was written for a counter and a condition of the ranks that it declares."""
    declared = map(body.declared.get, body.inputs[:2])
    shapes = [(1,) if isinstance(typ, Tensor) and typ.shape else () for typ in declared]
    return list(map(tensor, (INT64, BOOL), shapes))
