"""Each primitive as a model of one node: through Python, the tool and OpenCL."""

import argparse
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import anybf16
import onnx
import onnx.parser
import runtimes
import torch
from timing import best_times, draw, report, report_against_best, to_numpy, use_threads
from torch.nn import functional


@dataclass
class Case:
    """`nodes` make y from the inputs a, b, c, ... and the named constants."""

    name: str
    nodes: str
    inputs: list[torch.Tensor]
    in_torch: Callable[..., Any] | None
    constants: dict[str, Any] = field(default_factory=dict)
    target: str = "primitives"


def normal(*shape: int) -> torch.Tensor:
    return torch.randn(shape).bfloat16()


def cases(rows: int, columns: int) -> Iterator[Case]:
    x, gain, ids = normal(rows, columns), normal(columns), torch.randperm(rows)
    norms = "softmax and norms"
    yield Case("Softmax", "y = Softmax(a)", [x], lambda a: a.softmax(-1), target=norms)
    yield Case(
        "LayerNormalization",
        "y = LayerNormalization(a, g, g)",
        [x],
        lambda a: functional.layer_norm(a, [columns], gain, gain),
        {"g": gain},
        norms,
    )
    yield Case(
        "RMSNormalization",
        "y = RMSNormalization(a, g)",
        [x],
        lambda a: functional.rms_norm(a, [columns], gain),
        {"g": gain},
        norms,
    )
    yield Case(
        "Add and Relu", "t = Add(a, g) y = Relu(t)", [x], lambda a: (a + gain).relu(), {"g": gain}
    )
    yield Case("Where", "y = Where(a, b, c)", [x > 0, x, -x], torch.where)
    yield Case("Transpose", "y = Transpose(a)", [x], lambda a: a.T.contiguous())
    yield Case("Concat", "y = Concat <axis = 1> (a, a)", [x], lambda a: torch.cat([a, a], 1))
    yield Case("Gather", "y = Gather(a, b)", [x, ids], lambda a, b: a.index_select(0, b))
    places = torch.rand(rows, columns).argsort()
    yield Case(
        "GatherElements",
        "y = GatherElements <axis = 1> (a, b)",
        [x, places],
        lambda a, b: a.gather(1, b),
    )
    yield Case(
        "ScatterElements",
        "y = ScatterElements <axis = 1> (a, b, a)",
        [x, places],
        lambda a, b: a.scatter(1, b, a),
    )
    yield Case(
        "ReduceMean", "y = ReduceMean(a, i)", [x], lambda a: a.mean(1), {"i": torch.tensor([1])}
    )
    yield Case("CumSum", "y = CumSum(a, i)", [x], lambda a: a.cumsum(1), {"i": torch.tensor(1)})
    yield Case("TopK", "y, i = TopK(a, k)", [x], lambda a: a.topk(4), {"k": torch.tensor([4])})
    weights = normal(columns, 256)
    yield Case("MatMul", "y = MatMul(a, w)", [x], lambda a: a @ weights, {"w": weights})

    side = max(round((rows * columns / 64) ** 0.5), 3)
    image, kernel = normal(1, 64, side, side), normal(64, 64, 3, 3)
    yield Case(
        "Conv", "y = Conv(a, w)", [image], lambda a: functional.conv2d(a, kernel), {"w": kernel}
    )
    yield Case(
        "MaxPool",
        "y = MaxPool <kernel_shape = [3, 3], strides = [2, 2]> (a)",
        [image],
        lambda a: functional.max_pool2d(a, 3, 2),
    )
    yield Case(
        "Resize",
        'y = Resize <mode = "linear"> (a, "", s)',
        [image],
        lambda a: functional.interpolate(a, scale_factor=2, mode="bilinear"),
        {"s": torch.tensor([1.0, 1, 2, 2])},
    )
    heads = normal(1, 8, rows, 64)
    yield Case(
        "Attention",
        "y = Attention <is_causal = 1> (a, a, a)",
        [heads],
        lambda a: functional.scaled_dot_product_attention(a, a, a, is_causal=True),
    )
    steps = normal(1, rows, 256) / 16
    yield Case(
        "LinearAttention",
        "y, s = com.microsoft.LinearAttention <q_num_heads = 4, kv_num_heads = 4, "
        'update_rule = "linear"> (a, a, a)',
        [steps],
        None,
    )
    packed = {"w": torch.randint(256, (1024, 32, 16), dtype=torch.uint8), "s": normal(1024, 32)}
    yield Case(
        "MatMulNBits",
        "y = com.microsoft.MatMulNBits <K = 1024, N = 1024, block_size = 32> (a, w, s)",
        [normal(rows, 1024)],
        None,
        packed,
    )


