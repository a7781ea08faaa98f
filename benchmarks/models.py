"""Whole models, beside ONNX Runtime in f32, OpenVINO, and PyTorch in bf16."""

import argparse
from functools import partial

import anybf16
import recipes
import runtimes
import torch
from starts import compare_starts
from timing import best_times, limits, report, report_against_best, to_numpy, use_threads
from torch.utils.flop_counter import FlopCounterMode

RECIPES = {f.__name__: f for f in (recipes.bert_base, recipes.resnet18, recipes.small_qwen35)}


def compare(name: str, threads: int) -> None:
    model, samples, _ = recipe = RECIPES[name]()
    narrow = recipes.exported(name, recipe)
    wide = recipes.in_f32(narrow, name)
    feeds = dict(zip(model.inputs, map(to_numpy, samples[1]), strict=True))
    wide_feeds = runtimes.widened(feeds)
    works = {
        "anybf16": partial(runtimes.anybf16_run(narrow, threads), feeds),
        "ONNX Runtime f32": partial(runtimes.onnxruntime_run(wide, threads), wide_feeds),
    }
    if name == "small_qwen35":
        return report_against_best("small nodes", name, best_times(works, 0.5, pause=0.1))
    works["OpenVINO"] = partial(runtimes.openvino_run(wide, threads), wide_feeds)
    works["PyTorch"] = partial(model.eval(), *samples[1])
    times = best_times(works, 1.5, pause=0.1)
    report_against_best("models", name, times)
    with FlopCounterMode(display=False) as counter:
        works["PyTorch"]()
    report(
        "model limit",
        name,
        "the f32 FMA limit",
        times["anybf16"],
        counter.get_total_flops() / limits(threads)["fma"],
    )
    compare_starts(name, narrow, wide, feeds, wide_feeds)


def compare_in_pytorch(name: str) -> None:
    model, samples, _ = RECIPES[name]()

    def run(enabled: bool) -> None:
        if enabled != anybf16.torch.is_enabled():
            anybf16.torch.enable(force=True) if enabled else anybf16.torch.disable()
        model(*samples[1])

    model.eval()
    times = best_times({"with": partial(run, True), "without": partial(run, False)}, 1.5)
    native = anybf16.devices()[0].aspects["bf16_dot"] == "native"
    target = "PyTorch with bf16" if native else f"{name} in PyTorch"
    report(target, f"{name} in PyTorch", "PyTorch alone", times["with"], times["without"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=RECIPES, default=list(RECIPES))
    parser.add_argument("--in-pytorch", action="store_true", help="time anybf16.torch.enable()")
    arguments = parser.parse_args()
    use_threads(2)
    torch.set_grad_enabled(False)
    for name in arguments.only:
        if not arguments.in_pytorch:
            compare(name, 2)
        elif name != "small_qwen35":
            compare_in_pytorch(name)


if __name__ == "__main__":
    main()
