"""Replacing a model and its data file, so that no failure loses or mismatches them."""

from __future__ import annotations

import errno
import mmap
import os
import stat
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from spoxlite._output.progress import Advance
from spoxlite._payloads import wire

_CHUNK = 8 << 20
_SYNC_EVERY = 32 << 20
_RENAMING = threading.Lock()


class FileContents(NamedTuple):
    """What goes into a model's file, and into its data file."""

    model: wire.Pieces
    data: wire.Pieces
    data_header: wire.Pieces
    """Written over the start of `data`, once all of `data` is written."""


def replace_files(model: Path, contents: FileContents, advance: Advance) -> None:
    """Write the model, and its data beside it unless that is empty."""
    data_path = model.with_name(model.name + ".data")
    new_model, new_data = _spare_name(model, "tmp"), _spare_name(model, "data.tmp")
    try:
        if contents.data:
            _write(new_data, data_path, contents.data, contents.data_header, advance)
        _write(new_model, model, contents.model, [], advance)
        with _RENAMING:
            if contents.data:
                _swap_both(model, new_model, data_path, new_data)
            else:
                is_stale = data_path.is_file() and _mentions(model, data_path.name)
                os.replace(new_model, model)
                if is_stale:
                    _remove(data_path)
    finally:
        _remove(new_model, new_data)
    _sync_folder(model.parent)


def mode_of(path: Path) -> int | None:
    """The type and permissions of what is at `path`, in one look, since it may be replaced."""
    try:
        return path.stat().st_mode
    except FileNotFoundError:
        return None


def _spare_name(beside: Path, suffix: str) -> Path:
    return beside.with_name(f"{beside.name[:48]}.{os.urandom(6).hex()}.{suffix}")


def _remove(*paths: Path) -> None:
    """Remove what exists, trying twice. Ctrl-C is held back until that is done."""
    interrupt = None
    for path in paths:
        for _ in range(2):
            try:
                path.unlink(missing_ok=True)
                break
            except OSError:
                continue
            except BaseException as caught:
                interrupt = caught
    if interrupt is not None:
        raise interrupt


def _write(
    path: Path, target: Path, pieces: wire.Pieces, header: wire.Pieces, advance: Advance
) -> None:
    """Write a new file with the permissions of `target`, and flush it to disk."""
    old_mode = mode_of(target)
    permissions = 0o666 if old_mode is None else stat.S_IMODE(old_mode)

    def create(name: str, flags: int) -> int:
        return os.open(name, flags, permissions)

    with open(path, "xb", buffering=1 << 20, opener=create) as file:
        if old_mode is not None:
            # The umask has narrowed them.
            os.chmod(path, permissions)
        unreported = 0
        with _Flusher(file.fileno()) as flusher:
            for chunk in _chunks(pieces):
                unreported += file.write(chunk)
                if unreported >= _CHUNK:
                    advance(unreported)
                    flusher.wrote(unreported)
                    unreported = 0
        file.seek(0)
        file.write(wire.joined(header))
        file.flush()
        _flush_to_disk(file.fileno())
        advance(unreported)


def _flush_to_disk(descriptor: int) -> None:
    os.fsync(descriptor)
    if sys.platform == "darwin":
        import fcntl

        # There, fsync leaves the data in the drive's cache. Some file systems cannot do more.
        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.ENOTTY):
                raise


def _chunks(pieces: wire.Pieces) -> Iterator[memoryview]:
    for block in wire.buffers(pieces):
        for start in range(0, len(block), _CHUNK):
            yield memoryview(block)[start : start + _CHUNK]


class _Flusher:
    """Flushes to disk on a second thread, so that the disk works while we write."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._unsynced = 0
        self._thread: threading.Thread | None = None
        self._error: BaseException | None = None

    def wrote(self, size: int) -> None:
        self._unsynced += size
        is_busy = self._thread is not None and self._thread.is_alive()
        if self._unsynced >= _SYNC_EVERY and not is_busy:
            self._unsynced = 0
            self._thread = threading.Thread(target=self._sync)
            self._thread.start()

    def _sync(self) -> None:
        try:
            os.fsync(self._descriptor)
        except BaseException as error:
            # The system reports a failed write only once, so this one must not be lost.
            self._error = error

    def __enter__(self) -> _Flusher:
        return self

    def __exit__(self, kind: object, *details: object) -> None:
        if self._thread is not None and self._thread.is_alive():
            self._thread.join()
        if self._error is not None and kind is None:
            raise self._error


def _swap_both(model: Path, new_model: Path, data: Path, new_data: Path) -> None:
    """Two renames are not atomic, so no model has the name while the data changes."""
    aside = _spare_name(model, "old")
    data_aside = aside.with_name(aside.name + ".data")
    try:
        if os.path.lexists(model):
            os.replace(model, aside)
        if os.path.lexists(data):
            os.replace(data, data_aside)
        os.replace(new_data, data)
        os.replace(new_model, model)
    finally:
        # The files show how far it got: an interrupt can come just after any rename.
        if new_model.exists():
            if os.path.lexists(data_aside):
                os.replace(data_aside, data)
            elif not new_data.exists():
                _remove(data)
            if os.path.lexists(aside):
                os.replace(aside, model)
        else:
            _remove(aside, data_aside)


def _mentions(model: Path, location: str) -> bool:
    """Whether the old model keeps data in `location`. If not, that file is not ours."""
    entry = wire.text(1, "location") + wire.delimited(2, os.fsencode(location))
    try:
        with open(model, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as old:
            return old.find(entry) >= 0
    except (OSError, ValueError):
        return False


def _sync_folder(folder: Path) -> None:
    # Windows and some file systems cannot, and the files are in place either way.
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            _flush_to_disk(descriptor)
        finally:
            os.close(descriptor)
