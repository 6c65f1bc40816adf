"""Each rule where it fires and where it must not, on plain, hard and empty data."""

# The table of cases is easiest to read with one to a line.
# ruff: noqa: E501

import json
import re
from collections import Counter
from typing import NamedTuple

import numpy as np
import onnx
import pytest

from spoxlite._passes.simplify_site import SIMPLER
from tests.passes.simplifying import count_agreeing, drawn_feeds, operators, simplified
from tests.support import needs_recent, nodes_of, parse

pytestmark = needs_recent("older kernels fail on some empty tensors")

RNG = np.random.default_rng(0)
FLOATS = {
    "w": (4, 4, 3), "wg": (4, 2, 3), "c": (4,), "d": (4,), "c1": (4, 1), "c5": (5,),
    "m": (4, 4), "wide": (4, 400), "c400": (400,), "r": (1, 4, 4), "deep": (4, 4, 101),
}  # fmt: skip
WEIGHTS = {name: RNG.uniform(0.5, 2, shape).astype("f") for name, shape in FLOATS.items()}
WEIGHTS |= {
    name: np.float32(n)
    for name, n in {"zero": 0, "one": 1, "two": 2, "six": 6, "inf": np.inf}.items()
}
WEIGHTS |= {
    "ones": np.ones((3, 1, 4), "f"),
    "zeros": np.zeros(4, "f"),
    "bytes": np.int8([1, 2, 3, 4]),
}
WEIGHTS |= {"yes": np.array(True), "no": np.array(False), "huge": np.float32(3e38)}
WEIGHTS |= {f"s{n}": np.int64(n) for n in range(3)}

ROWS, CUBE, FIXED = "float[N,4] x", "float[N,4,5] x", "float[2,3,4] x"
NORM = "BatchNormalization(a, c, d, d, c)"
LENGTH = "s = Shape(x) n = Gather(s, s0) v = Unsqueeze(n, [0])"


class Case(NamedTuple):
    """`left` has the operators that remain, or is None if all must."""

    inputs: str
    body: str
    left: str | None = None
    opset: int = 17


def fires(inputs, body, left, opset=17):
    return Case(inputs, body, left, opset)


def stays(inputs, body, opset=17):
    return Case(inputs, body, None, opset)


def branches(then, otherwise):
    return f"<then_branch = t () => (float[?,?] p) {{ {then} }}, else_branch = e () => (float[?,?] q) {{ {otherwise} }}>"


def loop(step):
    body = f"b (int64 i, bool go, float[?,?] u) => (bool on, float[?,?] z) {{ on = Identity(go) {step} }}"
    return f"Loop(s2, yes, x) <body = {body}>"


