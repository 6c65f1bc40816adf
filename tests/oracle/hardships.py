"""Making a drawn node harder: by its numbers, its broadcasts and attributes, or unknown ranks."""

import numpy as np
import onnx
from onnx import helper

import spoxlite
from spoxlite import Tensor
from tests.oracle.recipes import draw_node
from tests.oracle.trials import Operands

# Numbers


def _magnitude(x, power):
    """A power of the dtype's largest number. Past 0.5, its square overflows.

    Not so for float64, where no wider result could show whose is right.
    """
    return min(float(np.finfo(x.dtype).max), 1e150) ** power


def _sprinkled(d, x, entries):
    chosen = [d.choice(entries) if d.chance(0.25) else entry for entry in x.ravel()]
    return np.reshape(chosen, x.shape)


def _noise(d, x):
    """The recipes draw quarters, whose sums and squares are exact."""
    return np.reshape([d.uniform(-2, 2) for _ in range(x.size)], x.shape)


HARD_NUMBERS = {
    "inexact": _noise,
    "large_mean": lambda d, x: _noise(d, x) + d.choice([-1000, 1000]),
    "flat": lambda d, x: np.full(x.shape, d.choice([7.7, -1000.1, _magnitude(x, 0.9)])),
    "huge": lambda d, x: _noise(d, x) * _magnitude(x, d.choice([0.4, 0.6, 0.85])),
    "tiny": lambda d, x: _noise(d, x) / _magnitude(x, d.choice([0.2, 0.6])),
    "infinite": lambda d, x: _sprinkled(d, x, d.choice([[-np.inf], [np.inf, -np.inf]])),
    "nan": lambda d, x: _sprinkled(d, x, [np.nan]),
}

# Their other operands say where to read or how much to allocate.
_ONLY_FIRST_IS_DATA = ("GridSample", "MaxRoiPool", "Resize", "RoiAlign", "Upsample", "Dropout")


def is_float(data):
    return isinstance(data, np.ndarray) and data.dtype.kind == "f"


def with_numbers(d, drawn, kind):
    """The first operand gets numbers of this kind, and so may the others of its dtype."""
    inputs = list(drawn.inputs)
    for position, data in enumerate(inputs[: 1 if drawn.op.name in _ONLY_FIRST_IS_DATA else None]):
        if is_float(data) and (position == 0 or (data.dtype == d.dtype and d.chance(0.3))):
            inputs[position] = np.array(HARD_NUMBERS[kind](d, data), data.dtype)
    return drawn._replace(inputs=inputs)


# Broadcasts and attributes that the recipes leave out


def _any_parameters(d, drawn):
    x, *parameters = drawn.inputs
    inputs = [x, *(d.data(d.broadcasting(x.shape)) for _ in parameters)]
    return drawn._replace(inputs=inputs, attrs=drawn.attrs | {"epsilon": d.choice([1e-12, 0.5])})


def _any_mask(d, drawn):
    inputs, attrs = list(drawn.inputs), dict(drawn.attrs)
    q = inputs[0]
    if len(inputs) > 3 and (mask := inputs[3]) is not None:
        heads = attrs.get("q_num_heads", q.shape[1])
        inputs[3] = d.data([*d.broadcasting([len(q), heads]), *mask.shape], mask.dtype)
    # In mode 2, the kernel shows a masked score as the lowest number, and not as -inf.
    extras = {"scale": 0.3, "softcap": 2.0, "qk_matmul_output_mode": d.choice([0, 1, 3])}
    attrs.update((name, value) for name, value in extras.items() if d.chance())
    return drawn._replace(inputs=inputs, attrs=attrs)


def _any_alpha(d, drawn):
    return drawn._replace(attrs=drawn.attrs | {"alpha": d.choice([-1.5, 0.01, 0.7])})


def _any_window(d, drawn):
    dtype = d.choice([onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE])
    size = np.array(d.choice([2, 7, 400]), drawn.inputs[0].dtype)
    return drawn._replace(inputs=[size], attrs=drawn.attrs | {"output_datatype": dtype})


_VARIATIONS = {
    "Attention": _any_mask,
    **dict.fromkeys(["LayerNormalization", "RMSNormalization"], _any_parameters),
    **dict.fromkeys(["Celu", "Swish", "ThresholdedRelu"], _any_alpha),
    **dict.fromkeys(["BlackmanWindow", "HammingWindow", "HannWindow"], _any_window),
}


def draw_varied(name, seed):
    """Like `draw_node`, with more of what the kernel takes."""
    d, drawn = draw_node(name, seed)
    vary = _VARIATIONS.get(name)
    return d, vary(d, drawn) if vary and d.chance(0.7) else drawn


# Operands


class Computed(Operands):
    """Every operand is an argument, so that no step can make an attribute of it."""

    def _var(self, data):
        if not isinstance(data, np.ndarray) or data.dtype == object:
            return super()._var(data)
        return self._argument(Tensor(data.dtype, data.shape), data)


def of_declared_rank(var, no_lengths, rank):
    """The same tensor, out of a model that declares a rank and proves none.

    `no_lengths` is a vector of unknown length, which is to be fed an empty one.
    """
    code = helper.np_dtype_to_tensor_dtype(np.dtype(var.dtype))
    x, k, y = (
        helper.make_tensor_value_info("x", code, None),
        helper.make_tensor_value_info("k", onnx.TensorProto.INT64, [None]),
        helper.make_tensor_value_info("y", code, [None] * rank),
    )
    graph = helper.make_graph([helper.make_node("Expand", ["x", "k"], ["y"])], "g", [x, k], [y])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 8)], ir_version=8)
    return spoxlite.inline(model)(var, no_lengths)["y"]


class Misdeclared(Operands):
    """The first operand is declared with one axis too many. Integers after it are constants."""

    def _var(self, data):
        if data is not self.drawn.inputs[0]:
            self.constant = isinstance(data, np.ndarray) and data.ndim <= 1
            return super()._var(data)
        var = self._argument(Tensor(data.dtype, data.shape), data)
        no_lengths = self._argument(Tensor(np.int64, [None]), np.array([], np.int64))
        return of_declared_rank(var, no_lengths, data.ndim + 1)
