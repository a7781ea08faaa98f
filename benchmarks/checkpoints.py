"""Checkpoints in each format of weights, beside ik_llama.cpp and the limit of memory."""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import anybf16
import numpy as np
import recipes
import torch
import transformers as tf
from anybf16.generate import files
from gguf_file import write_gguf
from timing import FILES, limits, report

SMOLLM2 = "HuggingFaceTB/SmolLM2-360M-Instruct"
PROMPT, STEPS, ROUNDS, THREADS = 256, 32, 3, 2
THEIR_FORMATS = {"bf16": "BF16", "int8": "Q8_0", "int4": "Q4_0"}
# The bytes of a weight in the 12-bit code.
CODED_BYTES = 1.5

LLAMA = tf.LlamaConfig(
    hidden_size=2048, intermediate_size=5632, num_hidden_layers=22, num_key_value_heads=4
)
# The layers of Qwen3-30B-A3B, but fewer of them and of their experts.
EXPERTS = tf.Qwen3MoeConfig(
    num_hidden_layers=4, num_experts=32, head_dim=128, vocab_size=32000, norm_topk_prob=True
)

# Gives the seconds of a prompt, and of a step.
type Timer = Callable[[], tuple[float, float]]


def with_random_weights(name: str, config: tf.PreTrainedConfig) -> Path:
    if not (FILES / name).exists():
        model = tf.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
        model.save_pretrained(FILES / name)
    return FILES / name


def time_ours(session: anybf16.InferenceSession) -> tuple[float, float]:
    """As llama-bench does: a prompt, and the mean of the first steps of another text."""
    tokens = np.random.default_rng().integers(30_000, size=PROMPT).tolist()
    first, second = anybf16.Decoder(session), anybf16.Decoder(session)
    times = [time.perf_counter()]
    first.feed(tokens)
    times.append(time.perf_counter())
    for token in tokens[:STEPS]:
        second.feed([token])
    return times[1] - times[0], (time.perf_counter() - times[1]) / STEPS


def time_theirs(programs: Path, model: Path) -> tuple[float, float]:
    options = f"-t {THREADS} -rtr 1 -fa 1 -p {PROMPT} -n {STEPS} -r 1 -o json".split()
    command = [programs / "llama-bench", "-m", model, *options]
    prompt, steps = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    return PROMPT / prompt["avg_ts"], 1 / steps["avg_ts"]


def their_file(programs: Path, name: str, folder: Path, kind: str) -> Path:
    plain, path = FILES / f"{name}.BF16.gguf", FILES / f"{name}.{kind}.gguf"
    if not plain.exists():
        write_gguf(folder, plain)
    if not path.exists():
        subprocess.run(
            [programs / "llama-quantize", plain, path, kind], capture_output=True, check=True
        )
    return path


def best_of(timers: dict[str, Timer]) -> dict[str, np.ndarray]:
    """They take turns, so that all meet the same noise."""
    rounds = [[timer() for timer in timers.values()] for _ in range(ROUNDS)]
    return dict(zip(timers, np.min(rounds, axis=0), strict=True))


def compare_formats(name: str, folder: Path, programs: Path | None) -> None:
    timers: dict[str, Timer] = {}
    for ours, theirs in THEIR_FORMATS.items():
        timers[ours] = partial(
            time_ours, anybf16.InferenceSession(folder, threads=THREADS, weights=ours)
        )
        if programs:
            timers[theirs] = partial(
                time_theirs, programs, their_file(programs, name, folder, theirs)
            )
    times = best_of(timers)
    for ours, theirs in THEIR_FORMATS.items():
        prompt, step = f"{name} {ours}, {PROMPT} tokens", f"{name} {ours}, a token"
        if programs:
            report(f"ik {theirs}", step, f"ik_llama.cpp {theirs}", times[ours][1], times[theirs][1])
            report("ik prompts", prompt, f"ik_llama.cpp {theirs}", times[ours][0], times[theirs][0])
        if ours != "bf16":
            report(
                "int4" if ours == "int4" else "", step, "our bf16", times[ours][1], times["bf16"][1]
            )
            report("quantised prompts", prompt, "our bf16", times[ours][0], times["bf16"][0])


def compare_with_memory(name: str, config: tf.PreTrainedConfig) -> None:
    """Counts the weights that a token multiplies by, and no cache or state."""
    with torch.device("meta"):
        model = tf.AutoModelForCausalLM.from_config(config)
    text = config.get_text_config()
    share = getattr(text, "num_experts_per_tok", 1) / getattr(text, "num_experts", 1)
    weights = sum(
        x.numel() * (share if ".experts." in key else 1)
        for key, x in model.state_dict().items()
        if x.dim() > 1 and "embed_tokens" not in key
    )
    session = anybf16.InferenceSession(with_random_weights(name, config), threads=THREADS)
    read = weights * CODED_BYTES
    times = best_of(
        {"ours": partial(time_ours, session), "limit": lambda: (0, read / limits(THREADS)["read"])}
    )
    report(
        "memory limit",
        f"{name}, a token",
        "reading its 12-bit weights",
        times["ours"][1],
        times["limit"][1],
    )


def time_the_command(folder: Path) -> None:
    """In a new process, from its start."""
    command = [sys.executable, "-m", "anybf16.generate", SMOLLM2, "Who are you?", "--max-tokens=20"]
    seconds, peaks = [], []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        ) as process:
            os.read(process.stdout.fileno(), 1)
            seconds.append(time.perf_counter() - start)
            status = Path(f"/proc/{process.pid}/status").read_text()
        peaks.append(int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6)
    size = (folder / "model.safetensors").stat().st_size / 1e6
    report("first token", "SmolLM2-360M, from the command's start", "a second", min(seconds), 1)
    report("first token", "SmolLM2-360M, peak memory", "the checkpoint", min(peaks), size, "MB")


def add_ik_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--ik",
        type=Path,
        default=os.environ.get("IK_LLAMA") or None,
        help="the folder with ik_llama.cpp's programs; default: $IK_LLAMA",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_ik_argument(parser)
    programs = parser.parse_args().ik
    FILES.mkdir(parents=True, exist_ok=True)
    folder, _ = files.find(SMOLLM2)
    time_the_command(folder)
    compare_formats("SmolLM2-360M", folder, programs)
    compare_formats("Llama-1.1B", with_random_weights("Llama-1.1B", LLAMA), programs)
    compare_with_memory("Qwen3.5-0.8B", recipes.make_models.qwen35_08b_config().text_config)
    compare_with_memory("Qwen3-MoE", EXPERTS)


if __name__ == "__main__":
    main()
