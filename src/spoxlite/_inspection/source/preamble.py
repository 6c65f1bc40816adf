"""What stands before a program's graph: imports, tables, custom operators and functions."""

from __future__ import annotations

import importlib
import re
from collections.abc import Mapping
from collections.abc import Sequence as Seq
from functools import cache
from typing import Any

import onnx

import spoxlite
from spoxlite import Lookup, Model, Node, Table, Var
from spoxlite._inspection.source.identifiers import Namespace, snake_case
from spoxlite._inspection.source.side_file import SideFile
from spoxlite._inspection.source.snippets import Code, called, ours
from spoxlite._inspection.source.spelling import spelled
from spoxlite._inspection.source.table_code import calls_of, small_table

MICROSOFT = "com.microsoft"
FIRST_MODULES = {"": 17, "ai.onnx.ml": 3, MICROSOFT: 1}
_ALIASES = {"": "op", "ai.onnx.ml": "ml", MICROSOFT: "ms"}


@cache
def _functions_of(module_name: str) -> dict[str, str]:
    """Each function's name, by its letters alone, which are those of the operator's name."""
    names = importlib.import_module(module_name).__all__
    return {name.replace("_", ""): name for name in names}


class Preamble:
    """The definitions that the main graph and the functions of one program share."""

    def __init__(self, model: Model) -> None:
        nodes = spoxlite.nodes(model)
        self.names = Namespace()
        self.side = SideFile({node.name for node in nodes if node.op_type == "Initializer"})
        self.interface = {*model.inputs, *model.outputs}
        self.opsets = _opsets_of(model, nodes)
        """For each domain in use, the version that the model has or needs."""
        named = set(model.tables.values())
        self._all_lookups = [each for each in model.lookups if each.table in named]
        self.lookups: Mapping[Var, Seq[Lookup]] = calls_of(self._all_lookups)
        self.lines: list[str] = []
        self.modules: dict[str, str] = {}
        """The module for each alias."""
        self._defined: dict[object, Code] = {}
        self._functions: dict[tuple[str, str], dict[str, str]] = {}

    def version_for(self, node: Node) -> int:
        """The opset to write a node in: the model's, unless that is too old for it or for us."""
        return max(self.opsets[node.domain], FIRST_MODULES[node.domain], node.version)

    def operator(self, node: Node) -> Code | None:
        """The function of just this version of the operator, if a module has one."""
        domain, name = node.domain, node.op_type
        if domain == MICROSOFT and node.version == 1:
            return self.function(name, domain, 1)
        if not is_standard(node):
            return None
        version = self.version_for(node)
        schema = onnx.defs.get_schema(name, version, domain)
        if schema.deprecated and node.version < schema.since_version:
            version = max(schema.since_version - 1, FIRST_MODULES[domain])
            schema = onnx.defs.get_schema(name, version, domain)
        # The later versions of If and the loops only take more types.
        is_current = schema.since_version == node.version or node.subgraphs
        return self.function(name, domain, version) if is_current else None

    def function(self, op_type: str, domain: str = "", version: int | None = None) -> Code | None:
        """A function of an opset's module, by default of the program's own."""
        usual = max(self.opsets.get(domain, 0), FIRST_MODULES[domain])
        module = f"spoxlite.opset.{domain or 'ai.onnx'}.v{version or usual}"
        name = _functions_of(module).get(op_type.lower())
        if name is None:
            return None
        alias = _ALIASES[domain] + ("" if version in (None, usual) else str(version))
        self.modules[alias] = module
        return Code(getattr(importlib.import_module(module), name), f"{alias}.{name}")

    def custom_op(self, node: Node) -> Code:
        """The name of a custom operator with the node's types."""
        types = [var.type or ... for var in node.outputs]
        keywords: dict[str, Any] = _address(node)
        keywords["output_types"] = types[0] if len(types) == 1 else types
        if node.optional_outputs:
            keywords["optional_outputs"] = node.optional_outputs
        given = {name: spelled(value) for name, value in keywords.items()}
        code = called(ours("custom_op"), spelled(node.op_type), **given)
        if code.text not in self._defined:
            self._define(code.text, code, snake_case(node.op_type), "custom")
        return self._defined[code.text]

    def table(self, table: Table[Any]) -> Code:
        """The name of a table."""
        if table not in self._defined:
            lookups = [each for each in self._all_lookups if each.table is table]
            code = small_table(lookups) or self.side.table(lookups)
            self._define(table, code, f"{table.options['name']}_table", "table")
        return self._defined[table]

    def _define(self, key: object, code: Code, wish: str, kind: str) -> None:
        name = self.names.shared(wish, kind)
        self.lines += code.after(f"{name} = ").lines()
        self._defined[key] = Code(code.value, name)

    def model_function(self, node: Node, parameters: list[Code], body: list[str]) -> str:
        """The name of a function with this text. One that differs by its types gets a number."""
        forms = self._functions.setdefault((node.domain, node.op_type), {})
        text = "\n".join([*(each.text for each in parameters), *body])
        if text not in forms:
            op_type = f"{node.op_type}_{len(forms) + 1}" if forms else node.op_type
            forms[text] = self.names.shared(snake_case(op_type), "function")
            address = {name: spelled(value) for name, value in _address(node).items()}
            decorator = called(ours("function"), spelled(op_type), **address).after("@")
            header = Code(None, f"def {forms[text]}(", tuple(parameters), ")").lines(end=":")
            self.lines += ["", "", *decorator.lines(), *header, *body, "", ""]
        return forms[text]

    def imports(self, text: str) -> list[str]:
        """The imports that this text needs."""

        def needed(lines: Mapping[str, str]) -> list[str]:
            return [line for use, line in lines.items() if re.search(rf"\b{use}", text)]

        modules = sorted(self.modules.items(), key=lambda pair: pair[1])
        return [
            *needed({r"Path\(": "from pathlib import Path"}),
            "",
            *needed({r"ml_dtypes\.": "import ml_dtypes", r"np\.": "import numpy as np"}),
            *needed({r"onnx\.(helper|AttributeProto)\.": "import onnx"}),
            "",
            "import spoxlite",
            *needed({rf"{alias}\.": f"import {module} as {alias}" for alias, module in modules}),
            *needed({r"Tensor\(": "from spoxlite import Tensor"}),
            *needed({r"type_warning_level\(": _WARNING_IMPORT}),
        ]


_WARNING_IMPORT = "from spoxlite.settings import TypeWarningLevel, type_warning_level"


def _address(node: Node) -> dict[str, Any]:
    return {"domain": node.domain} | ({} if node.version == 1 else {"version": node.version})


def is_standard(node: Node) -> bool:
    """Whether onnx defines the operator. onnxruntime has some of its own in the same domain."""
    return node.domain in ("", "ai.onnx.ml") and onnx.defs.has(node.op_type, node.domain)


def _opsets_of(model: Model, nodes: list[Node]) -> dict[str, int]:
    needed = {"": 1}
    for node in nodes:
        needed[node.domain] = max(needed.get(node.domain, 1), node.version)
    asked = model.options["opset"] or {}
    asked = asked if isinstance(asked, Mapping) else {"": asked}
    return {domain: asked.get(domain, version) for domain, version in needed.items()}
