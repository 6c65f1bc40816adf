"""Drawing one node: an operator's version, its operands' data and its attributes."""

import random
from typing import NamedTuple

import numpy as np
import onnx

from spoxlite._ops.choices import choices
from spoxlite._ops.standard import versions_of
from spoxlite._types.protos import DTYPE_OF_SCHEMA_NAME

f32, i64 = np.float32, np.int64
NEWEST_OPSET = min(28, onnx.defs.onnx_opset_version())

_FLAGS = [
    "align_corners",
    "allowzero",
    "antialias",
    "ceil_mode",
    "center_point_box",
    "count_include_pad",
    "detect_negative",
    "detect_positive",
    "exclude_outside",
    "exclusive",
    "fmod",
    "interleaved",
    "inverse",
    "is_case_sensitive",
    "is_causal",
    "keepdims",
    "largest",
    "linear_before_reset",
    "new_axis",
    "noop_with_empty_axes",
    "onesided",
    "periodic",
    "reverse",
    "select_last_index",
    "storage_order",
    "upper",
    "zeros",
]
_DTYPES = [f32] * 5 + [i64] * 5 + [np.float64, np.float16, np.int32, np.uint8, np.int8, bool, str]
_WORDS = ["a", "b", "", "A b", "0", "1.5", "é", " a  b "]
_ODD_FLOATS = [np.nan, np.inf, -np.inf, -0.0, 1e4, -1e4, 1e-4]


class Drawn(NamedTuple):
    """A node, and data for its inputs. A list is a sequence, and a dict is a map."""

    op: object
    inputs: list
    attrs: dict
    outputs: int

    def __str__(self):
        inputs = [_brief(data) for data in self.inputs]
        return f"{self.op.name}-{self.op.version}({', '.join(inputs)}) {self.attrs}"


def _brief(data):
    if not isinstance(data, np.ndarray):
        return str([_brief(item) for item in data] if isinstance(data, list) else data)
    return f"{data.dtype}{list(data.shape)}" + (f"={data.tolist()}" if 0 < data.size < 9 else "")


class Draw(random.Random):
    """The dice, and what a recipe needs to know of the version at hand."""

    def start(self, name, domain):
        versions = [op for op in versions_of(name, domain) if op.version <= NEWEST_OPSET]
        # onnxruntime runs nothing older than opset 7.
        first = max(
            i for i, op in enumerate(versions) if i == 0 or (op.version <= 7 and not domain)
        )
        usable = [
            op for op in versions[first:] if not op.signature.is_deprecated or op is versions[0]
        ]
        self.op = self.choice(usable)
        self.dtype = self.dtype_for(self.op.signature.input_at(0))
        self.is_wild = self.chance(0.25)

    def dtype_for(self, formal):
        allowed = [DTYPE_OF_SCHEMA_NAME.get(name) for name in formal.allowed] if formal else []
        allowed = [dtype for dtype in allowed if dtype is not None]
        return np.dtype(self.choice([d for d in _DTYPES if np.dtype(d) in allowed] or [f32]))

    def chance(self, probability=0.5):
        return self.random() < probability

    def maybe(self, value, probability=0.5):
        return value if self.chance(probability) else None

    def length(self, least=0):
        return max(self.choice([0, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 5, 7]), least)

    def shape(self, low=0, high=3, least=0):
        return [self.length(least) for _ in range(self.randint(low, high))]

    def broadcasting(self, shape):
        """A shape that broadcasts to `shape`."""
        return [1 if self.chance(0.3) else n for n in shape[self.randint(0, len(shape)) :]]

    def axis(self, rank):
        return self.randrange(-rank, rank) if rank else 0

    def axes(self, rank, least=0):
        chosen = self.sample(range(rank), self.randint(min(least, rank), rank))
        return [axis - rank if self.chance(0.3) else axis for axis in chosen]

    def ints(self, count, low, high):
        return [self.randint(low, high) for _ in range(count)]

    def indices(self, shape, length, negative=True):
        low = -length if negative else 0
        entries = self.ints(int(np.prod(shape)), low, max(length - 1, low))
        return np.array(entries, i64).reshape(shape)

    def data(self, shape, dtype=None):
        dtype = self.dtype if dtype is None else np.dtype(dtype)
        entries = [self._entry(dtype) for _ in range(int(np.prod(shape)))]
        if dtype.kind in "UO":
            return np.array(entries, object).reshape(shape)
        return np.array(entries).astype(dtype).reshape(shape)

    def floats(self, count):
        return [self.randint(-8, 8) / 4 for _ in range(count)]

    def _entry(self, dtype):
        if dtype.kind in "UO":
            return self.choice(_WORDS)
        is_odd = self.is_wild and self.chance(0.3)
        if dtype.kind == "f":
            return self.choice(_ODD_FLOATS) if is_odd else self.randint(-8, 8) / 4
        if is_odd and dtype.kind != "b":
            # The lowest integer divided by -1 would kill the process.
            return self.randint(np.iinfo(dtype).min + 1, np.iinfo(dtype).max) >> self.choice([0, 4])
        return self.randint(-3 * (dtype.kind == "i"), 1 if dtype.kind == "b" else 4)

    def node(self, *inputs, outputs=None, **named):
        """Each of `named` becomes an input or an attribute, as this version has it."""
        signature, inputs, attrs = self.op.signature, list(inputs), {}
        positions = {formal.name.lower(): i for i, formal in enumerate(signature.inputs)}
        for name in sorted(signature.defaults):
            if name in _FLAGS:
                attrs[name] = self.randint(0, 1)
            elif allowed := choices(self.op, name):
                attrs[name] = self.choice(allowed)
        for name, value in named.items():
            attrs.pop(name, None)
            if value is not None and name.lower() in positions:
                position = positions[name.lower()]
                inputs += [None] * (position + 1 - len(inputs))
                inputs[position] = value if isinstance(value, np.ndarray) else np.array(value, i64)
            elif value is not None and name in signature.defaults:
                is_tensor = isinstance(value, np.ndarray) and not self._is_tensor_attribute(name)
                attrs[name] = value.tolist() if is_tensor else value
        required = sum(not formal.optional for formal in signature.outputs)
        outputs = outputs or self.randint(max(required, 1), len(signature.outputs))
        return Drawn(self.op, inputs, attrs, outputs)

    def _is_tensor_attribute(self, name):
        return self.op.schema.attributes[name].type == onnx.defs.OpSchema.AttrType.TENSOR


def spoiled(d, drawn):
    """The node with one mistake: another length, another rank, or an odd int or list."""
    inputs, attrs = list(drawn.inputs), dict(drawn.attrs)
    arrays = [i for i, data in enumerate(inputs) if isinstance(data, np.ndarray)]
    numbers = [name for name, value in attrs.items() if type(value) in (int, list)]
    numbers = [name for name in numbers if name not in _FLAGS]
    if numbers and (not arrays or d.chance(0.3)):
        name = d.choice(numbers)
        if isinstance(attrs[name], int):
            attrs[name] = d.choice([-9, -1, 0, 9])
        elif attrs[name]:
            attrs[name] = d.choice([attrs[name][1:] or attrs[name] * 3, attrs[name] * 2])
    elif arrays:
        position = d.choice(arrays)
        data = inputs[position]
        shape = list(data.shape)
        if shape and d.chance():
            shape[d.randrange(len(shape))] += 2
        else:
            shape = d.choice([shape[1:], [*shape, 2]])
        inputs[position] = np.resize(data, shape) if data.size else d.data(shape, data.dtype)
    return drawn._replace(inputs=inputs, attrs=attrs)
