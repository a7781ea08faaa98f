"""Small transformers models of each family, with seeded random configurations and weights."""

import json
import random

import anybf16
import numpy as np
import torch
import transformers as tf
from support import assert_same_bits, session

VOCABULARY = 96


def _llama_biases(r):
    return dict(attention_bias=r.random() < 0.5, mlp_bias=r.random() < 0.5)


def _window(r):
    return dict(sliding_window=r.randint(3, 20))


def _qwen_window(r):
    return _window(r) | dict(use_sliding_window=r.random() < 0.7, max_window_layers=r.randint(0, 2))


def _gemma(r):
    cap = dict(final_logit_softcapping=r.choice([None, 3.0]), attention_bias=r.random() < 0.3)
    return _window(r) | cap | dict(query_pre_attn_scalar=r.choice([16, 24]))


def _gemma4(r):
    options = _gemma(r) | dict(
        num_hidden_layers=4,
        layer_types=["sliding_attention", "full_attention"] * 2,
        global_head_dim=r.choice([16, 32]),
        attention_k_eq_v=r.random() < 0.5,
        num_global_key_value_heads=1,
        num_kv_shared_layers=r.randint(0, 2),
        use_double_wide_mlp=r.random() < 0.5,
        hidden_size_per_layer_input=r.choice([0, 8, 12]),
        vocab_size_per_layer_input=VOCABULARY,
        enable_moe_block=r.random() < 0.5,
        num_experts=4,
        top_k_experts=2,
        moe_intermediate_size=24,
    )
    del options["query_pre_attn_scalar"]
    return options


FAMILIES = {
    "llama": lambda r: _llama_biases(r) | dict(hidden_act=r.choice(["silu", "gelu", "relu"])),
    "mistral": _window,
    "smollm3": lambda r: _window(r) | dict(no_rope_layer_interval=2, use_sliding_window=r.random() < 0.5),
    "granite": lambda r: _llama_biases(r) | dict(embedding_multiplier=3.0, residual_multiplier=0.22, attention_multiplier=0.15, logits_scaling=6.0),
    "olmo2": lambda r: dict(attention_bias=r.random() < 0.5),
    "phi3": lambda r: _window(r) | dict(partial_rotary_factor=r.choice([1.0, 0.5])),
    "gpt2": lambda r: dict(n_inner=r.choice([None, 40]), scale_attn_by_inverse_layer_idx=r.random() < 0.5, scale_attn_weights=r.random() < 0.8),
    "qwen2": _qwen_window,
    "qwen3": lambda r: _qwen_window(r) | dict(attention_bias=r.random() < 0.5),
    "qwen3_5_text": lambda r: dict(full_attention_interval=2, linear_num_key_heads=2, linear_num_value_heads=r.choice([2, 4]), linear_key_head_dim=8, linear_value_head_dim=r.choice([8, 12]), linear_conv_kernel_dim=r.randint(2, 4)),
    "gemma2": lambda r: _gemma(r) | dict(attn_logit_softcapping=r.choice([1.5, 50.0])),
    "gemma3_text": lambda r: _gemma(r) | dict(sliding_window_pattern=2),
    "gemma4_text": _gemma4,
    "lfm2": lambda r: dict(full_attn_idxs=[1], conv_bias=r.random() < 0.5, conv_L_cache=r.randint(2, 4), block_multiple_of=8, block_auto_adjust_ff_dim=r.random() < 0.5),
    "mixtral": lambda r: _window(r) | dict(num_local_experts=r.randint(3, 6), num_experts_per_tok=r.randint(1, 3)),
    "qwen3_moe": lambda r: _qwen_window(r) | dict(num_experts=r.randint(3, 6), num_experts_per_tok=2, moe_intermediate_size=24, norm_topk_prob=r.random() < 0.5, decoder_sparse_step=r.randint(1, 2), mlp_only_layers=r.choice([[], [0]])),
}  # fmt: skip
_HAVE_NO_HEAD_DIM = ("gpt2", "granite", "lfm2", "olmo2", "phi3", "qwen2", "smollm3")


