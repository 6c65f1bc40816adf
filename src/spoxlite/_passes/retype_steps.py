"""A graph as `retype` sees it: steps, each of which is narrow or wide as a whole.

Wide is the old dtype, and narrow the new one. A step is some operands and outputs that must share
a dtype: those of a node, or those of one value that passes into or out of a subgraph.
"""

from __future__ import annotations

import enum
import re
from collections.abc import Hashable, Iterator
from collections.abc import Sequence as Seq
from dataclasses import dataclass, field

from spoxlite._attributes.classes import AttrRef
from spoxlite._editing.order import own_parameters
from spoxlite._graph.calls import Call
from spoxlite._graph.nodes import FunctionOp, NodeRecord, SubgraphRecord, Value, ValueId
from spoxlite._graph.walk import walk
from spoxlite._ops.domains import ML, ONNX
from spoxlite._ops.operators import SOURCES
from spoxlite._ops.rules import RuleTable
from spoxlite._ops.signature import UNSTATED, Formal
from spoxlite._types.algebra import innermost
from spoxlite._types.dtypes import FLOAT32, FLOATS, DType
from spoxlite._types.kinds import Tensor, tensor
from spoxlite._types.protos import schema_name

DTYPE_ATTRIBUTE: RuleTable[str] = RuleTable("retype sets its output's dtype in this attribute")
DTYPE_ATTRIBUTE.add("to", "Cast")
DTYPE_ATTRIBUTE.add("value", "ConstantOfShape")
DTYPE_ATTRIBUTE.add("dtype", "Bernoulli", "EyeLike", "Multinomial", "RandomNormal")
DTYPE_ATTRIBUTE.add("dtype", "RandomNormalLike", "RandomUniform", "RandomUniformLike")
DTYPE_ATTRIBUTE.add("output_datatype", "BlackmanWindow", "HammingWindow", "HannWindow")
DTYPE_ATTRIBUTE.add("output_datatype", "MelWeightMatrix")

EXACT_OPERANDS: RuleTable[Seq[str]] = RuleTable("retype leaves these operands wide")
# They decide a length or a position, or their bits are read.
EXACT_OPERANDS.add(["roi", "scales"], "Resize", "Upsample")
EXACT_OPERANDS.add(["indices", "depth"], "OneHot")
EXACT_OPERANDS.add(["input"], "BitCast")
EXACT_OPERANDS.add(["ratio"], "Dropout")
# onnx's inference fails on int32 here.
EXACT_OPERANDS.add(["axes"], "Pad", "CenterCropPad")

_SHAPE_ONLY = {"Shape": 0, "Size": 0, "CastLike": 1, "EyeLike": 0}
_SHAPE_ONLY |= {"RandomNormalLike": 0, "RandomUniformLike": 0}
_QUANTIZED = re.compile(r"^Q[A-Z]|[qQ]uant|Integer|NBits|Bnb4|FpQ4")
# onnxruntime 1.32 has no kernel for these in the narrow dtype, and does not cast around them.
# Its Sign of a float16 loses NaN.
_NO_KERNEL = {
    "int32": ["OneHot", "Unique"],
    "float32": ["OneHot"],
    "float16": ["AffineGrid", "EyeLike", "MeanVarianceNormalization", "OneHot", "Sign"],
}


class Freedom(enum.Enum):
    """What a step's operator allows."""

    FREE = enum.auto()
    WIDE = enum.auto()
    EXACT = enum.auto()
    """It stays wide, and so does the arithmetic that feeds it."""


@dataclass(eq=False)
class DtypeStep:
    """Operands and outputs that share a dtype. An empty `name` is a value's passage."""

    node: NodeRecord
    name: str
    freedom: Freedom = Freedom.FREE
    reads: dict[Hashable, Value] = field(default_factory=dict)
    """The operands of the old dtype, by their place."""
    gives: list[Value] = field(default_factory=list)
    """The outputs that are narrow if the step is."""
    data: list[Value] = field(default_factory=list)
    """The operands, of any dtype, whose numbers go into `outputs`."""
    outputs: list[Value] = field(default_factory=list)


