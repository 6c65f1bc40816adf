"""Strings as numbers: each is cut into pieces of a few bytes, which a small vocabulary numbers.

With the vocabulary ["", "2024", "-01", "-02"], the *spelling* of "2024-02" is [1, 3]. Spellings
of about one length are the rows of one matrix, padded with the code of "".

A piece is handled as a *word*: its bytes as one uint64, padded with 0xFF, which UTF-8 never has.
"""

from __future__ import annotations

from collections.abc import Iterator
from collections.abc import Sequence as Seq
from itertools import islice, pairwise, starmap
from typing import NamedTuple

import numpy as np

from spoxlite._payloads.blocks import PackedText
from spoxlite._payloads.records import STRING_DATA, Records
from spoxlite._payloads.strings import encode_strings
from spoxlite._types.dtypes import Array

WIDEST_JOIN = 16
"""A wider matrix has a width that halves down to this or less."""

# A query is fastest while the vocabulary stays in the processor's cache, at 32 bytes a piece.
_MOST_OF_A_SIZE, _HALF_AS_FAST = 20_000, 50_000
_MOST_CHARACTERS = 1 << 16
# A piece that the vocabulary lacks is cut to the next size. There is room for every piece of four
# digits, but for letters only of three.
_SIZES = ((8, 4, 2, 1), (6, 3, 2, 1))
_SAMPLED_BYTES, _SAMPLED_SPAN = 4 << 20, 48
_BLOCK_STRINGS, _BLOCK_BYTES = 1 << 16, 1 << 20
_PAD = 0xFF
_PADDING = np.array([2**64 - 2 ** (8 * length) for length in range(9)], np.uint64)


class Spelled(NamedTuple):
    """A column of strings as numbers."""

    vocabulary: Records
    spellings: list[Array]
    """Matrices of codes, the narrowest first."""
    places: Array
    """Each string's row, counted through all the matrices."""


class _Spans(NamedTuple):
    """The strings `data[start:end]`. Eight zeros follow the text, so a word starts anywhere."""

    data: Array
    starts: Array
    ends: Array

    @staticmethod
    def of(text: bytes, lengths: Array) -> _Spans:
        ends = np.cumsum(lengths)
        return _Spans(np.frombuffer(text + bytes(8), np.uint8), ends - lengths, ends)

    def at(self, chosen: Array) -> _Spans:
        return _Spans(self.data, self.starts[chosen], self.ends[chosen])

    def cut(self, size: int, keeps_characters: bool) -> _Spans:
        """Cut every `size` bytes, or with `keeps_characters` at the next character's start."""
        counts = (self.ends - self.starts + size - 1) // size
        starts = _ranges(self.starts, counts, size)
        ends = np.minimum(starts + size, self.ends.repeat(counts))
        if not keeps_characters or self.data.max() < 0x80:
            return _Spans(self.data, starts, ends)
        for cuts in (starts, ends) * 3:
            cuts += self.data[cuts] >> 6 == 0b10
        return _Spans(self.data, starts, ends).at(starts < ends)

    def words(self) -> Array:
        """A span that is too long for a word gets that of "", which no span is."""
        word_at: Array = np.ndarray(len(self.data) - 7, "<u8", buffer=self.data, strides=(1,))
        lengths = self.ends - self.starts
        return np.asarray(word_at[self.starts] | _PADDING[lengths * (lengths <= 8)])


def _ranges(starts: Array, counts: Array, step: int = 1) -> Array:
    """`count` numbers from each start, end to end."""
    before = np.cumsum(counts) - counts
    return np.asarray((starts - step * before).repeat(counts) + step * np.arange(counts.sum()))


