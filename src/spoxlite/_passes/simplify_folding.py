"""Computing now what does not depend on the inputs."""

from __future__ import annotations

import math
from collections.abc import Sequence as Seq

import numpy as np

from spoxlite._graph.nodes import NodeRecord, Value
from spoxlite._ops.operators import INITIALIZER
from spoxlite._ops.rules import RuleTable
from spoxlite._passes.simplify_site import MOST_SIBLINGS, VIEWS, RuleSite, is_large, is_plain
from spoxlite._passes.simplify_storage import MOST_READ
from spoxlite._payloads.regions import FileRegion
from spoxlite._payloads.tensors import TensorData
from spoxlite._runtime.evaluation import evaluate, is_computable
from spoxlite._types.algebra import static_shape
from spoxlite._types.dtypes import Array
from spoxlite._types.kinds import Tensor, Type
from spoxlite.settings import ValuePropBackend

NEVER_FOLDED: RuleTable[bool] = RuleTable("stays even if its operands are constants")
NEVER_FOLDED.add(True, "DequantizeLinear", "DynamicQuantizeLinear", "QuantizeLinear", "Identity")

_SELECTING = ("Compress", "NonZero", "Unique")
"""The data decides the size of their results, which is at most a small multiple of its own."""


def folded(site: RuleSite) -> list[Value] | None:
    """A constant for each output, if all are known and the file stays as small."""
    node = site.node
    if NEVER_FOLDED.find(node.op) or not is_computable(node):
        return None
    if node.op.domain and any(map(site.is_result, range(site.output_count))):
        # A model of ai.onnx.ml alone would need another opset for its Constant.
        return None
    if not all(isinstance(i.type, Tensor) and is_plain(i.type.dtype) for i in node.outputs):
        return None
    results = _from_entries(site) or _computed(site)
    if results is None:
        return None
    reads_weights = any(value and value.node.op is INITIALIZER for value in node.inputs)
    constants = []
    for value, result in zip(node.values(), results, strict=True):
        data = result if isinstance(result, TensorData) else site.context.store.keep(result)
        # A weight cannot be an output without an Identity.
        is_weight = (reads_weights or is_large(data)) and not site.is_result(value.index)
        constants.append(site.stored(data, value.given_name, is_weight=is_weight))
    return constants


def _from_entries(site: RuleSite) -> list[Array] | None:
    """What inference found, which takes no constant operands: the Shape of a fixed axis, say."""
    arrays = []
    for value in site.node.values():
        info = site.context.lengths.of(value)
        shape = None if info.has_floats or info.constant is None else static_shape(info.type)
        if shape is None:
            return None
        arrays.append(np.array(info.constant, value.dtype).reshape(shape))
    return arrays if _may_store(site, sum(array.nbytes for array in arrays)) else None


def _computed(site: RuleSite) -> Seq[Array | TensorData] | None:
    node, operands = site.node, []
    for position, value in enumerate(node.inputs):
        operands.append(site.data(position))
        if value and operands[-1] is None:
            return None
    sizes = [_bytes_of(site.context.lengths.of(value).type) for value in node.values()]
    size = sum(filter(None, sizes))
    if None in sizes and node.op.name not in _SELECTING:
        return None
    if None not in sizes and not _may_store(site, size):
        return None
    first = operands[0]
    if node.op.name in VIEWS and first and isinstance(first.source, bytes | FileRegion):
        shape = static_shape(site.context.lengths.of(node.value()).type)
        return None if shape is None else [TensorData(first.dtype, shape, first.source)]
    if max(size, sum(data.nbytes for data in operands if data)) > MOST_READ:
        return None
    arrays = _evaluated(node, [data.array() if data else None for data in operands])
    if arrays and None in sizes and not _may_store(site, sum(each.nbytes for each in arrays)):
        return None
    return arrays


def _evaluated(node: NodeRecord, operands: list[Array | None]) -> list[Array] | None:
    results: dict[int, object] = {}
    for index in range(len(node.outputs)):
        if index not in results:
            results |= evaluate(node, index, operands, ValuePropBackend.REFERENCE)
    arrays = [array for _, array in sorted(results.items()) if isinstance(array, np.ndarray)]
    return arrays if len(arrays) == len(node.outputs) else None


def _bytes_of(typ: Type | None) -> int | None:
    shape = static_shape(typ)
    if shape is None or not isinstance(typ, Tensor):
        return None
    return math.prod(shape) * typ.dtype.itemsize


def _may_store(site: RuleSite, size: int) -> bool:
    if _widens_a_weight(site):
        return False
    positions = {value.node: place for place, value in enumerate(site.node.inputs) if value}
    freed = sum(map(site.freed, positions.values()))
    return _is_one_of_the_parts(site) or site.context.growth.allows(size - freed)


def _widens_a_weight(site: RuleSite) -> bool:
    """A Cast of int8 or float16 data is how a file stores it in few bits."""
    data = site.data(0) if site.op.name in ("Cast", "CastLike") else None
    if data is None or data.size <= 1 or data.dtype.kind == "b":
        return False
    return data.dtype.itemsize <= 2 and site.node.value().dtype.itemsize > data.dtype.itemsize


def _is_one_of_the_parts(site: RuleSite) -> bool:
    """Whether all readers cut parts from a weight, which together are no larger than it."""
    data = site.data(0) if site.op.name in ("Gather", "Slice") else None
    survey, whole = site.context.survey, site.node.inputs[0]
    if data is None or whole is None or whole.identity in survey.results:
        return False
    if len(survey.readers[whole.identity]) > MOST_SIBLINGS:
        return False
    total = 0
    for reader in survey.readers[whole.identity]:
        is_fixed = all(value is None or value.node.tensor for value in reader.inputs)
        size = _bytes_of(reader.outputs[0].type) if reader.op is site.op and is_fixed else None
        if size is None:
            return False
        total += size
    return total <= data.nbytes
