"""The source of one operator's function."""

import textwrap
from collections.abc import Iterator

from onnx.defs import OpSchema

from spoxlite._ops.standard import plain_default
from spoxlite._types.dtypes import DTYPE_OF_CODE
from tools.opset_gen import conventions

_OPTIONAL = OpSchema.FormalParameterOption.Optional
_VARIADIC = OpSchema.FormalParameterOption.Variadic


def constant_name(operator: str) -> str:
    """The name under which a module keeps the operator."""
    return "_" + conventions.function_name(operator).rstrip("_").upper()


def function_source(schema: OpSchema) -> str:
    """The operator's constant, its function and any alias."""
    name, op = conventions.function_name(schema.name), constant_name(schema.name)
    domain = f", {schema.domain!r}" if schema.domain else ""
    keywords = [_keyword(attribute) for _, attribute in sorted(schema.attributes.items())]
    if schema.name == "Split":
        keywords.insert(0, "outputs_count: int | None = None")
    parameters = [_positional(schema, formal) for formal in schema.inputs]
    parameters += ["*", *keywords] if keywords else []
    docstring = "\n".join(_docstring(schema))
    body = f'"""{docstring}\n"""\n{_attribute_lines(schema)}return {_result(schema, op)}\n'
    source = (
        f"{op} = standard_op({schema.name!r}, {schema.since_version}{domain})\n"
        f"def {name}({', '.join(parameters)}) -> {_return_annotation(schema)}:\n"
        f"{textwrap.indent(body, '    ')}"
    )
    if alias := conventions.ALIASES.get(schema.name):
        source += f"{alias} = {name}\n"
    return source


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


def _default(attribute: OpSchema.Attribute) -> str | None:
    if not attribute.default_value.type:
        return None
    value = plain_default(attribute)
    if attribute.name == "dtype":
        return f"np.{DTYPE_OF_CODE[attribute.default_value.i]}"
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


def _attribute_names(schema: OpSchema, *, graphs: bool) -> list[str]:
    attributes = sorted(schema.attributes.items())
    return [name for name, each in attributes if (_type_name(each) == "GRAPH") == graphs]


def _attribute_lines(schema: OpSchema) -> str:
    """The statement that makes `attrs`. An error in a value then names the operator."""
    attrs = []
    for name in _attribute_names(schema, graphs=False):
        attribute, value = schema.attributes[name], name
        if (schema.name, name) in conventions.OMITTED_AT_DEFAULT:
            value = f"unless_default({name}, {_default(attribute)})"
        maybe = "" if attribute.required else ".maybe"
        attrs.append(f"{_kind(attribute)[1]}{maybe}({value}, {name!r})")
    return f"with ErrorsOf({schema.name!r}):\n    attrs = {_tuple(attrs)}\n" if attrs else ""


def _return_annotation(schema: OpSchema) -> str:
    if schema.outputs[-1].option == _VARIADIC:
        return "tuple[Var, ...]"
    count = len(schema.outputs)
    return "Var" if count == 1 else f"tuple[{', '.join(['Var'] * count)}]"


def _result(schema: OpSchema, op: str) -> str:
    """The returned expression."""
    inputs = [
        f"*variadic({formal.name}, {formal.name!r})" if formal.option == _VARIADIC else formal.name
        for formal in schema.inputs
    ]
    attrs = "attrs" if _attribute_names(schema, graphs=False) else "()"
    arguments = f"{op}, {_tuple(inputs)}, {attrs}"
    if callbacks := [f"{name}={name}" for name in _attribute_names(schema, graphs=True)]:
        return f"apply_control_flow({arguments}, {', '.join(callbacks)})"
    if schema.name == "Split":
        return f"apply_split({arguments}, outputs_count)"
    if schema.outputs[-1].option == _VARIADIC:
        raise NotImplementedError(f"{schema.name} needs a rule for the number of its outputs.")
    if len(schema.outputs) == 1:
        return f"apply({arguments.removesuffix(', ()')})[0]"
    return f"typing.cast({_return_annotation(schema)!r}, apply({arguments}, {len(schema.outputs)}))"


def _formals(formals: list[OpSchema.FormalParameter]) -> str:
    marks = {_OPTIONAL: ", optional", _VARIADIC: ", variadic"}
    return ", ".join(f"{f.name} ({_type(f.type_str)}{marks.get(f.option, '')})" for f in formals)


def _type(spelled: str) -> str:
    is_tensor = spelled.startswith("tensor(")
    return spelled[len("tensor(") : -1] if is_tensor else spelled


def _allowed(types: list[str]) -> str:
    """Allowed types, with the elements of each kind of container listed once."""
    elements: dict[str, list[str]] = {}
    for spelled in sorted(types):
        outer, has_tensor, inner = spelled.partition("tensor(")
        if has_tensor:
            elements.setdefault(outer, []).append(inner.rstrip(")"))
        else:
            elements.setdefault("", []).append(spelled)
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
