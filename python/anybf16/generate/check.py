"""Comparing an export with the transformers model that it was made from."""

import contextlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.utils import parametrize

from anybf16._core import Decoder, Error, InferenceSession
from anybf16.generate.config import Config, context_length, rotary_threshold

# The logits of a text's last tokens are compared. Some end the prompt, and the rest are steps.
_PROMPT_ROWS, _STEPS = 32, 16
_ROWS = _PROMPT_ROWS + _STEPS
# The settings that limit how far back attention looks.
_WINDOW = re.compile(r"window(_size)?$|attention_chunk_size")
# How many times PyTorch's error is allowed. Right exports of trained models have shown up to 1.4.
_TOLERANCE = 3
# The least error that is allowed: one rounding to bf16.
_ERROR_FLOOR = 2**-8

type Logits = NDArray[np.float32]


def lengths_to_check(model: Any) -> list[int]:
    """A short text, and one that goes well past every window that fits the context."""
    config = Config(Path("config.json"), model.config.get_text_config().to_dict())
    context = context_length(config) or sys.maxsize
    if (threshold := rotary_threshold(config)) and threshold < context:
        raise Error(
            f"its rotary factors (longrope) change after {threshold} tokens, "
            "and an export's caches would keep the old ones"
        )
    windows = [
        size
        for name, size in config.values.items()
        if _WINDOW.search(name) and type(size) is int and 0 < size < context
    ]
    reaches = {0, max(windows, default=0) * 3 // 2}
    return sorted({min(reach + _ROWS, context) for reach in reaches})


class _Widen(torch.nn.Module):  # type: ignore[misc]
    def forward(self, weight: Any) -> Any:
        return weight.float()


@contextlib.contextmanager
def _in_f32(model: Any) -> Iterator[None]:
    """Each weight is widened as it is used, so the model is never in memory in f32."""
    weights = [(m, name) for m in model.modules() for name, _ in m.named_parameters(recurse=False)]
    for module, name in weights:
        parametrize.register_parametrization(module, name, _Widen(), unsafe=True)
    try:
        yield
    finally:
        for module, name in weights:
            parametrize.remove_parametrizations(module, name, leave_parametrized=False)


def _their_logits(model: Any, tokens: list[int]) -> Logits:
    with torch.no_grad():
        output = model(input_ids=torch.tensor([tokens]), use_cache=False, logits_to_keep=_ROWS)
    return np.asarray(output.logits[0, -_ROWS:].float())


def _our_logits(session: InferenceSession, tokens: list[int], steps: int) -> Logits:
    decoder = Decoder(session)
    if unseen := tokens[:-_ROWS]:
        decoder.feed(unseen)
    rows = [decoder.feed(tokens[-_ROWS:-steps], all_logits=True)]
    rows += [decoder.feed([token]) for token in tokens[-steps:]]
    return np.concatenate(rows).astype(np.float32)


def _error(logits: Logits, exact: Logits) -> float:
    """The median over the rows, since one rounding can send a token to another expert."""
    # A shift of a whole row changes no probability, and rounding makes large ones.
    logits, exact = (x - x.mean(axis=1, keepdims=True) for x in (logits, exact))
    distances = np.linalg.norm(logits - exact, axis=1)
    return float(np.median(distances / np.maximum(np.linalg.norm(exact, axis=1), 1e-30)))


def check_export(model: Any, path: Path, lengths: list[int]) -> None:
    """Raises unless the export's error against f32 is close to that of `model` in bf16."""
    session = InferenceSession(path)
    vocabulary = model.get_input_embeddings().weight.shape[0]
    for length in lengths:
        print(f"Checking it against transformers on {length} tokens.", file=sys.stderr)
        tokens = np.random.default_rng(length).integers(vocabulary, size=length).tolist()
        steps = min(_STEPS, length // 2)
        ours, theirs = _our_logits(session, tokens, steps), _their_logits(model, tokens)
        with _in_f32(model):
            exact = _their_logits(model, tokens)
        if ours.shape != exact.shape:
            raise Error(f"its logits have the shape {ours.shape}, not {exact.shape}")
        for part, rows in [("prompt", slice(-steps)), ("cached steps", slice(-steps, None))]:
            our_error, their_error = (_error(x[rows], exact[rows]) for x in (ours, theirs))
            if not our_error <= max(_TOLERANCE * their_error, _ERROR_FLOOR):
                raise Error(
                    f"it disagrees with transformers on the {part} of a text of {length} tokens: "
                    f"the error of its logits is {our_error:.2g}, and PyTorch's {their_error:.2g}"
                )