def save(case: Case, feeds: runtimes.Feeds, folder: Path) -> None:
    header = '<ir_version: 10, opset_import: ["" : 23, "com.microsoft" : 1]>'
    model = onnx.parser.parse_model(f"{header} g () => (bfloat16[] y) {{ {case.nodes} }}")
    for i, (name, x) in enumerate(feeds.items()):
        tensor = onnx.numpy_helper.from_array(x, name)
        model.graph.input.append(
            onnx.helper.make_tensor_value_info(name, tensor.data_type, x.shape)
        )
        onnx.save_tensor(tensor, folder / f"input_{i}.pb")
    for name, x in case.constants.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(to_numpy(x), name))
    onnx.save(model, folder / "model.onnx")
    anybf16.convert(folder / "model.onnx", folder / "f32.onnx", "f32")


def seconds_in_the_tool(folder: Path, threads: int) -> float:
    command = [Path(sys.base_prefix, "bin/anybf16"), "run", folder / "model.onnx", "--profile"]
    text = subprocess.check_output(
        [*command, "--inputs", folder, "--threads", str(threads)], text=True
    )
    return float(re.findall(r"further runs: ([\d.]+) ms", text)[0]) / 1e3


def compare(case: Case, threads: int, elsewhere: bool, folder: Path) -> None:
    feeds = dict(zip("abc", map(to_numpy, case.inputs), strict=False))
    save(case, feeds, folder)
    works = {"anybf16": partial(runtimes.anybf16_run(folder / "model.onnx", threads), feeds)}
    if case.in_torch is not None:
        works["PyTorch"] = partial(case.in_torch, *case.inputs)
    else:
        run = runtimes.onnxruntime_run(folder / "f32.onnx", threads)
        works["ONNX Runtime f32"] = partial(run, runtimes.widened(feeds))
    shape = "x".join(map(str, case.inputs[0].shape))
    work = f"{case.name}, {shape}" + f", {threads} threads" * (threads > 1)
    times = best_times(works, pause=0.01 if case.in_torch else 0.1)
    report_against_best(case.target, work, times)
    if not elsewhere:
        return
    report(
        "tool",
        f"{work}, in the tool",
        "anybf16 in Python",
        seconds_in_the_tool(folder, threads),
        times["anybf16"],
    )
    for device in (d.name for d in anybf16.devices()[1:]):
        session = anybf16.InferenceSession(folder / "model.onnx", device)
        there = {name: anybf16.to_device(x, device) for name, x in feeds.items()}
        run_there = partial(session.run, None, there, keep_on_device=True)
        run_there()  # This compiles the kernels.
        report(
            "device",
            f"{work}, on {device}",
            "anybf16 on the CPU",
            best_times({"": run_there})[""],
            times["anybf16"],
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", help="names of operators")
    parser.add_argument("--python-only", action="store_true")
    arguments = parser.parse_args()
    for rows, columns, threads in [
        (128, 768, 1),
        (draw(30, 500), draw(100, 2000), 1),
        (1024, 2048, 2),
    ]:
        use_threads(threads)
        for case in cases(rows, columns):
            if arguments.only is None or case.name in arguments.only:
                with tempfile.TemporaryDirectory() as folder:
                    compare(case, threads, threads == 2 and not arguments.python_only, Path(folder))


if __name__ == "__main__":
    main()
