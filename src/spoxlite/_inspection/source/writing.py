"""`to_python`: which files it may write, and writing all of them or none."""

from __future__ import annotations

import codecs
import contextvars
import itertools
import os
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

import spoxlite
from spoxlite._inspection.source.program import program_of
from spoxlite._inspection.source.side_file import data_file_of, own_files
from spoxlite._types.text import ErrorsOf, show
from spoxlite.errors import BadTypeError, BadValueError, IsAFolderError, MissingFileError
from spoxlite.settings import TypeWarningLevel, type_warning_level

_NOT_IN_TEXT = re.compile(rb"[\x00-\x08]")


def to_python(graph: Any, path: str | os.PathLike[str]) -> None:
    """Write a readable program that defines `model`, a Model with the same results.

    `graph` is a Var, a list or dict of Vars, a Model, or what `load` takes. For `net.py`, large
    weights, tables and attributes go to `net.weights.onnx`, and if they are very large, to
    `net.weights.onnx.data` too. If another's file has such a name, a number is added.
    A failure leaves no new file, and the old ones as they were.
    """
    with ErrorsOf("to_python"):
        source = Path(graph) if isinstance(graph, str | os.PathLike) else None
        target = _checked_target(path, source)
        # A `scope` or a callback around this call must not reach the nodes that are made here.
        contextvars.Context().run(_write, graph, target, source)


def _write(graph: Any, target: Path, source: Path | None) -> None:
    model = spoxlite.as_model(graph).detached()
    side_path, old_files = _side_path(target, source)
    with type_warning_level(TypeWarningLevel.NONE):
        text, side = program_of(model, side_path.name)
    with tempfile.TemporaryDirectory(prefix=".to_python.", dir=target.parent) as name:
        new, kept = Path(name, "new"), Path(name, "old")
        new.mkdir()
        kept.mkdir()
        if side:
            side.export(new / side_path.name, target.name)
        side_files = sorted(new.iterdir())
        with open(new / target.name, "wb") as file:
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, new / target.name)
        moves = [(path, kept / path.name) for path in old_files if path.exists()]
        moves += [(path, target.with_name(path.name)) for path in (*side_files, new / target.name)]
        _move_all(moves)


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    """Only the last move replaces a file, so all before it can be taken back."""
    done = []
    try:
        for origin, destination in moves:
            done.append((origin, destination))
            os.replace(origin, destination)
    except BaseException:
        # Ctrl-C may come just after the last move, when all is whole.
        if len(done) < len(moves) or moves[-1][0].exists():
            for origin, destination in reversed(done):
                if not origin.exists():
                    os.rename(destination, origin)
        raise


def _checked_target(path: object, source: Path | None) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise BadTypeError(f"path must be a str or a Path, not {show(path)}.")
    spelled = os.fsdecode(path)
    if "\0" in spelled:
        raise BadValueError(f"path {show(spelled)} holds a NUL.")
    target = Path(spelled).absolute()
    if target.is_dir() or spelled.endswith(("/", os.sep)):
        raise IsAFolderError(f"{spelled or '.'} is a folder. Give the path of the program's file.")
    if not target.parent.is_dir():
        raise MissingFileError(f"The folder {target.parent} does not exist. Make it first.")
    is_data = target.exists() and (_is_same(target, source) or not _is_text(target))
    if is_data or target.suffix == ".onnx":
        raise BadValueError(
            f"{target} names a model or other data, so it will not be replaced. Give a path in .py."
        )
    return target


def _is_text(path: Path) -> bool:
    """A model's external data may have any name, and look like text if it is short."""
    if not path.is_file():
        return False
    with open(path, "rb") as file:
        head = file.read(1 << 16)
    if path.suffix != ".py":
        return not head or b"spoxlite.to_python" in head[:100]
    try:
        codecs.getincrementaldecoder("utf-8")().decode(head)
    except UnicodeDecodeError:
        return False
    return not _NOT_IN_TEXT.search(head)


def _is_same(path: Path, source: Path | None) -> bool:
    return source is not None and source.exists() and path.exists() and path.samefile(source)


def _side_path(target: Path, source: Path | None) -> tuple[Path, list[Path]]:
    """A name that is free or is this program's, and the files that were written for it before."""
    # A file's name may have 255 bytes, and a model can only refer to one that is valid text.
    stem = target.stem.encode(errors="replace")[:200].decode(errors="ignore")
    chosen, old_files = None, []
    for number in itertools.count(1):
        path = target.with_name(f"{stem}.weights{'' if number == 1 else number}.onnx")
        present = [each for each in (path, data_file_of(path)) if os.path.lexists(each)]
        own = [] if _is_same(path, source) else own_files(path, target.name)
        old_files += own
        if chosen is None and all(each in own for each in present):
            chosen = path
        if chosen is not None and not present:
            break
    assert chosen is not None
    return chosen, old_files
