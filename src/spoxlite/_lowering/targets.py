"""Choosing the opsets and the IR version."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import numpy as np
import onnx

from spoxlite._graph.nodes import FunctionOp, NodeRecord
from spoxlite._lowering.conversions.steps import OPSET_IF_UNTYPED
from spoxlite._lowering.plan import Options
from spoxlite._ops.domains import BASE_OPSET, ML, ONNX, domain_key, domain_name, newest_opset
from spoxlite._ops.operators import Op
from spoxlite._ops.standard import versions_of
from spoxlite._types.algebra import innermost
from spoxlite._types.kinds import Optional, Type
from spoxlite._types.text import checked_text, show
from spoxlite.errors import BadTypeError, OpsetError

_OLDEST_OPSET = {ONNX: 7, ML: 1}
_OLDEST_IR = 3
_IR_OF_DTYPE = {
    "bfloat16": 4,
    "float8_e4m3fn": 9,
    "float8_e4m3fnuz": 9,
    "float8_e5m2": 9,
    "float8_e5m2fnuz": 9,
    "int4": 10,
    "uint4": 10,
    "float4_e2m1fn": 11,
    "float8_e8m0fnu": 12,
    "int2": 13,
    "uint2": 13,
    "float6_e2m3fn": 14,
    "float6_e3m2fn": 14,
}


def _checked_version(version: object, what: str, lowest: int, highest: int) -> int:
    if isinstance(version, bool) or not isinstance(version, int | np.integer):
        raise BadTypeError(f"{what} must be an int, not {show(version)}.")
    if not lowest <= version <= highest:
        raise OpsetError(
            f"{what} is {version}, but must be from {lowest} to {highest} "
            f"with onnx {onnx.__version__}."
        )
    return int(version)


def _ir_of_opset(domain: str, version: int) -> int:
    """The IR version of the first onnx release that had this opset."""
    for _release, ir_version, onnx_opset, ml_opset, *_ in onnx.helper.VERSION_TABLE:
        if (ml_opset if domain == ML else onnx_opset) >= version:
            return ir_version
    return onnx.IR_VERSION


def needed_version(op: Op) -> int:
    """The lowest opset in which the operator stands as it is, or else has a successor."""
    if op.signature.is_deprecated:
        for later in versions_of(op.name, op.domain):
            if later.version > op.version:
                return later.version
    return op.version


class Targets:
    """The version of each domain that a model imports."""

    def __init__(self, nodes: Iterable[NodeRecord], options: Options) -> None:
        """`nodes` has at least one node of each operator."""
        self.asked_ir_version = asked_ir_version(options.ir_version)
        self.asked_opsets = asked_opsets(options)
        self._original = options.original
        self.newest_nodes: dict[str, NodeRecord] = {}
        needed = {ONNX: BASE_OPSET}
        for node in nodes:
            domain, version = node.op.domain, needed_version(node.op)
            if node.outputs and node.outputs[0].type is None:
                version = max(version, OPSET_IF_UNTYPED.find(node.op) or 0)
            if version > needed.get(domain, 0):
                needed[domain] = version
                self.newest_nodes[domain] = node
        self.opsets = {domain: self._chosen(domain, needed[domain]) for domain in sorted(needed)}
        self.stray_ops: set[Op] = set()
        if self._original is not None:
            self.stray_ops = {op for op in self._original.stray_ops if self._is_as_found(op.domain)}

    def _is_as_found(self, domain: str) -> bool:
        found = self._original.opsets if self._original else {}
        return domain in found and found[domain] == self.opsets.get(domain)

    def imports(self, ops: Iterable[Op]) -> dict[str, int]:
        """The opsets to write, for a main graph of these operators.

        A loaded model keeps even its unused imports, and gains ai.onnx only if a node needs it.
        """
        if self._original is None:
            return self.opsets
        imports = {d: self.asked_opsets[d] for d in self._original.opsets if d in self.asked_opsets}
        is_alone = not imports and self.opsets.keys() == {ONNX}
        if (
            is_alone
            or ONNX in imports
            or any(op.domain == ONNX or isinstance(op, FunctionOp) for op in ops)
        ):
            return imports | self.opsets
        return imports | {d: version for d, version in self.opsets.items() if d != ONNX}

    def _chosen(self, domain: str, version: int) -> int:
        if domain in self.asked_opsets:
            return self.asked_opsets[domain]
        if self.asked_ir_version is not None and domain in _OLDEST_OPSET:
            while _ir_of_opset(domain, version) > self.asked_ir_version:
                version -= 1
        return version

    def ir_version(
        self, domains: Iterable[str], features: dict[str, int], types: Iterable[Type | None]
    ) -> int:
        """The version asked for, or the lowest that has the opsets, features and types."""
        needs = dict(features)
        for typ in filter(None, types):
            name = innermost(typ).dtype.name
            needs[f"the element type {name}"] = _IR_OF_DTYPE.get(name, _OLDEST_IR)
            if isinstance(typ, Optional):
                needs["optional types"] = 8
        lowest = max(needs.values(), default=_OLDEST_IR)
        asked = self.asked_ir_version
        if asked is None:
            for domain in self.opsets.keys() & _OLDEST_OPSET.keys() & set(domains):
                if not self._is_as_found(domain):
                    lowest = max(lowest, _ir_of_opset(domain, self.opsets[domain]))
            return max(lowest, self._original.ir_version if self._original else 0)
        if lowest > asked:
            what = max(needs, key=needs.__getitem__)
            raise OpsetError(
                f"ir_version {asked} does not have {what}. The lowest that works is {lowest}."
            )
        return asked


def asked_ir_version(version: object) -> int | None:
    """The checked option `ir_version`."""
    if version is None:
        return None
    return _checked_version(version, "ir_version", _OLDEST_IR, onnx.IR_VERSION)


def asked_opsets(options: Options) -> dict[str, int]:
    """The checked versions of the option `opset`, by domain."""
    opset, found = options.opset, options.original.opsets if options.original else {}
    if opset is None:
        return {}
    by_name = opset if isinstance(opset, Mapping) else {ONNX: opset}
    asked = {}
    for name, version in by_name.items():
        domain = domain_key(checked_text(name, "A domain in opset", empty=True))
        lowest = min(_OLDEST_OPSET.get(domain, 1), found.get(domain, BASE_OPSET))
        highest = newest_opset(domain) if domain in _OLDEST_OPSET else 2**31 - 1
        highest = max(highest, found.get(domain, 0))
        what = f"The opset of {domain_name(domain)}"
        asked[domain] = _checked_version(version, what, lowest, highest)
    return asked
