"""Greedy decoding of a real model, beside ONNX Runtime, OpenVINO, PyTorch and llama.cpp."""

import argparse
import importlib
import statistics
import time
from collections.abc import Callable, Container, Iterator
from pathlib import Path
from typing import Any

import anybf16
import llama_cpp
import numpy as np
import onnx
import recipes
import runtimes
import torch
import transformers
from anybf16.generate import export, files, text
from gguf_file import write_gguf
from starts import compare_starts
from timing import FILES, ROOT, limits, report, report_against_best, use_threads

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


def first_feeds(path: Path, tokens: list[int], dtype: str) -> dict[str, Any]:
    graph = onnx.load(path, load_external_data=False).graph
    inputs = {value.name: value.type.tensor_type.shape.dim for value in graph.input}
    caches = {k: [d.dim_value for d in v] for k, v in inputs.items() if k.startswith("past")}
    return step_feeds(inputs, tokens, 0) | {k: np.zeros(v, dtype) for k, v in caches.items()}


def with_onnxruntime(path: Path, threads: int) -> Loop:
    run = runtimes.onnxruntime_run(path, threads)
    inputs = first_feeds(path, [0], "float32")
    empty = {name: x for name, x in inputs.items() if name.startswith("past")}

    def loop(tokens: list[int]) -> Iterator[int]:
        caches, past = list(empty.values()), 0
        while True:
            feeds = step_feeds(inputs, tokens, past) | dict(zip(empty, caches, strict=True))
            logits, *caches = run(feeds)
            past += len(tokens)
            tokens = [int(logits[0, -1].argmax())]
            yield tokens[0]

    return loop


def with_openvino(path: Path, threads: int) -> Loop:
    """With its caches as state. It narrows f32 to bf16 by itself if the CPU has bf16."""
    openvino = importlib.import_module("openvino")
    core = openvino.Core()
    model = core.read_model(path)
    names = [value.any_name for value in model.inputs]
    caches = {n: n.replace("past_key_values", "present") for n in names if n.startswith("past")}
    transforms = importlib.import_module("openvino.passes")
    passes = transforms.Manager()
    passes.register_pass(transforms.MakeStateful(caches))
    passes.run_passes(model)
    compiled = core.compile_model(model, "CPU", {"INFERENCE_NUM_THREADS": threads})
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
    name = f"{folder.name}.plain"
    if not (FILES / f"{name}.onnx").exists():
        checkpoint = export.load_checkpoint(folder).requires_grad_(False)
        model = recipes.make_models.Decoder(checkpoint, with_past=True, random=False)
        axes = [{1: "sequence"}, {1: "total"}, {1: "sequence"}]
        axes += [{2: "past"}] * (len(model.inputs) - len(axes))
        recipes.exported(name, (model, [model.sample(1, 5, 7)], axes))
    return recipes.in_f32(FILES / f"{name}.onnx", name)


def with_llama_cpp(folder: Path, threads: int, flash_attention: bool) -> Loop:
    path = FILES / f"{folder.name}.gguf"
    if not path.exists():
        write_gguf(folder, path)
    model = llama_cpp.Llama(
        str(path),
        n_threads=threads,
        n_threads_batch=threads,
        flash_attn=flash_attention,
        verbose=False,
    )

    def loop(tokens: list[int]) -> Iterator[int]:
        model.reset()
        while True:
            model.eval(tokens)
            logits = llama_cpp.llama_get_logits_ith(model.ctx, -1)
            tokens = [int(np.ctypeslib.as_array(logits, (model.n_vocab(),)).argmax())]
            yield tokens[0]

    return loop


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    threads = arguments.threads
    use_threads(threads)
    folder, _ = files.find(arguments.model)
    exported = files.exported(folder)
    prose = " ".join((ROOT / "LICENSE").read_text().split())
    prompt = text.Text(folder).encode(prose)[:PROMPT]

    name = arguments.model.rpartition("/")[2]
    wide, plain = recipes.in_f32(exported, name), plain_export(folder)
    groups = {
        "decoding": {
            "anybf16": with_anybf16(folder),
            "ONNX Runtime f32": with_onnxruntime(wide, threads),
            "ONNX Runtime f32, plain export": with_onnxruntime(plain, threads),
            "OpenVINO": with_openvino(plain, threads),
            "PyTorch": with_pytorch(folder),
        },
        "llama.cpp": {
            "llama.cpp BF16": with_llama_cpp(folder, threads, False),
            "llama.cpp BF16, flash attention": with_llama_cpp(folder, threads, True),
        },
    }
    # They take turns, so that all meet the same noise.
    loops = {rival: loop for group in groups.values() for rival, loop in group.items()}
    rounds = [[measure(loop, prompt) for loop in loops.values()] for _ in range(ROUNDS)]
    times = dict(zip(loops, np.min(rounds, axis=0), strict=True))
    for target, group in groups.items():
        costs = {rival: times[rival] for rival in [*group, "anybf16"]}
        report_against_best(target, f"{name}, a token", {k: v[1] for k, v in costs.items()})
        prompts = "models" if target == "decoding" else "other prompts"
        report_against_best(
            prompts, f"{name}, {PROMPT} tokens", {k: v[0] for k, v in costs.items()}
        )
    # Only the last token meets the output matrix.
    checkpoint = export.load_checkpoint(folder)
    flops = 2 * PROMPT * checkpoint.num_parameters(exclude_embeddings=True)
    report(
        "model limit",
        f"{name}, {PROMPT} tokens",
        "the f32 FMA limit",
        times["anybf16"][0],
        flops / limits(threads)["fma"],
    )
    weights = exported.with_suffix(".onnx.data").stat().st_size
    report(
        "",
        f"{name}, a token",
        "reading its 16-bit weights",
        times["anybf16"][1],
        weights / limits(threads)["read"],
    )
    compare_starts(
        name,
        folder,
        plain,
        first_feeds(exported, prompt, "bfloat16"),
        first_feeds(plain, prompt, "float32"),
    )


if __name__ == "__main__":
    main()
