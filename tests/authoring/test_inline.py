import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import spoxlite
import spoxlite.opset.ai.onnx.v21 as op
from spoxlite import inline
from spoxlite._types.protos import from_proto
from spoxlite.errors import ModelFileError, SpoxliteError
from tests.support import arg, assert_same, build, evaluate, nodes_of, parse, run_model

f32 = np.float32


def at(opset, text, *, more=""):
    return f'<ir_version: 8, opset_import: ["": {opset}{more}]> {text}'


IMAGE = "g (float[1,2,4,4] x) => (float[A,B,C,D] y)"
CUBE = "g (float[2,3,4] x) => (float[A,B,C] y)"

# Each is compared with what onnxruntime makes of the model as it is.
MODELS = {
    "ml only": '<ir_version: 7, opset_import: ["ai.onnx.ml": 1]> g (float[2,3] x) => (float[2,3] y)'
    '{y = ai.onnx.ml.Normalizer<norm="L2">(x)}',
    "LabelEncoder-1": '<ir_version: 7, opset_import: ["ai.onnx.ml": 1]> g (int64[4] x) => '
    '(string[4] y) {y = ai.onnx.ml.LabelEncoder<classes_strings=["a", "b"]>(x)}',
    "unsorted": at(13, CUBE + "{y = Neg(t) t = Relu(x)}"),
    "Softmax-11": at(11, CUBE + "{y = Softmax(x)}"),
    "Hardmax-9": at(9, CUBE + "{y = Hardmax<axis=0>(x)}"),
    "Clip-6": at(7, CUBE + "{y = Clip<min=0.5>(x)}"),
    "Pad-2": at(7, CUBE + "{y = Pad<pads=[0,1,0,0,0,2], value=3.0>(x)}"),
    "Slice-1": at(9, CUBE + "{y = Slice<starts=[1], ends=[99], axes=[2]>(x)}"),
    "Squeeze-1": at(7, CUBE + "{t = Unsqueeze<axes=[1]>(x) y = Squeeze<axes=[1]>(t)}"),
    "Split-2": at(9, CUBE + "{t, y = Split<axis=1, split=[1,2]>(x)}"),
    "Split-13": at(13, CUBE + "{t, y = Split<axis=2>(x)}"),
    "TopK-1": at(9, CUBE + "{y, i = TopK<k=2>(x)}"),
    "Reduce-1": at(7, CUBE + "{t = ReduceSum<axes=[1]>(x) y = ReduceMean<axes=[2]>(t)}"),
    "Dropout-7": at(7, CUBE + "{y = Dropout<ratio=0.3>(x)}"),
    "Scatter": at(
        9,
        CUBE + "<int64[1,1,1] i = {2}, float[1,1,1] u = {9}> {y = Scatter<axis=1>(x, i, u)}",
    ),
    "Upsample-7": at(7, IMAGE + "{y = Upsample<scales=[1.0,1.0,2.0,1.5]>(x)}"),
    "Upsample-9": at(9, IMAGE + '<float[4] s = {1,1,2,3}> {y = Upsample<mode="linear">(x, s)}'),
    "Resize-10": at(10, IMAGE + "<float[4] s = {1,1,0.7,1.7}> {y = Resize(x, s)}"),
    "Resize-11": at(
        11,
        IMAGE + "<float[0] r = {}, float[4] s = {1,1,0.7,1.7}> {y = Resize<nearest_mode="
        '"floor", coordinate_transformation_mode="tf_half_pixel_for_nn">(x, r, s)}',
    ),
    "RoiAlign-10": at(
        10,
        IMAGE + "<float[1,4] r = {0,0,3,2}, int64[1] b = {0}> "
        "{y = RoiAlign<output_height=2>(x, r, b)}",
    ),
    "BatchNorm-7": at(7, IMAGE + "<float[2] p = {1,2}> {y = BatchNormalization(x, p, p, p, p)}"),
    "GroupNorm-18": at(
        18, IMAGE + "<float[1] p = {2}> {y = GroupNormalization<num_groups=1>(x, p, p)}"
    ),
    "early LayerNorm": at(12, CUBE + "<float[4] s = {1,2,3,4}> {y = LayerNormalization(x, s)}"),
    "Affine": at(7, CUBE + "{y = Affine<alpha=2.0, beta=1.0>(x)}"),
    "Crop": at(7, IMAGE + "{y = Crop<border=[1,0,0,2]>(x)}"),
    "ImageScaler": at(7, IMAGE + "{y = ImageScaler<scale=2.0, bias=[1.0,2.0]>(x)}"),
    "MVN-1": at(7, IMAGE + "{y = MeanVarianceNormalization(x)}"),
    "ScaledTanh": at(7, CUBE + "{y = ScaledTanh<alpha=2.0, beta=0.5>(x)}"),
    "ThresholdedRelu": at(7, CUBE + "{y = ThresholdedRelu<alpha=0.5>(x)}"),
    "Scan-8": at(
        8,
        """g (float[2,4] s, float[2,3,4] x) => (float[2,4] t, float[2,3,4] y) {
        t, y = Scan<num_scan_inputs=1, directions=[1], body = b (float[4] a, float[4] e) =>
            (float[4] n, float[4] o) {n = Add(a, e) o = Identity(n)}>("", s, x)}""",
    ),
    "Scan-8 with lengths": at(
        8,
        """g (float[2,4] s, float[2,3,4] x) => (float[2,4] t, float[2,3,4] y)
        <int64[2] l = {2, 3}> {
        t, y = Scan<num_scan_inputs=1, body = b (float[4] a, float[4] e) =>
            (float[4] n, float[4] o) {n = Add(a, e) o = Identity(n)}>(l, s, x)}""",
    ),
    "Loop": at(
        11,
        """g (float[1] x) => (float[N] y, int64[M] s) <int64 m = {3}, bool c = {1}> {
        y, s = Loop<body = b (int64 i, bool go, float[K] v) => (bool on, float[L] w, int64 j)
            <float[1] k = {5}> {on = Identity(go) w = Concat<axis=0>(v, x, k) j = Identity(i)}
        >(m, c, x)}""",
    ),
    "shadowed names": at(
        13,
        """g (float x, float z) => (float y) {c = Less(x, z)
        y = If<then_branch = a () => (float t) <float w = {1}> {t = Add(x, w)},
               else_branch = b () => (float t) <float w = {2}> {t = Mul(z, w)}>(c)}""",
    ),
    "functions": at(
        17,
        """g (float[3] x) => (float[3] y) {t = my.Outer<slope=0.5>(x) y = my.Inner(t)}
        <domain: "my", opset_import: ["": 17]>
        Inner <alpha: float = 3.0> (a, unused) => (b) {n = Neg(a)
            b = LeakyRelu<alpha: float=@alpha>(n)}
        <domain: "my", opset_import: ["my": 1]>
        Outer <slope> (a) => (b) {b = my.Inner<alpha: float=@slope>(a)}""",
        more=', "my": 1',
    ),
    "unknown domain": at(
        13, CUBE + "{t = com.microsoft.Gelu(x) y = Softmax(t)}", more=', "com.microsoft": 1'
    ),
    "unknown domain, then old forms": at(
        10,
        CUBE + "{t = com.microsoft.Gelu(x) u = Clip<max=0.5>(t) y = Softmax(u)}",
        more=', "com.microsoft": 1',
    ),
    "maps and sequences": at(
        13,
        "g (float[2,2] x) => (seq(map(string, float)) m, seq(float[2,2]) s) {"
        'm = ai.onnx.ml.ZipMap<classlabels_strings=["a", "b"]>(x) s = SequenceConstruct(x, x)}',
        more=', "ai.onnx.ml": 1',
    ),
    "input as output": at(13, "g (float[2] x) => (float[2] x, float[1] w) <float[1] w = {1}> {}"),
}


