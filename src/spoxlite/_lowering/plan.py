"""A model with every decision made. `build` and `export` both write from it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping
from types import MappingProxyType
from typing import NamedTuple

from spoxlite._graph.labels import Labels, Metadata
from spoxlite._graph.nodes import Attrs, NodeRecord, Value
from spoxlite._ops.operators import Op
from spoxlite._payloads.tensors import TensorData
from spoxlite._types.kinds import Type

_NO_GRAPHS: Mapping[str, GraphPlan] = MappingProxyType({})


class Description(NamedTuple):
    """What a file says of a graph, an input or an output, for people and tools."""

    doc: str = ""
    metadata: Metadata = ()


class Annotation(NamedTuple):
    """The tensors that hold the quantization parameters of `tensor`."""

    tensor: str
    parameters: Metadata
    weights: dict[str, TensorData]


class GraphNotes(NamedTuple):
    """The parts of a loaded GraphProto that are written again as they were read."""

    own: Description = Description()
    of_values: Mapping[str, Description] = {}
    annotations: tuple[Annotation, ...] = ()
    foreign_types: Mapping[str, bytes] = {}
    """Each encoded TypeProto that no Type stands for, such as a sparse or opaque input's."""


class StatedOutput(NamedTuple):
    """An output's declared type in a file, and its `Info.key` when the file was loaded."""

    type: Type | None
    known: Hashable


class Original(NamedTuple):
    """What a loaded file has beside its nodes and the public options."""

    opsets: Mapping[str, int]
    ir_version: int
    domain: str
    notes: GraphNotes
    outputs: Mapping[str, StatedOutput]
    stray_ops: frozenset[Op]
    """The standard operators that the file uses although its opsets lack them."""
    rankless: frozenset[str]
    """The inputs and outputs that the file declares without a rank."""
    inputs: Mapping[str, Value]
    """The file's inputs, in order. Before IR version 4, its weights are among them."""


class Options(NamedTuple):
    """The options that `build`, `export` and `check_runtime` share."""

    drop_unused_inputs: bool = False
    opset: int | Mapping[str, int] | None = None
    ir_version: int | None = None
    name: str = "main"
    doc: str | None = None
    metadata: Mapping[str, str] | None = None
    source_lines: bool = False
    producer: tuple[str, str] | None = None
    model_version: int | None = None
    value_info: bool = False
    allow_unknown_ranks: bool = False
    output_list: tuple[str, ...] | None = None
    original: Original | None = None
    keeps_opset: bool = False
    """Whether `opset` is a file's, and no choice of the user's."""


class Declaration(NamedTuple):
    """A ValueInfoProto to be."""

    name: str
    type: Type | None


class Step:
    """A NodeProto to be."""

    __slots__ = ("attrs", "graphs", "inputs", "labels", "name", "node", "op_type", "outputs")

    def __init__(
        self,
        node: NodeRecord,
        name: str,
        inputs: tuple[str, ...],
        outputs: tuple[str, ...],
        labels: Labels | None,
    ) -> None:
        self.node = node
        self.op_type = node.op.name
        self.name = name
        self.inputs = inputs
        self.outputs = outputs
        self.attrs: Attrs = node.attrs
        self.graphs = _NO_GRAPHS
        self.labels = labels


class GraphPlan(NamedTuple):
    """A GraphProto to be, or the body of a FunctionProto."""

    name: str
    inputs: list[Declaration]
    outputs: list[Declaration]
    steps: list[Step]
    initializers: list[tuple[str, TensorData]]
    value_infos: list[Declaration]
    notes: GraphNotes = GraphNotes()

    def all_steps(self) -> Iterator[Step]:
        """This graph's steps and those of its subgraphs."""
        for step in self.steps:
            yield step
            if step.graphs:
                for graph in step.graphs.values():
                    yield from graph.all_steps()


class FunctionPlan(NamedTuple):
    """A FunctionProto to be."""

    name: str
    domain: str
    attributes: tuple[str, ...]
    body: GraphPlan


class ModelPlan(NamedTuple):
    """A ModelProto to be."""

    graph: GraphPlan
    functions: list[FunctionPlan]
    opsets: dict[str, int]
    ir_version: int
    options: Options
    named_values: Callable[[], dict[str, Value]]
    """Gives the value behind each name of the main graph."""
    written_out: list[NodeRecord]
    """The nodes whose operators the opsets lack, and that stand as their definitions."""

    def all_steps(self) -> Iterator[Step]:
        """The steps of the graph, the functions, and all their subgraphs."""
        yield from self.graph.all_steps()
        for function in self.functions:
            yield from function.body.all_steps()
