"""`load`: a file as a Model that writes the same file again."""

from __future__ import annotations

from collections.abc import Sequence as Seq

import onnx

from spoxlite._authoring.var import Var
from spoxlite._graph.info import repeated_names
from spoxlite._graph.nodes import Value
from spoxlite._graph.walk import walk
from spoxlite._lowering.lower import lower
from spoxlite._lowering.missing import MISSING_KEY, listed_missing, read_missing
from spoxlite._lowering.plan import (
    Annotation,
    Description,
    GraphNotes,
    Options,
    Original,
    StatedOutput,
)
from spoxlite._making.context import PREFIX, emit, setting
from spoxlite._models.model import Model, model_of
from spoxlite._ops.domains import BASE_OPSET, ONNX, domain_key
from spoxlite._ops.operators import ARGUMENT
from spoxlite._payloads.marks import GUARD_PREFIX
from spoxlite._reading.opening import ModelSource, open_model
from spoxlite._reading.parsing import read_metadata, read_model
from spoxlite._reading.replay import Marked, replay_model
from spoxlite._reading.templates import GraphTemplate, ModelTemplate
from spoxlite._tables.manifest import MANIFEST_KEY, adopt_tables
from spoxlite._types.algebra import lacks_rank
from spoxlite._types.collector import collector_paused
from spoxlite._types.protos import text_of
from spoxlite.errors import ModelFileError, OpsetError


def load(model: ModelSource) -> Model:
    """A model, its bytes, or the one at a path, as a Model to read, edit, run and export.

    Its options hold the file's opsets and descriptions, and its nodes and values keep their
    names. External weights stay in their files until they are written.
    """
    return _loaded(model, "load", PREFIX.get())


def inline(model: ModelSource | Model) -> Model:
    """A model as a callable that adds its nodes to your graph. It is a Model, as from `load`.

    Call it with Vars by position or by input name; it returns a dict of output Vars.
    Nodes and values keep their names, under the `scope` of the call.
    A Model is such a callable already, and is given back as it is.
    """
    if isinstance(model, Model):
        return model
    return _loaded(model, "inline", node_prefix="")


def _loaded(model: ModelSource, caller: str, node_prefix: str) -> Model:
    proto, folder = open_model(model, caller)
    with collector_paused():
        return _model(proto, read_model(proto, folder), node_prefix)


def _model(proto: onnx.ModelProto, template: ModelTemplate, node_prefix: str) -> Model:
    graph = template.graph
    if "" in (*graph.inputs, *graph.outputs):
        raise ModelFileError("The model has an input or output without a name.")
    metadata = dict(read_metadata(proto.metadata_props))
    listed = _listed_inputs(graph, listed_missing(metadata), has_defaults=proto.ir_version >= 4)
    inputs = {name: value for name, value in listed.items() if value.node.op is ARGUMENT}
    marked: Marked = {}
    with setting(PREFIX, node_prefix):
        outputs = dict(zip(graph.outputs, replay_model(template, inputs, marked), strict=True))
    adopt_tables(metadata.get(MANIFEST_KEY), marked, list(outputs.values()))
    options = _options(proto, _original(proto, template, listed, outputs), graph.outputs)
    return model_of(_vars(inputs), _vars(outputs), _writable(inputs, outputs, options))


def _vars(values: dict[str, Value]) -> dict[str, Var]:
    return {name: Var(value) for name, value in values.items()}


def _listed_inputs(
    graph: GraphTemplate, missing: dict[str, object], *, has_defaults: bool
) -> dict[str, Value]:
    """Before IR version 4, an input that has an initializer is only a weight."""
    inputs, doubted = {}, repeated_names(map(graph.declared.get, graph.inputs))
    for name in graph.inputs:
        if name in graph.constants and name.startswith(GUARD_PREFIX):
            continue
        default = graph.constants[name].node.tensor if name in graph.constants else None
        if name not in graph.constants or (has_defaults and default is not None):
            typ = graph.declared.get(name) or (default.type if default else None)
            fill = read_missing(missing.get(name), name, typ)
            inputs[name] = emit.argument(typ, default, name, doubted, fill)
        elif default is not None:
            inputs[name] = graph.constants[name]
    return inputs


def _options(proto: onnx.ModelProto, original: Original, names: Seq[str]) -> Options:
    return Options(
        opset=dict(original.opsets),
        name=text_of(proto.graph.name) or "main",
        doc=text_of(proto.doc_string) or None,
        metadata={
            key: text
            for key, text in read_metadata(proto.metadata_props)
            if key not in ("", MANIFEST_KEY, MISSING_KEY)
        },
        producer=(text_of(proto.producer_name), text_of(proto.producer_version)),
        model_version=proto.model_version or None,
        output_list=tuple(names) if len(set(names)) < len(names) else None,
        original=original,
        keeps_opset=True,
    )


def _original(
    proto: onnx.ModelProto,
    template: ModelTemplate,
    inputs: dict[str, Value],
    outputs: dict[str, Value],
) -> Original:
    graph, declared = template.graph, template.graph.declared
    rankless = [name for name in (*graph.inputs, *graph.outputs) if lacks_rank(declared.get(name))]
    return Original(
        {domain_key(text_of(each.domain)): max(each.version, 1) for each in proto.opset_import},
        min(proto.ir_version, onnx.IR_VERSION),
        text_of(proto.domain),
        _notes(proto.graph, graph),
        {name: StatedOutput(declared.get(name), value.info.key) for name, value in outputs.items()},
        frozenset(template.stray_ops),
        frozenset(rankless),
        inputs,
    )


def _notes(proto: onnx.GraphProto, graph: GraphTemplate) -> GraphNotes:
    described, foreign_types = {}, {}
    for info in (*proto.value_info, *proto.output, *proto.input):
        if info.doc_string or info.metadata_props:
            described[text_of(info.name)] = _description(info)
        if text_of(info.name) not in graph.declared and info.HasField("type"):
            foreign_types[text_of(info.name)] = info.type.SerializeToString()
    annotations = []
    for annotation in proto.quantization_annotation:
        parameters = read_metadata(annotation.quant_parameter_tensor_names)
        constants = {name: graph.constants.get(name) for _, name in parameters}
        weights = {name: v.node.tensor for name, v in constants.items() if v and v.node.tensor}
        annotations.append(Annotation(text_of(annotation.tensor_name), parameters, weights))
    return GraphNotes(_description(proto), described, tuple(annotations), foreign_types)


def _description(proto: onnx.GraphProto | onnx.ValueInfoProto) -> Description:
    return Description(text_of(proto.doc_string), read_metadata(proto.metadata_props))


def _writable(inputs: dict[str, Value], outputs: dict[str, Value], options: Options) -> Options:
    """What stands for a retired operator may need a newer opset than the file has."""
    assert options.original is not None
    opsets = options.original.opsets
    opset = opsets.get(ONNX, BASE_OPSET)
    nodes = walk(outputs.values()) if opset < BASE_OPSET else ()
    if any(node.op.domain == ONNX and node.op.version > opset for node in nodes):
        # If that is written out, it is not for an edit, and needs no warning.
        options = options._replace(keeps_opset=False)
        try:
            lower(inputs, outputs, options)
        except OpsetError:
            return options._replace(opset={d: v for d, v in opsets.items() if d != ONNX})
    return options
