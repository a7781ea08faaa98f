"""Greedy decoding of a real model, beside ONNX Runtime, OpenVINO and PyTorch; and its memory."""

import argparse
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Container, Iterator
from pathlib import Path
from typing import Any

import anybf16
import numpy as np
import onnxruntime
import torch
import transformers
from anybf16.generate import export, files, text
from models import ROOT, make_models, retyped_to_f32
from timing import print_heading, print_row, use_threads

import onnx

# Importing OpenVINO's converter would send usage statistics, and its runtime does not need it.
sys.modules["openvino.tools.ovc"] = None
import openvino  # noqa: E402
import openvino.passes  # noqa: E402

PROMPT, STEPS, ROUNDS = 128, 32, 3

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


def step_feeds(names: Container[str], tokens: list[int], past: int) -> dict[str, Any]:
    feeds = {
        "input_ids": np.array([tokens]),
        "attention_mask": np.ones((1, past + len(tokens)), np.int64),
        "position_ids": np.arange(past, past + len(tokens))[None],
        "num_logits_to_keep": np.array(1),
    }
    return {name: value for name, value in feeds.items() if name in names}


def with_onnxruntime(model: onnx.ModelProto, threads: int) -> Loop:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    inputs = {value.name: value.type.tensor_type.shape.dim for value in model.graph.input}
    shapes = {k: [dim.dim_value for dim in v] for k, v in inputs.items() if k.startswith("past")}

    def loop(tokens: list[int]) -> Iterator[int]:
        caches, past = [np.zeros(shape, np.float32) for shape in shapes.values()], 0
        while True:
            feeds = step_feeds(inputs, tokens, past) | dict(zip(shapes, caches, strict=True))
            logits, *caches = session.run(None, feeds)
            past += len(tokens)
            tokens = [int(logits[0, -1].argmax())]
            yield tokens[0]

    return loop


def with_openvino(path: Path, threads: int) -> Loop:
    """With its caches as state. It narrows f32 to bf16 by itself if the CPU has bf16."""
    core = openvino.Core()
    model = core.read_model(path)
    names = [value.any_name for value in model.inputs]
    caches = {n: n.replace("past_key_values", "present") for n in names if n.startswith("past")}
    passes = openvino.passes.Manager()
    passes.register_pass(openvino.passes.MakeStateful(caches))
    passes.run_passes(model)
    compiled = core.compile_model(model, "CPU", {"INFERENCE_NUM_THREADS": threads})
    print(f"OpenVINO computes in {compiled.get_property('INFERENCE_PRECISION_HINT')}")
    request = compiled.create_infer_request()

    def loop(tokens: list[int]) -> Iterator[int]:
        request.reset_state()
        past = 0
        while True:
            logits = request.infer(step_feeds(names, tokens, past), share_outputs=True)[0]
            past += len(tokens)
            tokens = [int(logits[0, -1].argmax())]
            yield tokens[0]

    return loop


def plain_export(folder: Path) -> Path:
    """In f32 and without Attention nodes, since OpenVINO refuses those that share key heads."""
    path = ROOT / "build" / "benchmark-models" / f"{folder.name}.f32.onnx"
    if not path.exists():
        checkpoint = export.load_checkpoint(folder).requires_grad_(False)
        model = make_models.Decoder(checkpoint, with_past=True, random=False).eval()
        axes = [{1: "sequence"}, {1: "total"}, {1: "sequence"}]
        axes += [{2: "past"}] * (len(model.inputs) - len(axes))
        path.parent.mkdir(parents=True, exist_ok=True)
        onnx.save(retyped_to_f32(make_models.trace(model, model.sample(1, 5, 7), axes)), path)
    return path


def with_pytorch(folder: Path) -> Loop:
    model = export.load_checkpoint(folder)

    @torch.inference_mode()
    def loop(tokens: list[int]) -> Iterator[int]:
        cache = transformers.DynamicCache(config=model.config)
        while True:
            logits = model(torch.tensor([tokens]), past_key_values=cache, logits_to_keep=1).logits
            tokens = [int(logits[0, -1].argmax())]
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
    plain = plain_export(bf16.folder)
    runtime = f"ONNX Runtime {onnxruntime.__version__}"
    loops = {
        "anybf16, bf16": with_anybf16(bf16.onnx),
        f"{runtime}, f32": with_onnxruntime(wide, threads),
        f"{runtime}, f32, plain export": with_onnxruntime(onnx.load(plain), threads),
        f"OpenVINO {openvino.__version__.partition('-')[0]}": with_openvino(plain, threads),
        "PyTorch, bf16": with_pytorch(bf16.folder),
        "anybf16, INT4": with_anybf16(int4.onnx),
        f"{runtime}, INT4 with f32 compute": with_onnxruntime(wide_int4, threads),
    }
    # They take turns, so that all meet the same noise.
    rounds = [[measure(loop, prompt) for loop in loops.values()] for _ in range(ROUNDS)]
    print_heading(f"Tokens per second, {threads} threads", ["Runtime", "Prompt", "Decoding"])
    for name, (first, step) in zip(loops, np.min(rounds, axis=0), strict=True):
        print_row([name, PROMPT / first, 1 / step])

    print_heading("The command's peak memory, MB", ["Weights", "Files", "By name", "By folder"])
    for name, found, options in [("bf16", bf16, []), ("INT4", int4, ["--int4"])]:
        size = sum(file.stat().st_size for file in found.onnx.parent.glob(found.onnx.name + "*"))
        options += ["--raw", "--max-tokens", str(STEPS), "--threads", str(threads)]
        peaks = [
            peak_memory([m, prose[:600], *options]) for m in (arguments.model, str(found.folder))
        ]
        print_row([name, size / 1e6, *peaks])


if __name__ == "__main__":
    main()
