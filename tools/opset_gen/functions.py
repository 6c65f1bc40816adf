"""The source of one operator's function."""

import keyword
import textwrap

from spoxlite._ops.domains import MICROSOFT
from spoxlite._types.dtypes import DTYPE_OF_CODE
from tools.opset_gen import conventions
from tools.opset_gen.docstrings import docstring_lines
from tools.opset_gen.schemas import Attribute, Formal, Schema


def constant_name(operator: str) -> str:
    """The name under which a module keeps the operator."""
    return "_" + conventions.function_name(operator).rstrip("_").upper()


def function_source(schema: Schema) -> str:
    """The operator's constant, its function and any alias."""
    name, op = conventions.function_name(schema.name), constant_name(schema.name)
    keywords = [_keyword(schema, attribute) for attribute in schema.attributes]
    if schema.name == "Split":
        keywords.insert(0, "outputs_count: int | None = None")
    elif _has_any_outputs(schema):
        keywords.insert(0, "output_types: Sequence[Type]")
    parameters = [_positional(schema, formal) for formal in schema.inputs]
    parameters += ["*", *keywords] if keywords else []
    docstring = "\n".join(docstring_lines(schema))
    body = f'"""{docstring}\n"""\n{_attribute_lines(schema)}return {_result(schema, op)}\n'
    source = (
        f"{op} = {_operator(schema)}\n"
        f"def {name}({', '.join(parameters)}) -> {_return_annotation(schema)}:\n"
        f"{textwrap.indent(body, '    ')}"
    )
    if alias := conventions.alias(schema.name, schema.domain):
        source += f"{alias} = {name}\n"
    return source


def _operator(schema: Schema) -> str:
    if schema.domain == MICROSOFT:
        return f"microsoft_op({schema.name!r})"
    domain = f", {schema.domain!r}" if schema.domain else ""
    return f"standard_op({schema.name!r}, {schema.version}{domain})"


def _has_any_outputs(schema: Schema) -> bool:
    """Whether only the user can say what the outputs are."""
    return schema.domain == MICROSOFT and schema.outputs[-1].option == "Variadic"


def _parameter(schema: Schema, formal: Formal) -> str:
    is_attribute = any(attribute.name == formal.name for attribute in schema.attributes)
    return formal.name + "_" * (is_attribute or keyword.iskeyword(formal.name))


def _positional(schema: Schema, formal: Formal) -> str:
    name = _parameter(schema, formal)
    if formal.option == "Variadic":
        may_be_empty = (schema.name, formal.name) in conventions.EMPTY_BY_DEFAULT
        return f"{name}: Sequence[VarLike]" + " = ()" * may_be_empty
    if formal.option == "Optional":
        # An optional input before a required one cannot have a default.
        later = schema.inputs[schema.inputs.index(formal) :]
        return f"{name}: VarLike | None" + " = None" * all(f.option != "Single" for f in later)
    return f"{name}: VarLike"


def _is_callback(schema: Schema, attribute: Attribute) -> bool:
    """onnxruntime's operators take finished graphs."""
    return attribute.type == "GRAPH" and schema.domain != MICROSOFT


def _kind(attribute: Attribute) -> tuple[str, str]:
    is_dtype = attribute.type == "INT" and attribute.name in conventions.DTYPE_ATTRIBUTES
    return conventions.ATTRIBUTE_KINDS["DTYPE" if is_dtype else attribute.type]


def _default(attribute: Attribute) -> str:
    if attribute.name == "dtype" and isinstance(attribute.default, int):
        return f"np.{DTYPE_OF_CODE[attribute.default]}"
    return repr(attribute.default)


def _keyword(schema: Schema, attribute: Attribute) -> str:
    if _is_callback(schema, attribute):
        arguments = "[]" if attribute.name.endswith("_branch") else "..."
        return f"{attribute.name}: Callable[{arguments}, Iterable[Var]]"
    annotation = _kind(attribute)[0]
    if attribute.required:
        return f"{attribute.name}: {annotation}"
    if attribute.default is None:
        return f"{attribute.name}: {annotation} | None = None"
    return f"{attribute.name}: {annotation} = {_default(attribute)}"


def _tuple(items: list[str]) -> str:
    return f"({', '.join(items)}{',' * (len(items) == 1)})"


def _attribute_lines(schema: Schema) -> str:
    """The statement that makes `attrs`. An error in a value then names the operator."""
    attrs = []
    for attribute in schema.attributes:
        name = value = attribute.name
        if (schema.name, name) in conventions.OMITTED_AT_DEFAULT:
            value = f"unless_default({name}, {_default(attribute)})"
        if not _is_callback(schema, attribute):
            maybe = "" if attribute.required else ".maybe"
            attrs.append(f"{_kind(attribute)[1]}{maybe}({value}, {name!r})")
    return f"with ErrorsOf({schema.name!r}):\n    attrs = {_tuple(attrs)}\n" if attrs else ""


def _return_annotation(schema: Schema) -> str:
    if schema.outputs[-1].option == "Variadic":
        return "tuple[Var, ...]"
    count = len(schema.outputs)
    return "Var" if count == 1 else f"tuple[{', '.join(['Var'] * count)}]"


def _result(schema: Schema, op: str) -> str:
    """The returned expression."""
    inputs = []
    for formal in schema.inputs:
        name = _parameter(schema, formal)
        inputs.append(f"*variadic({name}, {name!r})" if formal.option == "Variadic" else name)
    callbacks = [f"{a.name}={a.name}" for a in schema.attributes if _is_callback(schema, a)]
    attrs = "attrs" if len(schema.attributes) > len(callbacks) else "()"
    if schema.domain == MICROSOFT and schema.attributes:
        attrs = f"without_defaults({op}, attrs)"
    arguments = f"{op}, {_tuple(inputs)}, {attrs}"
    if callbacks:
        return f"apply_control_flow({arguments}, {', '.join(callbacks)})"
    if schema.name == "Split":
        return f"apply_split({arguments}, outputs_count)"
    if _has_any_outputs(schema):
        return f"apply_typed({arguments}, output_types)"
    if schema.outputs[-1].option == "Variadic":
        raise NotImplementedError(f"{schema.name} needs a rule for the number of its outputs.")
    if len(schema.outputs) == 1:
        return f"apply({arguments.removesuffix(', ()')})[0]"
    return f"typing.cast({_return_annotation(schema)!r}, apply({arguments}, {len(schema.outputs)}))"
