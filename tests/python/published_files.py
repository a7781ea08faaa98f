"""ONNX files from Hugging Face, and PyTorch's exports of operators that such files lean on.

Each entry of FILES and EXPORTS takes a folder to write in, and returns a model's path and its feeds.
"""

import warnings
from functools import partial

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

MINILM, KOKORO = "Xenova/all-MiniLM-L6-v2", "onnx-community/Kokoro-82M-v1.0-ONNX"
SENTENCE = "The harbour froze in January, so the ferry stayed in port and the mail went by sledge. "


def optimised(path, folder):
    """As ONNX Runtime saves it at its extended level."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(folder / "optimised.onnx")
    onnxruntime.InferenceSession(path, options)
    return options.optimized_model_filepath


def piper(voice, folder):
    """With its noise scaled to zero, so that runs can be compared."""
    locale, name, quality = voice.split("-")
    path = hf_hub_download("rhasspy/piper-voices", f"en/{locale}/{name}/{quality}/{voice}.onnx")
    phonemes = np.random.default_rng(0).integers(14, 40, (1, 60))
    return path, dict(input=phonemes, input_lengths=np.array([60]), scales=np.float32([0, 1, 0]))


def kokoro(file, folder):
    rng = np.random.default_rng(0)
    phonemes, style = (
        [[0, *rng.integers(43, 69, 30), 0]],
        rng.standard_normal((1, 256), np.float32) / 10,
    )
    return hf_hub_download(KOKORO, f"onnx/{file}.onnx"), dict(
        input_ids=np.array(phonemes), style=style, speed=np.float32([1])
    )


def minilm(file, folder, optimise=False):
    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM, "tokenizer.json"))
    tokenizer.enable_padding()
    words = (3 * SENTENCE).split()
    texts = tokenizer.encode_batch([" ".join(words[i : 6 * i + 6]) for i in range(8)])
    fields = dict(input_ids="ids", attention_mask="attention_mask", token_type_ids="type_ids")
    feeds = {
        name: np.array([getattr(text, field) for text in texts]) for name, field in fields.items()
    }
    path = hf_hub_download(MINILM, f"onnx/{file}.onnx")
    return optimised(path, folder) if optimise else path, feeds


VOICES = ["en_US-ljspeech-medium", "en_US-john-medium", "en_GB-cori-high"]
FILES = {f"piper {voice}": partial(piper, voice) for voice in VOICES} | {
    "Kokoro": partial(kokoro, "model"),
    "Kokoro, quantised": partial(kokoro, "model_quantized"),
    "MiniLM": partial(minilm, "model"),
    "MiniLM, quantised": partial(minilm, "model_quantized"),
    "MiniLM, optimised": partial(minilm, "model", optimise=True),
    "MiniLM, quantised and optimised": partial(minilm, "model_quantized", optimise=True),
}


def program_of(name):
    """A module or a function, and its arguments."""
    import torch
    from torchvision import ops

    torch.manual_seed(0)
    corners = torch.rand(2000, 2) * 40
    boxes = torch.cat([corners, corners + torch.rand(2000, 2) * 20], 1)
    regions = torch.cat([torch.zeros(100, 1), boxes[:100]], 1)
    window = torch.hann_window(400)

    def spectrogram(x):
        return torch.stft(x, 400, 160, window=window, return_complex=False)

    return {
        "a bidirectional LSTM": (
            torch.nn.LSTM(128, 256, 2, bidirectional=True),
            [torch.randn(100, 1, 128)],
        ),
        "a GRU": (torch.nn.GRU(128, 256, batch_first=True), [torch.randn(8, 100, 128)]),
        "grid_sample": (
            partial(torch.nn.functional.grid_sample, align_corners=False),
            [torch.randn(2, 32, 64, 64), torch.rand(2, 96, 96, 2) * 2.2 - 1.1],
        ),
        "stft": (spectrogram, [torch.randn(2, 48000)]),
        "NMS": (partial(ops.nms, iou_threshold=0.5), [boxes, torch.rand(2000)]),
        "RoI align": (
            partial(ops.roi_align, output_size=7, sampling_ratio=2, aligned=True),
            [torch.randn(1, 256, 50, 50), regions],
        ),
    }[name]


def export(name, folder, dynamo=False):
    import torch

    class Program(torch.nn.Module):
        def __init__(self, function):
            super().__init__()
            self.function = function

        def forward(self, *arguments):
            return self.function(*arguments)

    function, arguments = program_of(name)
    feeds = {f"x{i}": x.numpy() for i, x in enumerate(arguments)}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            Program(function).eval(),
            tuple(arguments),
            folder / "model.onnx",
            input_names=list(feeds),
            dynamo=dynamo,
            verbose=False,
        )
    return folder / "model.onnx", feeds


EXPORTS = {
    name: partial(export, name)
    for name in ["a bidirectional LSTM", "a GRU", "grid_sample", "stft", "NMS", "RoI align"]
}
