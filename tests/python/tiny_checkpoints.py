"""Checkpoints of one layer with random weights, which need no transformers to write."""

import json

import numpy as np
from safetensors.numpy import save_file
from support import BF16, normal

WIDTH, VOCABULARY = 32, 64
CONFIG = dict(
    vocab_size=VOCABULARY,
    hidden_size=WIDTH,
    intermediate_size=WIDTH,
    num_hidden_layers=1,
    num_attention_heads=2,
    num_key_value_heads=2,
    head_dim=16,
    tie_word_embeddings=True,
)
MLPS = {
    "mistral": ["mlp.gate_proj", "mlp.up_proj", "mlp.down_proj"],
    "gemma2": ["mlp.gate_proj", "mlp.up_proj", "mlp.down_proj"],
    "mixtral": [f"block_sparse_moe.experts.{e}.w{w}" for e in range(8) for w in (1, 2, 3)],
}


def tensors_of(kind, vocabulary=VOCABULARY):
    rng = np.random.default_rng(0)
    matrices = [f"self_attn.{x}_proj" for x in "qkvo"] + MLPS[kind]
    norms = ["input", "post_attention"] + ["pre_feedforward", "post_feedforward"] * (
        kind == "gemma2"
    )
    shapes = {f"layers.0.{name}": (WIDTH, WIDTH) for name in matrices}
    shapes |= {f"layers.0.{name}_layernorm": (WIDTH,) for name in norms}
    shapes |= {"embed_tokens": (vocabulary, WIDTH), "norm": (WIDTH,)}
    if kind == "mixtral":
        shapes["layers.0.block_sparse_moe.gate"] = (8, WIDTH)
    return {
        f"model.{name}.weight": (normal(rng, *shape) / 4 ** (len(shape) - 1)).astype(BF16)
        for name, shape in shapes.items()
    }


def save(folder, kind="mistral", tensors=None, **settings):
    save_file(tensors or tensors_of(kind), folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps({"model_type": kind} | CONFIG | settings))
    return folder
