"""Programs written against a release keep working, so its API may only grow.

After adding to the API, record it: python -m tests.project.test_public_api
"""

import enum
import importlib
import inspect
import pkgutil
from importlib.metadata import version
from pathlib import Path

import spoxlite
import spoxlite.opset
from spoxlite import (
    Comparison,
    Diff,
    Drawing,
    Lookup,
    Node,
    Stats,
    Subgraph,
    Summary,
    TableDiff,
    Trace,
    Var,
)
from spoxlite._types.shared import Shared

RECORD = Path(__file__).with_name("public_api.txt")
# Users get these from functions, and never construct them.
HANDED_OUT = (
    Var,
    Node,
    Subgraph,
    Diff,
    Trace,
    Summary,
    Drawing,
    TableDiff,
    Comparison,
    Lookup,
    Stats,
)


def _signature(function):
    signature = inspect.signature(function)
    parameters = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return str(inspect.Signature(parameters))


def _class_lines(name, cls):
    # Private bases may change, and onnx's own differ between its releases.
    bases = (base.__name__ for base in cls.__mro__[1:] if not base.__name__.startswith("_"))
    if issubclass(cls, BaseException):
        yield from dict.fromkeys(f"{name} is {base}" for base in bases)
    elif issubclass(cls, enum.Enum):
        yield from (f"{name}.{member.name}" for member in cls)
    else:
        yield name if cls in HANDED_OUT else name + _signature(cls)
        for member, value in inspect.getmembers(cls):
            is_operator = (
                cls is spoxlite.Var and member.endswith("__") and inspect.isfunction(value)
            )
            if issubclass(cls, str) and hasattr(str, member):
                continue
            if not member.startswith("_") or (
                is_operator and (member in vars(cls) or member not in vars(Shared))
            ):
                yield f"{name}.{member}"


def public_api():
    names = ["", ".attributes", ".errors", ".settings", "._future", ".text", ".dates"]
    found = pkgutil.walk_packages(spoxlite.opset.__path__, "spoxlite.opset.")
    for module_name in [f"spoxlite{n}" for n in names] + [m.name for m in found if not m.ispkg]:
        module, reexported = importlib.import_module(module_name), []
        for member in module.__all__:
            value, name = getattr(module, member), f"{module_name}.{member}"
            if ".opset." in module_name and value.__module__ != module_name:
                reexported.append(member)
            elif inspect.isclass(value):
                yield from _class_lines(name, value)
            else:
                yield name + (_signature(value) if callable(value) else "")
        if ".opset." in module_name:
            yield f"{module_name} re-exports {len(reexported)} operators"


def test_the_api_is_the_recorded_one():
    recorded, current = set(RECORD.read_text("utf-8").splitlines()), set(public_api())
    assert sorted(recorded - current) == [], "removed or changed"
    assert sorted(current - recorded) == [], "added, and not yet recorded"


def test_the_version_is_the_distributions():
    assert spoxlite.__version__ == version("spoxlite")


if __name__ == "__main__":
    RECORD.write_text("".join(f"{line}\n" for line in public_api()), "utf-8")
