"""The API of whichever release is imported, and whether another still takes all its calls.

A line has a name and its parameters, or an error and a base. Operators that several opsets
share are on one line, with their modules in braces.
"""

import ast
import dataclasses
import enum
import functools
import importlib
import inspect
import pkgutil
import re
from collections import defaultdict

import spoxlite

# Users get these from functions, and never construct them.
HANDED_OUT = "Var Node Subgraph Diff Trace Summary Drawing TableDiff Comparison Lookup Stats"
NOT_OPERATORS = "init new reduce setattr delattr init_subclass class_getitem subclasshook"


def parameters_of(function):
    def shown(parameter):
        default = parameter.default
        if inspect.isclass(default) and default is not parameter.empty:
            default = default.__name__
        return parameter.replace(annotation=parameter.empty, default=default)

    return str(inspect.Signature(list(map(shown, inspect.signature(function).parameters.values()))))


def _class_lines(name, cls):
    if issubclass(cls, BaseException):
        bases = (base.__name__ for base in cls.__mro__[1:-1])
        yield from (f"{name} is {base}" for base in bases if not base.startswith("_"))
        return
    if issubclass(cls, enum.Enum):
        yield from (f"{name}.{member.name}" for member in cls)
        return
    yield name if name in HANDED_OUT.split() else name + parameters_of(cls)
    fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    for member, value in [*inspect.getmembers(cls), *((each.name, None) for each in fields)]:
        is_method = inspect.isfunction(value) or inspect.ismethod(value)
        if member.endswith("__"):
            if is_method and member.strip("_") not in NOT_OPERATORS.split():
                yield f"{name}.{member}"
        elif not (member.startswith("_") or (issubclass(cls, str) and hasattr(str, member))):
            yield f"{name}.{member}" + (parameters_of(value) if is_method else "")


def _module_lines(name):
    module = importlib.import_module(name)
    for member in module.__all__:
        value = getattr(module, member)
        if inspect.isclass(value):
            yield from _class_lines(member, value)
        else:
            yield member + (parameters_of(value) if callable(value) else "")


def lines():
    for name in ["spoxlite", *(each.name for each in pkgutil.iter_modules(spoxlite.__path__))]:
        if name == "_future" or not (name.startswith("_") or name == "opset"):
            module = name if name == "spoxlite" else f"spoxlite.{name}"
            yield from dict.fromkeys(f"{module}.{line}" for line in _module_lines(module))
    opsets, shared = importlib.import_module("spoxlite.opset"), defaultdict(list)
    for module in pkgutil.walk_packages(opsets.__path__, "spoxlite.opset."):
        package, _, version = module.name.rpartition(".")
        for line in () if module.ispkg else _module_lines(module.name):
            shared[package, line].append(version)
    for (package, line), versions in shared.items():
        yield f"{package}.{{{','.join(versions)}}}.{line}"


def parsed(record):
    """The parameters by name, or an empty string for what has none."""
    found = {}
    for line in record:
        name, bracket, rest = line.partition("(")
        before, versions, after = re.fullmatch(r"([^{]*)\{?([^}]*)\}?(.*)", name).groups()
        found |= {before + version + after: bracket + rest for version in versions.split(",")}
    return found


@functools.cache
def _calls(parameters):
    """The names by position, those that may be keywords, the defaults, and the starred kinds."""
    args = ast.parse(f"def f{parameters}: ...").body[0].args
    placed = [each.arg for each in args.posonlyargs + args.args]
    defaults = dict.fromkeys(placed) | dict(zip(placed[::-1], args.defaults[::-1], strict=False))
    defaults |= zip((each.arg for each in args.kwonlyargs), args.kw_defaults, strict=True)
    return (
        placed,
        {each.arg for each in args.args + args.kwonlyargs},
        {name: default and ast.unparse(default) for name, default in defaults.items()},
        {kind for kind in ("vararg", "kwarg") if getattr(args, kind)},
    )


def takes_every_call(new, old):
    """Whether each call that the `old` parameters take means the same with the `new`."""
    if not (old and new):
        return not old
    placed, keywords, defaults, stars = _calls(new)
    old_placed, old_keywords, old_defaults, old_stars = _calls(old)
    return (
        (placed if "vararg" in old_stars else placed[: len(old_placed)]) == old_placed
        and old_keywords <= keywords
        and old_stars <= stars
        and all(default in (None, defaults[name]) for name, default in old_defaults.items())
        and all(default for name, default in defaults.items() if name not in old_defaults)
    )
