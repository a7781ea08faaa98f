// The settings that several families of models read in the same way.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "frontends/checkpoint/architecture.hpp"

namespace anybf16::checkpoint {

inline constexpr std::string_view full_attention = "full_attention";
inline constexpr std::string_view sliding_attention = "sliding_attention";

/// The sizes, the norms' epsilon, the activation, and layers of full attention with no rotary
/// embedding.
Architecture read_sizes(const Config& config);

std::int64_t layer_count(const Config& config, std::string_view name);

/// `read_sizes`, with one rotary embedding for all layers.
Architecture read_llama_like(const Config& config);

Activation read_activation(const Config& config, std::string_view name);

void read_attention_bias(const Config& config, Architecture& model);

/// Reads "head_dim" and "num_key_value_heads".
void read_heads(const Config& config, const Architecture& model, Layer& layer);

/// The rotary parameters as transformers 4 or 5 saves them.
Config rope_of(const Config& config);

/// Throws if `rope` turns only a part of each head, which this family's code does not do.
void refuse_partial_rotary(const Config& rope, const Config& config);

void set_rotary(Architecture& model, const Config& rope, const Config& config);

/// Sets each layer's mixer and window from "layer_types". Without that list, layer i is of type
/// `other` if `is_other(i)`. Only that type and full attention may occur. Returns which are
/// `other`.
std::vector<bool> read_layer_types(const Config& config, Architecture& model,
                                   std::string_view other,
                                   const std::function<bool(std::int64_t)>& is_other);

/// Gives every layer the "sliding_window", if there is one.
void read_shared_window(const Config& config, Architecture& model);

void read_experts(const Config& config, Architecture& model, std::string_view count,
                  std::string_view chosen, std::string_view size);

}  // namespace anybf16::checkpoint
