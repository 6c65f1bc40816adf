"""Every error that spoxlite raises. Each is also the class that a Spox user catches."""

from typing import Any

import onnx.shape_inference

__all__ = [
    "BadIndexError",
    "BadTypeError",
    "BadValueError",
    "BuildError",
    "EntryError",
    "InferenceError",
    "InferenceWarning",
    "IsAFolderError",
    "MissingDataError",
    "MissingDependencyError",
    "MissingFileError",
    "MissingInputError",
    "MissingNameError",
    "ModelFileError",
    "OpsetError",
    "PitfallWarning",
    "RunError",
    "SpoxliteError",
    "TooLargeError",
]


class SpoxliteError(Exception):
    """The root of spoxlite's errors."""


class BadTypeError(SpoxliteError, TypeError):
    """A value has the wrong type."""


class BadValueError(SpoxliteError, ValueError):
    """A value has the right type and cannot be used."""


class EntryError(BadTypeError, BadValueError):
    """An entry of a list or tensor is missing, or its dtype cannot hold it.

    A gap is a wrong type in a list and a wrong value in an Arrow array. It raises
    the same error in both, so this is a TypeError and a ValueError.
    """


class InferenceError(BadValueError, onnx.shape_inference.InferenceError):
    """An operator's operands and attributes do not fit together."""


class BadIndexError(InferenceError, IndexError):
    """A constant index is out of range, or there are more indices than axes."""


class _KeyError(SpoxliteError, KeyError):
    def __str__(self) -> str:
        # KeyError would show the message in quotes.
        return str(self.args[0])


class MissingInputError(_KeyError):
    """The outputs need an argument that is not among the inputs, or is not fed."""


class MissingNameError(_KeyError):
    """A Model or a trace has no such value."""


class BuildError(BadValueError):
    """The graph cannot be written as a valid model."""


class OpsetError(BuildError):
    """The opset or IR version cannot express the graph."""


class TooLargeError(BuildError):
    """The model does not fit in one protobuf message."""


class ModelFileError(BadValueError):
    """A model or its external data cannot be read."""


class MissingFileError(SpoxliteError, FileNotFoundError):
    """A file or folder does not exist."""


class MissingDataError(ModelFileError, MissingFileError):
    """A model's external data file does not exist."""


class IsAFolderError(SpoxliteError, IsADirectoryError):
    """A path names a folder where a file belongs."""


class RunError(SpoxliteError, RuntimeError):
    """onnxruntime cannot load or run the graph."""

    node: Any = None
    """If `trace` raised it, the Node that failed."""
    trace: Any = None
    """If `trace` raised it, a Trace of the values that could be computed."""


class MissingDependencyError(SpoxliteError, ImportError):
    """An optional package is not installed."""


class InferenceWarning(UserWarning):
    """The type or rank of an output is unknown."""


class PitfallWarning(UserWarning):
    """A line works, but probably does not mean what it seems to."""
