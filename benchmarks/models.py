"""Models of real sizes with random weights, beside ONNX Runtime in f32 and PyTorch in bf16."""

import argparse
import sys
import time
from collections.abc import Callable
from pathlib import Path

import anybf16
import numpy as np
import onnxruntime
import torch
import transformers as tf
from arrays import to_numpy
from timing import best_times, print_heading, print_row, use_threads

import onnx
from onnx import numpy_helper

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "tools"))
import make_models  # noqa: E402

type Recipe = make_models.Recipe


def smollm2() -> Recipe:
    """SmolLM2-135M: a prompt of 128 tokens, and one more token."""
    config = tf.LlamaConfig(
        vocab_size=49152,
        hidden_size=576,
        intermediate_size=1536,
        num_hidden_layers=30,
        num_attention_heads=9,
        num_key_value_heads=3,
        tie_word_embeddings=True,
    )
    model = make_models.Decoder(tf.LlamaForCausalLM(config), with_past=True)
    axes = [{1: "sequence"}, {1: "total"}, {1: "sequence"}] + [{2: "past"}] * 60
    return model, [model.sample(1, *lengths) for lengths in [(5, 7), (0, 128), (128, 1)]], axes


def bert_base() -> Recipe:
    names = ["input_ids", "attention_mask"], ["last_hidden_state"]
    sample = torch.randint(30000, (1, 128)), torch.ones(1, 128, dtype=torch.int64)
    return make_models.Encoder(tf.BertModel(tf.BertConfig()), *names), [sample] * 2, None


def resnet18() -> Recipe:
    config = tf.ResNetConfig(
        hidden_sizes=[64, 128, 256, 512], depths=[2] * 4, layer_type="basic", num_labels=1000
    )
    model = make_models.Encoder(
        tf.ResNetForImageClassification(config), ["pixel_values"], ["logits"]
    )
    return model, [(torch.randn(1, 3, 224, 224).bfloat16(),)] * 2, None


def small_qwen35() -> Recipe:
    """One decoding step of a model that is all small nodes."""
    model, samples, axes = make_models.qwen35_decode(1)
    return model, [samples[0]] * 2, axes


# The first sample of each is traced, and the others are timed.
RECIPES: dict[str, Callable[[], Recipe]] = {
    f.__name__: f for f in (smollm2, bert_base, resnet18, small_qwen35)
}


def retyped_to_f32(model: onnx.ModelProto) -> onnx.ModelProto:
    """ONNX Runtime refuses bf16."""
    bf16, f32 = onnx.TensorProto.BFLOAT16, onnx.TensorProto.FLOAT
    graph = model.graph
    attributes = [a for node in graph.node for a in node.attribute]
    for tensor in [*graph.initializer, *(a.t for a in attributes)]:
        if tensor.data_type == bf16:
            tensor.CopyFrom(
                numpy_helper.from_array(
                    numpy_helper.to_array(tensor).astype(np.float32), tensor.name
                )
            )
    for attribute in attributes:
        if attribute.name == "to" and attribute.i == bf16:
            attribute.i = f32
    for value in [*graph.input, *graph.output, *graph.value_info]:
        if value.type.tensor_type.elem_type == bf16:
            value.type.tensor_type.elem_type = f32
    return model


def timed[T](load: Callable[[], T]) -> tuple[T, float]:
    start = time.perf_counter()
    return load(), (time.perf_counter() - start) * 1e3


def compare(name: str, folder: Path, threads: int) -> None:
    torch.manual_seed(0)
    model, samples, axes = RECIPES[name]()
    bf16_file, f32_file = folder / f"{name}.onnx", folder / f"{name}.f32.onnx"
    if not f32_file.exists():
        proto = make_models.trace(model.eval(), samples[0], axes)
        onnx.save(proto, bf16_file)
        onnx.save(retyped_to_f32(proto), f32_file)

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Its threads spin while it runs, as by default, but not through a rival's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    ours, our_load = timed(lambda: anybf16.InferenceSession(bf16_file))
    theirs, their_load = timed(lambda: onnxruntime.InferenceSession(f32_file, options))
    print_row([f"{name}, loading", our_load, their_load, "", their_load / our_load])

    for sample in samples[1:]:
        feeds = dict(zip(model.inputs, map(to_numpy, sample), strict=True))
        wide = {k: v.astype(np.float32) if v.dtype == "bfloat16" else v for k, v in feeds.items()}
        works = [
            lambda f=feeds: ours.run(None, f),
            lambda f=wide: theirs.run(None, f),
            lambda s=sample: model(*s),
        ]
        times = [seconds * 1e3 for seconds in best_times(works, 1.5)]
        shape = "x".join(map(str, sample[0].shape))
        print_row([f"{name}, {shape}", *times, min(times[1:]) / times[0]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=ROOT / "build" / "benchmark-models")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--only", nargs="+", choices=RECIPES, default=list(RECIPES))
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    use_threads(arguments.threads)
    rivals = ["anybf16", f"ONNX Runtime {onnxruntime.__version__} f32", "PyTorch bf16"]
    print_heading(f"Models, {arguments.threads} threads, ms", ["Work", *rivals, "vs best"])
    for name in arguments.only:
        compare(name, arguments.folder, arguments.threads)


if __name__ == "__main__":
    main()
