"""The docstring of one operator's function."""

import textwrap
import tomllib
from collections.abc import Iterator
from pathlib import Path

from spoxlite._ops.domains import MICROSOFT, domain_name
from tools.opset_gen.schemas import Formal, Schema

_SUMMARIES = tomllib.loads(Path(__file__).with_name("summaries.toml").read_text("utf-8"))


def docstring_lines(schema: Schema) -> Iterator[str]:
    """What the operator gives, the facts of its schema, and where to read more."""
    domain = domain_name(schema.domain)
    yield _SUMMARIES[domain][schema.name]
    yield ""
    yield f"{schema.name}, since {domain} {schema.version}."
    facts = {
        "Inputs": _formals(schema.inputs),
        "Attributes": ", ".join(f"{a.name} ({a.type.lower()})" for a in schema.attributes),
        "Outputs": _formals(schema.outputs),
        **{group: _allowed(types) for group, types in schema.constraints.items()},
    }
    for heading, fact in facts.items():
        if fact:
            yield from textwrap.wrap(f"{heading}: {fact}.", 96, subsequent_indent="    ")
    yield ""
    if schema.domain == MICROSOFT:
        yield "https://github.com/microsoft/onnxruntime/blob/main/docs/ContribOperators.md"
    else:
        page = f"onnx_{schema.domain.replace('.', '')}_{schema.name}"
        yield f"https://onnx.ai/onnx/operators/{page}.html"


def _formals(formals: list[Formal]) -> str:
    marks = {"Optional": ", optional", "Variadic": ", variadic"}
    return ", ".join(f"{f.name} ({_type(f.type)}{marks.get(f.option, '')})" for f in formals)


def _type(spelled: str) -> str:
    is_tensor = spelled.startswith("tensor(")
    return spelled[len("tensor(") : -1] if is_tensor else spelled


def _allowed(types: list[str]) -> str:
    """Allowed types, with the elements of each kind of container listed once."""
    elements: dict[str, list[str]] = {}
    for spelled in sorted(types):
        outer, has_tensor, inner = spelled.partition("tensor(")
        if has_tensor:
            elements.setdefault(outer, []).append(inner.rstrip(")"))
        else:
            elements.setdefault("", []).append(spelled)
    plain = elements.pop("", [])
    parts = [", ".join(plain)] if plain else []
    for outer, inner_types in elements.items():
        listed = "those" if inner_types == plain else ", ".join(inner_types)
        parts.append(f"{outer.replace('(', ' of ')}{listed}")
    return "; ".join(parts)
