"""Run each job in fresh processes, and print medians and ratios as Markdown."""

from __future__ import annotations

import argparse
import compileall
import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from benchmarks.cases import CASES, CHARTED, Ratio
from benchmarks.chart import draw_chart

ROOT = Path(__file__).parents[1]
Figures = dict[str, dict[str, float]]


def in_fresh_process(module: str, *arguments: str) -> str:
    # The system's temporary folder may be in memory, which would flatter writes.
    (ROOT / "build").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=ROOT / "build") as folder:
        command = [sys.executable, "-m", f"benchmarks.{module}", *arguments]
        environment = os.environ | {"PYTHONPATH": str(ROOT)}
        return subprocess.check_output(command, cwd=folder, env=environment, text=True)


def measure(jobs: list[str], repeats: int) -> Figures:
    """The jobs take turns, so that a slow spell of the machine falls on all of them."""
    runs: dict[str, list[dict[str, float]]] = {job: [] for job in jobs}
    for turn in range(3 * repeats):
        for job, found in runs.items():
            # Short jobs are the noisiest, and cheap to repeat.
            if turn % 3 == 0 or (found[0]["time"] < 1 and job.startswith(("graphs", "rewriting"))):
                print(f"round {turn // 3 + 1} of {repeats}: {job}", file=sys.stderr)
                found.append(json.loads(in_fresh_process("job", *job.split()).splitlines()[-1]))
    return {
        job: {key: statistics.median(run[key] for run in found) for key in found[0]}
        for job, found in runs.items()
    }


def ratio_row(ratio: Ratio, figures: Figures) -> str:
    parts = (side.partition(":") for side in (ratio.top, ratio.bottom))
    top, bottom = (figures[job][key or "time"] for job, _, key in parts)
    if ratio.top.endswith("memory"):
        # Less than this is lost in what the allocator already holds.
        top, bottom = max(top, 2**20), max(bottom, 2**20)
    found, target, holds = top / bottom, "", True
    if ratio.at_least is not None:
        target, holds = f"at least {ratio.at_least}", found >= ratio.at_least
    if ratio.at_most is not None:
        target, holds = f"at most {ratio.at_most}", found <= ratio.at_most
    return f"| {ratio.title} | {found:.2f} | {target}{'' if holds else ': **missed**'} |"


def print_serving(figures: Figures) -> None:
    if figures:
        print("\n| served | load, s | anonymous MiB | batch, µs | one key, µs |")
        print("| --- | ---: | ---: | ---: | ---: |")
    for job, found in figures.items():
        memory = found["served_memory"] / 2**20
        batch, single = found["batch"] * 1e6, found["single"] * 1e6
        print(f"| {job} | {found['load']:.3f} | {memory:,.0f} | {batch:,.0f} | {single:.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)}; by default all")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - CASES.keys():
        parser.error(f"no such case: {', '.join(unknown)}")
    # The peers were compiled when they were installed.
    compileall.compile_dir(ROOT / "src", quiet=1)
    cases = arguments.cases or list(CASES)
    ratios = [ratio for case in cases for ratio in CASES[case]]
    jobs = dict.fromkeys(side.partition(":")[0] for r in ratios for side in (r.top, r.bottom))
    figures = measure(list(jobs), arguments.repeats)

    packages = ", ".join(
        f"{p} {version(p)}" for p in ("onnx", "numpy", "protobuf", "spox", "onnx-ir")
    )
    print(f"{os.cpu_count()} cores, Python {platform.python_version()}, {packages}\n")
    print("| job | seconds | peak extra MiB | file MiB |\n| --- | ---: | ---: | ---: |")
    for job, found in figures.items():
        memory, size = (found[key] / 2**20 for key in ("memory", "size"))
        print(f"| {job} | {found['time']:.3f} | {memory:,.0f} | {size:,.0f} |")
    print_serving({job: found for job, found in figures.items() if "load" in found})
    print("\n| ratio | measured | target |\n| --- | ---: | --- |")
    for ratio in ratios:
        print(ratio_row(ratio, figures))
    if "lines" in cases:
        print("\n" + in_fresh_process("lines"))
    if "tables" in cases:
        draw_chart({name: figures[job] for name, job in CHARTED.items()}, ROOT / "docs/speed.svg")


if __name__ == "__main__":
    main()
