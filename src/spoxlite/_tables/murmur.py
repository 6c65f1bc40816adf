"""MurmurHash3_x86_32 of many strings at once, as onnxruntime's operator computes it."""

from __future__ import annotations

import numpy as np

from spoxlite._types.dtypes import Array

_TAIL_MASKS = np.array([0, 0xFF, 0xFFFF, 0xFFFFFF], np.uint32)
_ADDEND = 0xE6546B64
_WORDS_AT_ONCE = 1 << 16
_CACHED_BYTES = 1 << 20
_FEW = 16
"""For so few strings, a step on Python's ints costs less than one in NumPy."""


def murmur3(data: Array, starts: Array, lengths: Array, seeds: Array) -> Array:
    """The uint32 hash of each string `data[start : start + length]`, under its seed."""
    padded = np.concatenate([data, np.zeros(4, np.uint8)])
    # Overlapping words: one starts at every byte.
    word_at: Array = np.ndarray(len(data) + 1, "<u4", buffer=padded, strides=(1,))
    if len(data) < _CACHED_BYTES:
        # NumPy picks aligned words several times faster.
        word_at = word_at.copy()
    hashes = _after_whole_words(word_at, starts, lengths >> 2, seeds)
    tails = word_at[starts + (lengths & ~3)] & _TAIL_MASKS.take(lengths & 3)
    hashes ^= _scrambled(tails)
    hashes ^= lengths.astype(np.uint32)
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        hashes ^= hashes >> shift
        hashes *= factor
    hashes ^= hashes >> 16
    return hashes


def _after_whole_words(word_at: Array, starts: Array, counts: Array, seeds: Array) -> Array:
    # With the shortest strings first, those that still have words are a slice.
    order: Array | slice = slice(None)
    if (counts[1:] < counts[:-1]).any():
        order = np.argsort(counts.astype(np.min_scalar_type(counts.max())), kind="stable")
    starts, counts, states = starts[order], counts[order], seeds[order].copy()
    done = 0
    while (first := int(counts.searchsorted(done, "right"))) < len(counts):
        most = max(_WORDS_AT_ONCE // (len(counts) - first), 1)
        steps = np.arange(done, min(int(counts[first]), done + most))
        words = _scrambled(word_at[starts[first:] + 4 * steps[:, None]])
        _absorb(states[first:], words)
        done += len(steps)
    hashes = np.empty_like(states)
    hashes[order] = states
    return hashes


def _scrambled(words: Array) -> Array:
    words *= 0xCC9E2D51
    words = words << 15 | words >> 17
    words *= 0x1B873593
    return words


def _absorb(states: Array, words: Array) -> None:
    """Each row of `words` has the next word of each string."""
    if len(states) <= _FEW:
        states[:] = list(map(_absorbed, states.tolist(), words.T.tolist()))
        return
    for row in words:
        states ^= row
        np.bitwise_or(states << 13, states >> 19, out=states)
        states *= 5
        states += _ADDEND


def _absorbed(state: int, words: list[int]) -> int:
    for word in words:
        state ^= word
        state = ((state << 13 | state >> 19) * 5 + _ADDEND) & 0xFFFFFFFF
    return state
