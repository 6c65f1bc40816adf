"""The domains of operators."""

import onnx

ONNX = ""
ML = "ai.onnx.ml"
MICROSOFT = "com.microsoft"
STANDARD_DOMAINS = (ONNX, ML)

BASE_OPSET = 14
"""No model gets a lower ai.onnx version unless the user asks for one."""


def domain_name(domain: str) -> str:
    """The domain as people write it."""
    return domain or "ai.onnx"


def domain_key(domain: str) -> str:
    """The domain as models write it."""
    return ONNX if domain == "ai.onnx" else domain


def newest_opset(domain: str) -> int:
    """The newest version of a standard domain that the installed onnx has."""
    return onnx.defs.onnx_ml_opset_version() if domain == ML else onnx.defs.onnx_opset_version()