def random_config(kind, seed=0, **overrides):
    r = random.Random(f"{kind} {seed}")
    key_heads = r.randint(1, 2)
    heads = key_heads * r.randint(2, 3)
    options = dict(
        vocab_size=VOCABULARY,
        hidden_size=heads * r.choice([8, 16]),
        num_hidden_layers=r.randint(2, 3),
        num_attention_heads=heads,
        max_position_embeddings=1024,
        tie_word_embeddings=r.random() < 0.5,
        pad_token_id=0,
        bos_token_id=1,
        eos_token_id=2,
    )
    if kind != "gpt2":
        options |= dict(intermediate_size=r.randint(33, 80), num_key_value_heads=key_heads)
    if kind not in _HAVE_NO_HEAD_DIM:
        options["head_dim"] = r.choice([16, 24])
    return tf.AutoConfig.for_model(kind, **options | FAMILIES[kind](r) | overrides)


@torch.no_grad()
def randomised(model, seed=0):
    """Every weight, norm and bias differs from its neutral value, and activations stay near 1."""
    torch.manual_seed(seed)
    for name, x in model.state_dict().items():
        if name.endswith("A_log"):  # A slow decay, so that the recurrent state matters.
            x.uniform_(0.02, 0.5).log_()
        elif x.ndim > 1:
            inputs = x.shape[0] if ".c_" in name else x.shape[-1]
            x.normal_(std=inputs**-0.5)
        elif x.is_floating_point():
            x.add_(torch.randn(x.shape) * 0.2)
            # Gemma 4 does not scale its scores, and sharp attention magnifies every rounding.
            if name.endswith("q_norm.weight") and "gemma4" in model.config.model_type:
                x.mul_(0.3)
    return model


def save_random(folder, config, seed=0, auto=tf.AutoModelForCausalLM, **saving):
    model = auto.from_config(config, dtype=torch.bfloat16)
    randomised(model, seed).save_pretrained(folder, **saving)
    return folder


def edit_config(folder, drop=(), **settings):
    file = folder / "config.json"
    config = {name: x for name, x in json.loads(file.read_text()).items() if name not in drop}
    file.write_text(json.dumps(config | settings))


@torch.no_grad()
def their_logits(folder, texts, auto=tf.AutoModelForCausalLM):
    """In f32 and in bf16. Of all the rows of one text, or of the last row of each of several."""
    results = []
    for dtype in (torch.float32, torch.bfloat16):
        model = auto.from_pretrained(
            folder, dtype=dtype, attn_implementation="eager", experts_implementation="eager"
        )
        logits = [model(torch.tensor([text])).logits[0] for text in texts]
        rows = torch.stack([x[-1] for x in logits]) if texts[1:] else logits[0]
        results.append(rows.float().numpy())
    return results


def row_errors(logits, exact):
    distances = np.linalg.norm(logits.astype(np.float32) - exact, axis=1)
    return distances / np.linalg.norm(exact, axis=1)


def assert_within_twice(ours, theirs, exact, quantile=0.5):
    errors = [np.quantile(row_errors(logits, exact), quantile) for logits in (ours, theirs)]
    assert errors[0] <= 2 * errors[1], errors


def our_logits(folder, tokens, steps):
    """The last `steps` are cached steps, which must give the bits of a prompt on the CPU."""
    decoder = anybf16.Decoder(session(folder))
    rows = [decoder.feed(tokens[:-steps], all_logits=True)]
    logits = np.concatenate(rows + [decoder.feed([token]) for token in tokens[-steps:]])
    plain = anybf16.Decoder(session(folder, "cpu", optimize=False))
    assert_same_bits(plain.feed(tokens, all_logits=True), logits)
    return logits


def assert_agrees(folder, length=64, steps=24, auto=tf.AutoModelForCausalLM):
    tokens = np.random.default_rng(length).integers(3, 90, size=length).tolist()
    ours = our_logits(folder, tokens, steps)
    exact, theirs = their_logits(folder, [tokens], auto)
    # At a near tie, one rounding sends a token to another expert, and all that see it change.
    quantile = 0.25 if "expert" in (folder / "config.json").read_text() else 0.9
    for rows in (slice(-steps), slice(-steps, None)):
        assert_within_twice(ours[rows], theirs[rows], exact[rows], quantile)