POSITIVE = "t = ReduceSum<keepdims=0>(x) k = Greater(t, zero)"
CASES = {
    "folded": [
        fires(ROWS, "a = Sqrt(c) b = Add(a, d) y = Mul(x, b)", "Mul"),
        fires(ROWS, "s = Shape<start=1>(x) f = Cast<to=1>(s) y = Mul(x, f)", "Mul"),
        fires(ROWS, "a = Slice(wide, [0], [200], [1]) b = Slice(wide, [200], [400], [1]) e = MatMul(x, a) f = MatMul(x, b) y = Mul(e, f)", "MatMul MatMul Mul"),
        stays(ROWS, "s = Shape<end=1>(x) f = Cast<to=1>(s) y = Mul(x, f)"),
        stays(ROWS, "a = Expand(c, [4000, 1, 4]) b = Sin(a) y = Pow(x, b)"),
        stays(ROWS, "a = DequantizeLinear(bytes, two) y = Mul(x, a)"),
        stays(ROWS, "a = Cast<to=1>(bytes) b = Mul(a, two) y = Mul(x, b)"),
        stays(ROWS, "a = RandomUniformLike<seed=1.0>(c) y = Mul(x, a)"),
        stays(ROWS, "a = MatMul(x, wide) t = Transpose(wide) y = MatMul(a, t)", 9),
        stays(ROWS + ", float[4] c", "a = Sqrt(c) y = Mul(x, a)"),
    ],
    "decided": [
        fires(ROWS, f"s = Size(c) k = Greater(s, s2) y = If(k) {branches('p = Sin(x)', 'q = Cos(x)')}", "Sin"),
        stays(ROWS, f"s = Size(x) k = Greater(s, s2) y = If(k) {branches('p = Sin(x)', 'q = Cos(x)')}"),
    ],
    "merged": [
        fires(ROWS, 'a = ReduceSum(x) b = ReduceSum(x, "") y = Mul(a, b)', "ReduceSum Mul"),
        fires(ROWS, "a = Sin(x) b = Sin(x) y = Mul(a, b)", "Sin Mul"),
        fires(ROWS, f"{POSITIVE} a = If(k) {branches('p = Sin(x)', 'q = Cos(x)')} b = If(k) {branches('p = Sin(x)', 'q = Cos(x)')} y = Mul(a, b)", "ReduceSum Greater If Sin Cos Mul"),
        fires(ROWS, f"a = {loop('z = Sin(u)')} b = {loop('z = Sin(u)')} y = Mul(a, b)", "Loop Identity Sin Mul"),
        fires("float[?,4] x", "a = Sin(x) s = Shape(x) t = Shape(a) u = Mul(s, t) f = Cast<to=1>(u) g = ReduceSum(f) y = Mul(a, g)", "Sin Shape Mul Cast ReduceSum Mul"),
        stays(ROWS, "a = Elu<alpha=1.0>(x) b = Elu<alpha=2.0>(x) y = Mul(a, b)"),
        stays(ROWS, "a = RandomNormalLike<seed=1.0>(x) b = RandomNormalLike<seed=1.0>(x) y = Mul(a, b)"),
        stays(ROWS, f"{POSITIVE} a = If(k) {branches('p = Sin(x)', 'q = Cos(x)')} b = If(k) {branches('p = Cos(x)', 'q = Sin(x)')} y = Mul(a, b)"),
        stays(ROWS, f"a = {loop('z = RandomNormalLike<seed=1.0>(u)')} b = {loop('z = RandomNormalLike<seed=1.0>(u)')} y = Mul(a, b)"),
        stays(ROWS, f"a = {loop('z = Sin(u)')} b = {loop('z = Sin(x)')} y = Mul(a, b)"),
    ],
    "identity": [fires(ROWS, "a = Sin(x) y = Identity(a)", "Sin"), stays(ROWS, "y = Identity(x)")],
    "dropout": [
        fires(ROWS, "a = Dropout(x) y = Sin(a)", "Sin"),
        stays(ROWS, "h = Constant<value_float=0.5>() a = Dropout<seed=1>(x, h, yes) y = Sin(a)"),
        stays(ROWS, "a, k = Dropout(x) y = Where(k, a, two)"),
    ],
    "cast_to_own_dtype": [fires(ROWS, "a = Cast<to=1>(x) y = Sin(a)", "Sin"), stays(ROWS, "a = Cast<to=11>(x) y = Sin(a)")],
    "cast_like": [
        fires(ROWS + ", double[N] z", "a = Sin(z) y = CastLike(x, a)", "Cast"),
        stays("int32[N] x", "y = CastLike(x, s0)"),
    ],
    "same_shape": [
        fires(ROWS, "a = Reshape(x, [0, 4]) b = Expand(a, [1, 4]) e = Tile(b, [1, 1]) f = Flatten(e) y = Sin(f)", "Sin"),
        stays(ROWS, "y = Expand(x, [1, 1, 4])"),
        stays("float16[2,4] x", "a = Mul(x, x) b = Reshape(a, [2, 4]) y = Cast<to=1>(b)"),
        stays("float[2,4] x", "a = Cast<to=7>(x) b = Reshape(a, [2, 4]) y = Cast<to=3>(b)"),
    ],
    "single_operand": [fires(ROWS, "a = Sum(x) b = Concat<axis=0>(a) y = Sin(b)", "Sin"), stays(ROWS, "y = Sum(x, c)")],
    "empty_parts": [
        fires(ROWS + ", float[0,4] z", "a = Concat<axis=0>(x, z) y = Sin(a)", "Sin"),
        stays("float[0,4] x, float[0,2] z", "y = Concat<axis=1>(x, z)"),
    ],
    "transpose_in_order": [fires(ROWS, "a = Transpose<perm=[0,1]>(x) y = Sin(a)", "Sin"), stays("float[N,N] x", "y = Transpose(x)")],
    "whole_slice": [
        fires(ROWS, "a = Slice(x, [0, 0], [9223372036854775807, 9]) y = Sin(a)", "Sin"),
        stays(ROWS, "y = Slice(x, [0], [1000])"),
        stays(ROWS, "y = Slice(x, [-1], [-9], [1], [-1])"),
    ],
    "gather_in_order": [fires(ROWS, "a = Gather<axis=1>(x, [0, 1, 2, 3]) y = Sin(a)", "Sin"), stays(ROWS, "y = Gather<axis=1>(x, [0, 2, 1, 3])")],
    "no_padding": [fires(ROWS, "a = Pad(x, [0, 0, 0, 0]) y = Sin(a)", "Sin"), stays(ROWS, "y = Pad(x, [0, 1, 0, -1])")],
    "times_one": [
        fires(ROWS, "a = Mul(one, x) b = Div(a, one) e = Pow(b, one) y = Sin(e)", "Sin"),
        stays(ROWS, "y = Mul(x, ones)"),
        stays(ROWS, "y = Div(one, x)"),
        stays(ROWS, "y = Mul(x, zero)"),
    ],
    "plus_zero": [
        fires(ROWS, "a = Sub(x, zero) y = Reciprocal(a)", "Reciprocal"),
        fires(ROWS, "a = Add(x, zero) y = Softmax(a)", "Softmax"),
        stays(ROWS, "a = Add(x, zeros) y = Reciprocal(a)"),
        stays(ROWS, "y = Sub(zero, x)"),
        stays(ROWS, "y = Sub(x, x)"),
        stays("float[N,1] x", "a = Add(x, zeros) y = Softmax(a)"),
    ],
    "zeros_by_default": [
        fires("float[3,N,4] x", "s = Shape(x) t = Slice(s, [1], [3]) u = Concat<axis=0>([1], t) h = ConstantOfShape(u) y = RNN<hidden_size=4>(x, r, r, , , h)", "RNN"),
        stays("float[3,N,4] x", "s = Shape<start=1>(x) u = Concat<axis=0>([1], s) h = Expand(one, u) y = RNN<hidden_size=4>(x, r, r, , , h)"),
    ],
    "decided_where": [fires(ROWS, "a = Where(no, two, x) y = Sin(a)", "Sin"), stays(ROWS, "y = Where(yes, x, ones)")],
    "needless_expand": [
        fires(ROWS, "s = Shape(x) a = Expand(c, s) y = Mul(x, a)", "Mul"),
        stays(ROWS + ", float[4] z", "s = Shape(x) a = Expand(c, s) y = Mul(z, a)"),
    ],
    "transposes": [
        fires(CUBE, "a = Transpose<perm=[1,2,0]>(x) y = Transpose<perm=[0,2,1]>(a)", "Transpose"),
        fires(CUBE, "a = Transpose(x) b = Transpose(a) y = Sin(b)", "Sin"),
        stays(CUBE, "a = Transpose(x) b = Softmax(a) y = Transpose(b)"),
    ],
    "casts": [
        fires(ROWS, "a = Cast<to=11>(x) b = Cast<to=1>(a) y = Sin(b)", "Sin"),
        fires("bool[N] x", "a = Cast<to=7>(x) y = Cast<to=1>(a)", "Cast"),
        stays(ROWS, "a = Cast<to=10>(x) y = Cast<to=1>(a)"),
        stays("int64[N] x", "a = Cast<to=11>(x) y = Cast<to=7>(a)"),
        stays("int32[N] x", "a = Cast<to=11>(x) y = Cast<to=3>(a)"),
    ],
    "undone": [fires(ROWS, "a = Neg(x) b = Neg(a) y = Sin(b)", "Sin"), stays(ROWS, "a = Neg(x) y = Mul(a, a)")],
    "done_twice": [fires(ROWS, "a = Abs(x) y = Abs(a)", "Abs"), stays(ROWS, "a = Floor(x) y = Abs(a)")],
    "clips": [
        fires(ROWS, "a = Relu(x) y = Clip(a, , six)", "Clip"),
        fires(ROWS, "a = Min(x, six) y = Max(a, one)", "Clip"),
        fires(ROWS, "a = Relu(x) y = Max(a, one)", "Clip"),
        fires(ROWS, "a = Relu(x) y = Clip<max=2.0>(a)", "Clip", 9),
        stays(ROWS, "a = Min(x, one) y = Max(a, two)"),
        stays(ROWS, "a = Relu(x) y = Clip(a, one)"),
    ],
    "concats": [
        fires(ROWS, "a = Concat<axis=1>(x, x) y = Concat<axis=-1>(a, x)", "Concat"),
        stays(ROWS, "a = Concat<axis=1>(x, x) y = Concat<axis=0>(a, a)"),
    ],
    "slices": [
        fires(CUBE, "a = Slice(x, [-2], [9], [0]) y = Slice(a, [3], [0], [1], [-2])", "Slice"),
        fires(CUBE, "a = Slice(x, [1], [4], [2]) y = Slice(a, [1], [9], [2])", "Slice"),
        fires(CUBE, "a = Slice<starts=[1], ends=[4], axes=[2]>(x) y = Slice<starts=[1], ends=[9]>(a)", "Slice", 9),
        stays(CUBE, "a = Slice(x, [1], [4], [0]) y = Slice(a, [-1], [9], [0])"),
    ],
    "one_item": [
        fires(CUBE, "a = Slice(x, [-1], [9], [1]) y = Squeeze(a, [1])", "Gather"),
        stays("float[N,1,5] x", "a = Slice(x, [1], [2], [2]) y = Squeeze(a, [1])"),
    ],
    "slices_that_tile": [
        fires(ROWS, "a = Slice(x, [0], [1], [1]) b = Slice(x, [1], [9], [-1]) y = Mul(b, a)", "Split Mul"),
        stays(ROWS, "a = Slice(x, [0], [1], [1]) b = Slice(x, [2], [9], [-1]) y = Mul(b, a)"),
    ],
    "kept_axes": [
        fires(CUBE, "a = ReduceSum<keepdims=0>(x, [-1]) y = Unsqueeze(a, [2])", "ReduceSum"),
        stays(CUBE, "a = ReduceSum<keepdims=0>(x, [-1]) y = Unsqueeze(a, [1])"),
    ],
    "item_of_a_list": [
        fires(ROWS, "l = SequenceConstruct(c, x) a = SequenceAt(l, s1) y = Sin(a)", "Sin"),
        stays(ROWS + ", int64 i", "l = SequenceConstruct(c, x) y = SequenceAt(l, i)"),
    ],
    "concat_of_a_list": [
        fires(ROWS, "l = SequenceConstruct(x, x) y = ConcatFromSequence<axis=1>(l)", "Concat"),
        stays(ROWS, "l = SequenceConstruct(x, x) y = ConcatFromSequence<axis=1, new_axis=1>(l)"),
    ],
    "split_to_a_list": [
        fires(CUBE, "l = SplitToSequence<axis=2>(x, s2) a = SequenceAt(l, s0) b = SequenceAt(l, s2) y = Mul(a, b)", "Split Mul"),
        stays(CUBE, "l = SplitToSequence(x, s2) y = SequenceAt(l, s0)"),
    ],
    "constant_shape": [
        fires(CUBE, f"{LENGTH} t = Concat<axis=0>(v, [2, 10]) y = Reshape(x, t)", "Reshape"),
        fires(CUBE, f"{LENGTH} t = Concat<axis=0>([2], v, [10]) y = Reshape<allowzero=1>(x, t)", "Reshape"),
        fires("float[N,M,4] x", f"{LENGTH} t = Concat<axis=0>(v, [-1]) y = Reshape(x, t)", "Reshape"),
        stays("float[N,M,4] x", "a = Shape<end=1>(x) b = Shape<start=1, end=2>(x) e = Mul(b, [2]) t = Concat<axis=0>(a, e, [2]) y = Reshape(x, t)"),
    ],
    "views": [
        fires(CUBE, "a = Reshape(x, [-1, 2]) y = Reshape(a, [-1, 10])", "Reshape"),
        fires(CUBE, "a = Unsqueeze(x, [1]) y = Unsqueeze(a, [-1])", "Unsqueeze"),
        fires(CUBE, "a = Unsqueeze(x, [0]) b = Transpose<perm=[1,0,2,3]>(a) e = Squeeze(b, [1]) y = Sin(e)", "Sin"),
        stays("float[N,M,4] x", "a = Flatten(x) y = Reshape(a, [0, -1, 2])"),
        stays(CUBE, "a = Transpose(x) y = Reshape(a, [-1])"),
    ],
    "only_axes_of_one": [
        fires("float[N,M] x", "s = Shape(x) t = Concat<axis=0>([1], s) y = Reshape<allowzero=1>(x, t)", "Unsqueeze"),
        stays("float[N,M] x, float[M,N] z", "s = Shape(z) t = Concat<axis=0>([1], s) y = Reshape<allowzero=1>(x, t)"),
    ],
    "constant_expansion": [
        fires("float[N,1] x", f"{LENGTH} t = Concat<axis=0>(v, [3]) y = Expand(x, t)", "Expand"),
        stays("float[N,1] x", "v = Shape<end=1>(x) y = Expand(x, v)"),
    ],
    "picked_as_a_vector": [
        fires("float[4] x", "a = Gather(x, s1) y = Unsqueeze(a, [0])", "Gather"),
        stays(ROWS, "a = Gather<axis=1>(x, s1) y = Unsqueeze(a, [0])"),
    ],
    "part_of_a_shape": [
        fires("float[N,M,K] x", "s = Shape(x) y = Slice(s, [-2], [9])", "Shape"),
        stays("float[N,M,K] x", "s = Shape(x) y = Slice(s, [-2], [9])", 14),
        stays("float[N,M,K] x", "s = Shape(x) y = Gather(s, [2, 0])"),
    ],
    "arithmetic_after_a_layer": [
        fires(CUBE, "a = Conv(x, w) b = Mul(c1, a) e = Sub(b, two) y = Div(e, c1)", "Conv"),
        fires(CUBE, "a = ConvTranspose<group=2>(x, wg, c) b = Mul(a, c1) y = Add(b, c1)", "ConvTranspose"),
        fires(ROWS, "a = Gemm<transB=1, alpha=2.0, beta=3.0>(x, m, c) b = Mul(a, d) y = Add(b, c)", "Gemm"),
        fires(FIXED, "a = MatMul(x, m) y = Mul(a, c)", "MatMul"),
        fires(CUBE, "a = BatchNormalization(x, c, d, d, c) b = Mul(a, c1) y = Add(b, two)", "BatchNormalization"),
        stays(CUBE, "a = Conv<pads=[1,0]>(x, w) y = Mul(a, c)"),
        stays(CUBE, "a = Conv(x, w) y = Mul(a, inf)"),
        stays(CUBE, "a = Conv(x, w) y = Mul(a, huge)"),
        stays(CUBE, "a = Conv(x, w) y = Div(a, zero)"),
        stays(CUBE, "a = Conv(x, w) y = Div(two, a)"),
        stays(CUBE, "a = Conv(x, w) b = Mul(a, two) y = Sub(b, a)"),
        stays(CUBE, "a = Conv<pads=[50,50]>(x, deep) b = Mul(a, two) y = Conv<pads=[50,50]>(b, deep)"),
    ],
    "normalization_after_a_layer": [
        fires(CUBE, f"a = Conv<group=2>(x, wg, c) y = {NORM}", "Conv"),
        fires(CUBE, f"a = ConvTranspose(x, w) y = {NORM}", "ConvTranspose", 9),
        fires(ROWS, f"a = MatMul(x, m) y = {NORM}", "Gemm"),
        stays("float[N,4,4] x", f"a = MatMul(x, m) y = {NORM}"),
        stays(CUBE + ", float[4,4,3] z", f"a = Conv(x, z) y = {NORM}"),
        stays("float[2,4,5] x", "a = Conv(x, w) y, u, v = BatchNormalization<training_mode=1>(a, c, d, d, c)"),
    ],
    "scale_before_conv": [
        fires(CUBE, "a = Mul(x, c1) y = Conv<group=2, pads=[1,1]>(a, wg)", "Conv"),
        stays(CUBE, "a = Mul(x, c5) y = Conv(a, w)"),
        stays("float[N,1,5] x", "a = Mul(x, c1) y = Conv(a, w)"),
    ],
    "pad_before_conv": [
        fires(CUBE, "a = Pad(x, [0, 0, 1, 0, 0, 2]) y = Conv<pads=[1,0]>(a, w)", "Conv"),
        stays(CUBE, "a = Pad(x, [0, 0, 1, 0, 0, 2], one) y = Conv(a, w)"),
        stays(CUBE, 'a = Pad<mode="edge">(x, [0, 0, 1, 0, 0, 2]) y = Conv(a, w)'),
        stays(CUBE, "a = Pad(x, [0, 0, -1, 0, 0, 2]) y = Conv(a, w)"),
        stays(CUBE, 'a = Pad(x, [0, 0, 1, 0, 0, 2]) y = Conv<auto_pad="SAME_UPPER">(a, w)'),
    ],
    "product_and_sum": [
        fires(ROWS, "a = MatMul(x, m) y = Add(c, a)", "Gemm"),
        fires(ROWS, "a = MatMul(x, m) y = Add(a, x)", "Gemm", 9),
        stays(ROWS, "a = MatMul(x, m) y = Add(a, ones)"),
        stays("float[1,4] x, float[N,4] z", "a = MatMul(x, m) y = Add(a, z)"),
        stays("int64[N,4] x, int64[4,4] z", "a = MatMul(x, z) y = Add(a, x)"),
    ],
    "transposed_operand": [
        fires(ROWS, "a = Transpose(x) y = MatMul(a, x)", "Gemm"),
        fires(ROWS, "a = Transpose(x) y = Gemm<transB=1>(a, a)", "Gemm"),
        stays("float[4,N] x", "a = Transpose(x) y = MatMul(a, c)"),
    ],
    "product_of_flattened_rows": [
        fires("float[N,3,4] x", "a = Reshape(x, [-1, 4]) b = Gemm(a, m, c) y = Reshape(b, [-1, 3, 4])", "MatMul Add"),
        stays(FIXED, "a = Reshape(x, [-1, 4]) b = Gemm(a, m, c) y = Reshape(b, [3, 2, 4])"),
    ],
    "product_between_reshapes": [
        fires("float[6,4] x", "a = Reshape(x, [2, 3, 4]) b = MatMul(a, m) e = Add(b, c) y = Reshape(e, [3, 8])", "Gemm Reshape"),
        stays(FIXED, "b = MatMul(x, m) e = Add(b, c) y = Reshape(e, [3, 8])"),
    ],
}  # fmt: skip


