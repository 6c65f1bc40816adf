"""Types of ONNX values: plain, immutable and hashable."""
