"""Models of real sizes with random weights, and their files."""

import sys
from pathlib import Path

import anybf16
import onnx
import torch
import transformers as tf
from timing import FILES, ROOT

sys.path.append(str(ROOT / "tools"))
import make_models

type Recipe = make_models.Recipe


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


def exported(name: str, recipe: Recipe) -> Path:
    """The bf16 file of a recipe's first sample."""
    model, samples, axes = recipe
    path = FILES / f"{name}.onnx"
    if not path.exists():
        FILES.mkdir(parents=True, exist_ok=True)
        onnx.save(make_models.trace(model.eval(), samples[0], axes), path)
    return path


def in_f32(path: Path, name: str) -> Path:
    """For ONNX Runtime, which refuses bf16."""
    wide = FILES / f"{name}.f32.onnx"
    if not wide.exists():
        anybf16.convert(path, wide, "f32")
    return wide
