"""Writing a plan to a path: one file, or a model and its external data."""

from __future__ import annotations

import os
import stat
from pathlib import Path

import onnx

from spoxlite._lowering.plan import ModelPlan
from spoxlite._output import limits
from spoxlite._output.external import ExternalData, has_big_hashed_tables
from spoxlite._output.files import FileContents, mode_of, replace_files
from spoxlite._output.progress import progress_bar
from spoxlite._output.stream import ModelWriter
from spoxlite._payloads import wire
from spoxlite._types.text import checked_text, show
from spoxlite.errors import BadTypeError, BadValueError, IsAFolderError, MissingFileError


def checked_target(path: object) -> Path:
    """The absolute path, if a model can be written there."""
    if not isinstance(path, str | bytes | os.PathLike):
        raise BadTypeError(f"path must be a str or a Path, not {show(path)}.")
    spelled = os.fsdecode(path)
    target = Path(spelled).absolute()
    if target.is_dir() or spelled.endswith(("/", os.sep)):
        raise IsAFolderError(f"{spelled or '.'} is a folder. Give the path of the model's file.")
    if not target.parent.is_dir():
        raise MissingFileError(f"The folder {target.parent} does not exist. Make it first.")
    _check_suffix(target)
    mode = mode_of(target)
    if mode is not None and not stat.S_ISREG(mode):
        raise BadValueError(f"{target} is not a regular file, so it will not be replaced.")
    return target


def _check_suffix(target: Path) -> None:
    suffix = target.suffix.lower()
    form = onnx.serialization.registry.get_format_from_file_extension(suffix)
    if suffix == ".ort":
        raise BadValueError(
            f"onnxruntime reads {target.name} as its own format, which only it writes. "
            "Export to .onnx, and convert that with onnxruntime."
        )
    if form not in (None, "protobuf"):
        raise BadValueError(
            f"onnx reads {target.name} as {form}, and export writes protobuf. "
            "Export to .onnx, or give the result of build to onnx.save."
        )


def save(plan: ModelPlan, target: Path, external_data: bool | None, progress: bool | None) -> None:
    """`external_data=None` moves only big hashed tables, unless one file is too small."""
    contents = _contents(plan, target, external_data)
    size = wire.size_of(contents.model)
    if size > limits.MESSAGE_LIMIT:
        raise limits.too_large(plan, size, moved=bool(contents.data))
    if contents.data:
        checked_target(f"{target}.data")
    else:
        # A link is written through, unless the model must lie beside its data.
        target = Path(os.path.realpath(target))
    with progress_bar(target.name, size + wire.size_of(contents.data), progress) as advance:
        replace_files(target, contents, advance)


def _contents(plan: ModelPlan, target: Path, external_data: bool | None) -> FileContents:
    if not external_data:
        if external_data is None and has_big_hashed_tables(plan):
            contents = _in_two_files(plan, target, tables_only=True)
        else:
            contents = FileContents(ModelWriter(plan).pieces(), [], [])
        if external_data is False or wire.size_of(contents.model) <= limits.MESSAGE_LIMIT:
            return contents
    return _in_two_files(plan, target, tables_only=False)


def _in_two_files(plan: ModelPlan, target: Path, *, tables_only: bool) -> FileContents:
    location = checked_text(target.name + ".data", "The data file's name")
    external = ExternalData(plan, location, tables_only=tables_only)
    model = ModelWriter(plan, external).pieces()
    if external.is_one_small_weight:
        # The docs of releases 0.1 and 0.2 assert that such a file is as long as its weight.
        external = ExternalData(plan, location, tables_only=tables_only, has_header=False)
        model = ModelWriter(plan, external).pieces()
    return FileContents(model, external.pieces, external.header)
