"""NumPy's meaning in ONNX operators. It works on Values, and `Var` calls it.

`terms.RECIPES` is the one table. Each family of functions fills its part from a file of its own,
and `numpy_calls` is the way in.
"""
