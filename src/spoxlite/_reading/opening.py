"""Opening a model's file, and the external data that lies beside it."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

import onnx
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from spoxlite._payloads.marks import DATA_FILE_MARK
from spoxlite._payloads.regions import DataFile, FileRegion
from spoxlite._payloads.stamps import HEADER_SIZE, STAMP_FIELD, STAMP_SIZE, stamp_of
from spoxlite._types.protos import text_of
from spoxlite._types.text import shorten, show
from spoxlite.errors import (
    BadTypeError,
    IsAFolderError,
    MissingDataError,
    MissingFileError,
    ModelFileError,
)

# A model may have a file for each tensor, and a process can hold only so many open.
_MOST_OPEN_FILES = 64
_LFS_POINTER = b"version https://git-lfs"


ModelSource: TypeAlias = onnx.ModelProto | str | os.PathLike[str] | bytes
"""A model as itself, by its path, or serialized."""


def is_model_source(given: object) -> bool:
    """Whether `open_model` takes it."""
    return isinstance(given, onnx.ModelProto | str | os.PathLike | bytes | bytearray | memoryview)


def open_model(model: ModelSource, caller: str) -> tuple[onnx.ModelProto, DataFolder]:
    """The model, and where its external data lies."""
    if not is_model_source(model):
        raise BadTypeError(
            f"{caller} takes an onnx.ModelProto, a path or bytes, not {show(model)}."
        )
    if isinstance(model, onnx.ModelProto):
        return model, DataFolder(None)
    if isinstance(model, str | os.PathLike):
        return _load_model(Path(model)), DataFolder(Path(model))
    with suppress(DecodeError):
        proto = onnx.ModelProto.FromString(bytes(model))
        if proto.HasField("graph") and proto.opset_import:
            return proto, DataFolder(None)
    raise ModelFileError("The bytes are not an ONNX model. They may be cut short.")


def _load_model(path: Path) -> onnx.ModelProto:
    """The model in a file, without its external data."""
    if path.is_dir():
        raise IsAFolderError(f"{path} is a folder. Give the path of the model's file.")
    if not path.exists():
        raise MissingFileError(f"{path} does not exist.")
    # onnx chooses a text format by the suffix, but version 0.1 exported binary under any.
    by_suffix = onnx.serialization.registry.get_format_from_file_extension(path.suffix.lower())
    hint = "It may be cut short."
    for form in dict.fromkeys(["protobuf", by_suffix or "protobuf"]):
        try:
            model = onnx.load_model(path, form, load_external_data=False)
        except (OSError, MemoryError):
            raise
        except Exception as error:
            # Each of onnx's formats has its own kind of parse error.
            if form != "protobuf":
                hint = shorten(" ".join(str(error).split()), 200)
            continue
        if model.HasField("graph") and model.opset_import:
            return model
    with open(path, "rb") as file:
        head = file.read(len(_LFS_POINTER))
    if head == _LFS_POINTER:
        hint = "It is a Git LFS pointer: run git lfs pull."
    elif head[4:8] == b"ORTM":
        hint = "It is in onnxruntime's own .ort format. Use the .onnx file that it was made from."
    raise ModelFileError(f"{path} is not an ONNX model. {hint}")


class DataFolder:
    """The external data of the model at `path`, or of a ModelProto if that is None."""

    def __init__(self, path: Path | None) -> None:
        # A cache of linked blobs keeps the data under either folder.
        paths = [] if path is None else [path.absolute(), path.resolve()]
        self._folders = [each.parent.resolve() for each in paths]
        self.has_file = path is not None
        self._files: dict[str, DataFile] = {}

    def region(self, proto: onnx.TensorProto, size: int) -> FileRegion:
        """Where a tensor of `size` bytes lies."""
        entries = {entry.key: text_of(entry.value) for entry in proto.external_data}
        location = entries.get("location", "")
        what = f"The external data of tensor {show(proto.name)}"
        if location not in self._files:
            hold = len(self._files) < _MOST_OPEN_FILES
            self._files[location] = DataFile(str(self._find(location, what)), hold=hold)
        file = self._files[location]
        offset, length = entries.get("offset") or "0", entries.get("length") or str(size)
        if not (offset.isdecimal() and length.isdecimal()) or int(length) not in (0, size):
            raise ModelFileError(
                f"{what} has offset {show(offset)} and length {show(length)}, "
                f"but the tensor takes {size} bytes."
            )
        if int(offset) + size > file.size:
            raise ModelFileError(
                f"{what} is truncated: {file.path} has {file.size} bytes, not {int(offset) + size}."
                " It was cut short, or is from another export."
            )
        region = FileRegion(file, int(offset), size)
        if not _is_from_same_export(region, _stamp_in(proto)):
            raise ModelFileError(
                f"{what} is not in {file.path}, which is from another export or was changed. "
                "Copy the model and its data file again, both from one export."
            )
        return region

    def _find(self, location: str, what: str) -> Path:
        if not self.has_file:
            raise ModelFileError(
                f"{what} is not loaded. Give inline or load the model's path instead."
            )
        shown = repr(shorten(location, 200))
        outside = ModelFileError(f"{what} is at {shown}, outside the model's folder.")
        if "\0" in location:
            raise outside
        for folder in self._folders:
            real = Path(os.path.realpath(folder / location))
            if not any(real.is_relative_to(each) for each in self._folders):
                raise outside
            if real.is_file():
                return real
        raise MissingDataError(
            f"{what} is missing: there is no file {shown} in {self._folders[0]}."
        )


def _stamp_in(proto: onnx.TensorProto) -> object:
    """The stamp that the tensor's data file must have, or None if the model does not say."""
    unknown = map(UnknownFieldSet, proto.external_data)
    fields = (each[index] for each in unknown for index in range(len(each)))
    return next((field.data for field in fields if field.field_number == STAMP_FIELD), None)


def _is_from_same_export(region: FileRegion, stamp: object) -> bool:
    header = region.file.read(0, min(HEADER_SIZE, region.file.size))
    has_header = header[STAMP_SIZE:] == DATA_FILE_MARK
    if stamp is None:
        # Other tools and older releases start a file with a tensor, where we put the header.
        # A tool that keeps our offsets, or appends to our file, reads only the stamp from there.
        return not has_header or region.offset >= HEADER_SIZE or region.size == STAMP_SIZE
    if has_header and header[:STAMP_SIZE] == stamp:
        return True
    # A file that is one small weight has no header.
    return region.offset == 0 and stamp_of(region.file.read(0, region.size)) == stamp
