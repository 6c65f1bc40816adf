"""Jobs that generate tokens with examples/llama.py, and with the same in standard operators."""

from __future__ import annotations

from itertools import islice

import numpy as np
import onnxruntime

import spoxlite.opset.ai.onnx.v21 as op
from benchmarks.job import OUTPUT, Work
from examples.llama import Llama, download, greedy
from spoxlite import Var

PROMPT, STEPS = 512, 64


class StandardLlama(Llama):
    def normalized(self, update: Var, residual: Var, name: str) -> tuple[Var, Var]:
        total = update + residual
        root = op.sqrt(op.reduce_mean(total * total, [-1]) + self.epsilon)
        return total / root * self.weight(name), total

    def attention(self, q: Var, k: Var, v: Var, cache: list[Var], total: Var) -> list[Var]:
        positions = op.range(total - op.shape(q)[1], total, 1)
        keys = op.concat([cache[0], self._rotated(self._heads(k), positions)], axis=2)
        values = op.concat([cache[1], self._heads(v)], axis=2)
        queries = self._rotated(self._heads(q), positions)
        # The heads that share keys get an axis of their own, over which those broadcast.
        shape = [op.shape(q)[0], self.kv_heads, self.heads // self.kv_heads, -1, self.width]
        scores = op.reshape(queries, shape) @ op.transpose(keys, perm=[0, 1, 3, 2])[:, :, None]
        is_visible = positions[:, None] >= op.range(0, total, 1)
        weights = op.softmax(op.where(is_visible, scores / self.width**0.5, -np.inf))
        mixed = op.transpose(weights @ values[:, :, None], perm=[0, 3, 1, 2, 4])
        return [op.reshape(mixed, [0, 0, self.heads * self.width]), keys, values]

    def silu(self, x: Var) -> Var:
        return x * op.sigmoid(x)

    def _heads(self, x: Var) -> Var:
        return op.transpose(op.reshape(x, [0, 0, -1, self.width]), perm=[0, 2, 1, 3])

    def _rotated(self, x: Var, positions: Var) -> Var:
        cos, sin = self.cos[positions], self.sin[positions]
        low, high = op.split(x, num_outputs=2, axis=-1)
        return op.concat([low * cos - high * sin, high * cos + low * sin], axis=-1)


def generate(kind: str) -> Work:
    """The steps after the prompt's."""
    (Llama if kind == "fused" else StandardLlama)(*download()).model().export(OUTPUT)
    steps = greedy(onnxruntime.InferenceSession(OUTPUT), list(range(1000, 1000 + PROMPT)))
    next(steps)
    return lambda: [token for token, _ in islice(steps, STEPS)]
