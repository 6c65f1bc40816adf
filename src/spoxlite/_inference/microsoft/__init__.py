"""The outputs of onnxruntime's own operators. Importing this adds their rules to the tables."""

from spoxlite._inference.microsoft import attention, layers, output_dtypes, products  # noqa: F401
