"""Threads, pickles and repeatable bytes."""

import gc
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import spoxlite
import spoxlite.opset.ai.onnx.v21 as op
from tests.output.test_export import everything
from tests.support import arg, build, in_new_process, run_model


def test_many_threads_extend_and_build_one_graph(tmp_path):
    inputs, outputs = everything()

    def work(number):
        with spoxlite.scope(f"thread{number}"):
            (y,) = op.loop(number, None, [outputs["y"]], body=lambda i, go, v: [go, v + 1])
        spoxlite.export(inputs, {"y": y}, tmp_path / "same.onnx", external_data=True)
        return spoxlite.build(inputs, {"y": y}).SerializeToString()

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as pool:
            together = list(pool.map(work, range(24)))
    finally:
        sys.setswitchinterval(interval)
    assert together == [work(number) for number in range(24)]


def test_a_graph_of_100000_nodes_pickles_and_is_freed():
    x = y = arg(np.float32)
    for _ in range(100_000):
        y = op.neg(y)
    x, y = pickle.loads(pickle.dumps((x, y)))
    assert len(spoxlite.build({"x": x}, {"y": y}).graph.node) == 100_000
    del x, y
    gc.collect()


def test_a_pickle_builds_the_same_bytes_and_extends_in_another_process(tmp_path):
    inputs, outputs = everything()
    outputs["draw"] = op.random_uniform(shape=[1])
    (tmp_path / "graph").write_bytes(pickle.dumps((inputs, outputs)))
    program = """
        import os, pickle, sys, spoxlite, spoxlite.opset.ai.onnx.v21 as op
        os.chdir(sys.argv[1])
        inputs, outputs = pickle.load(open("graph", "rb"))
        spoxlite.export(inputs, outputs, "same.onnx")
        (draws,) = op.loop(5, body=lambda i, go: [go, outputs["draw"] + 1])
        spoxlite.export({}, {"draws": draws}, "more.onnx")
    """
    in_new_process(program, tmp_path)
    assert (tmp_path / "same.onnx").read_bytes() == build(inputs, outputs).SerializeToString()
    assert len(np.unique(run_model(tmp_path / "more.onnx"))) == 1


def test_the_bytes_do_not_depend_on_the_hash_seed(pytestconfig):
    program = """
        import hashlib, spoxlite
        from tests.output.test_export import everything
        print(hashlib.sha256(spoxlite.build(*everything()).SerializeToString()).hexdigest())
    """
    root = str(pytestconfig.rootpath)
    assert len({in_new_process(program, PYTHONHASHSEED=s, PYTHONPATH=root) for s in "012"}) == 1
