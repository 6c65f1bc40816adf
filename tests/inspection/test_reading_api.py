"""What Vars, Nodes, Tables and Models tell a program that reads them."""

import numpy as np
import pytest

import spoxlite
import spoxlite.opset.ai.onnx.v17 as op
from spoxlite import Model, Table, Tensor
from spoxlite.errors import BuildError, OpsetError
from tests.support import arg, parse, run_model


def test_a_var_tells_its_name_and_its_original():
    x = arg(np.float32, None)
    other = spoxlite.named(spoxlite.assume(x, Tensor(np.float32, (3,))), "three")
    assert (x.name, other.name, other.proven_type.shape) == ("", "three", (3,))
    assert other.original is x.original is x


def test_a_declared_shape_is_not_proven():
    y = spoxlite.load(parse("net (float[?] x) => (float[5] y) { y = Neg(x) }")).outputs["y"]
    assert (y.name, y.shape, y.proven_type.shape) == ("y", (5,), (None,))


def test_an_argument_tells_its_default_and_missing():
    x = spoxlite.argument(Tensor(np.int32, (2,)), default=[1, 2], missing=-1)
    assert (x.default.tolist(), x.missing) == ([1, 2], -1)
    assert ((-x).default, (-x).missing) == (None, None)


def test_a_subgraph_holds_only_what_was_made_in_it():
    outside = op.exp(arg(np.float32))
    (y,) = op.loop(2, body=lambda i, onward: [onward, op.neg(outside)])
    body = y.node.subgraphs["body"]
    assert body.results[1].node in body.nodes and outside.node not in body.nodes


def test_a_node_in_another_opset():
    x = arg(np.float32, 2, 3)
    node = op.reduce_max(x, axes=[1], keepdims=0).node
    (newer,) = node.in_opset(18)
    assert (newer.node.version, newer.node.inputs[1].value.tolist()) == (18, [1])
    assert spoxlite.run(newer, {x: [[1, 2, 3], [6, 5, 4]]}).tolist() == [3, 6]
    assert node.in_opset(17) == node.outputs
    with pytest.raises(OpsetError, match="opset 8"):
        op.non_zero(x).node.in_opset(8)


def test_optional_outputs_are_listed():
    assert op.max_pool(arg(np.float32, 1, 1, 4), kernel_shape=[2])[0].node.optional_outputs == (1,)


def test_a_detached_model_has_arguments_for_inputs():
    middle = op.exp(arg(np.float32))
    model = Model({"middle": middle}, {"y": -middle}).detached()
    assert model.inputs["middle"].node is None
    assert model.outputs["y"].node.inputs[0] is model.inputs["middle"]


def test_a_table_tells_how_it_was_made():
    table = Table.from_frame({"k": [1], "v": [[1.5, 2]]}, key="k", name="t", layout="sorted")
    assert table.value_types == {"v": Tensor(np.float64, (2,))}
    options = {name: value for name, value in table.options.items() if name != "closed"}
    assert (options["key"], options["values"], options["layout"]) == (["k"], ["v"], "sorted")
    assert Table.from_frame(table.columns(), **options).options == table.options


def test_unknown_ranks_are_written_only_if_allowed():
    x = spoxlite.argument(Tensor(np.int64))
    with pytest.raises(BuildError, match="unknown rank"):
        spoxlite.build({"x": x}, {"y": -x})
    proto = spoxlite.build({"x": x}, {"y": -x}, allow_unknown_ranks=True)
    assert run_model(proto, x=np.array([[1]]))[0].tolist() == [[-1]]


@pytest.mark.parametrize("graph", [3, [3], {"y": 3}])
@pytest.mark.parametrize("name", ["stats", "compare", "to_python", "summary"])
def test_a_reader_refuses_a_bad_graph_under_its_own_name(name, graph, tmp_path):
    others = {"compare": (graph, {}), "to_python": (tmp_path / "net.py",)}.get(name, ())
    with pytest.raises(TypeError, match=f"^{name}.*not 3") as error:
        getattr(spoxlite, name)(graph, *others)
    assert "as_model" not in str(error.value) and "`load`" not in str(error.value)
