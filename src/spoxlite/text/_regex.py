"""Patterns in the syntax of RE2, which ONNX uses, that mean what Python's do.

Python's own parser reads a pattern, and Python's own engine says which characters each of its
classes has. So `\\w`, `\\d` and `(?i)` cover Unicode, where RE2's would not.
"""

from __future__ import annotations

import importlib
import re
import sys
from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from spoxlite.errors import BadTypeError, BadValueError

ANYTHING = "(?s:.*)"

_MOST_REPEATS = 1000
_MOST_RANGES = 9_500
"""With its repeats written out, a larger pattern makes RE2 slow, and log an error for each row."""

Ranges: TypeAlias = tuple[tuple[int, int], ...]


class Characters(NamedTuple):
    """One character out of these ranges of code points."""

    ranges: Ranges


class Anchor(NamedTuple):
    """A place, in RE2's syntax."""

    place: str


class Alternatives(NamedTuple):
    """One of several sequences, of which Python tries the first first."""

    options: list[list[Item]]


class Repeat(NamedTuple):
    """A sequence, from `least` to `most` times."""

    items: list[Item]
    least: int
    most: int | None
    is_greedy: bool


Item: TypeAlias = Characters | Anchor | Alternatives | Repeat

END = Anchor(r"\n?\z")
"""Python's `$`, which also matches before a last newline. RE2's has to take that newline."""

WORD_EDGES = r'search " " + s + " " for the word between two \W, and extract it from that match'

_CLASSES = {"DIGIT": "d", "SPACE": "s", "WORD": "w"}
_UNSUPPORTED = {
    "ASSERT": "a look-ahead or look-behind",
    "ASSERT_NOT": "a look-ahead or look-behind",
    "ATOMIC_GROUP": "an atomic group",
    "AT_BOUNDARY": rf"\b for Unicode. For ASCII, start with (?a). Otherwise {WORD_EDGES}",
    "AT_NON_BOUNDARY": r"\B",
    "GROUPREF": "a back-reference",
    "GROUPREF_EXISTS": "a conditional group",
    "POSSESSIVE_REPEAT": "a possessive repeat",
}


