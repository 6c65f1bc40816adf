"""Writes src/spoxlite/opset/ from onnx's and onnxruntime's schemas. Run it with `make opset`."""
