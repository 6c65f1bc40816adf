"""Where in the user's program a node is being made."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import TypeVar

from spoxlite._graph.origin import Origin, Region
from spoxlite._inference.emitting import Emitter
from spoxlite._types.text import checked_text

PREFIX: ContextVar[str] = ContextVar("prefix", default="")
REGION: ContextVar[Region | None] = ContextVar("region", default=None)
_PINNED: ContextVar[Origin | None] = ContextVar("pinned", default=None)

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


@contextmanager
def made_at(origin: Origin) -> Iterator[None]:
    """The nodes of this block count as made by an earlier call, in its scope and region."""
    with setting(_PINNED, origin), setting(PREFIX, origin.prefix), setting(REGION, origin.region):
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
    if (pinned := _PINNED.get()) is not None:
        return pinned.within(PREFIX.get(), REGION.get())
    frame = sys._getframe(own_frames)
    if frame.f_code.co_filename.startswith(_PACKAGE):
        frame = user_frame(frame)
    return Origin(PREFIX.get(), REGION.get(), frame.f_code, frame.f_lasti)


emit = Emitter(user_origin)
"""Makes nodes that count as made by the user's current line."""


def warn_user(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn on the user's current line."""
    frame = user_frame(sys._getframe())
    warnings.warn_explicit(
        message,
        category,
        frame.f_code.co_filename,
        frame.f_lineno,
        module=frame.f_globals.get("__name__"),
        registry=frame.f_globals.setdefault("__warningregistry__", {}),
    )
