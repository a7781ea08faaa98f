"""The tables and the chart that sum up a run of the benchmarks."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean

import anybf16
import matplotlib.pyplot as plt


@dataclass
class Row:
    group: str
    work: str
    rival: str
    ours: float
    theirs: float
    unit: str

    @staticmethod
    def parse(line: str) -> "Row":
        _, group, work, rival, ours, theirs, unit = line.split("\t")
        return Row(group, work, rival, float(ours), float(theirs), unit)

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours


# For each group: what it compares, and its target. That is for its lowest ratio, or if it is in
# BY_MEAN, for the geometric mean.
GROUPS: dict[str, tuple[str, float | None]] = {
    "decoding": ("Decoding, against the best of ONNX Runtime, OpenVINO and PyTorch", 3),
    "llama.cpp": ("Decoding, against llama.cpp's BF16", 1.2),
    "first token": ("The command's first token, against a second and the checkpoint's size", 1),
    "ik BF16": ("Decoding in bf16, against ik_llama.cpp's BF16", 1.2),
    "ik Q8_0": ("Decoding in INT8, against its Q8_0", 1.1),
    "ik Q4_0": ("Decoding in INT4, against its Q4_0", 1.25),
    "int4": ("Decoding in INT4, against our bf16", 1.65),
    "quantised prompts": ("Prompts in INT4 and INT8, against our bf16", 0.95),
    "memory limit": ("Decoding a hybrid model and experts, against reading the weights", 0.85),
    "rows": ("Steps of 8 and 16 rows, against 1.35 and 1.9 times one row", 1),
    "long text": ("A token after 8,000, against 1.8 times one at the start", 1),
    "speculation": ("Decoding with speculation, against without", 1.7),
    "ik speculation": ("Decoding with speculation, against ik_llama.cpp's BF16", 2),
    "ik batch": ("16 texts at once, against ik_llama.cpp's batch", 3),
    "HTTP": ("16 texts through HTTP, against the library", 0.9),
    "draft memory": ("Peak memory with the draft, against 1.2 times the checkpoint plus 100 MB", 1),
    "models": ("Prompts, BERT-base and ResNet-18, against the best of those three", 1.1),
    "model limit": ("The same, against the f32 FMA limit", 0.9),
    "trained": ("Trained models, against OpenVINO", 1.15),
    "other trained": ("Three more that nothing was tuned to, against OpenVINO", 1.15),
    "trained limit": ("All of those with AVX2, against the f32 FMA limit", 0.9),
    "published": ("Files in f32 and in 8 bits, against ONNX Runtime", 0.8),
    "converted": ("MiniLM converted to bf16, against ONNX Runtime on the original", 2),
    "load": ("Load to first result, against the better of ONNX Runtime and OpenVINO", 2),
    "memory": ("Peak memory, against the same", 2),
    "small nodes": ("A model of small nodes, against ONNX Runtime", 2),
    "FMA limit": ("Large products, against the f32 FMA limit", 0.9),
    "NumKong": ("Large products, against NumKong", 1.4),
    "any product": ("Products of any shape, against PyTorch's f32", 0.7),
    "transcendental": ("Transcendental functions, against PyTorch", 4),
    "Eigen": ("Transcendental functions, against Eigen", 2),
    "arithmetic": ("Arithmetic in cache, against PyTorch", 2),
    "arithmetic in memory": ("Arithmetic beyond the cache, against a copy", 0.85),
    "softmax and norms": ("Softmax and norms, against PyTorch", 1.5),
    "casts and reductions": ("Casts and reductions, against PyTorch", 1),
    "small calls": ("Calls on 16 elements, against PyTorch", 1),
    "bert_base in PyTorch": ("BERT-base in PyTorch with no bf16, by `enable()`", 4),
    "resnet18 in PyTorch": ("ResNet-18 in PyTorch with no bf16, by `enable()`", 20),
    "scaling": ("Ten times the work, against linear growth", 1),
    "operators": ("Every operator on random shapes, against ONNX Runtime's f32", 0.333),
    "PyTorch with bf16": ("Both in PyTorch with a bf16 dot product, by `enable()`", None),
    "converted, no dot": (
        "MiniLM converted to bf16, with no bf16 dot product",
        None,
    ),
    "dot limit": ("Large products, against the limit of the bf16 dot product", None),
    "ik prompts": ("Prompts in each format, against ik_llama.cpp", None),
    "other prompts": ("Prompts, against llama.cpp", None),
    "other functions": ("Other functions and layouts, against PyTorch", None),
    "ml_dtypes": ("Functions, against ml_dtypes", None),
    "Eigen's others": ("Arithmetic and `max` from C++, against Eigen", None),
    "primitives": ("Other primitives, against PyTorch or ONNX Runtime", None),
    "tool": ("Primitives in the tool, against Python", None),
    "device": ("Primitives on a device, against our CPU kernels", None),
    "device copy": ("Elementwise work on a device, against its copy", None),
    "CLBlast": ("Products on a device, against CLBlast's f32", None),
}
BY_MEAN = {"transcendental", "Eigen", "trained", "other trained", "speculation", "ik speculation"}
MODELS = ("SmolLM2", "Llama", "Qwen", "bert_base", "resnet18", "small_qwen35")


def digits(value: float) -> str:
    return f"{float(f'{value:.3g}'):g}"


def table(heading: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [columns, ["---"] * len(columns), *rows]
    return f"## {heading}\n\n" + "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def machine(one: dict[str, float], two: dict[str, float]) -> str:
    cpu = anybf16.devices()[0]
    packages = ["torch", "onnxruntime", "openvino", "llama-cpp-python", "numkong", "ml_dtypes"]
    names = {
        "fma": "f32 FMA, GFLOP/s",
        "dot": "bf16 dot product, GFLOP/s",
        "read": "Reading memory, GB/s",
    }
    rows = [(names[key], round(one[key] / 1e9), round(two[key] / 1e9)) for key in one]
    return (
        table("The machine", ["Limit", "1 thread", "2 threads"], rows)
        + f"\n{cpu.hardware}, {cpu.instruction_set}. The rivals are "
        + ", ".join(f"{package} {version(package)}" for package in packages)
        + ".\n\n"
    )


def by_group(rows: list[Row]) -> dict[str, list[Row]]:
    groups = {name: [row for row in rows if row.group == name] for name in GROUPS}
    return {
        name: sorted(group, key=lambda row: row.ratio) for name, group in groups.items() if group
    }


def tables(rows: list[Row]) -> str:
    ratios, losses = [], []
    for name, group in by_group(rows).items():
        title, target = GROUPS[name]
        mean = geometric_mean(row.ratio for row in group)
        short = [row for row in group if row.ratio < (1 if name in BY_MEAN else target or 1)]
        met = mean >= (target or 0) if name in BY_MEAN else not short
        missed = "**missed**" if name in BY_MEAN else f"**{len(short)} of {len(group)} miss**"
        verdict = "" if target is None else "met" if met else missed
        goal = f"{target}, mean" if name in BY_MEAN else target or ""
        ratios.append([title, len(group), digits(mean), digits(group[0].ratio), goal, verdict])
        if short:
            shown = "; ".join(f"{row.work}: {digits(row.ratio)}" for row in short[:4])
            losses.append([title, len(short), shown])

    models = defaultdict(list)
    for row in rows:
        if row.work.startswith(MODELS) or row.group.endswith(("trained", "published")):
            scale = 1e3 if row.unit == "s" else 1
            key = f"{row.work}, {'ms' if row.unit == 's' else row.unit}", digits(row.ours * scale)
            models[key].append(f"{row.rival} {digits(row.theirs * scale)}")
    return "\n".join(
        [
            table("Ratios", ["Work", "Cases", "Geometric mean", "Lowest", "Target", ""], ratios),
            table(
                "Models",
                ["Work", "anybf16", "Rivals"],
                ([*k, "; ".join(v)] for k, v in models.items()),
            ),
            table("Losses", ["Work", "Cases under the target, or under 1", "The worst"], losses),
        ]
    )


def draw_chart(rows: list[Row], path: Path) -> None:
    groups = {name: group for name, group in by_group(rows).items() if GROUPS[name][1] is not None}
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "anybf16", "font.size": 9})
    figure, axes = plt.subplots(figsize=(9.5, 0.27 * len(groups) + 1), layout="constrained")
    for y, (name, group) in enumerate(groups.items()):
        mean = geometric_mean(row.ratio for row in group)
        axes.plot(
            [group[0].ratio, group[-1].ratio], [y, y], color="#9ecae1", linewidth=5, label="range"
        )
        axes.plot(mean, y, "o", color="#08519c", label="geometric mean")
        axes.plot(GROUPS[name][1], y, "|", color="#d94801", markersize=11, mew=2, label="target")
    axes.legend(handles=axes.lines[:3], loc="upper right", frameon=False)
    axes.axvline(1, color="grey", linewidth=0.8, zorder=0)
    axes.set_xscale("log")
    ticks = [0.1, 0.5, 1, 2, 5, 10, 50]
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.set_yticks(range(len(groups)), [GROUPS[name][0].replace("`", "") for name in groups])
    axes.invert_yaxis()
    axes.set_xlabel("The rival's cost over anybf16's. More is better.")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})
