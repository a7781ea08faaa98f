"""Writing a checkpoint in the format of llama.cpp."""

from pathlib import Path

import gguf
import numpy as np
from anybf16.generate import export
from timing import to_numpy


def write_gguf(folder: Path, path: Path) -> None:
    """A Llama's weights in BF16, without its tokenizer."""
    model = export.load_checkpoint(folder).requires_grad_(False)
    config = model.config
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, x in model.named_parameters():
        if name.endswith(("q_proj.weight", "k_proj.weight")):  # llama.cpp rotates neighbours.
            x = x.reshape(-1, 2, config.head_dim // 2, x.shape[1]).transpose(1, 2).reshape(x.shape)
        target = names.get_name(name, [".weight"])
        if x.dim() == 1:
            writer.add_tensor(target, x.float().numpy())
        else:
            writer.add_tensor(
                target, to_numpy(x).view(np.uint8), raw_dtype=gguf.GGMLQuantizationType.BF16
            )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
