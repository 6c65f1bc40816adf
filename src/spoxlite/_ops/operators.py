"""An operator: an address and a signature."""

from __future__ import annotations

from functools import cached_property

from spoxlite._ops.domains import ONNX
from spoxlite._ops.signature import UNSTATED, Signature
from spoxlite._types.shared import Shared


class Op(Shared):
    """One version of an operator. Without a signature, `version` is that of its domain."""

    optional_outputs: frozenset[int] = frozenset()
    """Without a signature, the outputs that are left out if nothing uses them."""

    def __init__(
        self, name: str, domain: str, version: int, signature: Signature = UNSTATED
    ) -> None:
        self.name = name
        self.domain = domain
        self.version = version
        if signature is not UNSTATED:
            self.signature = signature

    @cached_property
    def signature(self) -> Signature:
        """What the operator takes and gives."""
        return UNSTATED

    def is_a(self, name: str, domain: str = ONNX) -> bool:
        """Whether this is any version of that operator."""
        return self.name == name and self.domain == domain


class _SourceOp(Op):
    """A node that has a value and computes nothing."""

    def __reduce__(self) -> str:
        return self.name.upper()


ARGUMENT = _SourceOp("Argument", ONNX, 1)
PARAMETER = _SourceOp("Parameter", ONNX, 1)
INITIALIZER = _SourceOp("Initializer", ONNX, 1)
SOURCES = (ARGUMENT, INITIALIZER, PARAMETER)
