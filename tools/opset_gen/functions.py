"""The source of one operator's function."""

import textwrap
from collections.abc import Iterator
from typing import Any

import onnx
from onnx.defs import OpSchema

from tools.opset_gen import conventions

_OPTIONAL = OpSchema.FormalParameterOption.Optional
_VARIADIC = OpSchema.FormalParameterOption.Variadic


def constant_name(operator: str) -> str:
    return "_" + conventions.function_name(operator).rstrip("_").upper()


def function_source(schema: OpSchema) -> str:
    name, op = conventions.function_name(schema.name), constant_name(schema.name)
    domain = f", {schema.domain!r}" if schema.domain else ""
    keywords = [_keyword(attribute) for _, attribute in sorted(schema.attributes.items())]
    if schema.name == "Split":
        keywords.insert(0, "outputs_count: int | None = None")
    parameters = [_positional(schema, formal) for formal in schema.inputs]
    parameters += ["*", *keywords] if keywords else []
    returns, body = _body(schema, op)
    alias = conventions.ALIASES.get(schema.name)
    return (
        f"{op} = standard_op({schema.name!r}, {schema.since_version}{domain})\n"
        f"def {name}({', '.join(parameters)}) -> {returns}:\n"
        + textwrap.indent('"""' + "\n".join(_docstring(schema)) + f'\n"""\nreturn {body}\n', "    ")
        + (f"{alias} = {name}\n" if alias else "")
    )


def _positional(schema: OpSchema, formal: OpSchema.FormalParameter) -> str:
    if formal.option == _VARIADIC:
        may_be_empty = (schema.name, formal.name) in conventions.EMPTY_BY_DEFAULT
        return f"{formal.name}: Sequence[VarLike]" + " = ()" * may_be_empty
    # An optional input before a required one cannot have a default.
    later = schema.inputs[[each.name for each in schema.inputs].index(formal.name) :]
    has_default = all(each.option in (_OPTIONAL, _VARIADIC) for each in later)
    if formal.option == _OPTIONAL:
        return f"{formal.name}: VarLike | None" + " = None" * has_default
    return f"{formal.name}: VarLike"


def _type_name(attribute: OpSchema.Attribute) -> str:
    return str(attribute.type).rpartition(".")[2]


def _kind(attribute: OpSchema.Attribute) -> tuple[str, str]:
    is_dtype = _type_name(attribute) == "INT" and attribute.name in conventions.DTYPE_ATTRIBUTES
    return conventions.ATTRIBUTE_KINDS["DTYPE" if is_dtype else _type_name(attribute)]


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_plain, value))
    return value.decode() if isinstance(value, bytes) else value


def _default(attribute: OpSchema.Attribute) -> str | None:
    if not attribute.default_value.type:
        return None
    value = _plain(onnx.helper.get_attribute_value(attribute.default_value))
    if attribute.name == "dtype":
        return f"np.{onnx.helper.tensor_dtype_to_np_dtype(value)}"
    return repr(value)


def _keyword(attribute: OpSchema.Attribute) -> str:
    if _type_name(attribute) == "GRAPH":
        arguments = "[]" if attribute.name.endswith("_branch") else "..."
        return f"{attribute.name}: Callable[{arguments}, Iterable[Var]]"
    annotation, default = _kind(attribute)[0], _default(attribute)
    if attribute.required:
        return f"{attribute.name}: {annotation}"
    if default is None:
        return f"{attribute.name}: {annotation} | None = None"
    return f"{attribute.name}: {annotation} = {default}"


def _tuple(items: list[str]) -> str:
    return f"({', '.join(items)}{',' * (len(items) == 1)})"


def _body(schema: OpSchema, op: str) -> tuple[str, str]:
    """The return annotation and the returned expression."""
    inputs = [
        f"*variadic({formal.name}, {formal.name!r})" if formal.option == _VARIADIC else formal.name
        for formal in schema.inputs
    ]
    attrs, callbacks = [], []
    for name, attribute in sorted(schema.attributes.items()):
        if _type_name(attribute) == "GRAPH":
            callbacks.append(f"{name}={name}")
        else:
            maybe = "" if attribute.required else ".maybe"
            value = name
            if (schema.name, name) in conventions.OMITTED_AT_DEFAULT:
                value = f"unless_default({name}, {_default(attribute)})"
            attrs.append(f"{_kind(attribute)[1]}{maybe}({value}, {name!r})")
    arguments = f"{op}, {_tuple(inputs)}, {_tuple(attrs)}"
    if callbacks:
        return "tuple[Var, ...]", f"apply_control_flow({arguments}, {', '.join(callbacks)})"
    if schema.name == "Split":
        return "tuple[Var, ...]", f"apply_split({arguments}, outputs_count)"
    if schema.outputs[-1].option == _VARIADIC:
        raise NotImplementedError(f"{schema.name} needs a rule for the number of its outputs.")
    count = len(schema.outputs)
    if count == 1:
        return "Var", f"apply({arguments.removesuffix(', ()') if not attrs else arguments})[0]"
    returns = f"tuple[{', '.join(['Var'] * count)}]"
    return returns, f"typing.cast({returns!r}, apply({arguments}, {count}))"


def _formals(formals: list[OpSchema.FormalParameter]) -> str:
    marks = {_OPTIONAL: ", optional", _VARIADIC: ", variadic"}
    return ", ".join(f"{f.name} ({_type(f.type_str)}{marks.get(f.option, '')})" for f in formals)


def _type(spelled: str) -> str:
    return (
        spelled.removeprefix("tensor(").removesuffix(")")
        if spelled.startswith("tensor(")
        else spelled
    )


def _allowed(types: list[str]) -> str:
    """Allowed types, with the elements of each kind of container listed once."""
    elements: dict[str, list[str]] = {}
    for spelled in sorted(types):
        outer, found, inner = spelled.partition("tensor(")
        elements.setdefault(outer if found else "", []).append(
            inner.rstrip(")") if found else spelled
        )
    plain = elements.pop("", [])
    parts = [", ".join(plain)] if plain else []
    for outer, inner_types in elements.items():
        listed = "those" if inner_types == plain else ", ".join(inner_types)
        parts.append(f"{outer.replace('(', ' of ')}{listed}")
    return "; ".join(parts)


def _docstring(schema: OpSchema) -> Iterator[str]:
    yield f"{schema.name}, since {schema.domain or 'ai.onnx'} {schema.since_version}."
    yield ""
    attributes = (
        f"{name} ({_type_name(a).lower()})" for name, a in sorted(schema.attributes.items())
    )
    facts = {
        "Inputs": _formals(list(schema.inputs)),
        "Attributes": ", ".join(attributes),
        "Outputs": _formals(list(schema.outputs)),
        **{c.type_param_str: _allowed(list(c.allowed_type_strs)) for c in schema.type_constraints},
    }
    for heading, fact in facts.items():
        if fact:
            yield from textwrap.wrap(f"{heading}: {fact}.", 96, subsequent_indent="    ")
    yield ""
    yield f"https://onnx.ai/onnx/operators/onnx_{schema.domain.replace('.', '')}_{schema.name}.html"