def result_place(owner: NodeRecord, body: SubgraphRecord, position: int) -> Hashable:
    """The place of a subgraph's result. An operand's is `(node, position)`."""
    return (owner.op if isinstance(owner.op, FunctionOp) else owner), body.name, position


def is_literal(node: NodeRecord) -> bool:
    """Whether the node is a weight, or a Constant that is the same in each call of its function."""
    if node.tensor is not None:
        return True
    return node.op.is_a("Constant") and not isinstance(node.attrs[0], AttrRef)


def reads_only_shape(node: NodeRecord, position: int) -> bool:
    """Whether the operand's numbers are of no account."""
    return node.op.domain == ONNX and _SHAPE_ONLY.get(node.op.name) == position


class Steps:
    """All steps of a graph, producers first but for what enters a subgraph."""

    def __init__(self, results: Seq[Value], old: DType, new: DType) -> None:
        self.old, self.new = old, new
        self.results = results
        self.nodes = walk(results, bodies=True)
        self._passages: dict[Hashable, DtypeStep] = {}
        self.all = list(dict.fromkeys(step for node in self.nodes for step in self._of(node)))
        self.maker = {value.identity: step for step in self.all for value in step.outputs}
        self._readers: dict[ValueId, dict[DtypeStep, None]] = {}
        for step in self.all:
            for value in [*step.reads.values(), *step.data]:
                self._readers.setdefault(value.identity, {})[step] = None

    def readers(self, value: Value) -> list[DtypeStep]:
        """The steps that read a value. A result of the graph has one more reader."""
        return list(self._readers.get(value.identity, ()))

    def is_old(self, value: Value | None) -> bool:
        """Whether the value is a tensor of the old dtype."""
        return value is not None and isinstance(value.type, Tensor) and value.dtype == self.old

    def _of(self, node: NodeRecord) -> Iterator[DtypeStep]:
        op = node.op
        if op in SOURCES or is_literal(node):
            return
        if isinstance(op, FunctionOp) or op.is_a("If") or op.is_a("Loop") or op.is_a("Scan"):
            yield from self._through_bodies(node)
        else:
            yield from self._of_plain(node)

    def _of_plain(self, node: NodeRecord) -> Iterator[DtypeStep]:
        op, freedom = node.op, self._freedom(node)
        name = op.name if op.domain == ONNX else f"{op.domain}.{op.name}"
        main = DtypeStep(node, name, freedom, outputs=node.values())
        outputs = [op.signature.output_at(index) for index in range(len(node.outputs))]
        groups = {formal.group for formal in outputs if formal and formal.group}
        others: dict[Hashable, DtypeStep] = {}
        for position, value in enumerate(node.inputs):
            if value is None:
                continue
            formal = op.signature.input_at(position)
            is_exact = formal is not None and formal.name in (EXACT_OPERANDS.find(op) or ())
            is_tied = formal is None or formal.group in groups
            if not is_exact and _passes_numbers(node, position, value, is_tied):
                main.data.append(value)
            if not self.is_old(value):
                continue
            step = main
            if formal is not None and (is_exact or not self._allows(formal)):
                step = others.setdefault(None, DtypeStep(node, name, Freedom.EXACT))
            elif formal is not None and not is_tied and self.old not in FLOATS:
                # Indices are apart from data. Floats are not, since few kernels mix them.
                step = others.setdefault(formal.group, DtypeStep(node, name, freedom))
            step.reads[node, position] = value
        if main.reads or DTYPE_ATTRIBUTE.find(op):
            pairs = zip(node.values(), outputs, strict=True)
            main.gives = [v for v, f in pairs if self.is_old(v) and f and self._allows(f)]
        for body in node.subgraphs:
            main.data += body.results
            main.outputs += body.parameters
            places = [result_place(node, body, i) for i in range(len(body.results))]
            main.reads |= {
                p: v for p, v in zip(places, body.results, strict=True) if self.is_old(v)
            }
        yield main
        yield from others.values()

    def _allows(self, formal: Formal) -> bool:
        return schema_name(tensor(self.new, None)) in formal.allowed

    def _freedom(self, node: NodeRecord) -> Freedom:
        op, are_floats = node.op, self.old in FLOATS
        if op.domain == ML or (op.domain != ONNX and not are_floats) or _QUANTIZED.search(op.name):
            return Freedom.EXACT
        if op.is_a("Range") and are_floats:
            return Freedom.EXACT
        # No Cast takes a sequence, and an operand of unknown type may be wide.
        values = [*filter(None, node.inputs), *node.values()]
        if not all(isinstance(value.type, Tensor) or value.info.is_absent for value in values):
            return Freedom.WIDE
        name = DTYPE_ATTRIBUTE.find(op)
        is_per_call = any(isinstance(attr, AttrRef) and attr.name == name for attr in node.attrs)
        lacks_kernel = _lacks_kernel(node, self.new)
        is_opaque = op.signature is UNSTATED or bool(node.subgraphs) or op.is_a("Constant")
        return Freedom.WIDE if is_per_call or lacks_kernel or is_opaque else Freedom.FREE

    # Subgraphs

    def _through_bodies(self, node: NodeRecord) -> Iterator[DtypeStep]:
        inputs, outputs = list(enumerate(node.inputs)), node.values()
        operands: list[tuple[Hashable, Value | None]]
        operands = [((node, position), value) for position, value in inputs]
        bodies = [node.op.body] if isinstance(node.op, FunctionOp) else node.subgraphs
        results = [
            [(result_place(node, body, i), value) for i, value in enumerate(body.results)]
            for body in bodies
        ]
        parameters, carried = own_parameters(node, bodies[0]), 0
        if node.op.is_a("Loop"):
            if self.is_old(count := node.inputs[0] if node.inputs else None) and count:
                yield DtypeStep(node, "Loop", Freedom.EXACT, {(node, 0): count})
            operands, parameters, results = operands[2:], parameters[2:], [results[0][1:]]
            carried = len(parameters)
        elif node.op.is_a("Scan"):
            scanned = next(attr.value for attr in node.attrs if attr.name == "num_scan_inputs")
            carried = len(parameters) - scanned
        for position, parameter in enumerate(parameters):
            reads, gives = [operands[position]], [parameter]
            if position < carried:
                reads, gives = [*reads, results[0][position]], [*gives, *outputs[position:][:1]]
            yield self._passage(node, parameter.node, reads, gives)
        for position in range(carried, len(results[0])):
            reads = [row[position] for row in results]
            yield self._passage(node, reads[0][0], reads, outputs[position:][:1])

    def _passage(
        self,
        node: NodeRecord,
        key: Hashable,
        reads: Seq[tuple[Hashable, Value | None]],
        gives: list[Value],
    ) -> DtypeStep:
        """All calls of a function share its passages."""
        step = self._passages.setdefault(key, DtypeStep(node, ""))
        step.reads |= {place: value for place, value in reads if value and self.is_old(value)}
        step.data += [value for _, value in reads if value]
        step.outputs += gives
        step.gives += filter(self.is_old, gives)
        if not all(map(self.is_old, [*(value for _, value in reads), *gives])):
            step.freedom = Freedom.WIDE
        return step


