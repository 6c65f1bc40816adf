import numpy as np
import pytest

from tests.support import in_new_process, run_model

pytestmark = pytest.mark.large

_EXPORT = """
    import os, sys, numpy as np, spoxlite, spoxlite.opset.ai.onnx.v21 as op
    from benchmarks.job import sampled_peak
    os.chdir(sys.argv[1])
    index = spoxlite.argument(spoxlite.Tensor(np.int64, ()))
    with sampled_peak() as peak:
        rows = np.load("weights.npy", mmap_mode="r")
        y = op.concat([spoxlite.initializer(row)[index, None] for row in rows], axis=0)
        spoxlite.export({"index": index}, {"y": y}, "m.onnx")
        spoxlite.export({"index": index}, {"y": -spoxlite.inline("m.onnx")(index)["y"]}, "m.onnx")
        model = spoxlite.load("m.onnx")
        first, *_ = model.weights.values()
        spoxlite.substitute(model, {first: spoxlite.initializer(rows[2])}).export("m.onnx")
    print(peak[0])
"""


def test_weights_stream_from_a_map_and_are_swapped_over_their_own_file(tmp_path, pytestconfig):
    shape = (3, 220 << 20)
    weights = np.lib.format.open_memmap(tmp_path / "weights.npy", "w+", np.float32, shape)
    weights[:, -1] = [1, 2, 3]
    weights.flush()
    del weights
    try:
        peak = int(in_new_process(_EXPORT, tmp_path, PYTHONPATH=str(pytestconfig.rootpath)))
        print(f"peak extra anonymous memory: {peak / 2**20:.0f} MiB")
        assert peak < 100 << 20
        assert (tmp_path / "m.onnx.data").stat().st_size == 2**16 + 4 * np.prod(shape) > 2**31
        assert run_model(tmp_path / "m.onnx", index=np.array(-1))[0].tolist() == [-3, -2, -3]
    finally:
        for file in tmp_path.iterdir():
            file.unlink()