@cache
def _all_characters() -> str:
    return np.arange(sys.maxunicode + 1, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")


@cache
def assigned_characters() -> str:
    """All that may have a case, or be a digit or a space. The planes between have ideographs."""
    everything = _all_characters()
    return everything[:0xD800] + everything[0xE000:0x20000] + everything[0xE0000:0xE1000]


@cache
def whitespace() -> str:
    """What `str.strip` takes for it."""
    return "".join(filter(str.isspace, assigned_characters()))


def _class(ranges: Iterable[tuple[int, int]], negated: bool = False) -> str:
    listed = "".join(rf"\x{{{a:x}}}" + rf"-\x{{{b:x}}}" * (b > a) for a, b in ranges)
    if not listed:
        return _class([(0, sys.maxunicode)], not negated)
    return f"[{'^' * negated}{listed}]"


def any_of(characters: Iterable[str], negated: bool = False) -> str:
    """The pattern for one of these characters, or with `negated` for any other."""
    codes = set(map(ord, characters))
    firsts = sorted(code for code in codes if code - 1 not in codes)
    lasts = sorted(code for code in codes if code + 1 not in codes)
    return _class(zip(firsts, lasts, strict=True), negated)


def literal(text: str) -> str:
    """The pattern for just this text."""
    return "".join(each if each.isalnum() else rf"\x{{{ord(each):x}}}" for each in text)


def up_to(count: int) -> str:
    """The pattern for at most `count` characters."""
    if count > _MOST_REPEATS:
        raise BadValueError(f"A position in a string can be at most {_MOST_REPEATS} from an end.")
    return f"(?s:.{{0,{count}}})"


def searched(pattern: str) -> str:
    """The pattern for a whole string in which `re.search` would find Python's pattern."""
    return ANYTHING + written(parsed(pattern)) + ANYTHING


def refusal(reason: str) -> BadValueError:
    """The error for a pattern that cannot keep its meaning."""
    return BadValueError(f"ONNX's regular expressions cannot express {reason}.")


def parsed(pattern: str | re.Pattern[str]) -> list[Item]:
    """Python's pattern, with its flags worked into its items."""
    text, flags = (
        (pattern.pattern, pattern.flags) if isinstance(pattern, re.Pattern) else (pattern, 0)
    )
    if not isinstance(text, str):
        raise BadTypeError(f"pattern must be a str, not {type(text).__name__}.")
    try:
        tree = importlib.import_module("re._parser").parse(text, flags)
    except (re.error, OverflowError) as error:
        raise BadValueError(f"The pattern is no regular expression: {error}.") from None
    items = _items(tree, tree.state.flags)
    _check(items, is_last=True)
    if _size(items) > _MOST_RANGES:
        raise refusal(r"so large a pattern. Repeat less, or start with (?a) for an ASCII \w")
    return items


def _items(tree: Any, flags: int) -> list[Item]:
    items: list[Item] = []
    for kind, given in tree:
        if kind.name in ("LITERAL", "NOT_LITERAL", "ANY", "IN"):
            items.append(Characters(_ranges(_source(kind, given), flags & ~re.VERBOSE)))
        elif kind.name == "BRANCH":
            items.append(Alternatives([_items(option, flags) for option in given[1]]))
        elif kind.name == "SUBPATTERN":
            _, added, removed, inner = given
            if added & (re.ASCII | re.UNICODE):
                removed |= (re.ASCII | re.UNICODE) & ~added
            items += _items(inner, (flags | added) & ~removed)
        elif kind.name in ("MAX_REPEAT", "MIN_REPEAT"):
            least, most, inner = given
            most = None if str(most) == "MAXREPEAT" else most
            items.append(Repeat(_items(inner, flags), least, most, kind.name == "MAX_REPEAT"))
        elif kind.name == "AT":
            items.append(_anchor(given.name, flags))
        else:
            raise refusal(_UNSUPPORTED.get(kind.name, "this pattern"))
    return items


def _source(kind: Any, given: Any) -> str:
    """Python's pattern for a class of characters, back from its parser."""
    match kind.name:
        case "LITERAL":
            return rf"\U{given:08x}"
        case "NOT_LITERAL":
            return rf"[^\U{given:08x}]"
        case "RANGE":
            return rf"\U{given[0]:08x}-\U{given[1]:08x}"
        case "CATEGORY":
            letter = _CLASSES[given.name.rpartition("_")[2]]
            return "\\" + (letter.upper() if "NOT" in given.name else letter)
        case "IN":
            return f"[{''.join(_source(*each) for each in given)}]"
        case _:
            return "^" if kind.name == "NEGATE" else "."


@cache
def _ranges(source: str, flags: int) -> Ranges:
    if source.startswith(r"\U") and not flags & re.IGNORECASE:
        return ((int(source[2:], 16), int(source[2:], 16)),)
    runs = re.finditer(f"{source}+", _all_characters(), flags)
    return tuple((run.start(), run.end() - 1) for run in runs)


def _anchor(name: str, flags: int) -> Anchor:
    places = {"AT_BEGINNING": r"\A", "AT_END": END.place}
    if flags & re.MULTILINE:
        places = {"AT_BEGINNING": "(?m:^)", "AT_END": "(?m:$)"}
    if flags & re.ASCII:
        places["AT_BOUNDARY"] = r"\b"
    places |= {"AT_BEGINNING_STRING": r"\A", "AT_END_STRING": r"\z"}
    if name not in places:
        raise refusal(_UNSUPPORTED[name])
    return Anchor(places[name])


def _check(items: list[Item], is_last: bool, repeats: int = 1) -> None:
    for position, item in enumerate(items, 1):
        ends = is_last and position == len(items)
        if item == END and not ends:
            raise refusal(r"a $ that more follows. Write \Z for the very end")
        if isinstance(item, Alternatives):
            for option in item.options:
                _check(option, ends, repeats)
        if isinstance(item, Repeat):
            if (times := repeats * _copies(item)) > _MOST_REPEATS:
                raise refusal(f"over {_MOST_REPEATS} counted repeats")
            _check(item.items, ends and item.most == 1, times)


def _copies(repeat: Repeat) -> int:
    return max(repeat.most or repeat.least, 1)


def _size(items: list[Item]) -> int:
    total = len(items)
    for item in items:
        if isinstance(item, Characters):
            total += len(item.ranges) + 8 * any(last > 127 for _, last in item.ranges)
        elif isinstance(item, Alternatives):
            total += sum(map(_size, item.options))
        elif isinstance(item, Repeat):
            total += _copies(item) * _size(item.items)
    return total


def written(items: list[Item]) -> str:
    """The items in RE2's syntax."""
    return "".join(map(_written, items))


def _written(item: Item) -> str:
    match item:
        case Characters(ranges):
            return _class(ranges)
        case Anchor(place):
            return place
        case Alternatives(options):
            return f"(?:{'|'.join(map(written, options))})"
        case Repeat(items, least, most):
            return f"(?:{written(items)}){{{least},{'' if most is None else most}}}"
