"""Python names for values, whatever they are called in the file."""

from __future__ import annotations

import builtins
import keyword
import re
import unicodedata
from collections import Counter

_LONGEST = 32
_IMPORTED = "Path Tensor TypeWarningLevel ml ml_dtypes model ms np onnx op spoxlite stored"
_RESERVED = frozenset(
    [*keyword.kwlist, *dir(builtins), *_IMPORTED.split(), "stored_attributes", "type_warning_level"]
)
_MODULE_ALIAS = re.compile(r"(op|ml)\d+")


class Namespace:
    """The names of the main graph or of one function. Subgraphs share it, so none hides another."""

    def __init__(self, outer: Namespace | None = None) -> None:
        self.globals: set[str] = outer.globals if outer else set()
        self.anywhere: set[str] = outer.anywhere if outer else set()
        self._taken: set[str] = set()
        self._counts: Counter[str] = Counter()
        self._given: dict[object, str] = {}

    def local(self, owner: object, wish: str, kind: str) -> str:
        """The name of `owner`, which is the same each time that a loop's body is written."""
        if owner not in self._given:
            self._given[owner] = self._unused(_stem(wish, kind), self._taken)
            self._taken.add(self._given[owner])
        return self._given[owner]

    def shared(self, wish: str, kind: str) -> str:
        """A new name that the main graph and every function can use."""
        name = self._unused(_stem(wish, kind), self.anywhere)
        self.globals.add(name)
        return name

    def _unused(self, stem: str, taken: set[str]) -> str:
        name = stem = stem + "_" * (stem in _RESERVED or bool(_MODULE_ALIAS.fullmatch(stem)))
        while name in taken or name in self.globals:
            self._counts[stem] += 1
            name = f"{stem.rstrip('_')}_{self._counts[stem] + 1}"
        self.anywhere.add(name)
        return name


def snake_case(name: str) -> str:
    """`LeakyRelu` as `leaky_relu`."""
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()


def _stem(wish: str, kind: str) -> str:
    """The end of a long name tells most. `kind` stands in for a name that tells nothing."""
    # Python takes two names for one if they have the same NFKC form.
    wish = unicodedata.normalize("NFKC", wish[-200:]).removesuffix("_output_0")
    words = re.findall(r"[^\W_]+", wish)
    start = 0
    while start < len(words) - 1 and len("_".join(words[start:])) > _LONGEST:
        start += 1
    # The number in "layer.3.bias" needs its word.
    if start and words[start][0].isdigit():
        start -= 1
    stem = "_".join(words[start:])[: _LONGEST + 10]
    if stem[:1].isdigit() and kind:
        stem = f"{_stem(kind, '')}_{stem}"
    if stem.isidentifier() and stem.isprintable() and unicodedata.is_normalized("NFKC", stem):
        return stem
    return _stem(kind, "") if kind else "value"
