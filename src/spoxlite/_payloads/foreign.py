"""Tensors of torch, of onnx, and of any library that speaks DLPack, as NumPy arrays."""

from __future__ import annotations

import sys
from typing import Any

import ml_dtypes
import numpy as np
import onnx

from spoxlite._payloads.frames import is_instance
from spoxlite._types.dtypes import Array
from spoxlite._types.text import shorten
from spoxlite.errors import BadValueError


def is_foreign_tensor(value: object) -> bool:
    """Whether NumPy cannot be relied on to read it by itself."""
    if isinstance(value, onnx.TensorProto):
        return True
    return hasattr(value, "__dlpack__") and (
        is_instance(value, "torch", "Tensor") or not hasattr(value, "__array__")
    )


def has_dtype(value: object) -> bool:
    """Whether it has an element type of its own, which Python's numbers and lists lack."""
    return hasattr(value, "dtype") or is_foreign_tensor(value)


def as_numpy(value: Any, name: str) -> Any:
    """A foreign tensor as an array, without a copy where that can be. Other data stays as it is."""
    if not is_foreign_tensor(value):
        return value
    if isinstance(value, onnx.TensorProto) and value.data_location == value.EXTERNAL:
        raise BadValueError(f"{name} is a TensorProto whose external data is not loaded.")
    try:
        if isinstance(value, onnx.TensorProto):
            return _from_proto(value)
        is_torch = is_instance(value, "torch", "Tensor")
        return _from_torch(value) if is_torch else np.from_dlpack(value)
    except (BufferError, KeyError, RuntimeError, TypeError, ValueError) as error:
        words = shorten(" ".join(str(error).split()), 200)
        raise BadValueError(
            f"{name} is a {type(value).__name__} that cannot be read: {words}"
        ) from None


def _from_proto(proto: onnx.TensorProto) -> Array:
    if proto.data_type == proto.STRING and not proto.string_data:
        # As objects, no strings would say nothing of their dtype.
        return np.empty(0, str).reshape(proto.dims)
    if proto.data_type == proto.STRING:
        return np.array(proto.string_data[:], object).reshape(proto.dims)
    return onnx.numpy_helper.to_array(proto)


def _from_torch(tensor: Any) -> Array:
    torch = sys.modules["torch"]
    # NumPy lacks bfloat16 and the 8-bit floats, which ml_dtypes has under torch's names.
    own = getattr(ml_dtypes, str(tensor.dtype).removeprefix("torch."), None)
    if own is not None:
        tensor = tensor.detach().view(torch.int16 if tensor.itemsize == 2 else torch.uint8)
    array: Array = tensor.numpy(force=True)
    return array if own is None else array.view(own)
