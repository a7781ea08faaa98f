"""Runs every benchmark in turn, and writes the tables and the chart of docs/performance.md.

Each benchmark prints one line for each comparison. All of those go to build/benchmarks.tsv.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import anybf16
import summary
from timing import PROGRAMS, ROOT, limits

RESULTS = ROOT / "build" / "benchmarks.tsv"
# Keeps anybf16, PyTorch and OpenVINO to a CPU with no bf16. ONNX Runtime has no such setting.
AVX2 = {
    "ANYBF16_CPU_TARGET": "avx2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


def script(name: str, *arguments: str) -> list[str | Path]:
    return [sys.executable, Path(__file__).with_name(name), *arguments]


def run_all() -> str:
    runs = [
        (script(f"{name}.py"), {})
        for name in (
            "decoding",
            "checkpoints",
            "serving",
            "models",
            "trained",
            "published",
            "products",
        )
    ]
    runs += [
        (script(f"{name}.py"), {}) for name in ("arrays", "primitives", "operators", "scaling")
    ]
    runs += [(script("models.py", "--in-pytorch"), {}), ([PROGRAMS / "benchmark_calls"], {})]
    cpu, *others = anybf16.devices()
    runs += [([PROGRAMS / "benchmark_device", device.name], {}) for device in others]
    if cpu.instruction_set == "avx512":
        runs += [(script("products.py"), AVX2), (script("models.py", "--in-pytorch"), AVX2)]
        runs += [(script("trained.py"), AVX2), (script("serving.py"), AVX2)]

    lines = []
    for command, settings in runs:
        print("Running", *command, *settings, flush=True)
        for line in subprocess.check_output(
            command, env=os.environ | settings, text=True
        ).splitlines():
            cells = line.split("\t")
            cells[2] += ", AVX2" if settings else ""
            lines.append("\t".join(cells))
    return "\n".join(lines) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--again", action="store_true", help="only rewrite from the last results")
    if not parser.parse_args().again:
        RESULTS.write_text(run_all())
    rows = [summary.Row.parse(line) for line in RESULTS.read_text().splitlines()]
    tables = summary.machine(limits(1), limits(2)) + summary.tables(rows)
    print(tables)

    page = ROOT / "docs" / "performance.md"
    start, end = "<!-- make bench writes from here -->", "<!-- to here -->"
    before, _, rest = page.read_text().partition(start)
    page.write_text(f"{before}{start}\n\n{tables}\n{end}{rest.partition(end)[2]}")
    summary.draw_chart(rows, page.with_suffix(".svg"))


if __name__ == "__main__":
    main()