def model_of(case):
    """A list of integers in place of an operand is a weight, as is each name of WEIGHTS."""
    weights = dict(WEIGHTS)

    def as_weight(match):
        weights[f"list{len(weights)}"] = np.int64(json.loads(match[0]))
        return f"list{len(weights) - 1}"

    body = re.sub(r"(?<=[ (])\[[-\d, ]+\]", as_weight, case.body)
    header = f'<ir_version: 8, opset_import: ["": {case.opset}]>'
    proto = parse(f"{header} g ({case.inputs}) => (y) {{ {body} }}")
    made = {name for node in nodes_of(proto.graph) for name in node.output}
    read = {name for node in nodes_of(proto.graph) for name in node.input}
    for name in sorted(read & weights.keys() - made):
        proto.graph.initializer.append(onnx.numpy_helper.from_array(np.array(weights[name]), name))
    typ = onnx.shape_inference.infer_shapes(proto).graph.output[0].type.tensor_type
    proto.graph.output[0].type.tensor_type.elem_type = typ.elem_type
    return proto


@pytest.mark.parametrize(
    "case", [pytest.param(c, id=f"{rule}-{n}") for rule in CASES for n, c in enumerate(CASES[rule])]
)
def test_a_rule_fires_just_where_it_may(case):
    before = model_of(case)
    after = simplified(before)
    expected = operators(before) if case.left is None else Counter(case.left.split())
    assert operators(after) == expected
    feeds = [drawn_feeds(before, length) for length in (0, 1, 3)]
    feeds += [drawn_feeds(before, 3, is_hard=True, seed=seed) for seed in range(3)]
    if "Random" not in case.body:
        assert count_agreeing(before, after, feeds) >= 4


def test_each_rule_has_a_case_of_either_kind():
    for name in {rule.__name__ for _, rule in SIMPLER}:
        assert {case.left is None for case in CASES[name]} == {True, False}
