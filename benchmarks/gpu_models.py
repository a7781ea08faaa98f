"""A language model and large products on an NVIDIA card, beside PyTorch and its bandwidth.

    python benchmarks/gpu_models.py [DEVICE]

It needs the wheel, onnx, PyTorch and transformers, and no network. The weights are random. With
ANYBF16_EMULATE=1, a card that has bf16 takes the path of one that lacks it.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import anybf16
import numpy as np
import onnx
import torch
import transformers as tf
from timing import FILES, to_numpy

MODELS = {
    "Llama-3.2-1B": dict(
        hidden_size=2048,
        intermediate_size=8192,
        num_hidden_layers=16,
        num_attention_heads=32,
        num_key_value_heads=8,
        vocab_size=128256,
    ),
    "SmolLM2-135M": dict(
        hidden_size=576,
        intermediate_size=1536,
        num_hidden_layers=30,
        num_attention_heads=9,
        num_key_value_heads=3,
        vocab_size=49152,
    ),
}
PROMPT, LONG_TEXT, STEPS, TEXTS = 256, 4096, 48, 16
RANDOM = np.random.default_rng()


def median_seconds(work: Callable[[], object], runs: int) -> float:
    """After as many runs again, which compile kernels and fill caches."""
    times = []
    for _ in range(2 * runs):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return float(np.median(times[runs:]))


def show(work: str, ours: float, **rivals: float) -> None:
    others = "".join(f"; {name} {1e3 * t:.3f} ({t / ours:.2f})" for name, t in rivals.items())
    print(f"{work}: {1e3 * ours:.3f} ms{others}", flush=True)


def bytes_a_second(device: str) -> float:
    """Read plus written, in a large copy."""
    x, y = (torch.randn(1 << 28, device=device) for _ in range(2))
    return 2 * x.nbytes / median_seconds(lambda: (y.copy_(x), torch.cuda.synchronize(device)), 5)


def tokens(count: int) -> list[int]:
    return RANDOM.integers(30_000, size=count).tolist()


@torch.inference_mode()
def time_pytorch(model: tf.PreTrainedModel) -> dict[str, float]:
    def run(ids: list[list[int]], cache: tf.Cache | None = None) -> tf.Cache:
        inputs = torch.tensor(ids, device=model.device)
        result = model(inputs, past_key_values=cache, logits_to_keep=1)
        result.logits.argmax(-1).tolist()
        return result.past_key_values

    def step(texts: int, length: int) -> float:
        cache = run([tokens(length) for _ in range(texts)])
        return median_seconds(lambda: run([[1]] * texts, cache), STEPS // 4)

    prompt = median_seconds(lambda: run([tokens(PROMPT)]), 3)
    return dict(prompt=prompt, token=step(1, 32), long=step(1, LONG_TEXT), batch=step(TEXTS, 32))


def time_ours(folder: Path, device: str, weights: str) -> dict[str, float]:
    model = anybf16.LanguageModel(folder, device, weights=weights, speculate=False)
    decoder, sampler = anybf16.Decoder(model.session), anybf16.Sampler()

    def start(length: int) -> None:
        decoder.reset()
        decoder.feed(tokens(length))

    def step(length: int) -> float:
        start(length)
        return median_seconds(lambda: decoder.next(sampler), STEPS)

    times = dict(prompt=median_seconds(lambda: start(PROMPT), 3), token=step(32))
    times["long"] = step(LONG_TEXT)
    streams = [model.stream(tokens(32), 4 * STEPS) for _ in range(TEXTS)]

    def step_all() -> None:
        model.scheduler.step()
        for stream in streams:
            stream.poll()

    return times | dict(batch=median_seconds(step_all, STEPS // 2))


def time_model(name: str, device: str, formats: list[str], bandwidth: float) -> None:
    config = tf.LlamaConfig(
        **MODELS[name], tie_word_embeddings=True, max_position_embeddings=8192, eos_token_id=None
    )
    with torch.device(device):
        model = tf.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.save_pretrained(FILES / name)
    theirs = time_pytorch(model)
    reading = sum(x.nbytes for x in model.parameters()) / bandwidth
    works = dict(
        token="a token",
        long=f"a token after {LONG_TEXT}",
        batch=f"a step of {TEXTS} texts",
        prompt=f"a prompt of {PROMPT}",
    )
    for weights in formats:
        ours = time_ours(FILES / name, device, weights)
        for key, work in works.items():
            limit = dict(bandwidth=reading) if (key, weights) == ("token", "bf16") else {}
            show(f"{name} {weights}, {work}", ours[key], PyTorch=theirs[key], **limit)


def time_product(device: str, side: int) -> None:
    """Through a session whose right operand is a constant, as a model's weights are."""
    a, b = (torch.randn(side, side, dtype=torch.bfloat16) for _ in range(2))
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 21]> g (bfloat16[{side},{side}] a) '
        f"=> (bfloat16[{side},{side}] y) {{ y = MatMul(a, b) }}"
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(to_numpy(b), "b"))
    feeds = {"a": anybf16.to_device(to_numpy(a), device)}

    def ours(reproducible: bool) -> float:
        session = anybf16.InferenceSession(model.SerializeToString(), device, None, reproducible)
        return median_seconds(lambda: session.run(None, feeds, keep_on_device=True), 10)

    def theirs(dtype: torch.dtype) -> float:
        x, y = a.to(device, dtype), b.to(device, dtype).T.contiguous().T
        return median_seconds(lambda: (x @ y, torch.cuda.synchronize(device)), 10)

    work = f"{side} cubed"
    show(work, ours(False), cuBLAS_bf16=theirs(torch.bfloat16), cuBLAS_f16=theirs(torch.float16))
    show(f"{work}, reproducible", ours(True), cuBLAS_f32=theirs(torch.float32))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("device", nargs="?", default="cuda:0")
    parser.add_argument("--models", nargs="*", choices=MODELS, default=list(MODELS))
    parser.add_argument("--weights", nargs="+", default=["bf16", "int8", "int4"])
    parser.add_argument("--sides", nargs="*", type=int, default=[4096, 8192])
    options = parser.parse_args()
    tf.logging.disable_progress_bar()
    bandwidth = bytes_a_second(options.device)
    print(f"{torch.cuda.get_device_name(options.device)} copies {bandwidth / 1e9:.0f} GB/s")
    print(f"Beside PyTorch {torch.__version__}. In brackets is the rival's time over ours.")
    for side in options.sides:
        time_product(options.device, side)
    for name in options.models:
        time_model(name, options.device, options.weights, bandwidth)


if __name__ == "__main__":
    main()
