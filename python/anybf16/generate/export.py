"""Exporting a transformers language model, for one unpadded text of any length.

The model is traced without its own cache. Its attention, and Qwen3.5's GatedDeltaNet, are replaced
by standard ONNX operators that take the past and return the present.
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

# Those that are x / rms(x) * weight.
_PLAIN_NORMS = {f"{family}RMSNorm" for family in ("Llama", "Mistral", "Qwen2", "Qwen3")}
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
    nets = {m.layer_idx: m for m in model.modules() if type(m).__name__ == "Qwen3_5GatedDeltaNet"}
    kinds = getattr(config, "layer_types", None) or ["full_attention"] * config.num_hidden_layers
    caches = {}
    for i, kind in enumerate(kinds):
        if net := nets.get(i):
            history = net.conv_kernel_size - 1
            caches[f"{i}.conv_state"] = torch.zeros(1, net.conv_dim, history, dtype=_BF16)
            caches[f"{i}.recurrent_state"] = torch.zeros(
                1, net.num_v_heads, net.head_k_dim, net.head_v_dim
            )
        elif kind in ("full_attention", "sliding_attention"):
            for part in ("key", "value"):
                caches[f"{i}.{part}"] = torch.zeros(1, heads, past, size, dtype=_BF16)
        else:
            raise Error(f"it has {kind} layers")
    return caches


def _rms_norm(x: Any, weight: Any, epsilon: float) -> Any:
    attributes = {"epsilon": float(epsilon), "axis": -1}
    return symbolic("RMSNormalization", (x, weight), attributes, dtype=x.dtype, shape=x.shape)


def _plain_norm(norm: Any, x: Any) -> Any:
    return _rms_norm(x, norm.weight, norm.variance_epsilon)


def _zero_centred_norm(norm: Any, x: Any) -> Any:
    return _rms_norm(x.float(), 1 + norm.weight.float(), norm.eps).to(x.dtype)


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


def _gated_delta_net(caches: dict[str, Any], net: Any, hidden_states: Any, **_: Any) -> Any:
    x, length, heads = hidden_states, hidden_states.shape[1], net.num_v_heads
    conv, recurrent = f"{net.layer_idx}.conv_state", f"{net.layer_idx}.recurrent_state"
    mixed = net.in_proj_qkv(x).transpose(1, 2)
    mixed, caches[conv] = symbolic_multi_out(
        "CausalConvWithState",
        (mixed, net.conv1d.weight, net.conv1d.bias, caches[conv]),
        {"activation": net.activation},
        dtypes=[x.dtype] * 2,
        shapes=[mixed.shape, caches[conv].shape],
    )
    mixed, width = mixed.transpose(1, 2).float(), net.key_dim
    q, k, v = mixed[..., :width], mixed[..., width : 2 * width], mixed[..., 2 * width :]

    def unit_heads(y: Any) -> Any:
        """Of length 1, and one for each value head, since the operator shares only query heads."""
        size = net.head_k_dim
        y = _rms_norm(y.reshape(1, length, -1, size), torch.full([size], size**-0.5), 1e-6 / size)
        if heads != net.num_k_heads:
            y = y[:, :, :, None].expand(-1, -1, -1, heads // net.num_k_heads, -1)
        return y.reshape(1, length, heads * size)

    rate = torch.nn.functional.softplus(net.in_proj_a(x).float() + net.dt_bias.float())
    decay, beta = -net.A_log.float().exp() * rate, net.in_proj_b(x).float().sigmoid()
    y, caches[recurrent] = symbolic_multi_out(
        "LinearAttention",
        (unit_heads(q), unit_heads(k), v, caches[recurrent], decay, beta),
        {"q_num_heads": heads, "kv_num_heads": heads, "update_rule": "gated_delta"},
        dtypes=[torch.float32] * 2,
        shapes=[v.shape, caches[recurrent].shape],
    )
    y = y.reshape(1, length, heads, net.head_v_dim)
    y = _rms_norm(y, net.norm.weight.float(), net.norm.variance_epsilon).reshape(v.shape)
    return net.out_proj((y * torch.nn.functional.silu(net.in_proj_z(x).float())).to(x.dtype))


def _last_logits(kept: Any, head: Any, x: Any) -> Any:
    """Only the wanted rows meet the largest matrix. Tracing takes that to be all of them."""
    bounds = -kept.reshape(1), torch.tensor([_END]), torch.tensor([1])
    x = symbolic("Slice", (x, *bounds), dtype=x.dtype, shape=x.shape)
    return torch.nn.functional.linear(x, head.weight, head.bias)


@contextlib.contextmanager
def _standard_operators(model: Any, caches: dict[str, Any], kept: Any) -> Iterator[None]:
    forwards: dict[str, Any] = {
        **dict.fromkeys(_PLAIN_NORMS, _plain_norm),
        "Qwen3_5RMSNorm": _zero_centred_norm,
        "Qwen3_5GatedDeltaNet": partial(_gated_delta_net, caches),
    }
    kinds = {module: type(module).__name__ for module in model.modules()}
    patches = {module: forwards[kind] for module, kind in kinds.items() if kind in forwards}
    patches[model.get_output_embeddings()] = partial(_last_logits, kept)
    transformers.AttentionInterface.register(_ATTENTION, partial(_attention, caches))
    usual = model.config._attn_implementation
    model.config._attn_implementation = _ATTENTION
    for module, forward in patches.items():
        module.forward = partial(forward, module)
    try:
        yield
    finally:
        model.config._attn_implementation = usual
        for module in patches:
            del module.forward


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
    cache_axes = tuple({2: free} if n.endswith((".key", ".value")) else {} for n in caches)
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
    if any(node.op_type == "LinearAttention" for node in graph):
        # The exporter stops short of opset 27. The operators that it writes mean the same there.
        graph.opset_imports[""] = 27
    return program
