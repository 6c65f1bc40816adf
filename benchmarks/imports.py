"""The job of importing. This module imports nothing that it would measure."""

import importlib
from collections.abc import Callable


def module(name: str) -> Callable[[], object]:
    return lambda: importlib.import_module(name)
