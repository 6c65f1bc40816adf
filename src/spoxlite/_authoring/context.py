"""Where in the user's program a node is being made."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import TypeVar

from spoxlite._types.text import checked_text

PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
PREFIX: ContextVar[str] = ContextVar("prefix", default="")

_T = TypeVar("_T")


@contextmanager
def setting(variable: ContextVar[_T], value: _T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


@contextmanager
def scope(name: str) -> Iterator[None]:
    """Prefix `name/` to the names of the nodes and initializers that this thread makes."""
    with setting(PREFIX, f"{PREFIX.get()}{checked_text(name, 'The name of a scope')}/"):
        yield


def user_frame(frame: FrameType) -> FrameType:
    """The first frame from `frame` outwards that is not spoxlite's."""
    while frame.f_code.co_filename.startswith(PACKAGE) and frame.f_back is not None:
        frame = frame.f_back
    return frame
