"""The one kind of table that finds a rule by an operator's domain, name and version."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Generic, NamedTuple, TypeVar

from spoxlite._ops.domains import ONNX
from spoxlite._ops.operators import Op

_Rule = TypeVar("_Rule")
NO_END = 2**31


class Address(NamedTuple):
    """Some versions of one operator."""

    domain: str
    name: str
    versions: range


class RuleTable(Generic[_Rule]):
    """Rules of one purpose. A rule may be a function or a plain fact."""

    def __init__(self, purpose: str) -> None:
        self.purpose = purpose
        self._rules: dict[tuple[str, str], list[tuple[range, _Rule]]] = {}

    def add(
        self, rule: _Rule, *names: str, domain: str = ONNX, since: int = 1, before: int = NO_END
    ) -> None:
        """Give these operators a rule, in the versions from `since` and below `before`."""
        for name in names:
            self._rules.setdefault((domain, name), []).append((range(since, before), rule))

    def rule(
        self, *names: str, domain: str = ONNX, since: int = 1, before: int = NO_END
    ) -> Callable[[_Rule], _Rule]:
        """`add` as a decorator."""

        def register(rule: _Rule) -> _Rule:
            self.add(rule, *names, domain=domain, since=since, before=before)
            return rule

        return register

    def find(self, op: Op) -> _Rule | None:
        """The operator's first rule, if it has one."""
        for versions, rule in self._rules.get((op.domain, op.name), ()):
            if op.version in versions:
                return rule
        return None

    def find_all(self, op: Op) -> list[_Rule]:
        """All of the operator's rules, in the order in which they were added."""
        found = []
        for versions, rule in self._rules.get((op.domain, op.name), ()):
            if op.version in versions:
                found.append(rule)
        return found

    def __iter__(self) -> Iterator[tuple[Address, _Rule]]:
        for (domain, name), rules in self._rules.items():
            for versions, rule in rules:
                yield Address(domain, name, versions), rule
