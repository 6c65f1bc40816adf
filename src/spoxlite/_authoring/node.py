"""Node and Subgraph: a user's handles on one node of a graph, and on the graphs in it."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from types import MappingProxyType
from weakref import WeakValueDictionary

from spoxlite._attributes.classes import Attr
from spoxlite._authoring.operands import checked_list, checked_values
from spoxlite._authoring.replacing import replaced_node
from spoxlite._authoring.var import Var, VarLike, outputs_of, unwrap
from spoxlite._editing.order import own_parameters
from spoxlite._graph.nodes import FunctionOp, NodeRecord, SubgraphRecord
from spoxlite._graph.pickling import prelude
from spoxlite._graph.walk import bodies_of, nodes_within
from spoxlite._inference.optional_outputs import kept_outputs
from spoxlite._lowering.conversions.convert import convert, needs_conversion
from spoxlite._lowering.conversions.draft import Refusal
from spoxlite._ops.operators import ARGUMENT, PARAMETER
from spoxlite._payloads.marks import CUSTOM_OPERATOR_MARK, FUNCTION_CALL_MARK, TABLE_MARK
from spoxlite._types.shared import Shared
from spoxlite._types.text import ErrorsOf, show
from spoxlite.errors import BadTypeError, OpsetError


@dataclass(frozen=True, eq=False)
class Subgraph:
    """A branch, a loop's body or a function's body, to read. Get one from `Node.subgraphs`."""

    parameters: tuple[Var, ...]
    """The Vars that its nodes get from the operator, such as a Loop's counter."""
    results: tuple[Var, ...]
    """The Vars that it gives back. `nodes(subgraph.results)` lists what computes them."""
    names: tuple[str, ...]
    """The names of the parameters and then the results, if a custom operator may read them."""
    _record: SubgraphRecord = field(repr=False)

    @cached_property
    def nodes(self) -> tuple[Node, ...]:
        """The Nodes that were written in it, producers first, with those of inner subgraphs."""
        within = nodes_within([self._record])
        return tuple(Node(each) for each in within if each.op not in (ARGUMENT, PARAMETER))


class Node(Shared):
    """One use of an operator, to read. Get one from `Var.node` or `nodes`, or in `rewrite`."""

    __slots__ = ("__weakref__", "_inputs", "_outputs", "_record", "_subgraphs")

    _record: NodeRecord
    _inputs: tuple[Var | None, ...]
    _outputs: tuple[Var, ...]
    _subgraphs: Mapping[str, Subgraph]

    def __new__(cls, record: NodeRecord) -> Node:
        if (known := _NODES.get(record)) is not None:
            return known
        made = object.__new__(cls)
        made._record = record
        # Vars are remembered only while they are held, so a Node holds its own.
        made._inputs = tuple([None if value is None else Var(value) for value in record.inputs])
        made._outputs = outputs_of(record)
        made._subgraphs = MappingProxyType(_subgraphs_of(record))
        with _LOCK:
            return _NODES.setdefault(record, made)

    @property
    def op_type(self) -> str:
        """The operator's name. That of a weight is "Initializer"."""
        return self._record.op.name

    @property
    def domain(self) -> str:
        """The operator's domain, which is empty for ai.onnx."""
        return self._record.op.domain

    @property
    def version(self) -> int:
        """The opset that brought this version of the operator, or that of a custom domain."""
        return self._record.op.version

    @property
    def name(self) -> str:
        """The name that it was loaded or inlined with, or a weight's. Otherwise empty."""
        return self._record.name

    @property
    def doc(self) -> str:
        """The doc string that it was loaded with. Otherwise empty."""
        doc = self._record.labels.doc if self._record.labels else ""
        return "" if doc.startswith((CUSTOM_OPERATOR_MARK, FUNCTION_CALL_MARK, TABLE_MARK)) else doc

    @property
    def is_call(self) -> bool:
        """Whether it calls a `function`. Its inputs then end with the outer values of the body."""
        return isinstance(self._record.op, FunctionOp)

    @property
    def inputs(self) -> tuple[Var | None, ...]:
        """The operands, with None for an optional one that is left out."""
        return self._inputs

    @property
    def outputs(self) -> tuple[Var, ...]:
        """The values that it makes."""
        return self._outputs

    @property
    def optional_outputs(self) -> tuple[int, ...]:
        """The positions of the outputs that are left out of the model if nothing uses them."""
        return tuple(i for i, kept in enumerate(kept_outputs(self._record, ())) if not kept)

    @property
    def subgraphs(self) -> Mapping[str, Subgraph]:
        """The subgraphs by attribute name. A function's call has its "body"."""
        return self._subgraphs

    @property
    def attributes(self) -> Mapping[str, Attr]:
        """The attributes by name, subgraphs aside. Each can be passed to an operator."""
        return MappingProxyType({attr.name: attr for attr in self._record.attrs})

    @property
    def source(self) -> str:
        """The `file:line` of the call that made it."""
        return str(self._record.source)

    def replace(
        self,
        *,
        inputs: Iterable[VarLike | None] | None = None,
        attributes: Mapping[str, object] | None = None,
        name: str | None = None,
    ) -> Node:
        """A new Node of the same operator and version, with the same metadata and subgraphs.

        `attributes` is laid over the node's own, and None removes one. The node keeps its name
        unless `name` is given. A rule of `rewrite` may return the result.
        """
        with ErrorsOf("Node.replace"):
            listed = None if inputs is None else map(unwrap, checked_list(inputs, "inputs"))
            return Node(replaced_node(self._record, listed, attributes, name))

    def in_opset(self, opset: int, used: Iterable[Var] | None = None) -> tuple[Var | None, ...]:
        """The outputs, from the nodes that `export` writes in this opset of the node's domain.

        Those nodes read the same inputs, and the helpers among them may be of any version.
        An optional output that is not among `used`, by default all, may be None.
        """
        record = self._record
        if type(opset) is not int:
            raise BadTypeError(f"in_opset: opset must be an int, not {show(opset)}.")
        if not needs_conversion(record.op, opset):
            return self._outputs
        values = record.values() if used is None else checked_values(used, "in_opset: used")
        keep = kept_outputs(record, {value.identity for value in values})
        try:
            results = convert(record, keep, opset).results
        except Refusal as refusal:
            raise OpsetError(f"{record} cannot be written in opset {opset}: {refusal}.") from None
        padded = [*results, *[None] * len(keep)][: len(keep)]
        return tuple(None if value is None else Var(value) for value in padded)

    def __repr__(self) -> str:
        return f"<Node {self._record}>"

    def __reduce__(self) -> tuple[object, ...]:
        return _restore_node, (prelude(self._record.value()), self._record)


_LOCK = threading.Lock()
_NODES: WeakValueDictionary[NodeRecord, Node] = WeakValueDictionary()


def _subgraphs_of(record: NodeRecord) -> dict[str, Subgraph]:
    return {
        "body" if isinstance(record.op, FunctionOp) else body.name: Subgraph(
            tuple(map(Var, own_parameters(record, body))),
            tuple(map(Var, body.results)),
            body.names,
            body,
        )
        for body in bodies_of(record)
    }


def _restore_node(prelude: object, record: NodeRecord) -> Node:
    return Node(record)
