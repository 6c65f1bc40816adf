"""Export every named Unicode character, from name to code point, and check every key."""

import sys
import tempfile
import unicodedata
from pathlib import Path

import numpy as np
import onnxruntime

import spoxlite


def main() -> None:
    points = range(sys.maxunicode + 1)
    table = {name: point for point in points if (name := unicodedata.name(chr(point), ""))}

    asked = spoxlite.argument(spoxlite.Tensor(np.str_, ("N",)))
    point = spoxlite.lookup(asked, table, default=-1)

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "unicode.onnx")
        spoxlite.export({"name": asked}, {"point": point}, path)
        size = path.stat().st_size
        (found,) = onnxruntime.InferenceSession(path).run(None, {"name": [*table, "NO SUCH NAME"]})

    np.testing.assert_array_equal(found, [*table.values(), -1])
    print(f"{len(table):,} Unicode names in {size / 2**20:.1f} MiB; onnxruntime found every one.")


if __name__ == "__main__":
    main()