def _lacks_kernel(node: NodeRecord, dtype: DType) -> bool:
    name, call = node.op.name, Call.of(node)
    if name in _NO_KERNEL[dtype.name] or dtype.name != "float16":
        return name in _NO_KERNEL[dtype.name]
    if name in ("ScatterElements", "ScatterND"):
        return call.attr("reduction") not in (None, "none")
    if DTYPE_ATTRIBUTE.find(node.op) and name not in ("Cast", "ConstantOfShape"):
        # It casts around a node only if that has a float16 operand.
        return name == "MelWeightMatrix" or not node.inputs or call.dtype(0) != FLOAT32
    return False


def _passes_numbers(node: NodeRecord, position: int, value: Value, is_tied: bool) -> bool:
    """Whether an operand is data, and no index, condition or shape."""
    if reads_only_shape(node, position):
        return False
    if is_tied or node.op.domain == ML or node.op.name in ("Cast", "CastLike", "Pow"):
        return True
    types = [info.type for info in node.outputs if info.type]
    if value.type is None or not all(isinstance(typ, Tensor) for typ in [value.type, *types]):
        return position == 0 or node.op.name in ("SequenceConstruct", "SequenceInsert")
    return value.dtype in FLOATS and any(innermost(typ).dtype in FLOATS for typ in types)
