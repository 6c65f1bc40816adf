"""Ordinary feature functions, in onnxruntime on one thread beside NumPy itself."""

from __future__ import annotations

import statistics
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import onnxruntime

import spoxlite
from benchmarks.job import Afterwards, Work

_WEIGHTS = np.linspace(-1, 1, 24).reshape(8, 3)


def _haversine(x: Any) -> Any:
    lat0, lon0, lat1, lon1 = (np.radians(x[:, column]) for column in range(4))
    across = np.cos(lat0) * np.cos(lat1) * np.sin((lon1 - lon0) / 2) ** 2
    return 12742 * np.arcsin(np.sqrt(np.sin((lat1 - lat0) / 2) ** 2 + across))


def _softmax(x: Any) -> Any:
    powers = np.exp(x - x.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def _cosine(x: Any) -> Any:
    a, b = x[:, :4], x[:, 4:]
    return (a * b).sum(axis=1) / (np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1))


FEATURES: dict[str, Callable[[Any], Any]] = {
    "haversine": _haversine,
    "bearing": lambda x: np.degrees(np.arctan2(x[:, 0], x[:, 1])) % 360,
    "distance": lambda x: np.hypot(x[:, 0] - x[:, 2], x[:, 1] - x[:, 3]),
    "cyclic hour": lambda x: np.column_stack([np.sin(x[:, 0] / 3.82), np.cos(x[:, 0] / 3.82)]),
    "signed log": lambda x: np.sign(x) * np.log1p(np.abs(x)),
    "standardize": lambda x: (x - _WEIGHTS[:, 0]) / (2 + _WEIGHTS[:, 1]),
    "winsorize": lambda x: np.clip(x, -5, 5),
    "fill missing": np.nan_to_num,
    "safe ratio": lambda x: np.where(x[:, 1] != 0, x[:, 0] / x[:, 1], 0),
    "row z-score": lambda x: (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True),
    "row nanmean": lambda x: np.nanmean(x, axis=1),
    "row range": lambda x: np.ptp(x, axis=1),
    "row median": lambda x: np.median(x, axis=1),
    "softmax": _softmax,
    "cosine": _cosine,
    "bins": lambda x: np.digitize(x[:, 0], [-10, -3, 0, 3, 10]),
    "one-hot": lambda x: (np.floor(x[:, :1]) == np.arange(8)).astype(np.float32),
    "curve": lambda x: np.interp(x[:, 0], [-20, -5, 0, 5, 20], [0, 1, 4, 5, 9]),
    "polynomial": lambda x: np.polyval([0.1, -0.5, 2, 1], x[:, 0]),
    "tiers": lambda x: np.select([x[:, 0] < 0, x[:, 0] < 5], [0.0, x[:, 1]], x[:, 2]),
    "trend": lambda x: np.cumsum(np.diff(x, axis=1), axis=1),
    "logistic model": lambda x: 1 / (1 + np.exp(-(x @ _WEIGHTS))),
}


def one_thread(model: spoxlite.Model) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    encoded = model.build().SerializeToString()
    return onnxruntime.InferenceSession(encoded, options, ["CPUExecutionProvider"])


def ratio_of_times(ours: Callable[[], object], peers: Callable[[], object]) -> float:
    """The two take turns, and the median turn counts."""
    calls = max(1, int(0.005 / min(timeit.repeat(peers, number=1, repeat=3))))
    time = partial(timeit.timeit, number=calls)
    return statistics.median(time(ours) / time(peers) for _ in range(15))


def with_summary(ratios: dict[str, float]) -> dict[str, float]:
    """Also their median, and the 1 that a Ratio divides by."""
    return ratios | {"median": statistics.median(ratios.values()), "peer": 1}


def numpy(rows: str) -> Work:
    data = np.random.default_rng(0).normal(0, 10, (int(rows), 8))
    x = spoxlite.argument(spoxlite.Tensor(np.float64, ("N", 8)))

    def measure() -> dict[str, float]:
        ratios = {}
        for name, feature in FEATURES.items():
            served = partial(one_thread(spoxlite.Model({"x": x}, {"y": feature(x)})).run, None)
            np.testing.assert_allclose(served({"x": data})[0], feature(data), 1e-9, 1e-12)
            ratios[name] = ratio_of_times(partial(served, {"x": data}), partial(feature, data))
        return with_summary(ratios)

    return lambda: Afterwards(measure, kept=None)
