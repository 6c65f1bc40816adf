"""Writes src/spoxlite/opset/ from onnx's schemas. Run it with `make opset`."""
