"""Where in the user's program a node is being made."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import TypeVar

from spoxlite._graph.origin import Origin
from spoxlite._types.text import checked_text

PREFIX: ContextVar[str] = ContextVar("prefix", default="")

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_T = TypeVar("_T")


@contextmanager
def setting(variable: ContextVar[_T], value: _T) -> Iterator[None]:
    """Give a context variable this value inside the block."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


@contextmanager
def scope(name: str) -> Iterator[None]:
    """Prefix `name/` to the names of the nodes and initializers that this thread makes."""
    name = checked_text(name, "The name of a scope")
    with setting(PREFIX, f"{PREFIX.get()}{name}/"):
        yield


def user_frame(own_frames: int) -> FrameType:
    """The innermost frame that is not spoxlite's. Each look costs, so some are skipped."""
    frame = sys._getframe(own_frames + 1)
    while frame.f_code.co_filename.startswith(_PACKAGE) and frame.f_back is not None:
        frame = frame.f_back
    return frame


def user_origin() -> Origin:
    """The origin of a node that an Emitter is making now."""
    # This function, the Emitter's, and whichever of ours called that.
    frame = user_frame(own_frames=3)
    return Origin(PREFIX.get(), frame.f_code, frame.f_lasti)