def assert_inlines(model, **options):
    inputs = {info.name: spoxlite.argument(from_proto(info.type)) for info in model.graph.input}
    random = np.random.default_rng(0)
    data = {n: (random.normal(size=v.shape) * 2).astype(v.dtype) for n, v in inputs.items()}
    outputs = inline(model)(**inputs)
    assert list(outputs) == [info.name for info in model.graph.output]
    results = evaluate(outputs.values(), {inputs[name]: data[name] for name in data}, **options)
    assert_same(results, run_model(model, **data), atol=1e-5)


@pytest.mark.parametrize("opset", [None, 21])
@pytest.mark.parametrize("name", MODELS)
def test_an_inlined_model_gives_what_it_gives_alone(name, opset):
    assert_inlines(parse(MODELS[name]), opset=opset)


def test_sparse_initializers():
    model = parse("g (float[2,2] x) => (float[2,2] y) {y = Add(x, w)}")
    values, indices = (
        numpy_helper.from_array(f32([3, 4]), "w"),
        numpy_helper.from_array(np.arange(2)),
    )
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2, 2]))
    assert_inlines(model)


def affine():
    model = parse("g (float[N,512] x, float[512] w) => (float[N,512] y) {y = Mul(x, w)}")
    model.graph.initializer.append(numpy_helper.from_array(np.full(512, 2, f32), "w"))
    return model


ONES = np.ones((1, 512), f32)


def test_an_initializer_is_the_default_of_its_input():
    x, call = arg(f32, "batch", 512), inline(affine())
    results = [call(x)["y"], call(x=x, w=x[0] * 5)["y"], call(x, x[0])["y"]]
    assert [y[0, 0] for y in evaluate(results, {x: ONES})] == [2, 5, 1]
    assert results[0].shape == ("batch", 512)


def test_it_works_in_branches_loops_and_functions_and_stores_weights_once():
    x, call = arg(f32, 1, 512), inline(affine())
    wrapped = spoxlite.function("Wrapped", domain="test")(lambda v: call(v)["y"])
    (y,) = op.loop(2, None, [call(x)["y"]], body=lambda i, go, v: [go, wrapped(call(v)["y"])])
    (y,) = op.if_(x[0, 0] > 0, then_branch=lambda: call(y).values(), else_branch=lambda: [x])
    assert evaluate(y, {x: ONES})[0, 0] == 2**6
    assert build({"w": x}, {"x": y}).SerializeToString().count((ONES * 2).tobytes()) == 1


