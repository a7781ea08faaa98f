"""Whether time and memory grow no faster than the work, at ten times the usual size."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import runtimes
from anybf16.generate import files
from decoding import first_feeds
from starts import first_result
from timing import ROOT, best_times, report

type Setup = tuple[Path, runtimes.Feeds]


def compare(work: str, setup: Callable[[int], Setup], growth: float = 10) -> None:
    """The rival is the usual size's cost, times the growth of the work."""
    costs = []
    for path, feeds in (setup(1), setup(10)):
        run = partial(runtimes.anybf16_run(path, 2), feeds)
        costs.append([best_times({"": run}, 0.5)[""], *first_result("anybf16", path, feeds, 2)])
    kinds = [("run", "s", growth), ("load and run", "s", growth), ("memory", "MB", 10)]
    for (kind, unit, factor), usual, large in zip(kinds, *costs, strict=True):
        report(
            "scaling", f"{kind}, 10 times the {work}", "linear growth", large, usual * factor, unit
        )


def chain(folder: Path, scale: int) -> Setup:
    count = 2000 * scale
    nodes = " ".join(
        f"p{i} = MatMul(x{i}, w) s{i} = Add(p{i}, x{i}) x{i + 1} = Tanh(s{i})" for i in range(count)
    )
    header = '<ir_version: 10, opset_import: ["" : 23]>'
    model = onnx.parser.parse_model(
        f"{header} g (bfloat16[4,16] x0) => (bfloat16[4,16] x{count}) {{ {nodes} }}"
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.eye(16, dtype="bfloat16"), "w"))
    onnx.save(model, folder / f"{scale}.onnx")
    return folder / f"{scale}.onnx", {"x0": np.ones((4, 16), "bfloat16")}


def main() -> None:
    llm = files.exported(files.find("HuggingFaceTB/SmolLM2-135M-Instruct")[0])

    def multiplications(tokens: int) -> float:
        """106 million weights for each token, and 30 layers of causal attention 576 wide."""
        return tokens * (106e6 + 30 * 576 * tokens)

    compare(
        "sequence",
        lambda scale: (llm, first_feeds(llm, list(range(128 * scale)), "bfloat16")),
        multiplications(1280) / multiplications(128),
    )
    resnet = ROOT / "tests/models/resnet/model.onnx"
    pixels = np.random.default_rng().standard_normal((320, 3, 32, 32)).astype("bfloat16")
    compare("batch", lambda scale: (resnet, {"pixel_values": pixels[: 32 * scale]}))
    with tempfile.TemporaryDirectory() as folder:
        compare("nodes", partial(chain, Path(folder)))


if __name__ == "__main__":
    main()
