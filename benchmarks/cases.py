"""What is compared with what, and the target for each ratio."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from benchmarks.columns import FUNCTIONS
from benchmarks.features import FEATURES


class Ratio(NamedTuple):
    """`top` over `bottom`. Each is a job and, after a colon, a figure other than its time."""

    title: str
    top: str
    bottom: str
    at_least: float | None = None
    at_most: float | None = None


EXPORT, BUILD, SPOX = (f"tables.encoder {name}" for name in ("export", "build", "spox"))
HELPER, IR, FLOOR = "tables.onnx_helper", "tables.onnx_ir", "tables.floor"
SMALL, LARGE = "scale.table 15000000", "scale.table 150000000"


def _column(kind: str, limit: float) -> list[Ratio]:
    job = f"{EXPORT} {kind}"
    return [
        Ratio(f"{kind} / lists", job, EXPORT, at_most=limit),
        Ratio(f"{kind}, memory / file", f"{job}:memory", f"{job}:size", at_most=1.5),
    ]


def _growth(title: str, job: str, count: int) -> list[Ratio]:
    more, fewer = (f"growth.warmed {job} {size}" for size in (10 * count, count))
    return [
        Ratio(f"{10 * count:,} / {count:,} {title}{label}", more + unit, fewer + unit, at_most=12)
        for label, unit in ((", CPU time", ":cpu"), (", memory", ":memory"))
    ]


def _chains(first: str, target: float) -> list[Ratio]:
    spox, build, export = (f"graphs.chain {n} {first} 15000" for n in ("spox", "build", "export"))
    return [
        Ratio(f"{first} chain, Spox / build", spox, build, target),
        Ratio(f"{first} chain, Spox / export", spox, export),
    ]


def _programs(job: str, count: int, target: float) -> list[Ratio]:
    spox, build, export = (f"graphs.{job} {name} {count}" for name in ("spox", "build", "export"))
    return [
        Ratio(f"{job}, Spox / build and save", spox, build, target),
        Ratio(f"{job}, Spox / export", spox, export),
    ]


def _layouts(
    columns: str,
    batch: float | None,
    making: float | None = None,
    *,
    single: float | None = None,
    exact: bool = False,
) -> list[Ratio]:
    """`columns` is the kind of the keys, and then that of the values unless they are floats."""
    layouts = ("encoder", "exact" if exact else "hashed")
    encoder, hashed = (f"serving.table {layout} {columns}" for layout in layouts)
    kind = "exact " * exact + columns.replace(" ", " to ")
    return [
        Ratio(f"{kind}: load, encoder / hashed", f"{encoder}:load", f"{hashed}:load", 100),
        Ratio(
            f"{kind}: memory when served, encoder / hashed",
            f"{encoder}:served_memory",
            f"{hashed}:served_memory",
            50,
        ),
        Ratio(
            f"{kind}: batch, hashed / encoder", f"{hashed}:batch", f"{encoder}:batch", None, batch
        ),
        Ratio(
            f"{kind}: one key, hashed / encoder",
            f"{hashed}:single",
            f"{encoder}:single",
            None,
            single,
        ),
        Ratio(f"{kind}: making, hashed / encoder", hashed, encoder, None, making),
    ]


def _beside_peer(job: str, names: Iterable[str], median: float | None) -> list[Ratio]:
    """For a job whose figures are ratios already."""
    peer, rows = job.partition(".")[2].split()
    targets = dict.fromkeys(names) | {"median": median}
    return [
        Ratio(f"{name}, {rows} rows / {peer}", f"{job}:{name}", f"{job}:peer", at_most=target)
        for name, target in targets.items()
    ]


def _simplifiers(network: str, faster_than_onnxslim: float | None) -> list[Ratio]:
    ours, ratios = f"simplifying.network spoxlite {network}", []
    for peer in ("onnxslim", "onnxsim", "onnxscript"):
        theirs = f"simplifying.network {peer} {network}"
        target = faster_than_onnxslim if peer == "onnxslim" else None
        ratios += [
            Ratio(f"{network}, {peer} / simplify", theirs, ours, target),
            Ratio(f"{network}, nodes, {peer} / simplify", f"{theirs}:nodes", f"{ours}:nodes", 1),
        ]
    return ratios


CASES: dict[str, list[Ratio]] = {
    "tables": [
        Ratio("Spox / export", SPOX, EXPORT, 18),
        Ratio("onnx.helper / export", HELPER, EXPORT),
        Ratio("onnx-ir / export", IR, EXPORT, 3),
        Ratio("export / floor", EXPORT, FLOOR, at_most=1.8),
        Ratio("export, memory / file", f"{EXPORT}:memory", f"{EXPORT}:size", at_most=1.5),
        Ratio("Spox / build and save", SPOX, BUILD, 6),
        Ratio("build and save / Spox, memory", f"{BUILD}:memory", f"{SPOX}:memory", at_most=0.6),
        Ratio("Spox on lists / export from Arrow", SPOX, f"{EXPORT} arrow", 25),
        Ratio("second build / first build and save", "tables.second_build", BUILD),
        Ratio(
            "shared chain / one, memory",
            "tables.shared_chain:memory",
            f"{EXPORT}:memory",
            None,
            1.5,
        ),
        Ratio("lookup / label_encoder", "tables.lookup", EXPORT, at_most=4),
    ],
    "serving": [
        *_layouts("strings", batch=1.25, making=3, single=3),
        *_layouts("int64", batch=2.5, making=3, single=3),
        *_layouts("36-characters", batch=None, making=3, single=3),
    ],
    "numpy": [
        *_beside_peer("features.numpy 1", FEATURES, None),
        *_beside_peer("features.numpy 10000", FEATURES, 2),
    ],
    "pandas": [
        *_beside_peer("columns.pandas 1", FUNCTIONS, 0.2),
        *_beside_peer("columns.pandas 10000", FUNCTIONS, 2),
    ],
    "scale": [
        Ratio("150 / 15 million keys", LARGE, SMALL, at_most=12),
        Ratio("15 million keys, memory / files", f"{SMALL}:memory", f"{SMALL}:size", at_most=1.5),
        Ratio("150 million keys, memory / files", f"{LARGE}:memory", f"{LARGE}:size", at_most=1.5),
        Ratio("150 million keys, load / 1 s", f"{LARGE}:start", f"{LARGE}:second", at_most=0.1),
    ],
    "pieces": [
        ratio
        for kind in ("strings", "36-characters", "32-hex")
        for ratio in (*_layouts(f"int64 {kind}", 2.5), *_layouts(kind, 2.5, exact=True))
    ],
    "columns": [
        *(ratio for kind in ("arrow", "pandas", "polars") for ratio in _column(kind, 1)),
        *(
            r
            for kind in ("pandas-object", "numpy-U", "numpy-S", "numpy-T")
            for r in _column(kind, 2)
        ),
    ],
    "kinds": [
        Ratio(f"{kind} / its floor", f"{EXPORT} {kind}", f"{FLOOR} {kind}", at_most=3)
        for kind in ("int64", "non-ascii", "long", "tensor")
    ],
    "nodes": [*_chains("Add", 40), *_chains("Concat", 12)],
    "programs": [
        *_programs("rules", 2000, 25),
        *_programs("attention", 200, 20),
    ],
    "rewriting": [
        Ratio(
            f"{job}, onnx-ir / load and export",
            f"rewriting.copy onnx-ir {job}",
            f"rewriting.copy load {job}",
            target,
        )
        for job, target in (("rules", 2), ("encoder", 5))
    ],
    "simplify": [*_simplifiers("minilm", None), *_simplifiers("piper", 3)],
    "growth": [
        *_growth("nodes", "graphs.chain build Add", 60_000),
        *_growth("entries", EXPORT, 1_500_000),
        *_growth("Ifs", "graphs.branches build", 3_000),
    ],
    "corners": [
        *_growth("literals in one call", "corners.literals", 10_000),
        *_growth("functions that close over a chain", "corners.closures", 1_000),
        *_growth("lookups as outputs", "corners.lookups", 1_500),
        *_growth("values that a Loop carries", "corners.carried", 1_000),
        *_growth("steps to a value", "corners.value_of_chain", 300),
        *_growth("custom operators", "corners.custom_names", 1_000),
        Ratio("30 / 15 nested Loops", "corners.nested_loops 30", "corners.nested_loops 15"),
        Ratio("30 / 15 nested functions", "corners.nested_value 30", "corners.nested_value 15"),
    ],
    "trees": [
        Ratio("TreeEnsemble, Spox / export", "tables.trees spox", "tables.trees export", 5),
        Ratio("TreeEnsemble, Spox / build and save", "tables.trees spox", "tables.trees build", 5),
    ],
    "weights": [
        Ratio("export / plain write", "weights.large export", "weights.large plain", at_most=1.25),
        Ratio("onnx-ir / export", "weights.large onnx-ir", "weights.large export"),
    ],
    "inline": [
        Ratio(
            f"MiniLM, Spox / spoxlite{label}",
            f"weights.minilm spox{unit}",
            f"weights.minilm build{unit}",
            1,
        )
        for label, unit in ((", CPU time", ":cpu"), (", memory", ":memory"))
    ],
    "llama": [
        Ratio("decoding, standard / fused", "llama.generate standard", "llama.generate fused")
    ],
    "import": [
        Ratio(
            "spoxlite and v21 / onnx",
            "imports.module spoxlite.opset.ai.onnx.v21",
            "imports.module onnx",
            at_most=1.3,
        )
    ],
    "lines": [],
}

CHARTED = {
    "Spox": SPOX,
    "onnx.helper": HELPER,
    "onnx-ir": IR,
    "spoxlite: build, onnx.save": BUILD,
    "spoxlite: export": EXPORT,
    "spoxlite: export from Arrow": f"{EXPORT} arrow",
}
