"""Drawn nodes with the values that they should have, also where onnxruntime lacks the kernel."""

from typing import NamedTuple

import numpy as np

from tests.oracle.draws import Draw, Drawn
from tests.oracle.recipes import RANDOM, RECIPES, draw_node
from tests.oracle.trials import has_halves, truth_of
from tests.support import assert_same

# No constant is a map, and a random operator has no one value.
WITH_VALUES = sorted(
    name for name in RECIPES.keys() - {"CastMap", "DictVectorizer"} if not name.startswith(RANDOM)
)


class Solved(NamedTuple):
    seed: int
    d: Draw
    drawn: Drawn
    truth: list


def arrays_of(drawn):
    """The operands, and the items of those that are sequences."""
    nested = (data if isinstance(data, list) else [data] for data in drawn.inputs)
    return [data for items in nested for data in items if data is not None]


def solved(name, count):
    """Those of the first `count` draws whose results are known."""
    for seed in range(count):
        d, drawn = draw_node(name, seed)
        if name == "Gather" and d.dtype.kind == "U":
            truth = _rows_of_text(drawn)
        else:
            truth = _in_onnxruntime(d, drawn)
        if isinstance(truth, list):
            yield Solved(seed, d, drawn, truth)


def _rows_of_text(drawn):
    """onnxruntime copies only the first string of each, so NumPy is asked."""
    data, indices = drawn.inputs
    axis = drawn.attrs["axis"]
    return [np.array(data.take(indices, axis), object)] if data.shape[axis] else None


def _in_onnxruntime(d, drawn):
    """Its results or its error. Small numbers are alike in all dtypes, so any kernel will do."""
    truth = truth_of(drawn)
    lacks_kernel = isinstance(truth, Exception) and "NOT_IMPLEMENTED" in str(truth)
    if not lacks_kernel or d.is_wild or d.dtype.kind not in "fi":
        return truth
    usual = np.dtype(np.float32 if d.dtype.kind == "f" else np.int64)

    def recast(items, old, new):
        return [x.astype(new) if getattr(x, "dtype", object) == old else x for x in items]

    truth = truth_of(drawn._replace(inputs=recast(drawn.inputs, d.dtype, usual)))
    if isinstance(truth, Exception):
        return truth
    if drawn.op.name == "SplitToSequence":
        return [recast(truth[0], usual, d.dtype)]
    # Only outputs of the first operand's type variable change with it, and EyeLike's default.
    signature = drawn.op.schema
    follows = [formal.type_str == signature.inputs[0].type_str for formal in signature.outputs]
    follows += follows[-1:] * len(truth)
    follows[0] |= drawn.op.name == "EyeLike" and "dtype" not in drawn.attrs
    return [x.astype(d.dtype) if same else x for x, same in zip(truth, follows, strict=False)]


def emptied(name, count):
    """Draws in which each axis of one length is empty, where recipes keep clear of that."""

    def cut(data, length):
        if isinstance(data, list):
            return [cut(item, length) for item in data]
        if data is None or not data.ndim:
            return data
        return data[tuple(slice(0 if each == length else None) for each in data.shape)]

    for seed in range(count):
        d, drawn = draw_node(name, seed)
        if lengths := [length for data in arrays_of(drawn)[:1] for length in data.shape]:
            length = d.choice(lengths)
            yield d, drawn._replace(inputs=[cut(data, length) for data in drawn.inputs])


def tolerance_of(drawn):
    """Relative and absolute. onnxruntime computes float16 in float32, and rounds only once."""
    return (2e-2, 2e-2) if has_halves(drawn) else (1e-4, 1e-4)


def is_same(value, expected, tolerance):
    """`assert_same` as a question."""
    try:
        assert value is not None
        assert_same(value, expected, *tolerance)
    except AssertionError:
        return False
    return True