def _runs(lengths: Array) -> Iterator[slice]:
    """Slices of strings that have about a block of bytes, or more for one long string."""
    breaks = np.flatnonzero(np.diff(lengths.cumsum() // _BLOCK_BYTES)) + 1
    return starmap(slice, pairwise([0, *breaks, len(lengths)]))


def _blocks(strings: Records) -> Iterator[_Spans]:
    unread = strings.entries()
    while entries := list(islice(unread, _BLOCK_STRINGS)):
        lengths = np.fromiter(map(len, entries), np.intp, len(entries))
        for run in _runs(lengths):
            yield _Spans.of(b"".join(entries[run]), lengths[run])


class _Vocabulary:
    """Every character of a column, and the pieces that are frequent in a sample of it."""

    def __init__(self, sample: _Spans, characters: list[str], sizes: Seq[int]) -> None:
        self._sizes = sizes
        # Unicode has a million characters. Bytes are few, and a runtime joins them all the same.
        self._keeps_characters = len(characters) <= _MOST_CHARACTERS
        if self._keeps_characters:
            letters = [character.encode() for character in characters]
        else:
            letters = [bytes([byte]) for byte in range(_PAD)]
        found = [_words_of([b"", *letters])]
        piece_count = 0
        for size in sizes[:-1]:
            sample = sample.cut(size, self._keeps_characters)
            words = sample.words()
            found.append(_frequent(words[words != _PADDING[0]]))
            sample = sample.at(~np.isin(words, found[-1]))
            piece_count += len(words) - len(sample.starts)
        piece_count += len(sample.cut(1, self._keeps_characters).starts)
        # The word of "" is the largest, so it comes last, and a search never ends beyond it.
        self.words = np.unique(np.concatenate(found))
        self.blank = len(self.words) - 1
        self.dtype = np.uint16 if self.blank < 2**16 else np.int32
        self.cost = piece_count * (_HALF_AS_FAST + len(self.words))
        """In proportion to the time that a query takes to join the sample."""

    def spell(self, strings: _Spans) -> tuple[Array, Array]:
        """The codes of all the strings end to end, and how many each string has."""
        code_at, unknown = np.full(len(strings.data), self.blank, self.dtype), strings
        for size in self._sizes:
            unknown = unknown.cut(size, self._keeps_characters)
            codes = self._codes(unknown.words())
            code_at[unknown.starts] = codes
            unknown = unknown.at(codes == self.blank)
        starts = np.flatnonzero(code_at != self.blank)
        return code_at[starts], np.diff(starts.searchsorted(strings.ends), prepend=0)

    def _codes(self, words: Array) -> Array:
        """An unknown word gets the code of the blank."""
        codes = self.words.searchsorted(words)
        return np.where(self.words[codes] == words, codes, self.blank)


def _words_of(pieces: Seq[bytes]) -> Array:
    return np.frombuffer(b"".join(piece.ljust(8, bytes([_PAD])) for piece in pieces), "<u8")


def _frequent(words: Array) -> Array:
    distinct, counts = np.unique(words, return_counts=True)
    # If few words occur only once, the sample has seen nearly all, and those will come again.
    least = 1 if 10 * np.count_nonzero(counts == 1) < len(words) else 3
    best = np.argsort(-counts, kind="stable")[:_MOST_OF_A_SIZE]
    return np.asarray(distinct[best[counts[best] >= least]])


def _vocabulary_for(strings: Records) -> _Vocabulary:
    occurs, texts, lengths = np.zeros(0x110000, bool), [], []
    # The legacy generator gives the same numbers, and so the same file, in every NumPy.
    random = np.random.RandomState(0)
    for block in _blocks(strings):
        occurs[np.frombuffer(block.data[:-8].tobytes().decode().encode("utf-32-le"), "<u4")] = True
        spans = block.cut(_SAMPLED_SPAN, keeps_characters=True)
        spans = spans.at(random.random(len(spans.starts)) * strings.nbytes < _SAMPLED_BYTES)
        lengths.append(spans.ends - spans.starts)
        texts.append(block.data[_ranges(spans.starts, lengths[-1])].tobytes())
    sample = _Spans.of(b"".join(texts), np.concatenate(lengths))
    characters = list(map(chr, np.flatnonzero(occurs).tolist()))
    candidates = [_Vocabulary(sample, characters, sizes) for sizes in _SIZES]
    return min(candidates, key=lambda vocabulary: vocabulary.cost)


def spell(strings: Records) -> Spelled:
    """Cut one string or more. None is padded to more than twice its length, or two pieces."""
    vocabulary = _vocabulary_for(strings)
    blocks = [vocabulary.spell(block) for block in _blocks(strings)]
    all_counts = np.concatenate([counts for _, counts in blocks])
    classes = _size_classes(all_counts)
    spellings = {}
    for size_class in np.flatnonzero(np.bincount(classes)).tolist():
        counts = all_counts[classes == size_class]
        shape = len(counts), _joinable_width(int(counts.max()))
        spellings[size_class] = np.full(shape, vocabulary.blank, vocabulary.dtype)
    unfilled = dict(spellings)
    for codes, counts in blocks:
        own_classes = _size_classes(counts)
        for size_class in np.unique(own_classes).tolist():
            is_in = own_classes == size_class
            rows, unfilled[size_class] = np.split(unfilled[size_class], [is_in.sum()])
            rows[np.arange(rows.shape[1]) < counts[is_in, None]] = codes[is_in.repeat(counts)]
    places = np.empty(strings.count, np.int32)
    places[np.argsort(classes, kind="stable")] = np.arange(strings.count, dtype=np.int32)
    pieces = _packed(vocabulary.words, np.ones(len(vocabulary.words), np.intp))
    return Spelled(encode_strings([pieces], STRING_DATA, "pieces"), [*spellings.values()], places)


def _size_classes(counts: Array) -> Array:
    """1 for up to two pieces, 2 for up to four, 3 for up to eight, and so on."""
    return np.asarray(np.frexp(np.maximum(counts - 1, 1))[1], np.uint8)


def _joinable_width(count: int) -> int:
    return max(count, 1) if count <= WIDEST_JOIN else 2 * _joinable_width((count + 1) // 2)


def _packed(words: Array, counts: Array) -> PackedText:
    """Strings of so many words each, and at least one."""
    data = words.astype("<u8", copy=False).view(np.uint8)
    is_text = data != _PAD
    lengths = np.add.reduceat(is_text, 8 * (np.cumsum(counts) - counts), dtype=np.intp)
    return PackedText(data[is_text], lengths, is_utf8=True)


def joined(spelled: Spelled) -> Records:
    """The inverse of `spell`. `places` may have a row any number of times."""
    words = _words_of(spelled.vocabulary.decode())
    codes = np.concatenate([matrix.ravel() for matrix in spelled.spellings])
    heights, widths = np.transpose([matrix.shape for matrix in spelled.spellings])
    counts = widths.repeat(heights)
    starts = np.cumsum(counts) - counts
    runs = (spelled.places[run] for run in _runs(8 * counts[spelled.places]))
    blocks = (
        _packed(words[codes[_ranges(starts[rows], counts[rows])]], counts[rows]) for rows in runs
    )
    return encode_strings(blocks, STRING_DATA, "strings")
