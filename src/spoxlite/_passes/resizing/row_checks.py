"""That rows stay apart along an axis whose old length was 1.

If each operator takes the axis through to each of its outputs, once, and works along other axes
only, then row i of a result is what the old model gives for row i of the inputs. That holds
whichever guesses led there.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from collections.abc import Sequence as Seq
from typing import TypeAlias

from spoxlite._graph.calls import Call
from spoxlite._graph.nodes import Value
from spoxlite._ops.domains import MICROSOFT, ML, ONNX
from spoxlite._ops.rules import RuleTable
from spoxlite._passes.resizing.aligning import MATRIX_PRODUCTS
from spoxlite._passes.resizing.moving_axes import Length
from spoxlite._passes.resizing.sites import Site

_Along: TypeAlias = Callable[[Call, int], Iterable[int]]

WORKS_ALONG: RuleTable[_Along] = RuleTable("combines entries along these axes of its first operand")
"""For the operators whose result does not show it, by lacking the axis. A rule gets the rank."""
SHEDS_ROWS: RuleTable[bool] = RuleTable("its result may lack the rows of its operands")
SHEDS_ROWS.add(True, "CastLike", "OptionalHasElement", "SequenceLength", "Shape", "Size")
SHEDS_ROWS.add(True, "ZipMap", domain=ML)


def _axis(call: Call, rank: int) -> Iterable[int]:
    return [call.attr("axis")]


def _from_axis(call: Call, rank: int) -> Iterable[int]:
    return range(call.attr("axis") % rank, rank)


def _all_but_first(call: Call, rank: int) -> Iterable[int]:
    return range(1, rank)


def _all(call: Call, rank: int) -> Iterable[int]:
    return range(rank)


def _index_tuples(call: Call, rank: int) -> Iterable[int]:
    width, first = (call.shape(1) or [None])[-1], call.attr("batch_dims") or 0
    return range(first, first + width if isinstance(width, int) else rank)


WORKS_ALONG.add(_from_axis, "Hardmax", "LogSoftmax", "Softmax", before=13)
WORKS_ALONG.add(_axis, "Hardmax", "LogSoftmax", "Softmax", since=13)
WORKS_ALONG.add(_from_axis, "LayerNormalization", "RMSNormalization")
WORKS_ALONG.add(_axis, "Gather", "GatherElements", "LpNormalization", "Scatter", "ScatterElements")
WORKS_ALONG.add(_axis, "TopK")
WORKS_ALONG.add(_index_tuples, "GatherND", "ScatterND")
WORKS_ALONG.add(_all_but_first, "GroupNormalization", "InstanceNormalization", "LRN", "DFT")
WORKS_ALONG.add(_all_but_first, "RotaryEmbedding", "TensorScatter")
WORKS_ALONG.add(
    lambda call, rank: [-1],
    *("BiasGelu", "FastGelu", "Gelu", "MatMulNBits", "QuickGelu"),
    *("SkipLayerNormalization", "SkipSimplifiedLayerNormalization"),
    domain=MICROSOFT,
)
WORKS_ALONG.add(_all, "EyeLike")
WORKS_ALONG.add(lambda call, rank: [-2, -1], "Trilu")
WORKS_ALONG.add(lambda call, rank: range(1, rank) if rank == 3 else [-2, -1], "Attention")
WORKS_ALONG.add(lambda call, rank: call.ints("axis") or range(rank), "CumProd", "CumSum")
WORKS_ALONG.add(lambda call, rank: call.attr("axes"), "MeanVarianceNormalization")
WORKS_ALONG.add(lambda call, rank: [call.attr("time_axis")], "ReverseSequence")
WORKS_ALONG.add(lambda call, rank: [call.attr("layout") or 0, 2], "GRU", "LSTM", "RNN")
WORKS_ALONG.add(lambda call, rank: [-2 if call.attr("transA") else -1], *MATRIX_PRODUCTS)
# These take a vector for the features of one row.
WORKS_ALONG.add(
    lambda call, rank: range(min(1, rank - 1), rank),
    *("ArrayFeatureExtractor", "LinearClassifier", "LinearRegressor", "Normalizer"),
    *("SVMClassifier", "SVMRegressor", "TreeEnsembleClassifier", "TreeEnsembleRegressor"),
    domain=ML,
)

SHARED_OPERANDS: RuleTable[Seq[int]] = RuleTable("applies these operands to all rows alike")
SHARED_OPERANDS.add(
    range(1, 9),
    *("BatchNormalization", "Clip", "Conv", "ConvInteger", "ConvTranspose", "Dropout"),
    *("GroupNormalization", "InstanceNormalization", "Pad", "QLinearConv", "Trilu"),
)
SHARED_OPERANDS.add((2, 3), "MatMulInteger")
SHARED_OPERANDS.add((1, 2, 4, 5, 6, 7), "QLinearMatMul")


@WORKS_ALONG.rule("BatchNormalization")
def _batch_norm(call: Call, rank: int) -> Iterable[int]:
    return range(rank) if call.attr("training_mode") or call.output_count > 1 else [1]


@WORKS_ALONG.rule("Pad")
def _pad(call: Call, rank: int) -> Iterable[int]:
    """Pads of 1 and -1 shift the entries."""
    axes, pads = call.ints("axes") or range(rank), call.ints("pads")
    return [at for i, at in enumerate(axes) if pads is None or any(pads[i :: len(axes)])]


def rows_in(site: Site, value: Value | None) -> Counter[Length]:
    """How often each length that was 1 stands in the value's shape."""
    return Counter(rows for axis in site.axes.of(value).values() for rows in axis.rows)


def check_rows(site: Site, results: Seq[Value]) -> None:
    """Refuse an operator that may mix the rows of its operands, or drop some."""
    op, rank = site.node.op, len(site.dims(0))
    given = {rows for value in site.inputs for rows in rows_in(site, value)}
    if not given or SHEDS_ROWS.find(op):
        return
    # Other domains keep the batch in front, and nothing more is known of them.
    along = WORKS_ALONG.find(op) or (None if op.domain == ONNX else _all_but_first)
    for at in along(site.call, rank) if along and rank else ():
        if (axis := site.moving().get(at % rank)) and axis.rows and at not in site.by_row:
            site.refuse_mixing(axis.rows[0])
    for position in SHARED_OPERANDS.find(op) or ():
        for axis in site.moving(position).values():
            if axis.rows and rows_in(site, site.inputs[0]):
                site.refuse_mixing(axis.rows[0])
    for value in site.inputs:
        for rows, count in rows_in(site, value).items():
            if count > 1:
                site.refuse_mixing(rows)
    for value in results:
        for rows in given:
            if not value.info.is_absent and rows_in(site, value)[rows] != 1:
                site.refuse_mixing(rows)
