"""Python expressions, each with the value that it has, and their layout in lines.

A call is made as it is written down. So the writer knows which types the program will infer, and
a call that would fail in the program fails here. No text is ever run.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from keyword import iskeyword
from typing import Any

import spoxlite

WIDTH = 100
INDENT = "    "


@dataclass(frozen=True, eq=False)
class Code:
    """An expression: `head`, then the `parts` with commas between them, then `tail`."""

    value: Any
    head: str
    parts: tuple[Code, ...] = ()
    tail: str = ""
    is_subscript: bool = False
    """Whether a comma after the last part would make a tuple of it."""

    @cached_property
    def text(self) -> str:
        """The expression on one line."""
        return self.head + ", ".join(part.text for part in self.parts) + self.tail

    def after(self, prefix: str) -> Code:
        """The same, with a keyword or a target in front."""
        return replace(self, head=prefix + self.head)

    def lines(self, indent: str = "", end: str = "") -> list[str]:
        """The expression within the width of a line, where it can be broken."""
        if not self.parts or len(indent + self.text + end) <= WIDTH:
            return [indent + self.text + end]
        inner = indent + INDENT
        body = [inner + ", ".join(part.text for part in self.parts)]
        if self.is_subscript:
            return [indent + self.head, *body, indent + self.tail + end]
        if self.tail == "]" and not any(part.parts for part in self.parts):
            body = _filled([part.text + "," for part in self.parts], inner)
        elif len(body[0]) > WIDTH or self.tail != ")":
            body = [line for part in self.parts for line in part.lines(inner, ",")]
        return [indent + self.head, *body, indent + self.tail + end]


def _filled(words: list[str], indent: str) -> list[str]:
    lines = [indent + words[0]]
    for word in words[1:]:
        if len(lines[-1]) + len(word) < WIDTH:
            lines[-1] += " " + word
        else:
            lines.append(indent + word)
    return lines


def quoted(text: str | bytes) -> str:
    """A literal. `repr` escapes all that is not printable, so no text can end it or its line."""
    literal = repr(text)
    if '"' in literal:
        return literal
    return literal.replace("'", '"')


def ours(name: str) -> Code:
    """One of spoxlite's public names."""
    return Code(getattr(spoxlite, name), f"spoxlite.{name}")


def listed(entries: Iterable[Code]) -> Code:
    """A list."""
    parts = tuple(entries)
    return Code([part.value for part in parts], "[", parts, "]")


def mapped(pairs: Iterable[tuple[Code, Code]]) -> Code:
    """A dict."""
    items = list(pairs)
    parts = tuple(entry.after(f"{key.text}: ") for key, entry in items)
    return Code({key.value: entry.value for key, entry in items}, "{", parts, "}")


def written(
    value: object, callee: str, arguments: Iterable[Code], keywords: Mapping[str, Code] = {}
) -> Code:
    """A call whose value is known."""
    parts, odd = list(arguments), []
    for name, argument in keywords.items():
        if name.isascii() and name.isidentifier() and not iskeyword(name) and name != "__debug__":
            parts.append(argument.after(f"{name}="))
        else:
            odd.append((Code(name, quoted(name)), argument))
    if odd:
        parts.append(mapped(odd).after("**"))
    return Code(value, f"{callee}(", tuple(parts), ")")


def called(callee: Code, /, *arguments: Code, **keywords: Code) -> Code:
    """A call, which is made now."""
    values = {name: argument.value for name, argument in keywords.items()}
    result = callee.value(*(argument.value for argument in arguments), **values)
    return written(result, callee.text, arguments, keywords)
