#include "frontends/checkpoint/gemma.hpp"

#include <charconv>
#include <cmath>
#include <map>

#include "anybf16/bfloat16.hpp"
#include "base/check.hpp"
#include "frontends/checkpoint/settings.hpp"

namespace anybf16::checkpoint {
namespace {

/// What all Gemmas share. Every `period`th layer sees the whole text, and the others a window.
Architecture any_gemma(const Config& config, std::int64_t period) {
  // "vision" lets only the parts of an image see each other.
  if (!config.is("use_bidirectional_attention", "vision"))
    config.refuse("use_bidirectional_attention");
  Architecture model = read_sizes(Config::parse(R"({"hidden_act": "gelu"})").over(config));
  read_attention_bias(config, model);
  model.activation = read_activation(config, "hidden_activation");
  model.norm = NormForm::rms_around_one;
  model.embedding_scale = static_cast<float>(bfloat16(std::sqrt(static_cast<float>(model.width))));
  model.logit_cap = config.positive("final_logit_softcapping", 0);
  model.names = {.norm_after_mixer = "post_attention_layernorm",
                 .norm_before_mlp = "pre_feedforward_layernorm",
                 .norm_after_mlp = "post_feedforward_layernorm"};
  read_layer_types(config, model, sliding_attention,
                   [&](std::int64_t i) { return (i + 1) % period != 0; });
  for (Layer& layer : model.layers)
    layer.score_scale = 1 / std::sqrt(config.positive("query_pre_attn_scalar", 1));
  return model;
}

/// Gives the layers with a window and those without their own rotary embeddings.
void set_rotary_by_type(const Config& config, Architecture& model, const Config& local_config) {
  config.refuse("attn_logit_softcapping");
  const Config both = config.section("rope_parameters");
  std::map<std::pair<bool, std::int64_t>, std::shared_ptr<const Rotary>> known;
  for (Layer& layer : model.layers) {
    const bool is_local = layer.window > 0;
    const Config rope = is_local
                            ? both.section(sliding_attention)
                            : config.section("rope_scaling").over(both.section(full_attention));
    refuse_partial_rotary(rope, config);
    auto& rotary = known[{is_local, layer.head_size}];
    if (!rotary)
      rotary = std::make_shared<const Rotary>(
          read_rotary(rope, is_local ? local_config : config, layer.head_size));
    layer.rotary = rotary;
  }
}

/// transformers saves the heads of the layers with no window under "per_layer_config". The
/// published configurations have settings of their own for those.
void read_gemma4_heads(const Config& config, Architecture& model) {
  const Config by_layer = config.section("per_layer_config");
  for (const std::string& number : by_layer.names()) {
    std::size_t i = model.layers.size();
    std::from_chars(number.data(), number.data() + number.size(), i);
    config.check(i < model.layers.size(), "per_layer_config",
                 "must have the numbers of layers as its keys");
    const Config own = by_layer.section(number);
    for (const std::string& name : own.names())
      own.check(name == "head_dim" || name == "num_key_value_heads", name,
                "is not supported for one layer alone");
    read_heads(own.over(config), model, model.layers[i]);
  }
  for (Layer& layer : model.layers) {
    layer.values_are_keys = layer.window == 0 && config.flag("attention_k_eq_v");
    if (layer.window == 0 && !config.has("per_layer_config")) {
      const std::int64_t key_heads =
          layer.values_are_keys ? config.count("num_global_key_value_heads", layer.key_heads)
                                : layer.key_heads;
      read_heads(Config::parse(fmt::format(R"({{"head_dim": {}, "num_key_value_heads": {}}})",
                                           config.count("global_head_dim"), key_heads)),
                 model, layer);
    }
    layer.score_scale = 1;
  }
}

/// Each of the last layers takes the keys and values of the last earlier one of its type.
void read_gemma4_sharing(const Config& config, Architecture& model) {
  const std::int64_t first = std::ssize(model.layers) - config.count("num_kv_shared_layers", 0, 0);
  std::map<std::int64_t, std::size_t> last_with_window;
  for (std::int64_t i = 0; i < std::ssize(model.layers); ++i) {
    Layer& layer = model.layers[i];
    if (i < first) {
      last_with_window[layer.window] = i;
      continue;
    }
    config.check(last_with_window.contains(layer.window), "num_kv_shared_layers",
                 "must leave a layer of each type with keys of its own");
    layer.borrows_keys_of = last_with_window[layer.window];
    if (config.flag("use_double_wide_mlp")) layer.mlp_size *= 2;
  }
}

}  // namespace

Architecture gemma2(const Config& config) {
  Architecture model = any_gemma(config, 2);
  model.score_cap = config.positive("attn_logit_softcapping", 0);
  refuse_partial_rotary(rope_of(config), config);
  set_rotary(model, rope_of(config), config);
  return model;
}

Architecture gemma3(const Config& config) {
  Architecture model = any_gemma(config, config.count("sliding_window_pattern", 6));
  model.query_key_norm = QueryKeyNorm::of_each_head;
  const std::string local =
      fmt::format(R"({{"rope_theta": {}}})", config.positive("rope_local_base_freq"));
  set_rotary_by_type(config, model, Config::parse(local).over(config));
  return model;
}

Architecture gemma4(const Config& config) {
  Architecture model = any_gemma(config, 6);
  model.layers.back().window = 0;
  model.norm = NormForm::rms;
  model.query_key_norm = QueryKeyNorm::of_each_head;
  model.normalizes_values = model.scales_layers = true;
  model.layer_input_size = config.count("hidden_size_per_layer_input", 0, 0);
  if (model.layer_input_size > 0)
    model.layer_input_vocabulary = config.count("vocab_size_per_layer_input");
  read_gemma4_heads(config, model);
  read_gemma4_sharing(config, model);
  const Config usual = Config::parse(R"({"rope_parameters": {"full_attention":
      {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e6}}})");
  set_rotary_by_type(config.has("rope_parameters") ? config : config.over(usual), model, config);
  if (!config.flag("enable_moe_block")) return model;
  read_experts(config, model, "num_experts", "top_k_experts", "moe_intermediate_size");
  for (Layer& layer : model.layers) layer.has_experts = true;
  return model;
}

}  // namespace anybf16::checkpoint
