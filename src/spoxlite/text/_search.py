"""The text of a match.

Of the matches that start first, Tokenizer gives the longest, and Python the first that it tries.
They are the same for most patterns. An automaton tells whether they are for a given one.
"""

from __future__ import annotations

import sys
from bisect import bisect_right
from collections import deque
from typing import TypeAlias

import spoxlite.opset.ai.onnx.v20 as op
from spoxlite import Var
from spoxlite.errors import BadValueError
from spoxlite.text._regex import (
    ANYTHING,
    END,
    WORD_EDGES,
    Alternatives,
    Anchor,
    Characters,
    Item,
    Ranges,
    parsed,
    refusal,
    written,
)
from spoxlite.text._tokens import only_token, without

_MOST_STATES = 20_000

_Step: TypeAlias = tuple[Ranges | None, list[int]]
"""The characters that a step takes, if any, and the steps after it in the order Python tries."""

_DONE = 0


def first_match(rows: Var, pattern: str) -> Var:
    """What `re.search` matches in each row, or ""."""
    items = parsed(pattern)
    start = [items.pop(0)] if items and isinstance(items[0], Anchor) and items[0] != END else []
    end = [items.pop()] if items and items[-1] in (END, Anchor(r"\z")) else []
    automaton = _Automaton(items)
    if end != [Anchor(r"\z")]:
        automaton.require_longest()
    if automaton.matches_nothing and not end:
        # Tokenizer would pass over an empty match, and go on to a later one.
        if start not in ([], [Anchor(r"\A")]):
            raise refusal("where an empty match is. Let the pattern take at least one character")
        start = [Anchor(r"\A")]

    # All matches at once would pad each row to the one with the most.
    if end or start == [Anchor(r"\A")]:
        found = only_token(rows, written([*start, *items, *end]))
    else:
        onwards = only_token(rows, written([*start, *items]) + ANYTHING)
        found = only_token(onwards, f"^{written(items)}")
    if end != [END]:
        return found
    is_whole = op.regex_full_match(found, pattern=written(items))
    return op.where(is_whole, found, without(found, r"\n$"))


class _Automaton:
    """Thompson's, with the branches of each step in order."""

    def __init__(self, items: list[Item]) -> None:
        self.steps: list[_Step] = [(None, [])]
        self.start = self._reached([self._sequence(items, _DONE)])
        self.matches_nothing = _DONE in self.start

    def _add(self, ranges: Ranges | None, after: list[int]) -> int:
        self.steps.append((ranges, after))
        return len(self.steps) - 1

    def _sequence(self, items: list[Item], after: int) -> int:
        for item in reversed(items):
            after = self._item(item, after)
        return after

    def _item(self, item: Item, after: int) -> int:
        if isinstance(item, Anchor):
            advice = f"Put ^ first and $ last. In place of \\b, {WORD_EDGES}"
            raise refusal(f"the text of a match with an anchor inside. {advice}")
        if isinstance(item, Characters):
            return self._add(item.ranges, [after])
        if isinstance(item, Alternatives):
            return self._add(None, [self._sequence(option, after) for option in item.options])
        if item.most != 1 and _Automaton(item.items).matches_nothing:
            raise refusal("the text of a match that repeats what may be empty")
        first = after
        for _ in range(1 if item.most is None else item.most - item.least):
            branches: list[int] = []
            fork = self._add(None, branches)
            once = self._sequence(item.items, fork if item.most is None else first)
            branches += [once, after] if item.is_greedy else [after, once]
            first = fork
        return self._sequence(item.items * item.least, first)

    def _reached(self, starts: list[int]) -> tuple[int, ...]:
        """The steps that take a character or end the match, in the order Python gets to them."""
        seen: dict[int, bool] = {}
        waiting = starts[::-1]
        while waiting:
            if (step := waiting.pop()) not in seen:
                ranges, after = self.steps[step]
                seen[step] = ranges is not None or step == _DONE
                waiting += after[::-1] if ranges is None else []
        return tuple(step for step, is_kept in seen.items() if is_kept)

    def _after(self, steps: tuple[int, ...], code: int) -> tuple[int, ...]:
        taking = (self.steps[step] for step in steps)
        return self._reached([after[0] for ranges, after in taking if _has(ranges or (), code)])

    def _alphabet(self) -> list[int]:
        """One character for each kind that the pattern tells apart."""
        classes = {ranges for ranges, _ in self.steps if ranges}
        edges = {edge for ranges in classes for a, b in ranges for edge in (a, b + 1)}
        codes = [*sorted(edges - {sys.maxunicode + 1}, reverse=True), *range(126, 32, -1)]
        return list({tuple(_has(each, code) for each in classes): code for code in codes}.values())

    def require_longest(self) -> None:
        """Refuse the pattern if it matches all of some text, and Python would stop before."""
        alphabet = self._alphabet()
        texts = {(self.start, self.start): ""}
        waiting = deque(texts)
        while waiting:
            tried, possible = state = waiting.popleft()
            if _DONE in possible and _DONE not in tried:
                raise BadValueError(
                    f"In {texts[state][:40]!r} Python stops at a shorter match, and onnxruntime "
                    "finds only the longest. Put longer alternatives first, and write [^x]* in "
                    "place of .*? before an x."
                )
            if len(texts) > _MOST_STATES:
                raise refusal("the text of a match for so intricate a pattern")
            # Once Python has a match, it drops what it would have tried later.
            tried = tried[: tried.index(_DONE)] if _DONE in tried else tried
            for code in alphabet:
                after = self._after(tried, code), tuple(sorted(self._after(possible, code)))
                if after not in texts:
                    texts[after] = texts[state] + chr(code)
                    waiting.append(after)


def _has(ranges: Ranges, code: int) -> bool:
    place = bisect_right(ranges, code, key=lambda each: each[0])
    return place > 0 and code <= ranges[place - 1][1]
