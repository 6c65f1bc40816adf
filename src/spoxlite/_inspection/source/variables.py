"""The lines of one graph or function, and the variable that holds each Var."""

from __future__ import annotations

from collections.abc import Iterator
from collections.abc import Sequence as Seq
from contextlib import contextmanager, suppress

import spoxlite
from spoxlite import Node, Optional, Sequence, Tensor, Type, Var
from spoxlite._inspection.source.identifiers import Namespace
from spoxlite._inspection.source.ordering import essential
from spoxlite._inspection.source.preamble import Preamble
from spoxlite._inspection.source.snippets import INDENT, WIDTH, Code, called, ours
from spoxlite._inspection.source.spelling import Unspellable, data_arguments, spelled
from spoxlite._types.text import printable, shorten
from spoxlite.attributes import Attr, AttrRef, AttrTensor
from spoxlite.errors import BuildError, InferenceError


class Listing:
    """The lines so far. The Vars of the model are its keys, and the program's Vars its values."""

    def __init__(self, preamble: Preamble, names: Namespace, indent: str = "") -> None:
        self.preamble, self.names, self.indent = preamble, names, indent
        self.lines: list[str] = []
        self.codes: dict[Var, Code] = {}
        self.wishes: dict[Var, str] = {}
        """What to name a variable after, in place of its value's own name."""
        self.read: set[Var] = set()
        """The Vars that a statement or a subgraph's result reads."""
        self.used: set[Var] = set()
        """Those, and the results."""
        self.references: dict[str, Code] = {}
        """In a function, the parameter for each of its attributes."""

    def add(self, code: Code, end: str = "") -> None:
        """Add a statement."""
        self.lines += code.lines(self.indent, end)

    def comment(self, text: str) -> None:
        """Add the start of the text, as one line."""
        if line := printable(" ".join(text[:1000].split())):
            self.lines.append(
                f"{self.indent}# {shorten(line, max(WIDTH - len(self.indent), 40) - 2)}"
            )

    @contextmanager
    def indented(self) -> Iterator[None]:
        """A block whose statements stand one level further in."""
        outer, self.indent = self.indent, self.indent + INDENT
        try:
            yield
        finally:
            self.indent = outer

    def bind(self, var: Var, value: Var, kind: str) -> Code:
        """Give a Var its variable. That of a value without a name is called after `kind`."""
        name = self.names.local(var, self.wishes.get(var) or var.name, kind)
        self.codes[var] = Code(value, name)
        return self.codes[var]

    def assign(self, variables: Seq[Var], code: Code, kind: str) -> None:
        """Add an assignment. An operator's function may give more outputs than a loaded node."""
        is_single = isinstance(code.value, Var)
        values = [code.value] if is_single else code.value
        names, untyped = ["_"] * len(values), []
        for index, (var, value) in enumerate(zip(variables, values, strict=False)):
            if is_single or var in self.used:
                names[index] = self.bind(var, value, kind).text
                untyped += [var] * (value.type is None)
        target = Code(None, "(", tuple(Code(None, name) for name in names), ")")
        if is_single or 1 < len(names) < 5:
            self.add(code.after(f"{', '.join(names)} = "))
        elif len(names) == 1:
            self.add(code.after(f"({names[0]},) = "))
        else:
            *lines, last = target.lines(self.indent)
            self.lines += lines
            self.add(code.after(f"{last.strip()} = "))
        # Past an operator that nobody knows, only the file can tell the types.
        for var in untyped:
            if var.type is not None:
                self.assign([var], assumed(self.codes[var], var.type), kind)

    def argument(self, name: str, var: Var) -> Code:
        """Add an input."""
        if var.type is None:
            raise BuildError(f"The input {shorten(name)!r} has no type.")
        keywords = {}
        if (default := var.default) is not None:
            node = spoxlite.initializer(default).node
            assert node is not None
            keywords["default"] = self._data(var, node.attributes["value"], name)[0]
        if var.missing is not None:
            keywords["missing"] = spelled(var.missing)
        self.wishes[var.original] = name
        self.assign([var.original], called(ours("argument"), spelled(var.type), **keywords), "x")
        self.codes[essential(var)] = self.codes[var.original]
        return self.operand(var)

    def operand(self, var: Var) -> Code:
        """The expression for a Var: a variable, or a short constant."""
        var = essential(var)
        return self.codes[var] if var in self.codes else self.constant(var)

    def result(self, var: Var, *, with_lengths: bool = False) -> Code:
        """The expression for a graph's result, whose rank a model must declare."""
        code, typ = self.operand(var), var.type
        if typ is None or not (with_lengths or lacks_rank(code.value)):
            return code
        return assumed(code, typ if with_lengths else _without_lengths(typ))

    def constant(self, var: Var) -> Code:
        """The call of `const` that gives the value of a Constant."""
        const = self.preamble.function("const")
        assert const is not None and var.node is not None
        attr = var.node.attributes.get("value") or AttrTensor(var.value, "value")
        return called(const, *self._data(var, attr, var.name or "constant"))

    def _data(self, var: Var, attr: Attr, name: str) -> list[Code]:
        try:
            return data_arguments(attr)
        except Unspellable:
            return [self.preamble.side.tensor(var, attr, f"{name}_data")]

    def attributes(self, node: Node) -> dict[str, Attr | Code]:
        """In a function, a reference is its parameter, or nothing if the call gave no value."""
        attributes: dict[str, Attr | Code] = {}
        for name, attr in node.attributes.items():
            if not isinstance(attr, AttrRef):
                attributes[name] = attr
            elif attr.proto.ref_attr_name in self.references:
                attributes[name] = self.references[attr.proto.ref_attr_name]
        return attributes


def assumed(code: Code, typ: Type) -> Code:
    """The expression with `assume` around it, if that adds something and contradicts nothing."""
    with suppress(InferenceError):
        narrowed = called(ours("assume"), code, spelled(typ))
        if narrowed.value.type != code.value.type:
            return narrowed
    return code


def lacks_rank(var: Var) -> bool:
    """Whether it is of unknown type, or a tensor of unknown rank."""
    return var.type is None or (isinstance(var.type, Tensor) and var.shape is None)


def rank_option(*sides: Code) -> dict[str, Code]:
    """The keyword of `build` for these dicts of inputs and outputs, if they need one."""
    is_needed = any(lacks_rank(var) for side in sides for var in side.value.values())
    return {"allow_unknown_ranks": spelled(True)} if is_needed else {}


def _without_lengths(typ: Type) -> Type:
    if isinstance(typ, Tensor):
        return Tensor(typ.dtype, None if typ.shape is None else [None] * len(typ.shape))
    if isinstance(typ, Sequence | Optional):
        return type(typ)(_without_lengths(typ.elem_type))
    return typ
