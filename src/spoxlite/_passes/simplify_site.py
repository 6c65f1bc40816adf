"""The table of `simplify`'s rules, and the view of a node that a rule gets."""

from __future__ import annotations

from collections.abc import Callable
from collections.abc import Sequence as Seq
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from spoxlite._attributes import face
from spoxlite._attributes.choosing import attribute_of
from spoxlite._graph.calls import Call
from spoxlite._graph.labels import Labels
from spoxlite._graph.nodes import NodeRecord, Value
from spoxlite._inference.emitting import Emitter
from spoxlite._ops.operators import INITIALIZER
from spoxlite._ops.rules import RuleTable
from spoxlite._passes.simplify_lengths import Lengths
from spoxlite._passes.simplify_storage import Growth, Store
from spoxlite._passes.simplify_survey import GraphSurvey
from spoxlite._payloads import wire
from spoxlite._payloads.fill_values import to_literal
from spoxlite._payloads.tensors import TensorData, held
from spoxlite._runtime.evaluation import constant_value
from spoxlite._types.algebra import shape_within
from spoxlite._types.dtypes import Array, DType
from spoxlite._types.kinds import Shape

Answer: TypeAlias = Value | Seq[Value] | None
"""What stands for the node's outputs, or None if the rule does not apply."""
Rule: TypeAlias = "Callable[[RuleSite], Answer]"

SIMPLER: RuleTable[Rule] = RuleTable("gives the same results from fewer nodes")

VIEWS = ("Flatten", "Reshape", "Squeeze", "Unsqueeze")

MOST_SIBLINGS = 64
"""A rule that looks at all readers of a value, for each of them, gives up beyond so many."""

_MOVERS = ("Expand", "Gather", "Slice", "Split", "Squeeze", "Tile", "Unsqueeze")
_MOST_MOVERS = 4
_MOST_SCANNED = 64 << 10
_FIRST_OPSET_WITH_INTEGER_CONSTANTS = 9


class Context(NamedTuple):
    """What all rules of one sweep share."""

    survey: GraphSurvey
    lengths: Lengths
    store: Store
    growth: Growth
    opset: int


class _EmitterOfWeights(Emitter):
    """For an opset whose Constant holds only floats, so that integers would need a Cast."""

    def constant(self, literal: object, dtype: DType | None = None, name: str = "value") -> Value:
        return self.weight(to_literal(literal, name, dtype))


