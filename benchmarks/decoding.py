"""Greedy decoding of a real model, beside ONNX Runtime, OpenVINO and PyTorch; and its memory."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import anybf16
import numpy as np
import onnxruntime
import torch
from anybf16.generate import export, files, text
from models import ROOT, retyped_to_f32
from timing import print_heading, print_row, use_threads

import onnx

# Importing OpenVINO's converter would send usage statistics, and its runtime does not need it.
sys.modules["openvino.tools.ovc"] = None
import openvino  # noqa: E402

PROMPT, STEPS, ROUNDS = 128, 64, 5

# Feeds a prompt, and yields each next token.
type Loop = Callable[[list[int]], Iterator[int]]


def with_anybf16(path: Path) -> Loop:
    session = anybf16.InferenceSession(path)

    def loop(tokens: list[int]) -> Iterator[int]:
        decoder = anybf16.Decoder(session)
        while True:
            tokens = [int(anybf16.argmax(decoder.feed(tokens)))]
            yield tokens[0]

    return loop


def with_explicit_caches(model: onnx.ModelProto, run: Callable[[dict[str, Any]], Any]) -> Loop:
    shapes = {
        value.name: [dim.dim_value for dim in value.type.tensor_type.shape.dim]
        for value in model.graph.input
        if value.name.startswith("past")
    }

    def loop(tokens: list[int]) -> Iterator[int]:
        caches, past = [np.zeros(shape, np.float32) for shape in shapes.values()], 0
        while True:
            feeds = dict(zip(shapes, caches, strict=True))
            feeds["input_ids"] = np.array([tokens])
            feeds["position_ids"] = np.arange(past, past + len(tokens))[None]
            feeds["num_logits_to_keep"] = np.array(1)
            logits, *caches = run(feeds)
            past += len(tokens)
            tokens = [int(logits[0, -1].argmax())]
            yield tokens[0]

    return loop


def with_onnxruntime(model: onnx.ModelProto, threads: int) -> Loop:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return with_explicit_caches(model, lambda feeds: session.run(None, feeds))


def with_openvino(model: onnx.ModelProto, threads: int) -> Loop:
    """It narrows f32 weights to bf16 by itself, on a CPU that has bf16 instructions."""
    core = openvino.Core()
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        onnx.save(model, file.name)
        compiled = core.compile_model(file.name, "CPU", {"INFERENCE_NUM_THREADS": threads})
    print(f"OpenVINO computes in {compiled.get_property('INFERENCE_PRECISION_HINT')}")
    request = compiled.create_infer_request()
    return with_explicit_caches(model, lambda f: request.infer(f, share_inputs=True).to_tuple())


def with_pytorch(folder: Path) -> Loop:
    model = export.load_checkpoint(folder)

    @torch.inference_mode()
    def loop(tokens: list[int]) -> Iterator[int]:
        cache = None
        while True:
            result = model(torch.tensor([tokens]), past_key_values=cache, logits_to_keep=1)
            cache, tokens = result.past_key_values, [int(result.logits[0, -1].argmax())]
            yield tokens[0]

    return loop


def measure(loop: Loop, prompt: list[int]) -> tuple[float, float]:
    """The seconds of the prompt, and of the median step."""
    time.sleep(0.2)  # The last rival's threads stop spinning.
    times = [time.perf_counter()]
    for _ in zip(range(STEPS + 1), loop(prompt), strict=False):
        times.append(time.perf_counter())
    first, *steps = np.diff(times)
    return first, statistics.median(steps)


def peak_memory(arguments: list[str]) -> float:
    """Of the whole command, in MB. A child's own count would start from this process's size."""
    script = (
        "import anybf16.generate.__main__ as command; command.main();"
        "print(open('/proc/self/status').read())"
    )
    result = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=True
    )
    return int(result.stdout.rpartition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    threads = arguments.threads
    use_threads(threads)
    bf16, int4 = (files.prepare(arguments.model, int4=flag) for flag in (False, True))
    prose = " ".join((ROOT / "LICENSE").read_text().split())
    prompt = text.Text(bf16.folder).encode(prose)[:PROMPT]

    wide, wide_int4 = (retyped_to_f32(onnx.load(found.onnx)) for found in (bf16, int4))
    runtime = f"ONNX Runtime {onnxruntime.__version__}"
    loops = {
        "anybf16, bf16": with_anybf16(bf16.onnx),
        f"{runtime}, f32": with_onnxruntime(wide, threads),
        f"OpenVINO {openvino.__version__.partition('-')[0]}": with_openvino(wide, threads),
        "PyTorch, bf16": with_pytorch(bf16.folder),
        "anybf16, INT4": with_anybf16(int4.onnx),
        f"{runtime}, INT4 with f32 compute": with_onnxruntime(wide_int4, threads),
    }
    # They take turns, so that all meet the same noise.
    rounds = [[measure(loop, prompt) for loop in loops.values()] for _ in range(ROUNDS)]
    print_heading(f"Tokens per second, {threads} threads", ["Runtime", "Prompt", "Decoding"])
    for name, (first, step) in zip(loops, np.min(rounds, axis=0), strict=True):
        print_row([name, PROMPT / first, 1 / step])

    print_heading("Memory of the command, MB", ["Weights", "Files", "Peak resident"])
    for name, found, options in [("bf16", bf16, []), ("INT4", int4, ["--int4"])]:
        size = sum(file.stat().st_size for file in found.onnx.parent.glob(found.onnx.name + "*"))
        options += ["--raw", "--max-tokens", str(STEPS), "--threads", str(threads)]
        print_row([name, size / 1e6, peak_memory([arguments.model, prose[:600], *options])])


if __name__ == "__main__":
    main()
