"""NumPy's meaning in ONNX operators. It works on Values, and `Var` calls it."""
