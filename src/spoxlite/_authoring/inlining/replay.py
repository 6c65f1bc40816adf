"""Making a model's nodes again, on a caller's values."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, Mapping, MutableMapping
from collections.abc import Sequence as Seq
from typing import NamedTuple

from spoxlite._authoring.control_flow import MAKERS, Inputs, make_loop
from spoxlite._authoring.inlining.retired import EXPERIMENTAL, batched_scan
from spoxlite._authoring.inlining.templates import (
    FunctionKey,
    FunctionTemplate,
    GraphTemplate,
    NodeTemplate,
)
from spoxlite._authoring.making import call, infer_node, make_node
from spoxlite._authoring.tracing import Body, trace
from spoxlite._graph.calls import Call
from spoxlite._graph.nodes import ABSENT, Info, Node, Value, infos_of
from spoxlite._graph.ops import ONNX, StandardOp
from spoxlite._inference.flow_rules import truth
from spoxlite._inference.infer import guess
from spoxlite._lowering.convert import convert
from spoxlite._types.algebra import compatible, map_dims, narrow, static_shape
from spoxlite._types.dtypes import BOOL, INT64
from spoxlite._types.kinds import Dim, Tensor, Type, tensor
from spoxlite.attributes import Attr, AttrInt64s
from spoxlite.errors import InferenceError, ModelFileError

_Names = MutableMapping[str, Value | None]


class Replay(NamedTuple):
    """How the nodes at hand are replayed."""

    functions: Mapping[FunctionKey, FunctionTemplate]
    # The caller's dimension for each name in the model's declared types.
    dims: Mapping[str, Dim]
    # Whether operands that do not fit are an error. In a subgraph they may never be reached.
    is_strict: bool
    # In a Loop, declared shapes often describe only the first step.
    trusts_shapes: bool = True
    attributes: Mapping[str, Attr] = {}
    open_functions: tuple[FunctionKey, ...] = ()

    def graph(
        self, graph: GraphTemplate, given: _Names, outer: _Names | None = None
    ) -> list[Value]:
        local: _Names = {**graph.constants, **given}
        names = local if outer is None else ChainMap(local, outer)
        for node in graph.nodes:
            values = self._node(node, graph, names)
            for name, value in zip(node.outputs, values, strict=False):
                if name:
                    names[name] = self.merged(value, graph.declared.get(name))
        results = [names.get(name) for name in graph.outputs]
        if None in results:
            raise ModelFileError(
                f"An output of the model, or of a part of it, is absent: {graph.outputs}."
            )
        return [value for value in results if value is not None]

    def _declared(self, typ: Type | None) -> Type | None:
        # A name that no input binds may mean another length at each call.
        return typ and map_dims(typ, lambda d: self.dims.get(d) if isinstance(d, str) else d)

    def merged(self, value: Value, declared: Type | None) -> Value:
        """The value with what the model declares of it, unless inference knows better."""
        if declared is None or declared == value.type or (value.type and not self.trusts_shapes):
            return value
        declared = self._declared(declared)
        if not compatible(value.type, declared):
            return value
        typ = narrow(
            value.type, declared, lambda inferred, stated: stated if inferred is None else inferred
        )
        return Value(value.node, value.index, Info(typ, value.info.known))

    def _node(self, node: NodeTemplate, graph: GraphTemplate, names: _Names) -> Iterable[Value]:
        op, inputs = node.op, tuple([names[name] if name else None for name in node.inputs])
        attrs = node.attrs | {
            name: self.attributes[outer]._named(name)
            for name, outer in node.references.items()
            if outer in self.attributes
        }
        if not isinstance(op, StandardOp):
            if (key := (op.domain, op.name, node.overload)) in self.functions:
                return self._function(key, inputs, attrs, node)
            if op.domain == ONNX and op.name in EXPERIMENTAL:
                return [EXPERIMENTAL[op.name](*inputs, **{k: a.value for k, a in attrs.items()})]
            return _values(self._foreign(node, inputs, attrs, graph, names))
        if op.name in MAKERS:
            return self._control_flow(op, node, inputs, attrs, names)
        if op.name == "Range":
            # onnxruntime takes one-element vectors, but only while it does not know the shape.
            inputs = tuple(
                call("Reshape", v, ()) if v and static_shape(v.type) == (1,) else v for v in inputs
            )
        if op.name == "MeanVarianceNormalization":
            # onnx's checker cannot expand the older versions without this attribute.
            attrs.setdefault("axes", AttrInt64s(op.defaults["axes"], "axes"))
        count = max((i + 1 for i, name in enumerate(node.outputs) if name), default=1)
        try:
            made = infer_node(op, inputs, tuple(attrs.values()), count)
        except InferenceError:
            if self.is_strict:
                raise
            outputs = guess(Call(op, infos_of(inputs), attrs, count))
            made = make_node(op, inputs, attrs.values(), outputs)
        if op.name in ("Clip", "Pad") and op.version < 11 and made.outputs[0].type is None:
            # Its attributes become inputs of a dtype that only CastLike, of opset 15, can give.
            return convert(made, [True], 15).results
        return _values(made)

    def _function(
        self, key: FunctionKey, inputs: Inputs, attrs: dict[str, Attr], node: NodeTemplate
    ) -> list[Value]:
        if key in self.open_functions:
            raise ModelFileError(f"The model's function {key[1]} calls itself.")
        if node.graphs:
            raise ModelFileError(
                f"The model's function {key[1]} takes a graph, which is not supported."
            )
        body, defaults = self.functions[key]
        given: _Names = dict.fromkeys(body.inputs) | dict(zip(body.inputs, inputs, strict=False))
        inner = self._replace(
            attributes=defaults | attrs, open_functions=(*self.open_functions, key)
        )
        return inner.graph(body, given)

    def _body(self, graph: GraphTemplate, names: _Names, *, loops: bool = False) -> Body:
        inner = self._replace(is_strict=False, trusts_shapes=self.trusts_shapes and not loops)
        inputs = _parameters(graph)

        def body(*values: Value) -> list[Value]:
            given: _Names = {
                name: inner.merged(value, graph.declared.get(name))
                for name, value in zip(inputs, values, strict=False)
            }
            return inner.graph(graph, given, names)

        return body

    def _control_flow(
        self,
        op: StandardOp,
        node: NodeTemplate,
        inputs: Inputs,
        attrs: dict[str, Attr],
        names: _Names,
    ) -> Iterable[Value]:
        if node.references.keys() & {"body", "then_branch", "else_branch"}:
            raise ModelFileError(
                f"{op.name} takes its graph from a function's attribute, which is not supported."
            )
        bodies = {n: self._body(g, names, loops=op.name == "Loop") for n, g in node.graphs.items()}
        if op.name == "If" and (taken := truth(infos_of(inputs)[0])) is not None:
            # The other branch need not make sense for the caller's shapes.
            return bodies["then_branch" if taken else "else_branch"]()
        if op.name == "Scan" and op.version == 8:
            return _values(batched_scan(inputs, attrs, bodies["body"]))
        if op.name != "Loop":
            return _values(MAKERS[op.name](op, inputs, tuple(attrs.values()), **bodies))
        # The body was written for a counter and a condition of the ranks that it declares.
        body = node.graphs["body"]
        count, condition, *carried = inputs + (None,) * (2 - len(inputs))
        declared = [body.declared.get(name) for name in body.inputs[:2]]
        shapes = [(1,) if isinstance(t, Tensor) and t.shape else () for t in declared]
        if condition is not None and static_shape(condition.type) != shapes[1]:
            condition = call("Reshape", condition, shapes[1])
        fixed = [tensor(INT64, shapes[0]), tensor(BOOL, shapes[1])]
        return _values(make_loop(op, (count, condition, *carried), (), bodies["body"], fixed))

    def _foreign(
        self,
        node: NodeTemplate,
        inputs: Inputs,
        attrs: dict[str, Attr],
        graph: GraphTemplate,
        names: _Names,
    ) -> Node:
        """A node that only its runtime understands keeps all that the model says of it."""
        subgraphs = []
        for name, inner in node.graphs.items():
            parameters = _parameters(inner)
            infos = [Info(self._declared(inner.declared.get(each))) for each in parameters]
            traced = trace(name, self._body(inner, names, loops=True), infos, repeats=True)
            subgraphs.append(traced._replace(labels=(*parameters, *inner.outputs)))
        outputs = [
            Info(self._declared(graph.declared.get(n))) if n else ABSENT for n in node.outputs
        ]
        return make_node(node.op, inputs, attrs.values(), outputs, tuple(subgraphs))


def _parameters(graph: GraphTemplate) -> Seq[str]:
    # Up to IR version 3, a subgraph lists its initializers among its inputs.
    return [name for name in graph.inputs if name not in graph.constants]


def _values(node: Node) -> list[Value]:
    return [Value(node, index, info) for index, info in enumerate(node.outputs)]
