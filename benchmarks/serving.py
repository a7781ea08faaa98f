"""Steps of several rows, long texts, speculation, batches and the server, beside ik_llama.cpp."""

import argparse
import asyncio
import re
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

import anybf16
import numpy as np
import openai
from anybf16.generate import files
from checkpoints import ROUNDS, SMOLLM2, THREADS, add_ik_argument, their_file, time_theirs
from tasks import TASKS
from timing import FILES, ROOT, limits, report

sys.path.insert(0, str(ROOT / "tests" / "python"))
from servers import serving

NAME = "SmolLM2-360M"
# The most that a step may take, in steps of one row at the start of a text.
ROW_TARGETS = {8: 1.35, 16: 1.9}
LONG_TEXT, LONG_TARGET = 8000, 1.8
MOST_TOKENS = 160
TEXTS, PROMPT, STEPS = 16, 32, 64
RANDOM = np.random.default_rng()


def time_steps(folder: Path) -> None:
    session = anybf16.InferenceSession(folder, threads=THREADS)
    tokens = RANDOM.integers(30_000, size=LONG_TEXT).tolist()
    short, long = anybf16.Decoder(session), anybf16.Decoder(session)
    short.feed(tokens[:PROMPT])
    long.feed(tokens)
    times = defaultdict(list)
    for _ in range(20):
        for decoder, rows in [(long, 1), *((short, n) for n in (1, *ROW_TARGETS))]:
            length, start = decoder.length, time.perf_counter()
            decoder.feed(tokens[:rows], all_logits=True)
            times[length, rows].append(time.perf_counter() - start)
            decoder.rewind(length)
    one = np.median(times[PROMPT, 1])
    weights = (folder / "model.safetensors").stat().st_size / 2
    for rows, target in ROW_TARGETS.items():
        work, ours = f"{NAME}, a step of {rows} rows", np.median(times[PROMPT, rows])
        report("rows", work, f"{target} times one row", ours, target * one)
        report("", work, "the f32 FMA limit", ours, 2 * rows * weights / limits(THREADS)["fma"])
    work, ours = f"{NAME}, a token after {LONG_TEXT}", np.median(times[LONG_TEXT, 1])
    report("long text", work, f"{LONG_TARGET} times one at the start", ours, LONG_TARGET * one)


def seconds_a_token(model: anybf16.LanguageModel, prompt: str) -> tuple[float, list[int]]:
    """From the first token on."""
    stream = model.stream(prompt, MOST_TOKENS)
    next(stream)
    first, start = len(stream.answer.tokens), time.perf_counter()
    list(stream)
    return (time.perf_counter() - start) / (len(stream.answer.tokens) - first), stream.answer.tokens


def time_speculation(folder: Path, programs: Path | None) -> None:
    plain = anybf16.LanguageModel(folder, threads=THREADS, speculate=False)
    guessing = anybf16.LanguageModel(folder, threads=THREADS)
    guessing.scheduler.make_draft()
    times = defaultdict(list)
    for _ in range(ROUNDS):
        for task, prompt in TASKS.items():
            (slow, tokens), (quick, same) = (seconds_a_token(m, prompt) for m in (plain, guessing))
            assert same == tokens
            times[task].append((quick, slow))
    peer = programs and time_theirs(programs, their_file(programs, NAME, folder, "BF16"))[1]
    for task, pairs in times.items():
        work, (quick, slow) = f"{NAME} with speculation, {task}, a token", np.min(pairs, axis=0)
        report("speculation", work, "without it", quick, slow)
        if peer:
            report("ik speculation", work, "ik_llama.cpp BF16", quick, peer)


def time_their_batch(programs: Path, model: Path) -> float:
    options = f"-t {THREADS} -rtr -c 4096 -npp {PROMPT} -ntg {STEPS} -npl {TEXTS}".split()
    command = [programs.resolve() / "llama-batched-bench", "-m", model, *options]
    # It writes a log in its working folder.
    result = subprocess.run(command, cwd=FILES, capture_output=True, text=True, check=True)
    row = re.findall(r"^\|[ \d.|]+\|$", result.stdout + result.stderr, re.MULTILINE)[-1]
    return float(row.split("|")[7]) / (TEXTS * STEPS)


def new_prompts() -> list[list[int]]:
    return RANDOM.integers(100, 30_000, size=(TEXTS, PROMPT)).tolist()


def time_our_batch(model: anybf16.LanguageModel) -> tuple[float, float]:
    """Seconds a token: of the steps after the prompts, and of the whole batch."""
    start = time.perf_counter()
    streams = [model.stream(prompt, STEPS) for prompt in new_prompts()]
    marks = []
    while not all(stream.has_ended for stream in streams):
        model.scheduler.step()
        for stream in streams:
            stream.poll()
        counts = [len(stream.answer.tokens) for stream in streams]
        if all(counts) and max(counts) < STEPS:
            marks.append((time.perf_counter(), sum(counts)))
    seconds, tokens = np.subtract(marks[-1], marks[0])
    return seconds / tokens, (time.perf_counter() - start) / sum(counts)


async def time_http_batch(url: str) -> float:
    async with openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="unused") as client:

        async def ask(prompt: list[int]) -> int:
            options = dict(max_tokens=STEPS, temperature=0, stream_options={"include_usage": True})
            stream = await client.completions.create(
                model=NAME, prompt=prompt, stream=True, **options
            )
            return [chunk async for chunk in stream][-1].usage.completion_tokens

        start = time.perf_counter()
        counts = await asyncio.gather(*map(ask, new_prompts()))
        return (time.perf_counter() - start) / sum(counts)


def time_batches(folder: Path, programs: Path | None) -> None:
    """With no speculation, which the repetitive answers to random tokens would flatter."""
    model = anybf16.LanguageModel(folder, threads=THREADS, speculate=False)
    peer = programs and their_file(programs, NAME, folder, "BF16")
    with serving(folder, f"--name={NAME}", f"--threads={THREADS}", "--no-speculate") as url:
        rounds = [
            (
                *time_our_batch(model),
                asyncio.run(time_http_batch(url)),
                time_their_batch(programs, peer) if peer else 0,
            )
            for _ in range(ROUNDS)
        ]
    steps, whole, through_http, theirs = np.min(rounds, axis=0)
    if peer:
        report("ik batch", f"{NAME}, {TEXTS} texts, a token", "ik_llama.cpp BF16", steps, theirs)
    work = f"{NAME}, {TEXTS} texts and their prompts through HTTP, a token"
    report("HTTP", work, "the library", through_http, whole)


def measure_memory(folder: Path) -> None:
    """In a new process, which answers each task."""
    script = """if True:
        import sys, anybf16
        model = anybf16.LanguageModel(sys.argv[1])
        for prompt in sys.argv[2:]:
            model.generate(prompt)
        assert model.scheduler.counts.has_draft
        print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])"""
    peak = int(subprocess.check_output([sys.executable, "-c", script, folder, *TASKS.values()]))
    allowed = 1.2 * (folder / "model.safetensors").stat().st_size / 1e6 + 100
    work = f"{NAME} with its draft, peak memory"
    report(
        "draft memory", work, "1.2 times the checkpoint plus 100", peak * 1024 / 1e6, allowed, "MB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_ik_argument(parser)
    programs = parser.parse_args().ik
    FILES.mkdir(parents=True, exist_ok=True)
    folder, _ = files.find(SMOLLM2)
    time_steps(folder)
    time_speculation(folder, programs)
    time_batches(folder, programs)
    measure_memory(folder)


if __name__ == "__main__":
    main()
