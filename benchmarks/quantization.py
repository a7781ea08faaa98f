"""What each format of weights costs trained models: divergence from bf16, and perplexity."""

import argparse
import pydoc_data.topics
import tempfile
from pathlib import Path

import anybf16
import numpy as np
import torch
import transformers

MODELS = [
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "HuggingFaceTB/SmolLM2-360M-Instruct",
    "openai-community/gpt2",
]
PASSAGES, LENGTH = 8, 256
BLOCK, TOP = 32, 15


@torch.no_grad()
def save_rounded_to_nearest(source: Path, target: str) -> None:
    """With the weights that 4 bits give if each block's levels span just its range."""
    model = transformers.AutoModelForCausalLM.from_pretrained(source, dtype=torch.bfloat16)
    model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.clone())
    model.config.tie_word_embeddings = False
    for module in model.modules():
        if not isinstance(module, torch.nn.Linear | transformers.Conv1D):
            continue
        rows = module.weight if isinstance(module, torch.nn.Linear) else module.weight.T
        blocks = rows.float().reshape(-1, BLOCK)
        low, high = blocks.amin(1, True).clamp(max=0), blocks.amax(1, True).clamp(min=0)
        step = ((high - low) / TOP).bfloat16().float().clamp(min=1e-30)
        zero = (-low / step).round()
        levels = ((blocks / step).round() + zero).clamp(0, TOP)
        rows.copy_(((levels - zero) * step).reshape(rows.shape))
    model.save_pretrained(target)


def log_probabilities(session: anybf16.InferenceSession, tokens: np.ndarray) -> torch.Tensor:
    logits = anybf16.Decoder(session).feed(tokens[:-1].tolist(), all_logits=True)
    return torch.from_numpy(logits.astype(np.float32)).log_softmax(1)


def compare(name: str, prose: str) -> None:
    model = anybf16.LanguageModel(name)
    tokens = np.array(model.text.encode(prose))
    starts = np.linspace(0, len(tokens) - LENGTH - 1, PASSAGES, dtype=int)
    passages = [tokens[start : start + LENGTH + 1] for start in starts]
    expected = [log_probabilities(model.session, passage) for passage in passages]
    sessions = {"bf16": model.session}
    sessions |= {w: anybf16.InferenceSession(model.folder, weights=w) for w in ("int8", "int4")}
    with tempfile.TemporaryDirectory() as folder:
        save_rounded_to_nearest(model.folder, folder)
        sessions["4 bits, to nearest"] = anybf16.InferenceSession(folder)

    for label, session in sessions.items():
        divergence, surprise = [], []
        for passage, exact in zip(passages, expected, strict=True):
            actual = log_probabilities(session, passage)
            divergence.append((exact.exp() * (exact - actual)).sum(1).mean())
            surprise.append(-actual[range(LENGTH), passage[1:]].mean())
        cells = [
            name.rpartition("/")[2],
            label,
            f"{np.mean(divergence):.2g}",
            f"{np.exp(np.mean(surprise)):.2f}",
        ]
        print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--text", type=Path, help="default: Python's language reference")
    arguments = parser.parse_args()
    reference = " ".join(" ".join(pydoc_data.topics.topics.values()).split())
    print("| Model | Weights | KL divergence | Perplexity |\n|---|---|---|---|")
    for name in arguments.models:
        compare(name, arguments.text.read_text() if arguments.text else reference)


if __name__ == "__main__":
    main()
