"""`retype`: a graph in a narrower dtype."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from collections.abc import Sequence as Seq
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import numpy.typing as npt

from spoxlite._attributes import face
from spoxlite._attributes.classes import AttrDtype, AttrTensor
from spoxlite._authoring.node import Node
from spoxlite._editing.copier import Copier, Stamp
from spoxlite._graph.info import Info
from spoxlite._graph.nodes import Attrs, Inputs, NodeRecord, SubgraphRecord, Value, ValueId
from spoxlite._graph.walk import bodies_of, nodes_within
from spoxlite._inference.emitting import emitter_beside
from spoxlite._inference.entries import constant_info
from spoxlite._making.expressions import nodes_of_expression, on_values, values_in
from spoxlite._models.edits import in_given_form
from spoxlite._models.feeds import Feeds
from spoxlite._models.graphs import AnyGraph, Graph
from spoxlite._ops.domains import ML
from spoxlite._ops.operators import ARGUMENT, INITIALIZER, PARAMETER
from spoxlite._ops.standard import versions_of
from spoxlite._passes.retype_choice import Narrowing
from spoxlite._passes.retype_extents import numbers_in
from spoxlite._passes.retype_guards import clamped
from spoxlite._passes.retype_probe import peaks_on
from spoxlite._passes.retype_steps import DTYPE_ATTRIBUTE, Steps, is_literal, result_place
from spoxlite._payloads.tensors import TensorData, held
from spoxlite._types.algebra import static_shape
from spoxlite._types.dtypes import DType, as_dtype, dtype_name
from spoxlite._types.kinds import Tensor
from spoxlite._types.text import ErrorsOf, show
from spoxlite.errors import BadTypeError, BadValueError

_Graph = TypeVar("_Graph", bound=AnyGraph)
_SERVED = (("float32", "float16"), ("float64", "float32"), ("int64", "int32"))


def retype(
    graph: _Graph,
    old: npt.DTypeLike,
    new: npt.DTypeLike,
    *,
    keep: Iterable[str] | Callable[[Node], object] = (),
    feeds: Feeds = None,
) -> _Graph:
    """The graph computing and storing in dtype `new` what was `old`, with Casts where needed.

    It serves float32 to float16, float64 to float32 and int64 to int32. Inputs and outputs keep
    their types. So do tables, the operands whose type a schema fixes, and constants that do not
    fit, with what is computed from them. `keep` names more operators to leave, or tests a Node.
    Data is taken to fit, unless a run on `feeds` shows that it does not.
    """
    whole = Graph.of(graph, "retype", reads_files=False)
    cut = whole.cut()
    with ErrorsOf("retype"):
        steps = Steps(list(cut.outputs.values()), *_checked_dtypes(old, new))
        test = keep if callable(keep) else _test_of_names(keep, steps.nodes)
    kept = _kept_nodes(test, steps.nodes)
    choice = Narrowing(steps, kept, {} if feeds is None else peaks_on(whole, steps, feeds))
    return in_given_form(whole, cut, _Retyping(steps, choice).results(), [])  # type: ignore[no-any-return]


def _checked_dtypes(old: npt.DTypeLike, new: npt.DTypeLike) -> tuple[DType, DType]:
    dtypes = as_dtype(old), as_dtype(new)
    if (names := tuple(map(dtype_name, dtypes))) not in _SERVED:
        served = ", ".join(" to ".join(pair) for pair in _SERVED)
        raise BadValueError(f"It serves {served}, and not {' to '.join(names)}.")
    return dtypes


def _test_of_names(keep: Any, nodes: Seq[NodeRecord]) -> Callable[[Node], object] | None:
    names = list(keep) if isinstance(keep, Iterable) and not isinstance(keep, str) else [keep]
    present = {node.op.name for node in nodes} | {INITIALIZER.name}
    for name in names:
        if not isinstance(name, str):
            raise BadTypeError(f"keep takes operator names or a test of a Node, not {show(name)}.")
        if not (name in present or versions_of(name) or versions_of(name, ML)):
            raise BadValueError(f"keep has {show(name)}, and there is no such operator.")
    return (lambda node: node.op_type in names) if names else None


def _kept_nodes(test: Callable[[Node], object] | None, nodes: Seq[NodeRecord]) -> set[NodeRecord]:
    """A node that is kept is kept with all in its subgraphs."""
    if test is None:
        return set()
    kept = {node for node in nodes if node.op not in (ARGUMENT, PARAMETER) and test(Node(node))}
    return kept.union(nodes_within([body for node in kept for body in bodies_of(node)]))


class _Retyping(Copier):
    """Hands each node its operands in the dtype that was chosen. Its outputs then follow."""

    def __init__(self, steps: Steps, choice: Narrowing) -> None:
        super().__init__()
        self._steps, self._tables = steps, choice.tables
        self._places = {place for step in choice.narrow for place in step.reads}
        self._narrow = {step.node for step in choice.narrow if step.gives or step.reads}
        self._giving = {step.node for step in choice.narrow if step.gives}
        self._ends = {value.identity for value in steps.results}
        self._read_wide = self._ends | {
            value.identity
            for step in steps.all
            for place, value in step.reads.items()
            if place not in self._places
        }
        self._converted: dict[Hashable, Value] = {}

    def results(self) -> list[Value]:
        """The new results, in their old types."""
        old = self._steps.results
        results = []
        for before, after in zip(old, self.copy(old, self._steps.nodes), strict=True):
            value = self._at(None, before, after)
            is_named = value is not after and before.labels is not None
            results.append(self.named_as(before, value) if is_named else value)
        return results

    def read(self, old: Value, user: NodeRecord | None) -> Value:
        """The name of an output goes to its Cast."""
        new = super().read(old, user)
        is_narrowed_end = old.identity in self._ends and self._steps.is_old(old)
        return new.plain if is_narrowed_end and not self._steps.is_old(new) else new

    def remade(self, node: NodeRecord) -> NodeRecord | Seq[Value]:
        """An expression such as `a // b` must not choose its nodes again for the narrow dtype."""
        made = self._on_new_operands(node)
        if made is node or node.expression is None or not isinstance(made, NodeRecord):
            return made
        old = values_in(node.expression)
        new = [self.read(value, node) for value in old]
        if node in self._tables:
            # A table can be refreshed only while its lookups are known.
            new = [self._at(None, *pair) for pair in zip(old, new, strict=True)]
        is_as_written = all(a.type == b.type for a, b in zip(old, new, strict=True))
        if is_as_written and self._narrow.isdisjoint(nodes_of_expression(node)):
            made.expression = on_values(node.expression, new)
        return made

    def remade_on(
        self, node: NodeRecord, inputs: Inputs, attrs: Attrs, stamp: Stamp | None
    ) -> NodeRecord | Seq[Value]:
        pairs = enumerate(zip(node.inputs, inputs, strict=False))
        inputs = tuple(old and new and self._at((node, i), old, new) for i, (old, new) in pairs)
        source = inputs[0] if node in self._giving and node.op.is_a("Cast") else None
        if source and isinstance(source.type, Tensor) and source.dtype == self._steps.new:
            return [source]
        return super().remade_on(node, inputs, attrs, stamp)

    def attrs_of(self, node: NodeRecord) -> Attrs:
        name = DTYPE_ATTRIBUTE.find(node.op) if node in self._giving else None
        if name is None:
            return node.attrs
        others = tuple(attr for attr in node.attrs if attr.name != name)
        if name != "value":
            return (*others, AttrDtype(self._steps.new, name))
        fill = next(numbers_in(node), np.zeros(1))
        return (*others, AttrTensor(clamped(fill, self._steps.new), name))

    def _body(
        self, owner: NodeRecord, body: SubgraphRecord, is_stamped: bool, infos: Seq[Info]
    ) -> SubgraphRecord:
        new = super()._body(owner, body, is_stamped, infos)
        pairs = enumerate(zip(body.results, new.results, strict=True))
        results = tuple(self._at(result_place(owner, body, i), *pair) for i, pair in pairs)
        return new._replace(results=results)

    def _at(self, place: Hashable, old: Value, new: Value) -> Value:
        """The new value in the dtype that this place takes. All its readers share one Cast."""
        dtype = self._steps.new if place in self._places else self._steps.old
        if not self._steps.is_old(old) or new.dtype == dtype:
            return new
        key = (new.identity, new.info.key)
        if key not in self._converted:
            if is_literal(new.node) and self._is_stored_narrow(old.identity):
                stored = self._narrow_literal(new.node).value()
                self._converted[key] = stored if new.labels is None else self.named_as(new, stored)
            else:
                self._converted[key] = emitter_beside(new.node).cast(new, dtype)
        return self._converted[key]

    def _is_stored_narrow(self, value: ValueId) -> bool:
        """A weight that is also read wide is stored once and cast. A Cast cannot clamp, though."""
        node = value[0]
        if not is_literal(node):
            return False
        if value not in self._read_wide:
            return True
        if node.op is not INITIALIZER and not face.is_large(node.attrs[0]):
            return True
        with np.errstate(over="ignore"):
            dtype = self._steps.new
            return any((clamped(b, dtype) != b.astype(dtype)).any() for b in numbers_in(node))

    def _narrow_literal(self, node: NodeRecord) -> NodeRecord:
        shape = static_shape(node.outputs[0].type) or ()
        numbers, start = np.empty(shape, self._steps.new).reshape(-1), 0
        for block in numbers_in(node):
            numbers[start : start + block.size] = clamped(block, self._steps.new)
            start += block.size
        data: TensorData = held(numbers.reshape(shape))
        data = data.described(node.tensor.doc, False) if node.tensor else data
        attrs = (face.from_payload(AttrTensor, data, "value"),)
        labels = None if (node, 0) in self._read_wide else node.labels
        return replace(node, attrs=attrs, outputs=(constant_info(data),), labels=labels)