class RuleSite(Call):
    """A node whose operands are simplified. Every length in its shapes is a number or a name."""

    def __init__(self, node: NodeRecord, context: Context, old: NodeRecord | None = None) -> None:
        """`old` is the node before this sweep, if that is another."""
        infos = [context.lengths.of(value) if value else None for value in node.inputs]
        super().__init__(node.op, infos, face.resolved_by_name(node.attrs), len(node.outputs))
        self.node = node
        self.context = context
        self.old = old or node
        self.made: list[NodeRecord] = []
        """The nodes that rules made here."""

    # Looking

    def operand(self, position: int = 0) -> Value:
        """An operand that is not optional."""
        value = self.node.inputs[position]
        assert value is not None
        return value

    def optional(self, position: int) -> Value | None:
        """An operand, or None if it is left out."""
        return self.node.inputs[position] if position < len(self.node.inputs) else None

    def shape_of(self, value: Value) -> Shape | None:
        """The shape of any value, if its rank is known."""
        return shape_within(self.context.lengths.of(value).type)

    @property
    def result_shape(self) -> Shape | None:
        """The shape of the first output."""
        return self.shape_of(self.node.value())

    def keeps_shape_of(self, position: int) -> bool:
        """Whether the result is proven to have the shape of this operand."""
        return self.shape(position) is not None and self.shape(position) == self.result_shape

    def readers(self, index: int = 0) -> set[NodeRecord]:
        """The nodes that read an output, as they were before this sweep."""
        return self.context.survey.readers[self.old, index]

    def is_result(self, index: int = 0) -> bool:
        """Whether an output is one of the graph, of a subgraph or of a function."""
        return (self.old, index) in self.context.survey.results

    def is_read_once(self, value: Value) -> bool:
        """Whether a value goes when its reader does."""
        survey, identity = self.context.survey, value.identity
        return len(survey.readers[identity]) <= 1 and identity not in survey.results

    def producer(self, position: int, *names: str, read_once: bool = False) -> RuleSite | None:
        """The node that made an operand, if it is one of these operators and may be merged."""
        value, survey = self.operand(position), self.context.survey
        node = value.node
        if node.op.name not in names or node.op.domain or value.identity in survey.named:
            return None
        if node in survey.kept or node in self.context.lengths.misfits or is_legacy(node):
            return None
        # Work that stands before a loop must not move into it.
        if survey.region_of(node) is not survey.region_of(self.node):
            return None
        return None if read_once and not self.is_read_once(value) else RuleSite(node, self.context)

    def data(self, position: int) -> TensorData | None:
        """The numbers of an operand that is a weight or a Constant. This reads none of them."""
        value = self.optional(position)
        if value is None or value.node.inputs or value.node in self.context.survey.kept:
            return None
        data = value.node.tensor
        if data is None and value.node.op.is_a("Constant"):
            is_sparse = value.node.attrs[0].name == "sparse_value"
            array = None if is_sparse else constant_value(value.node)
            data = held(array) if isinstance(array, np.ndarray) and is_plain(array.dtype) else None
        return data if data and is_plain(data.dtype) else None

    def uniform(self, position: int) -> float | None:
        """The number that fills an operand, if all its entries have the same bits."""
        site = self
        for _ in range(_MOST_MOVERS):
            if not (site.optional(position) and (mover := site.producer(position, *_MOVERS))):
                break
            site, position = mover, 0
        if site.optional(position) and (filled := site.producer(position, "ConstantOfShape")):
            fill = filled.attr("value")
            return 0.0 if fill is None else fill.item() if is_plain(fill.dtype) else None
        data = site.data(position)
        if data is None or not 0 < data.nbytes <= _MOST_SCANNED:
            return None
        first = data.entries(0, 1)
        return first.item() if data.raw() == first.tobytes() * data.size else None

    # Making

    @property
    def emit(self) -> Emitter:
        """Makes nodes at this node's line and in its region."""
        is_old = self.context.opset < _FIRST_OPSET_WITH_INTEGER_CONSTANTS
        kind = _EmitterOfWeights if is_old else Emitter
        return kind(lambda: self.node.origin, is_strict=False, log=self.made)

    def changed(
        self, inputs: Seq[object], like: RuleSite | None = None, /, **attributes: object
    ) -> Value:
        """This node, or one `like` another, with other operands and attributes. None drops one."""
        model = (like or self).node
        attrs = [attr for attr in model.attrs if attr.name not in attributes]
        attrs += [attribute_of(v, name) for name, v in attributes.items() if v is not None]
        operands = self.emit.with_literals(model.op, inputs)
        node = self.emit.inferred(model.op, operands, tuple(attrs), len(model.outputs))
        labels = model.labels and model.labels.under(model.origin.prefix)
        self.made.append(replace(node, labels=labels))
        return self.made[-1].value()

    def stored(self, array: Array | TensorData, name: str = "", *, is_weight: bool) -> Value:
        """A weight or a Constant that holds these numbers."""
        data = array if isinstance(array, TensorData) else self.context.store.keep(array)
        node = (self.emit.weight(data) if is_weight else self.emit.constant(data)).node
        labels = Labels(outputs=(name,), model=self._model_number())
        origin = node.origin.within("", None if node.op is INITIALIZER else node.region)
        return replace(node, origin=origin, labels=labels if name else None).value()

    def _model_number(self) -> int | None:
        """Equal weights with different names are only stored apart if they are of one model."""
        for value in self.node.inputs:
            if value and value.node.op is INITIALIZER and value.node.labels:
                return value.node.labels.model
        return id(self.context.store)

    def in_place_of(self, position: int, array: Array) -> Value:
        """A weight for other numbers than an operand's, under its name if that becomes free."""
        old = self.optional(position)
        name = old.given_name if old and self.is_read_once(old) and not old.firm_name else ""
        return self.stored(array, name, is_weight=True)

    def freed(self, position: int) -> int:
        """The bytes that leave the file with this operand."""
        data = self.data(position)
        return data.nbytes if data and self.is_read_once(self.operand(position)) else 0


def is_plain(dtype: DType) -> bool:
    """Whether the dtype is one of NumPy's own for bools and real numbers."""
    return dtype.kind in "biuf" and dtype.isbuiltin != 2


def is_large(data: TensorData) -> bool:
    """Whether the tensor is too large to be a mere parameter of an operator."""
    return data.nbytes > wire.LARGE


def is_legacy(node: NodeRecord) -> bool:
    """Whether the node has an attribute from before opset 7, when broadcasting was another."""
    names = ("broadcast", "consumed_inputs", "is_test")
    return node.op.version < 7 and any(attr.name in names for attr in node.attrs)
