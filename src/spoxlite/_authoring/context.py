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
from spoxlite._types.recent import Recent
from spoxlite._types.text import checked_text

PREFIX: ContextVar[str] = ContextVar("prefix", default="")

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_T = TypeVar("_T")

# One line of a loop makes thousands of nodes.
_ORIGINS: Recent[Origin] = Recent()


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


def user_frame(frame: FrameType) -> FrameType:
    """The first frame from `frame` outwards that is not spoxlite's."""
    while frame.f_code.co_filename.startswith(_PACKAGE) and frame.f_back is not None:
        frame = frame.f_back
    return frame


def user_origin(own_frames: int = 3) -> Origin:
    """The origin of a node that is being made now.

    A look at a frame costs, so those that are sure to be ours are skipped, this one among them.
    """
    frame = sys._getframe(own_frames)
    if frame.f_code.co_filename.startswith(_PACKAGE):
        frame = user_frame(frame)
    prefix, code, instruction = PREFIX.get(), frame.f_code, frame.f_lasti
    # Code is slow to hash. Its id stays its own, since the Origin holds it.
    key = prefix, id(code), instruction
    return _ORIGINS.get(key) or _ORIGINS.keep(key, Origin(prefix, code, instruction))
