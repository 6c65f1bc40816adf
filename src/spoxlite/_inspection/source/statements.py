"""Writing each kind of statement."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from collections.abc import Sequence as Seq
from functools import partial

from spoxlite import Node, Var
from spoxlite._inspection.source.identifiers import Namespace, snake_case
from spoxlite._inspection.source.nested_defs import NestedDefs
from spoxlite._inspection.source.operator_calls import attribute_code, operator_call
from spoxlite._inspection.source.ordering import Block, Ordering, Statement
from spoxlite._inspection.source.preamble import is_standard
from spoxlite._inspection.source.snippets import INDENT, Code, called, listed, ours, written
from spoxlite._inspection.source.spelling import Unspellable, data_arguments, spelled
from spoxlite._inspection.source.table_code import lookup_call
from spoxlite._inspection.source.variables import Listing, assumed, lacks_rank
from spoxlite._types.text import shorten
from spoxlite.attributes import AttrFloat32, AttrInt64, AttrString, AttrTensor
from spoxlite.errors import BuildError, SpoxliteError

_ANNOTATIONS: dict[type, str] = {AttrFloat32: "float", AttrInt64: "int", AttrString: "str"}


def write_graph(listing: Listing, results: Iterable[Var]) -> None:
    """Write what leads from the Vars that the listing has to these."""
    ordering = Ordering(results, listing.codes, listing.preamble.lookups)
    listing.read |= ordering.read
    listing.used |= ordering.used
    _write_block(listing, ordering.top)


def _write_block(listing: Listing, block: Block) -> None:
    for statement in block.statements:
        node = statement.node
        if node is None:
            _write_variant(listing, statement.results[0])
        elif statement.lookups:
            _write_lookup(listing, statement)
        elif node.is_call:
            _write_call(listing, node, statement.operands)
        elif node.subgraphs:
            _write_control_flow(listing, node, statement.blocks)
        elif (node.domain, node.op_type) == ("", "Initializer"):
            _write_weight(listing, node)
        elif _is_tensor_constant(node):
            listing.assign(node.outputs, listing.constant(node.outputs[0]), "constant")
        else:
            _write_operator(listing, node, {})


def _is_tensor_constant(node: Node) -> bool:
    is_constant = (node.domain, node.op_type) == ("", "Constant")
    return is_constant and isinstance(node.attributes.get("value"), AttrTensor)


def _write_weight(listing: Listing, node: Node) -> None:
    attr, name = node.attributes["value"], node.name
    try:
        keywords = {"name": spelled(name)} if name else {}
        code = called(ours("initializer"), *data_arguments(attr), **keywords)
    except Unspellable:
        side = listing.preamble.side
        code = side.weight(node.outputs[0], attr, name or "weight", keeps_name=bool(name))
    listing.assign(node.outputs, code, "weight")


def _write_variant(listing: Listing, var: Var) -> None:
    """What `assume` and `named` made of a Var."""
    code = source = listing.operand(var.original)
    if var.proven_type is not None and var.proven_type != var.original.proven_type:
        code = assumed(code, var.proven_type)
    if var.name != var.original.name and var.name not in listing.preamble.interface:
        code = called(ours("named"), code, spelled(var.name))
    if code is source:
        listing.codes[var] = source
    else:
        listing.assign([var], code, "assumed")


def _write_lookup(listing: Listing, statement: Statement) -> None:
    table = statement.lookups[0].table
    code = lookup_call(statement.lookups, listing.preamble.table(table), listing.operand)
    if isinstance(code.value, Var):
        listing.assign(statement.results, code, table.options["name"])
        return
    name = listing.names.local(statement.node, table.options["name"], "found")
    listing.add(code.after(f"{name} = "))
    for each in statement.lookups:
        column = f"{name}[{spelled(each.column).text}]"
        listing.codes[each.result] = Code(code.value[each.column], column)


def _write_operator(listing: Listing, node: Node, subgraphs: Mapping[str, Code]) -> None:
    callee = listing.preamble.operator(node)
    if callee is None and is_standard(node):
        _write_converted(listing, node)
        return
    try:
        code = callee and operator_call(listing, callee, node, subgraphs)
    except SpoxliteError as error:
        name = node.name or node.outputs[0].name
        if is_standard(node) and name and not subgraphs:
            raise type(error)(f"The node {shorten(name)!r} cannot be written. {error}") from None
        if is_standard(node):
            raise
        # Another release of onnxruntime may have another form of its own operator.
        callee = code = None
    code = code or operator_call(listing, listing.preamble.custom_op(node), node, subgraphs)
    kind = callee.text.partition(".")[2] if callee else snake_case(node.op_type)
    listing.comment(node.doc)
    if callee and not subgraphs and _loses_a_rank(code.value):
        listing.add(Code(None, "with type_warning_level(TypeWarningLevel.NONE):"))
        with listing.indented():
            listing.assign(node.outputs, code, kind)
    else:
        listing.assign(node.outputs, code, kind)


def _loses_a_rank(made: Var | Seq[Var]) -> bool:
    """Whether the call gives an InferenceWarning, which loading the model would not."""
    outputs = [made] if isinstance(made, Var) else made
    node = outputs[0].node
    assert node is not None
    was_lost = any(var is not None and lacks_rank(var) for var in node.inputs)
    return any(var.type is None or (lacks_rank(var) and not was_lost) for var in outputs)


def _write_converted(listing: Listing, node: Node) -> None:
    used = [var for var in node.outputs if var in listing.used]
    converted = node.in_opset(listing.preamble.version_for(node), used)
    if converted is node.outputs:
        raise BuildError(f"No module has version {node.version} of {node.op_type}.")
    pairs = zip(node.outputs, converted, strict=True)
    results = {old: new for old, new in pairs if new is not None and old in listing.used}
    for old, new in results.items():
        listing.wishes.setdefault(new.original, listing.wishes.get(old) or old.name)
    listing.comment(node.doc)
    write_graph(listing, results.values())
    listing.codes |= {old: listing.operand(new) for old, new in results.items()}


def _write_control_flow(listing: Listing, node: Node, blocks: Mapping[str, Block]) -> None:
    defs = NestedDefs(listing, node, partial(_write_block, listing))
    try:
        subgraphs = {name: defs.argument(name, blocks[name]) for name in sorted(blocks)[::-1]}
        _write_operator(listing, node, subgraphs)
    except SpoxliteError:
        # An exporter may leave a branch for shapes that do not occur, which cannot be typed.
        condition = node.inputs[0] if is_standard(node) and node.op_type == "If" else None
        if condition is None or condition.value is None:
            raise
        taken = "then_branch" if condition.value.all() else "else_branch"
        _write_block(listing, blocks[taken])
        results = map(listing.operand, node.subgraphs[taken].results)
        listing.codes.update(zip(node.outputs, results, strict=True))
    else:
        defs.insert()


def _write_call(listing: Listing, node: Node, operands: list[Var]) -> None:
    """The outer values that a function reads become parameters, so it can stand at the top."""
    body, preamble = node.subgraphs["body"], listing.preamble
    inner = Listing(preamble, Namespace(preamble.names), INDENT)
    arguments = list(map(listing.operand, operands))
    variables = [*body.parameters, *operands[len(body.parameters) :]]
    parameters = [inner.bind(v, a.value, "x") for v, a in zip(variables, arguments, strict=True)]
    keywords = {}
    for name, given in listing.attributes(node).items():
        code = given if isinstance(given, Code) else attribute_code(given, preamble.side)
        own, cls = inner.names.local(name, name, "attribute"), type(code.value)
        inner.references[name], keywords[own] = Code(code.value, own), code
        annotation = _ANNOTATIONS.get(cls, f"spoxlite.attributes.{cls.__name__}")
        parameters += [Code(None, "*")] * (len(keywords) == 1)
        parameters.append(Code(None, f"{own}: {annotation}"))
    write_graph(inner, body.results)
    results = list(map(inner.operand, body.results))
    returned = results[0] if len(results) == 1 else listed(results)
    inner.add(returned.after("return "))
    title = preamble.model_function(node, parameters, inner.lines)
    listing.assign(node.outputs, written(returned.value, title, arguments, keywords), "result")
