"""The lines of one graph or function."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from collections.abc import Sequence as Seq
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from spoxlite import Node, Optional, Sequence, Subgraph, Tensor, Type, Var
from spoxlite._inspection.source.identifiers import Namespace, snake_case
from spoxlite._inspection.source.operator_calls import attribute_code, operator_call
from spoxlite._inspection.source.ordering import Block, Ordering, Statement, essential, is_literal
from spoxlite._inspection.source.preamble import Preamble, is_standard
from spoxlite._inspection.source.snippets import (
    INDENT,
    WIDTH,
    Code,
    called,
    listed,
    mapped,
    ours,
    written,
)
from spoxlite._inspection.source.spelling import LARGE, Unspellable, data_arguments, spelled
from spoxlite._inspection.source.table_code import lookup_call
from spoxlite._types.text import printable, shorten
from spoxlite.attributes import Attr, AttrFloat32, AttrInt64, AttrRef, AttrString, AttrTensor
from spoxlite.errors import BuildError, InferenceError, SpoxliteError

_ANNOTATIONS: dict[type, str] = {AttrFloat32: "float", AttrInt64: "int", AttrString: "str"}


class GraphWriter:
    """Writes statements, and knows the expression for each Var that they have made."""

    def __init__(self, preamble: Preamble, names: Namespace, indent: str = "") -> None:
        self.lines: list[str] = []
        self.read: set[Var] = set()
        """The Vars that a statement reads."""
        self._preamble, self._names, self._indent = preamble, names, indent
        self._codes: dict[Var, Code] = {}
        self._used: set[Var] = set()
        self._wishes: dict[Var, str] = {}
        self._references: dict[str, Code] = {}
        """In a function, its attributes."""

    def write_all(self, results: Iterable[Var], known: Iterable[Var]) -> None:
        """Write what leads from the known Vars to the results."""
        ordering = Ordering(results, set(known), self._preamble.lookups)
        self.read |= ordering.read
        self._used |= ordering.used
        self._write_block(ordering.top)

    def wish(self, var: Var, name: str) -> None:
        """Name the Var's variable after this, unless it has a wish already."""
        self._wishes.setdefault(var.original, name)

    def write_argument(self, name: str, var: Var) -> Code:
        """Write an input."""
        if var.type is None:
            raise BuildError(f"The input {shorten(name)!r} has no type.")
        keywords = {}
        if var.default is not None:
            keywords["default"] = self._data(var, AttrTensor(var.default, "value"), name)[0]
        if var.missing is not None:
            keywords["missing"] = spelled(var.missing)
        self.wish(var, name)
        self._assign([var.original], called(ours("argument"), spelled(var.type), **keywords), "x")
        return self._codes.setdefault(essential(var), self._codes[var.original])

    def operand(self, var: Var) -> Code:
        """The expression for a Var: a name, or a short constant."""
        var = essential(var)
        return self._codes[var] if var in self._codes else self._constant(var)

    def result(self, var: Var, *, with_lengths: bool = False) -> Code:
        """The expression for a graph's result, whose rank a model must declare."""
        code, typ = self.operand(var), var.type
        if typ is not None and with_lengths:
            return _assumed(code, typ)
        return _assumed(code, _without_lengths(typ)) if typ and _lacks_rank(code.value) else code

    def _write_block(self, block: Block) -> None:
        for statement in block.statements:
            node = statement.node
            if node is None:
                self._write_variant(statement.results[0])
            elif statement.lookups:
                self._write_lookup(statement)
            elif node.is_call:
                self._write_call(node, statement)
            elif node.op_type == "Initializer" and not node.domain:
                self._write_weight(node)
            elif node.subgraphs:
                self._write_control_flow(node, statement)
            else:
                self._write_operator(node, {})

    def _add(self, code: Code) -> None:
        self.lines += code.lines(self._indent)

    def _name(self, var: Var, kind: str) -> str:
        return self._names.local(var, self._wishes.get(var) or var.name, kind)

    def _assign(self, variables: Seq[Var], code: Code, kind: str) -> None:
        """An operator's function may give more outputs than a loaded node has."""
        is_single = isinstance(code.value, Var)
        values = [code.value] if is_single else code.value
        targets = ["_"] * len(values)
        for index, (var, value) in enumerate(zip(variables, values, strict=False)):
            if is_single or var in self._used:
                targets[index] = self._name(var, kind)
                self._codes[var] = Code(value, targets[index])
        is_wrapped = not is_single and (len(targets) == 1 or len(", ".join(targets)) > WIDTH // 2)
        target = f"({', '.join(targets)}{',' * (len(targets) == 1)})"
        self._add(code.after(f"{target if is_wrapped else target[1:].rstrip(',)')} = "))
        # Past an operator that nobody knows, only the file can tell the types.
        for var, value, name in zip(variables, values, targets, strict=False):
            if name != "_" and value.type is None and var.type is not None:
                self._assign([var], _assumed(self._codes[var], var.type), kind)

    def _const(self, *arguments: Code) -> Code:
        const = self._preamble.function("const")
        assert const is not None
        return called(const, *arguments)

    def _data(self, var: Var, attr: Attr, name: str) -> list[Code]:
        """The arguments that give a tensor: entries and a dtype, or an array of the side file."""
        with suppress(Unspellable):
            if attr.nbytes <= LARGE:
                return data_arguments(attr.value)
        return [self._preamble.side.tensor(var, attr, f"{name}_data")]

    def _constant(self, var: Var) -> Code:
        assert var.node is not None
        attr = var.node.attributes.get("value") or AttrTensor(var.value, "value")
        return self._const(*self._data(var, attr, var.name or "constant"))

    def _write_weight(self, node: Node) -> None:
        (var,), attr = node.outputs, node.attributes["value"]
        try:
            if attr.nbytes > LARGE:
                raise Unspellable
            name = {"name": spelled(node.name)} if node.name else {}
            code = called(ours("initializer"), *data_arguments(attr.value), **name)
        except Unspellable:
            side = self._preamble.side
            code = side.weight(var, attr, node.name or "weight", keeps_name=bool(node.name))
        self._assign([var], code, "weight")

    def _write_variant(self, var: Var) -> None:
        code = source = self.operand(var.original)
        if var.proven_type is not None and var.proven_type != var.original.proven_type:
            code = _assumed(code, var.proven_type)
        if var.name not in (var.original.name, *self._preamble.interface):
            code = called(ours("named"), code, spelled(var.name))
        if code is source:
            self._codes[var] = code
        else:
            self.wish(var, var.name)
            self._wishes[var] = var.name or self._wishes.get(var.original, "")
            self._assign([var], code, "assumed")

    def _write_lookup(self, statement: Statement) -> None:
        table = statement.lookups[0].table
        code = lookup_call(statement.lookups, self._preamble.table(table), self.operand)
        if isinstance(code.value, Var):
            self._assign(statement.results, code, table.options["name"])
            return
        name = self._names.local(statement.results[0].node, table.options["name"], "found")
        self._add(code.after(f"{name} = "))
        for each in statement.lookups:
            column = f"{name}[{spelled(each.column).text}]"
            self._codes[each.result] = Code(code.value[each.column], column)

    def _attributes(self, node: Node) -> dict[str, Attr | Code]:
        """In a function, a reference is its parameter's name, or nothing if the call gave none."""
        attributes: dict[str, Attr | Code] = {}
        for name, attr in node.attributes.items():
            if not isinstance(attr, AttrRef):
                attributes[name] = attr
            elif attr.proto.ref_attr_name in self._references:
                attributes[name] = self._references[attr.proto.ref_attr_name]
        return attributes

    def _write_operator(self, node: Node, subgraphs: Mapping[str, Code]) -> None:
        attributes, callee = self._attributes(node) | subgraphs, self._preamble.operator(node)
        if (
            is_standard(node)
            and isinstance(attributes.get("value"), AttrTensor)
            and not node.inputs
        ):
            self._assign(node.outputs, self._constant(node.outputs[0]), "constant")
            return
        if callee is None and is_standard(node):
            self._write_converted(node)
            return
        inputs = [None if var is None else essential(var) for var in node.inputs]
        literals = {v for v in inputs if v is not None and v not in self._codes and is_literal(v)}
        parts = (node, inputs, literals, self.operand, attributes, self._preamble.side)
        code = None
        try:
            code = callee and operator_call(callee, *parts)
        except SpoxliteError as error:
            # Another release of onnxruntime may have another form of its own operator.
            if is_standard(node):
                raise type(error)(_about(node, error)) from None
        if code is None:
            callee = None
            code = operator_call(self._preamble.custom_op(node), *parts)
        if node.doc.strip():
            doc = printable(" ".join(node.doc[:1000].split()))
            self.lines.append(
                f"{self._indent}# {shorten(doc, max(WIDTH - len(self._indent), 40) - 2)}"
            )
        kind = callee.text.partition(".")[2] if callee else snake_case(node.op_type)
        with self._quietly(callee is not None and not subgraphs and _loses_a_rank(code.value)):
            self._assign(node.outputs, code, kind)

    @contextmanager
    def _quietly(self, would_warn: bool) -> Iterator[None]:
        indent = self._indent
        if would_warn:
            self.lines.append(f"{indent}with type_warning_level(TypeWarningLevel.NONE):")
            self._indent += INDENT
        yield
        self._indent = indent

    def _write_converted(self, node: Node) -> None:
        used = [var for var in node.outputs if var in self._used]
        converted = node.in_opset(self._preamble.version_for(node), used)
        if converted is node.outputs:
            raise BuildError(f"No module has version {node.version} of {node.op_type}.")
        pairs = zip(node.outputs, converted, strict=True)
        results = {old: new for old, new in pairs if new is not None and old in self._used}
        for old, new in results.items():
            self.wish(new, self._wishes.get(old) or old.name)
        known = {essential(var) for var in node.inputs if var is not None}
        self.write_all(results.values(), {var for var in known if var in self._codes})
        self._codes |= {old: self.operand(new) for old, new in results.items()}

    def _write_control_flow(self, node: Node, statement: Statement) -> None:
        start = len(self.lines)
        definitions: dict[str, list[str]] = {}
        subgraphs = {}
        for name, block in statement.blocks.items():
            title = self._names.local((node, name), name, "subgraph")
            write = self._definition(node, title, block, definitions)
            subgraphs[name] = (
                Code(write, title) if is_standard(node) else Code(write(), f"{title}()")
            )
        try:
            self._write_operator(node, dict(sorted(subgraphs.items(), reverse=True)))
        except SpoxliteError:
            # An exporter may leave a branch for shapes that do not occur, which cannot be typed.
            condition = (
                node.inputs[0].value
                if node.op_type == "If" and node.inputs[0] is not None
                else None
            )
            if condition is None:
                raise
            taken = "then_branch" if condition.all() else "else_branch"
            self._write_block(statement.blocks[taken])
            results = map(self.operand, node.subgraphs[taken].results)
            self._codes.update(zip(node.outputs, results, strict=True))
            return
        gap = [""] * (1 if self._indent else 2)
        defined = [line for lines in definitions.values() for line in (*gap, *lines)]
        self.lines[start:start] = [*defined, *gap]

    def _definition(
        self, node: Node, title: str, block: Block, definitions: dict[str, list[str]]
    ) -> Callable[..., Any]:
        """A callback that writes its own `def`. A Loop may call it again with wider types."""
        subgraph, indent = block.subgraph, self._indent
        assert subgraph is not None

        def callback(*values: Var) -> Any:
            outer, self.lines, self._indent = self.lines, [], indent + INDENT
            try:
                parameters = self._bind(node, subgraph, values) if is_standard(node) else []
                self._add_header(title, parameters, indent)
                if is_standard(node):
                    self._fit_controls(node, subgraph)
                    self._write_block(block)
                    returned = listed(map(self.result, subgraph.results))
                else:
                    returned = self._finished_graph(subgraph, block)
                self._add(returned.after("return "))
                definitions[title] = self.lines
            finally:
                self.lines, self._indent = outer, indent
            return returned.value

        return callback

    def _add_header(self, title: str, parameters: list[Code], indent: str) -> None:
        self.lines += written(None, f"def {title}", parameters).lines(indent, ":")

    def _bind(self, node: Node, subgraph: Subgraph, values: Seq[Var]) -> list[Code]:
        kinds = ["i", "onward"] if node.op_type == "Loop" else []
        kinds += ["carried" if kinds else "item"] * len(values)
        for var, value, kind in zip(subgraph.parameters, values, kinds, strict=False):
            self._codes[var] = Code(value, self._name(var, kind))
        return [self._codes[var] for var in subgraph.parameters]

    def _fit_controls(self, node: Node, subgraph: Subgraph) -> None:
        """`loop` gives its counter the shape (1,), and a file's body may expect a scalar."""
        reshape = self._preamble.function("Reshape")
        for var in subgraph.parameters[:2] if node.op_type == "Loop" else ():
            if reshape and var in self.read and var.shape != self._codes[var].value.shape:
                self._assign([var], called(reshape, self._codes[var], spelled(var.shape)), "")

    def _finished_graph(self, subgraph: Subgraph, block: Block) -> Code:
        """A custom operator takes a GraphProto, which can read no input of the model."""
        count, names = len(subgraph.parameters), list(map(spelled, subgraph.names))
        inputs = list(map(self.write_argument, subgraph.names[:count], subgraph.parameters))
        self._write_block(block)
        outputs = [self.result(var, with_lengths=True) for var in subgraph.results]
        sides = zip(names[:count], inputs, strict=True), zip(names[count:], outputs, strict=True)
        opset = spelled(self._preamble.opsets[""])
        model = called(ours("build"), *map(mapped, sides), opset=opset)
        return replace(model, value=model.value.graph, tail=").graph")

    def _write_call(self, node: Node, statement: Statement) -> None:
        """The outer values that the body reads become parameters, so it can stand at the top."""
        body, names = node.subgraphs["body"], Namespace(self._preamble.names)
        inner = GraphWriter(self._preamble, names, INDENT)
        operands = list(map(self.operand, statement.operands))
        variables = [*body.parameters, *statement.operands[len(body.parameters) :]]
        for var, operand in zip(variables, operands, strict=True):
            inner._codes[var] = Code(operand.value, inner._name(var, "x"))
        parameters = [inner._codes[var] for var in variables]
        keywords = {}
        for name, given in self._attributes(node).items():
            code = given if isinstance(given, Code) else attribute_code(given, self._preamble.side)
            own, cls = names.local(name, name, "attribute"), type(code.value)
            inner._references[name], keywords[own] = Code(code.value, own), code
            annotation = _ANNOTATIONS.get(cls, f"spoxlite.attributes.{cls.__name__}")
            parameters += [Code(None, "*")] * (len(keywords) == 1)
            parameters.append(Code(None, f"{own}: {annotation}"))
        inner.write_all(body.results, variables)
        results = list(map(inner.operand, body.results))
        returned = results[0] if len(results) == 1 else listed(results)
        inner._add(returned.after("return "))
        title = self._preamble.model_function(node, parameters, inner.lines)
        self._assign(node.outputs, written(returned.value, title, operands, keywords), "result")


def _about(node: Node, error: Exception) -> str:
    name = node.name or node.outputs[0].name
    is_told = not name or node.subgraphs
    return str(error) if is_told else f"The node {shorten(name)!r} cannot be written. {error}"


def _assumed(code: Code, typ: Type) -> Code:
    """The expression with `assume` around it, if that adds something and contradicts nothing."""
    with suppress(InferenceError):
        narrowed = called(ours("assume"), code, spelled(typ))
        if narrowed.value.type != code.value.type:
            return narrowed
    return code


def _without_lengths(typ: Type) -> Type:
    if isinstance(typ, Tensor):
        return Tensor(typ.dtype, None if typ.shape is None else [None] * len(typ.shape))
    if isinstance(typ, Sequence | Optional):
        return type(typ)(_without_lengths(typ.elem_type))
    return typ


def _lacks_rank(var: Var) -> bool:
    return var.type is None or (isinstance(var.type, Tensor) and var.shape is None)


def _loses_a_rank(made: Var | Seq[Var]) -> bool:
    """Whether the call gives an InferenceWarning, which a loaded model has no need of."""
    outputs = [made] if isinstance(made, Var) else made
    node = outputs[0].node
    assert node is not None
    was_lost = any(var is not None and _lacks_rank(var) for var in node.inputs)
    return any(var.type is None or (_lacks_rank(var) and not was_lost) for var in outputs)
