"""List every rule that spoxlite has for an operator: `make rules OP=Resize`."""

import inspect
import os
import sys
from collections.abc import Iterator
from typing import Any

import spoxlite
from spoxlite._ops.domains import domain_name
from spoxlite._ops.rules import NO_END, RuleTable


def all_tables() -> list[RuleTable[Any]]:
    """The package's tables, each once."""
    tables: dict[RuleTable[Any], None] = {}
    for name, module in sorted(sys.modules.items()):
        if name.startswith(f"{spoxlite.__name__}."):
            members = vars(module).values()
            tables.update({member: None for member in members if isinstance(member, RuleTable)})
    return list(tables)


def rules_for(operator: str) -> Iterator[str]:
    """A heading for each table that knows the operator, and a line for each of its rules."""
    for table in all_tables():
        rules = [(address, rule) for address, rule in table if address.name == operator]
        if rules:
            yield f"{table.purpose}:"
        for address, rule in sorted(rules, key=lambda pair: pair[0].versions.start):
            yield f"  {domain_name(address.domain)} {_span(address.versions)}: {_describe(rule)}"


def _span(versions: range) -> str:
    if versions.stop == NO_END:
        return f"from {versions.start}"
    return str(versions.start) if len(versions) == 1 else f"{versions.start} to {versions[-1]}"


def _describe(rule: object) -> str:
    if not inspect.isfunction(rule):
        return repr(rule)
    code = rule.__code__
    name = rule.__qualname__.partition(".")[0]
    return f"{name} at {os.path.relpath(code.co_filename)}:{code.co_firstlineno}"


if __name__ == "__main__":
    for wanted in sys.argv[1:]:
        print("\n".join(rules_for(wanted)) or f"{wanted} has no rule of ours.")
