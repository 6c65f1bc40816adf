"""Choosing the opsets and the IR version, and explaining those that cannot work."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from collections.abc import Sequence as Seq

import numpy as np
import onnx

from spoxlite._graph.nodes import Node
from spoxlite._graph.ops import (
    BASE_OPSET,
    ML,
    ONNX,
    StandardOp,
    domain_key,
    domain_name,
    newest_opset,
    versions_of,
)
from spoxlite._lowering.convert import convert
from spoxlite._lowering.draft import Refusal
from spoxlite._lowering.plan import Options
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
    column = 3 if domain == ML else 2
    rows = (row for row in onnx.helper.VERSION_TABLE if int(row[column]) >= version)
    return next((row[1] for row in rows), onnx.IR_VERSION)


def _needed_version(node: Node) -> int:
    op = node.op
    if isinstance(op, StandardOp) and op.schema.deprecated:
        later = versions_of(op.name, op.domain)
        return next((o.version for o in later if o.version > op.version), op.version)
    return op.version


class Targets:
    """The version of each domain that a model imports."""

    def __init__(self, nodes: Iterable[Node], options: Options) -> None:
        """`nodes` has at least one node of each operator."""
        self._ir = options.ir_version
        if self._ir is not None:
            self._ir = _checked_version(self._ir, "ir_version", _OLDEST_IR, onnx.IR_VERSION)
        self._asked = _asked_opsets(options.opset)
        self._newest: dict[str, Node] = {}
        self.opsets = {ONNX: BASE_OPSET}
        for node in nodes:
            domain, version = node.op.domain, _needed_version(node)
            if version > self.opsets.get(domain, 0):
                self.opsets[domain], self._newest[domain] = version, node
        for domain, version in self.opsets.items():
            if domain in self._asked:
                version = self._asked[domain]
            elif self._ir is not None and domain in _OLDEST_OPSET:
                while _ir_of_opset(domain, version) > self._ir:
                    version -= 1
            self.opsets[domain] = version
        self.opsets = dict(sorted(self.opsets.items()))

    def ir_version(self, features: dict[str, int], types: Iterable[Type | None]) -> int:
        """The version asked for, or the lowest that has the opsets, features and types."""
        needs = dict(features)
        for typ in filter(None, types):
            name = innermost(typ).dtype.name
            needs[f"the element type {name}"] = _IR_OF_DTYPE.get(name, _OLDEST_IR)
            if isinstance(typ, Optional):
                needs["optional types"] = 8
        if self._ir is None:
            standard = [_ir_of_opset(d, v) for d, v in self.opsets.items() if d in _OLDEST_OPSET]
            return max([*needs.values(), *standard])
        what = max(needs, key=needs.__getitem__, default=None)
        if what is not None and needs[what] > self._ir:
            raise OpsetError(
                f"ir_version {self._ir} does not have {what}. "
                f"The lowest that works is {needs[what]}."
            )
        return self._ir

    def explain(self, node: Node, nodes: Iterable[tuple[Node, Seq[bool]]]) -> OpsetError:
        """Why `node` did not convert, or the one among `nodes` that is further from it."""
        domain = node.op.domain
        target, name = self.opsets[domain], domain_name(domain)
        failures = []
        for other, keep in nodes:
            if isinstance(other.op, StandardOp) and other.op.domain == domain:
                reason = _refusal(other, keep, target)
                if reason is not None:
                    failures.append((_nearest_opset(other, keep, target), reason, other))
        if not failures:
            return OpsetError(
                f"{node.op.name} ({node.place}) cannot be written in {name} {target}."
            )
        nearest, reason, node = max(failures, key=lambda failure: abs(failure[0] - target))
        problem = f"{node.op.name} ({node.place}) cannot be written in {name} {target}: {reason}."
        if nearest > target:
            because = (
                "" if domain in self._asked else f" ir_version {self._ir} allows no newer one."
            )
            return OpsetError(f"{problem}{because} The lowest opset that works is {nearest}.")
        problem += f" The highest opset that works is {nearest}."
        rival = self._newest.get(domain)
        if domain in self._asked or rival is None:
            return OpsetError(problem)
        lowest = _nearest_opset(rival, [True] * len(rival.outputs), nearest - 1)
        if lowest <= nearest:
            return OpsetError(
                f"{problem} {rival.op.name} ({rival.place}) raised the opset, and can be "
                f"converted down: pass opset={{{name!r}: {nearest}}}."
            )
        return OpsetError(
            f"{node.op.name} and {rival.op.name} share no opset. {problem} "
            f"{rival.op.name} ({rival.place}) needs {lowest}."
        )


def _asked_opsets(opset: object) -> dict[str, int]:
    if opset is None:
        return {}
    asked = {}
    for name, version in (opset if isinstance(opset, Mapping) else {ONNX: opset}).items():
        domain = domain_key(checked_text(name, "A domain in opset", empty=True))
        highest = newest_opset(domain) if domain in _OLDEST_OPSET else 2**31 - 1
        what = f"The opset of {domain_name(domain)}"
        asked[domain] = _checked_version(version, what, _OLDEST_OPSET.get(domain, 1), highest)
    return asked


def _refusal(node: Node, keep: Seq[bool], opset: int) -> str | None:
    try:
        conversion = convert(node, keep, opset)
        for helper in conversion.nodes:
            if helper is not conversion.main and node.op.domain == ONNX:
                convert(helper, [True], opset)
    except Refusal as refusal:
        return str(refusal)
    return None


def _nearest_opset(node: Node, keep: Seq[bool], target: int) -> int:
    """The first opset that works, going from `target` towards the node's own."""
    own = _needed_version(node)
    step = 1 if own > target else -1
    opsets = range(target + step, own, step)
    return next((opset for opset in opsets if _refusal(node, keep, opset) is None), own)
