"""Put label encoders in front of and behind a scikit-learn forest from skl2onnx."""

import numpy as np
import onnxruntime
from skl2onnx import to_onnx
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestClassifier

import spoxlite
import spoxlite.opset.ai.onnx.ml.v4 as ml
import spoxlite.opset.ai.onnx.v21 as op


def main() -> None:
    # Fisher's irises, with the petal's width as a category in place of a number.
    iris, widths = load_iris(), np.array(["narrow", "medium", "wide"])
    lengths, codes = iris.data[:, :3].astype(np.float32), np.digitize(iris.data[:, 3], [0.8, 1.7])
    features = np.column_stack([lengths, codes]).astype(np.float32)
    forest = RandomForestClassifier(20, random_state=0).fit(features, iris.target)

    length = spoxlite.argument(spoxlite.Tensor(np.float32, ("N", 3)))
    width = spoxlite.argument(spoxlite.Tensor(np.str_, ("N",)))
    code = ml.label_encoder(width, keys_strings=widths, values_floats=range(3))
    classify = spoxlite.inline(to_onnx(forest, features[:1]))
    label, probabilities = classify(op.concat([length, code[:, None]], axis=1)).values()
    species = ml.label_encoder(label, keys_int64s=range(3), values_strings=iris.target_names)
    model = spoxlite.build(
        {"length": length, "width": width}, {"species": species, "probabilities": probabilities}
    )

    session = onnxruntime.InferenceSession(model.SerializeToString())
    names, maps = session.run(None, {"length": lengths, "width": widths[codes]})
    np.testing.assert_array_equal(names, iris.target_names[forest.predict(features)])
    rows = [list(each.values()) for each in maps]
    np.testing.assert_allclose(rows, forest.predict_proba(features), atol=1e-6)
    print(f"{len(names)} predictions equal scikit-learn's. Probabilities: {probabilities.type}")


if __name__ == "__main__":
    main()
