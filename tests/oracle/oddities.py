"""Ways to write a model that exporters rarely use. Each changes the model in place."""

import onnx
from onnx import helper, numpy_helper

from tests.support import nodes_of

ODDITIES = []


def oddity(change):
    ODDITIES.append(change)
    return change


def _new_name(d, stem):
    return f"{stem}{d.randrange(10**9)}"


def _replace(field, entries):
    copies = [type(entry).FromString(entry.SerializeToString()) for entry in entries]
    del field[:]
    field.extend(copies)


def _renamed(infos, suffix):
    return [onnx.ValueInfoProto(name=info.name + suffix, type=info.type) for info in infos]


def _schema(model, node):
    version = {each.domain: each.version for each in model.opset_import}.get(node.domain, 0)
    if onnx.defs.has(node.op_type, version, node.domain):
        return onnx.defs.get_schema(node.op_type, version, node.domain)
    return None


def _made_outputs(graph):
    made = {name for node in graph.node for name in node.output}
    return list({info.name: info for info in graph.output if info.name in made}.values())


def _take_feed(d, model, feeds):
    """The declaration and the tensor of one input, which is no longer fed."""
    infos = [i for i in model.graph.input if i.name in feeds and i.type.HasField("tensor_type")]
    if not infos:
        return None, None
    info = d.choice(infos)
    return info, numpy_helper.from_array(feeds.pop(info.name), info.name)


# Inputs and outputs


@oddity
def repeated_output(d, model, feeds):
    model.graph.output.insert(0, d.choice(model.graph.output))


@oddity
def input_as_output(d, model, feeds):
    model.graph.output.extend(info for info in model.graph.input if info.name in feeds)


@oddity
def unread_outputs(d, model, feeds):
    _replace(model.graph.output, [d.choice(model.graph.output)])


@oddity
def input_with_a_default(d, model, feeds):
    """Before IR version 4, every weight is written so."""
    info, tensor = _take_feed(d, model, feeds)
    if info is not None:
        model.graph.initializer.append(tensor)
        model.ir_version = d.choice([3, model.ir_version, model.ir_version])


@oddity
def weight(d, model, feeds):
    info, tensor = _take_feed(d, model, feeds)
    if info is not None:
        model.graph.initializer.append(tensor)
        model.graph.output.extend([info] * d.randrange(2))
        model.graph.input.remove(info)


@oddity
def constant(d, model, feeds):
    info, tensor = _take_feed(d, model, feeds)
    if info is not None:
        model.graph.node.insert(0, helper.make_node("Constant", [], [info.name], value=tensor))
        model.graph.input.remove(info)


# Nodes


@oddity
def empty_names_at_the_end(d, model, feeds):
    for node in nodes_of(model.graph):
        schema = _schema(model, node)
        if schema is not None and node.op_type != "BatchNormalization":
            node.input.extend([""] * (len(schema.inputs) - len(node.input)))
            node.output.extend([""] * (len(schema.outputs) - len(node.output)))


@oddity
def stated_defaults(d, model, feeds):
    for node in nodes_of(model.graph):
        schema, given = _schema(model, node), {each.name for each in node.attribute}
        for name, attribute in schema.attributes.items() if schema else ():
            if name not in given and attribute.default_value.type:
                node.attribute.append(attribute.default_value)


@oddity
def users_before_producers(d, model, feeds):
    _replace(model.graph.node, reversed(model.graph.node))


@oddity
def names_like_ours(d, model, feeds):
    """An unread input takes the name that spoxlite would give to a node of its own."""
    for stem in ("Constant", "Identity", "Cast", "Reshape", "Shape", "initializer"):
        name = f"{stem}_{d.randrange(4)}"
        if name not in feeds:
            feeds[name] = numpy_helper.to_array(helper.make_tensor("", 1, [], [7]))
            model.graph.input.append(helper.make_tensor_value_info(name, 1, []))


@oddity
def inferred_value_info(d, model, feeds):
    _replace(model.graph.value_info, onnx.shape_inference.infer_shapes(model).graph.value_info)


# Where the nodes stand


def _as_subgraph(d, graph):
    """The graph's nodes, which it gives up, and the outputs that they made."""
    outputs, suffix = _made_outputs(graph), _new_name(d, "_")
    names = {name for node in graph.node for name in node.output} - {""}
    body = helper.make_graph(graph.node, "body", [], _renamed(outputs, suffix))
    for node in nodes_of(body):
        for field in (node.input, node.output):
            field[:] = [name + suffix if name in names else name for name in field]
    del graph.node[:], graph.value_info[:]
    return body, [info.name for info in outputs]


def _true(d, graph):
    name = _new_name(d, "true")
    one = helper.make_tensor("", onnx.TensorProto.FLOAT, [], [1])
    graph.node.append(helper.make_node("Constant", [], [f"{name}_float"], value=one))
    graph.node.append(helper.make_node("Cast", [f"{name}_float"], [name], to=onnx.TensorProto.BOOL))
    return name


@oddity
def in_a_branch(d, model, feeds):
    body, outputs = _as_subgraph(d, model.graph)
    condition = _true(d, model.graph)
    node = helper.make_node("If", [condition], outputs, then_branch=body, else_branch=body)
    model.graph.node.append(node)


@oddity
def in_a_function(d, model, feeds):
    """Attributes become references: given by the call, given by a default, or left unbound."""
    graph, name = model.graph, _new_name(d, "F")
    inputs = list(dict.fromkeys(each.name for each in (*graph.input, *graph.initializer)))
    outputs = [info.name for info in _made_outputs(graph)]
    if "odd" not in [each.domain for each in model.opset_import]:
        model.opset_import.add(domain="odd", version=1)
    function = helper.make_function("odd", name, inputs, outputs, graph.node, model.opset_import)
    call = helper.make_node(name, inputs, outputs, domain="odd")
    for node in function.node:
        for attribute in node.attribute:
            if not attribute.HasField("g"):
                _refer(d, attribute, function, d.choice([call.attribute, function.attribute_proto]))
        schema, given = _schema(model, node), {each.name for each in node.attribute}
        for key in sorted(schema.attributes.keys() - given) if schema else ():
            function.attribute.append(_new_name(d, "unbound"))
            kind = schema.attributes[key].type.value
            node.attribute.add(name=key, type=kind, ref_attr_name=function.attribute[-1])
    model.functions.append(function)
    model.ir_version = 10
    _replace(graph.node, [call])
    del graph.value_info[:]


def _refer(d, attribute, function, holder):
    holder.append(attribute)
    holder[-1].name = parameter = _new_name(d, "a")
    if parameter not in [each.name for each in function.attribute_proto]:
        function.attribute.append(parameter)
    reference = onnx.AttributeProto(name=attribute.name, type=attribute.type)
    attribute.CopyFrom(reference)
    attribute.ref_attr_name = parameter
