#include "frontends/checkpoint/settings.hpp"

#include <algorithm>
#include <cmath>

#include "base/check.hpp"

namespace anybf16::checkpoint {

Architecture read_sizes(const Config& config) {
  Architecture model;
  model.vocabulary = config.count("vocab_size");
  model.width = config.count("hidden_size");
  model.heads = config.count("num_attention_heads");
  model.epsilon = config.positive("rms_norm_eps");
  model.activation = read_activation(config, "hidden_act");
  model.ties_embedding = config.flag("tie_word_embeddings");
  Layer layer{.mlp_size = config.count("intermediate_size")};
  read_heads(config, model, layer);
  model.layers.assign(layer_count(config, "num_hidden_layers"), layer);
  return model;
}

std::int64_t layer_count(const Config& config, std::string_view name) {
  constexpr std::int64_t most = 4096;
  config.check(config.count(name) <= most, name, "must be at most 4096");
  return config.count(name);
}

Architecture read_llama_like(const Config& config) {
  Architecture model = read_sizes(config);
  refuse_partial_rotary(rope_of(config), config);
  set_rotary(model, rope_of(config), config);
  return model;
}

Activation read_activation(const Config& config, std::string_view name) {
  using Row = std::pair<std::string_view, Activation>;
  static constexpr Row rows[] = {{"silu", Activation::silu},
                                 {"swish", Activation::silu},
                                 {"gelu", Activation::gelu},
                                 {"gelu_pytorch_tanh", Activation::gelu_tanh},
                                 {"gelu_new", Activation::spelled_gelu_tanh},
                                 {"relu", Activation::relu}};
  const Row* row = std::ranges::find(rows, config.get<std::string>(name), &Row::first);
  config.check(row != std::end(rows), name, "is not supported");
  return row->second;
}

void read_attention_bias(const Config& config, Architecture& model) {
  model.query_key_value_bias = model.attention_output_bias = config.flag("attention_bias");
}

void read_heads(const Config& config, const Architecture& model, Layer& layer) {
  constexpr std::int64_t largest_head = 1 << 14;
  layer.head_size = config.count("head_dim", model.width / model.heads);
  config.check(layer.head_size <= largest_head, "head_dim", "must be at most 16384");
  layer.key_heads = config.count("num_key_value_heads", model.heads);
  config.check(model.heads % layer.key_heads == 0, "num_key_value_heads",
               "must divide the number of heads");
  layer.score_scale = 1 / std::sqrt(static_cast<double>(layer.head_size));
}

Config rope_of(const Config& config) {
  const Config scaling = config.section("rope_scaling");
  return scaling.names().empty() ? config.section("rope_parameters") : scaling;
}

void refuse_partial_rotary(const Config& rope, const Config& config) {
  const Config both = rope.over(config);
  both.check(both.positive("partial_rotary_factor", 1) == 1 ||
                 rope.find<std::string>("rope_type") == "proportional",
             "partial_rotary_factor", "is not supported for this architecture");
}

void set_rotary(Architecture& model, const Config& rope, const Config& config) {
  const auto rotary =
      std::make_shared<const Rotary>(read_rotary(rope, config, model.layers[0].head_size));
  for (Layer& layer : model.layers) layer.rotary = rotary;
}

std::vector<bool> read_layer_types(const Config& config, Architecture& model,
                                   std::string_view other,
                                   const std::function<bool(std::int64_t)>& is_other) {
  const auto listed = config.find<std::vector<std::string>>("layer_types");
  config.check(!listed || listed->size() == model.layers.size(), "layer_types",
               "must have an entry for each layer");
  std::vector<bool> others;
  for (Layer& layer : model.layers) {
    const std::int64_t i = std::ssize(others);
    const std::string_view type = listed        ? std::string_view((*listed)[i])
                                  : is_other(i) ? other
                                                : full_attention;
    config.check(type == other || type == full_attention, "layer_types",
                 fmt::format("has {}, which is not supported", quote(type)));
    others.push_back(type == other);
    if (type == sliding_attention) layer.window = config.count("sliding_window");
    if (type == "linear_attention") layer.mixer = Mixer::gated_delta_net;
    if (type == "conv") layer.mixer = Mixer::short_conv;
  }
  return others;
}

void read_shared_window(const Config& config, Architecture& model) {
  read_layer_types(config, model, sliding_attention,
                   [&](std::int64_t /*layer*/) { return config.has("sliding_window"); });
}

void read_experts(const Config& config, Architecture& model, std::string_view count,
                  std::string_view chosen, std::string_view size) {
  model.experts = {
      .count = config.count(count), .chosen = config.count(chosen), .size = config.count(size)};
  config.check(model.experts.chosen <= model.experts.count, chosen,
               "must be at most the number of experts");
}

}  // namespace anybf16::checkpoint