def test_the_users_model_is_a_snapshot_and_is_not_changed():
    model, x = affine(), arg(f32, 1, 512)
    call = inline(model)
    build({"x": x}, call(x))
    assert model == affine()
    model.graph.initializer[0].raw_data = bytes(2048)
    model.graph.node[0].op_type = "Add"
    assert evaluate(call(x)["y"], {x: ONES})[0, 0] == 2


def test_declared_types_say_what_inference_cannot():
    model = parse(
        at(
            13,
            "g (float[N,4] x) => (float[N,4] y, float[N] z) <float[N,4] t> {"
            "t = com.microsoft.Gelu(x) y = com.microsoft.Gelu(t) "
            "z = ReduceMax<axes=[1], keepdims=0>(t)}",
            more=', "com.microsoft": 1',
        )
    )
    assert [y.shape for y in inline(model)(arg(f32, "rows", 4)).values()] == [
        ("rows", 4),
        ("rows",),
    ]


def test_the_models_own_dimension_names_do_not_leak_between_calls():
    call = inline(parse("g (float[N] x) => (int64[1,K] y) {y = NonZero(x)}"))
    x = arg(f32, "K")
    evaluate([call(x)["y"], call(x * 0)["y"]], {x: [0, 1, 2]})


def test_values_flow_through_an_inlined_if():
    call = inline(parse(MODELS["shadowed names"]))
    assert [call(op.const(f32(x)), f32(5))["y"].value for x in (2, 7)] == [3, 10]


def test_a_node_of_an_unknown_domain_is_kept_whole():
    model = parse(
        at(
            13,
            'g (float[2] x) => (float[2] y) {y, "" = far.Op<a=[1,2], s="é", body = b (float[2] p) '
            '=> (float[2] q) {q = Add(p, x)}>(x, "", x)}',
            more=', "far": 7',
        )
    )
    x = arg(f32, 2)
    built = spoxlite.build({"input": x}, inline(model)(x))
    node, inner = nodes_of(built.graph)
    assert (node.domain, list(node.input), list(inner.input)) == (
        "far",
        ["input", "", "input"],
        ["p", "input"],
    )
    assert node.attribute[:2] == model.graph.node[0].attribute[:2]
    assert helper.make_opsetid("far", 7) in built.opset_import


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda f, x: f(), "is missing 'x'"),
        (lambda f, x: f(x, z=x), "has no input 'z'"),
        (lambda f, x: f(x, x, x), "got 3 positional"),
        (lambda f, x: f(x, x=x), "'x' twice"),
        (lambda f, x: f(x > 0), r"'x' must be float32\[N\]\[512\], not bool"),
        (lambda f, x: f(x[:, :5]), r"not float32\[1\]\[5\]"),
        (lambda f, x: f(None), "'x' is None"),
    ],
)
def test_bad_arguments_are_refused(call, words):
    with pytest.raises(TypeError, match=words):
        call(inline(affine()), arg(f32, 1, 512))


@pytest.mark.parametrize(
    "contents",
    [
        b"",
        b"hello",
        b"\x08\x07",
        b"version https://git-lfs.github.com",
        affine().SerializeToString()[:999],
    ],
    ids=["empty", "text", "no graph", "pointer", "cut short"],
)
def test_a_file_that_is_no_model_is_refused(contents, tmp_path):
    (tmp_path / "m.onnx").write_bytes(contents)
    with pytest.raises(ModelFileError, match=r"m\.onnx is not an ONNX model"):
        inline(tmp_path / "m.onnx")


def test_a_model_in_one_of_onnxs_text_formats(tmp_path):
    onnx.save(affine(), tmp_path / "M.JSON", "json")
    assert inline(tmp_path / "M.JSON")(ONES)["y"].value[0, 0] == 2
    (tmp_path / "M.JSON").write_text('{"grahp": {}}')
    with pytest.raises(ModelFileError, match=r"not an ONNX model.*grahp"):
        inline(tmp_path / "M.JSON")


def test_other_things_that_are_no_model_are_refused(tmp_path):
    cyclic = parse("g (float x) => (float y) {y = Neg(t) t = Neg(y)}")
    dangling = parse("g (float x) => (float y) {y = Neg(t)}")
    for thing in (tmp_path, tmp_path / "absent", 5, onnx.ModelProto(), cyclic, dangling):
        with pytest.raises(SpoxliteError):
            inline(thing)


def test_a_model_is_inlined_as_its_file_is():
    a, x = arg(np.float32, 2), arg(np.float32, 2)
    model = spoxlite.Model({"a": a}, {"b": -a})
    assert spoxlite.run(inline(model)(x)["b"], {x: [1, 2]}).tolist() == [-1, -2]
