"""Exporting a transformers language model, for one unpadded text of any length.

The model is traced without its own cache. Its attention is replaced by the standard ONNX operator,
which takes the past and returns the present.
"""

import contextlib
import logging
import sys
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import onnxscript.optimizer
import torch
import transformers
from torch.onnx.ops import symbolic, symbolic_multi_out

from anybf16._core import Error
from anybf16.generate.check import check_export, lengths_to_check

_ATTENTION = "anybf16_export"
_BF16 = torch.bfloat16
_END = 2**62


def load_checkpoint(folder: Path) -> Any:
    try:
        model, report = transformers.AutoModelForCausalLM.from_pretrained(
            folder,
            dtype=_BF16,
            trust_remote_code=False,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
        )
    except Exception as error:  # Those of safetensors, huggingface_hub and each architecture.
        raise Error(f"cannot load {folder} as a causal language model: {error}") from error
    # transformers fills these with random numbers.
    for fault, names in [
        ("lacks weights", sorted(report["missing_keys"])),
        ("has weights of the wrong shape", sorted(name for name, *_ in report["mismatched_keys"])),
    ]:
        if names:
            more = f" and {len(names) - 3} more" if names[3:] else ""
            raise Error(f"the checkpoint in {folder} {fault}: {', '.join(names[:3])}{more}")
    if getattr(model.config.get_text_config(), "attn_logit_softcapping", None):
        model.set_attn_implementation("eager")  # The default, SDPA, leaves out the soft cap.
    return model


def _empty_caches(model: Any, past: int) -> dict[str, Any]:
    """Each cache under its name, less the prefix."""
    config = model.config.get_text_config()
    heads = getattr(config, "num_key_value_heads", None) or config.num_attention_heads
    size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    kinds = getattr(config, "layer_types", None) or ["full_attention"] * config.num_hidden_layers
    if others := set(kinds) - {"full_attention", "sliding_attention"}:
        raise Error(f"it has {min(others)} layers")
    names = [f"{i}.{part}" for i in range(len(kinds)) for part in ("key", "value")]
    return {name: torch.zeros(1, heads, past, size, dtype=_BF16) for name in names}


class _Step(torch.nn.Module):
    """(input_ids, position_ids, num_logits_to_keep, *past) to (logits, *present)."""

    def __init__(self, model: Any, cache_names: list[str]) -> None:
        super().__init__()
        self.model, self.cache_names = model, cache_names

    def forward(self, ids: Any, positions: Any, kept: Any, *past: Any) -> tuple[Any, ...]:
        # Each layer replaces its own entries as it is traced.
        caches = dict(zip(self.cache_names, past, strict=True))
        with _standard_operators(self.model, caches, kept):
            logits = self.model(input_ids=ids, position_ids=positions, use_cache=False).logits
        for (name, present), before in zip(caches.items(), past, strict=True):
            if present is before:
                raise Error(f"layer {name} does not use transformers' attention interface")
        return logits, *caches.values()


def _attention(
    caches: dict[str, Any], module: Any, q: Any, k: Any, v: Any, _mask: Any, **options: Any
) -> tuple[Any, None]:
    for feature in ("s_aux", "position_bias", "alibi"):
        if options.get(feature) is not None:
            raise Error(f"its attention uses {feature}")
    names = f"{module.layer_idx}.key", f"{module.layer_idx}.value"
    past = caches[names[0]].shape[2]
    total = past + q.shape[2]
    mask = None
    if window := options.get("sliding_window"):
        mask = torch.arange(total) > torch.arange(past, total)[:, None] - window
    attributes = {"is_causal": 1, "scale": float(options.get("scaling") or q.shape[3] ** -0.5)}
    if options.get("softcap"):
        attributes["softcap"] = float(options["softcap"])
    result, caches[names[0]], caches[names[1]] = symbolic_multi_out(
        "Attention",
        (q, k, v, mask, caches[names[0]], caches[names[1]]),
        attributes,
        dtypes=[q.dtype] * 3,
        shapes=[(*q.shape[:3], v.shape[3]), *((1, x.shape[1], total, x.shape[3]) for x in (k, v))],
    )
    return result.transpose(1, 2), None


def _last_logits(kept: Any, head: Any, x: Any) -> Any:
    """Only the wanted rows meet the largest matrix. Tracing takes that to be all of them."""
    bounds = -kept.reshape(1), torch.tensor([_END]), torch.tensor([1])
    x = symbolic("Slice", (x, *bounds), dtype=x.dtype, shape=x.shape)
    return torch.nn.functional.linear(x, head.weight, head.bias)


@contextlib.contextmanager
def _standard_operators(model: Any, caches: dict[str, Any], kept: Any) -> Iterator[None]:
    head = model.get_output_embeddings()
    transformers.AttentionInterface.register(_ATTENTION, partial(_attention, caches))
    usual = model.config._attn_implementation
    model.config._attn_implementation = _ATTENTION
    head.forward = partial(_last_logits, kept, head)
    try:
        yield
    finally:
        model.config._attn_implementation = usual
        del head.forward


def export(model: Any, target: Path) -> None:
    """Write `model`, which is in bf16, to `target`, and its weights beside that.

    Raises unless the export computes what `model` does. The files may then still exist.
    """
    try:
        lengths = lengths_to_check(model)
        _trace(model).save(target, external_data=True)
        check_export(model, target, lengths)
    except OSError:
        raise
    except Exception as error:  # An architecture that is unlike the others can fail anywhere.
        cause = error.__cause__ or error
        raise Error(f"cannot export this {model.config.model_type} model: {cause}") from error


def _trace(model: Any) -> Any:
    caches = _empty_caches(model, past=5)
    tokens = torch.arange(3)[None]
    free = torch.export.Dim.DYNAMIC
    cache_axes = tuple({2: free} for _ in caches)
    # The exporter warns of packages that no language model needs.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(sys.stderr):
        program = torch.onnx.export(
            _Step(model.requires_grad_(False), list(caches)).eval(),
            (tokens, tokens + 5, torch.tensor(1), *caches.values()),
            dynamo=True,
            opset_version=23,
            input_names=["input_ids", "position_ids", "num_logits_to_keep"]
            + [f"past_key_values.{name}" for name in caches],
            output_names=["logits"] + [f"present.{name}" for name in caches],
            dynamic_shapes=({1: free}, {1: free}, {}, cache_axes),
            # It is slow, and anybf16 does the same work as it loads.
            optimize=False,
        )

    graph = program.model.graph
    if any(node.op_type == "SplitToSequence" for node in graph):
        # Turns those into Split, which needs no sequence type.
        onnxscript.optimizer.fold_constants(program.model)
        onnxscript.optimizer.remove_unused_nodes(program.model)
    for node in graph:
        node.metadata_props.clear()  # Stack traces, which outweigh the nodes.
        for value in node.outputs:
            value.metadata_props.clear()
            if not value.is_graph_output():
                value.shape = None  # After the last Slice, the traced shapes are wrong.
    logits = graph.outputs[0]
    logits.shape = type(logits.shape)([1, "num_logits_to_keep", logits.shape[2]])
    return program
