"""The outputs of onnxruntime's own operators. Importing this adds their rules to the tables."""

from spoxlite._inference.microsoft import attention, dtypes, layers, products

__all__ = ["attention", "dtypes", "layers", "products"]
