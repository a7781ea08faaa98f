// Each family of models, as what it changes in the one decoder.
#include <algorithm>
#include <cmath>

#include "base/check.hpp"
#include "core/shapes.hpp"
#include "frontends/checkpoint/gemma.hpp"
#include "frontends/checkpoint/settings.hpp"

namespace anybf16::checkpoint {
namespace {

Architecture llama(const Config& config) {
  Architecture model = read_llama_like(config);
  read_attention_bias(config, model);
  model.mlp_bias = config.flag("mlp_bias");
  return model;
}

Architecture mistral(const Config& config) {
  Architecture model = read_llama_like(config);
  read_shared_window(config, model);
  return model;
}

Architecture mixtral(const Config& config) {
  Architecture model = mistral(config);
  model.norm = NormForm::rms_then_scale;
  read_experts(config, model, config.has("num_experts") ? "num_experts" : "num_local_experts",
               "num_experts_per_tok", "intermediate_size");
  for (Layer& layer : model.layers) {
    layer.has_experts = true;
    layer.mlp_size = 0;
  }
  return model;
}

Architecture smollm3(const Config& config) {
  Architecture model = llama(config);
  model.norm = NormForm::rms_then_scale;
  // Despite its name, the list has a 1 for each layer that does rotate.
  const auto rotates = config.find<std::vector<std::int64_t>>("no_rope_layers");
  config.check(!rotates || rotates->size() >= model.layers.size(), "no_rope_layers",
               "must have an entry for each layer");
  for (std::int64_t i = 0; i < std::ssize(model.layers); ++i) {
    if (rotates ? (*rotates)[i] == 0 : (i + 1) % config.count("no_rope_layer_interval") == 0)
      model.layers[i].rotary = nullptr;
  }
  read_layer_types(config, model, sliding_attention, [&](std::int64_t i) {
    return config.flag("use_sliding_window") && config.has("sliding_window") &&
           model.layers[i].rotary == nullptr;
  });
  return model;
}

Architecture granite(const Config& config) {
  Architecture model = llama(config);
  model.norm = NormForm::rms_then_scale;
  model.embedding_scale = config.positive("embedding_multiplier", 1);
  model.residual_scale = config.positive("residual_multiplier", 1);
  model.logit_divisor = config.positive("logits_scaling", 1);
  for (Layer& layer : model.layers) layer.score_scale = config.positive("attention_multiplier", 1);
  return model;
}

Architecture olmo2(const Config& config) {
  Architecture model = read_llama_like(config);
  read_attention_bias(config, model);
  model.query_key_norm = QueryKeyNorm::of_all_heads;
  model.rotates_in_f32 = true;
  model.names = {.norm_before_mixer = {},
                 .norm_after_mixer = "post_attention_layernorm",
                 .norm_before_mlp = {},
                 .norm_after_mlp = "post_feedforward_layernorm"};
  return model;
}

Architecture phi3(const Config& config) {
  Architecture model = read_sizes(config);
  model.norm = NormForm::rms_then_scale;
  model.names = {.joined_queries_keys_values = "qkv_proj", .joined_gate_and_up = "gate_up_proj"};
  read_shared_window(config, model);
  // Its first configurations had other names for LongRoPE.
  const Config rope = rope_of(config);
  const auto type = rope.find<std::string>(rope.has("rope_type") ? "rope_type" : "type");
  const bool renamed = type == "su" || type == "yarn";
  set_rotary(model, renamed ? Config::parse(R"({"rope_type": "longrope"})").over(rope) : rope,
             config);
  return model;
}

Architecture gpt2(const Config& config) {
  config.refuse("add_cross_attention");
  Architecture model;
  model.vocabulary = config.count("vocab_size");
  model.width = config.count("n_embd");
  model.heads = config.count("n_head");
  config.check(model.width % model.heads == 0, "n_head", "must divide n_embd");
  model.positions = config.count("n_positions");
  model.norm = NormForm::centred_with_bias;
  model.epsilon = config.positive("layer_norm_epsilon");
  model.activation = read_activation(config, "activation_function");
  model.ties_embedding = config.flag("tie_word_embeddings");
  model.weights_are_in_by_out = model.query_key_value_bias = model.attention_output_bias =
      model.mlp_bias = true;
  model.names = {.embedding = "wte",
                 .position_embedding = "wpe",
                 .layers = "h",
                 .final_norm = "ln_f",
                 .norm_before_mixer = "ln_1",
                 .norm_before_mlp = "ln_2",
                 .attention = "attn",
                 .joined_queries_keys_values = "c_attn",
                 .attention_output = "c_proj",
                 .gate = {},
                 .up = "c_fc",
                 .down = "c_proj"};
  const std::int64_t size = model.width / model.heads;
  const double scale = config.flag("scale_attn_weights") ? 1 / std::sqrt(size) : 1;
  for (std::int64_t i = 1; i <= layer_count(config, "n_layer"); ++i) {
    model.layers.push_back(
        {.head_size = size,
         .key_heads = model.heads,
         .score_scale = config.flag("scale_attn_by_inverse_layer_idx") ? scale / i : scale,
         .mlp_size = config.count("n_inner", 4 * model.width)});
  }
  return model;
}

Architecture qwen2(const Config& config) {
  Architecture model = read_llama_like(config);
  model.query_key_value_bias = true;
  const bool slides = config.flag("use_sliding_window") && config.has("sliding_window");
  const auto sliding = read_layer_types(config, model, sliding_attention, [&](std::int64_t i) {
    return slides && i >= config.get<std::int64_t>("max_window_layers");
  });
  config.check(slides || !std::ranges::contains(sliding, true), "layer_types",
               "has windows, but use_sliding_window is off");
  return model;
}

Architecture qwen3(const Config& config) {
  Architecture model = qwen2(config);
  read_attention_bias(config, model);
  model.query_key_norm = QueryKeyNorm::of_each_head;
  return model;
}

Architecture qwen3_moe(const Config& config) {
  Architecture model = read_llama_like(config);
  read_attention_bias(config, model);
  model.norm = NormForm::rms_then_scale;
  model.query_key_norm = QueryKeyNorm::of_each_head;
  if (config.flag("use_sliding_window")) read_shared_window(config, model);
  read_experts(config, model, config.has("num_local_experts") ? "num_local_experts" : "num_experts",
               "num_experts_per_tok", "moe_intermediate_size");
  model.experts.renormalizes = config.flag("norm_topk_prob");
  const auto dense = config.find<std::vector<std::int64_t>>("mlp_only_layers");
  for (std::int64_t i = 0; i < std::ssize(model.layers); ++i) {
    if ((dense && std::ranges::contains(*dense, i)) ||
        (i + 1) % config.count("decoder_sparse_step") != 0)
      continue;
    model.layers[i].has_experts = true;
    model.layers[i].mlp_size = 0;
  }
  return model;
}

Architecture qwen3_5(const Config& config) {
  Architecture model = read_sizes(config);
  set_rotary(model, rope_of(config), config);
  read_attention_bias(config, model);
  config.check(model.activation == Activation::silu, "hidden_act", "is not supported");
  config.check(config.flag("attn_output_gate"), "attn_output_gate", "is not supported");
  model.norm = NormForm::rms_around_one;
  model.query_key_norm = QueryKeyNorm::of_each_head;
  model.gates_attention = true;
  model.conv_size = config.count("linear_conv_kernel_dim");
  model.delta_net = {config.count("linear_num_key_heads"), config.count("linear_num_value_heads"),
                     config.count("linear_key_head_dim"), config.count("linear_value_head_dim")};
  config.check(model.delta_net.value_heads % model.delta_net.key_heads == 0, "linear_num_key_heads",
               "must divide linear_num_value_heads");
  read_layer_types(config, model, "linear_attention", [&](std::int64_t i) {
    return (i + 1) % config.count("full_attention_interval") != 0;
  });
  return model;
}

Architecture lfm2(const Config& config) {
  Architecture model = read_llama_like(config);
  model.epsilon = config.positive("norm_eps");
  model.activation = Activation::silu;
  model.norm = NormForm::rms_then_scale;
  model.query_key_norm = QueryKeyNorm::of_each_head;
  model.ties_embedding = config.find<bool>("tie_embedding").value_or(model.ties_embedding);
  model.conv_size = config.count("conv_L_cache");
  model.conv_bias = config.flag("conv_bias");
  model.names = {.final_norm = "embedding_norm",
                 .norm_before_mixer = "operator_norm",
                 .norm_before_mlp = "ffn_norm",
                 .attention_output = "out_proj",
                 .query_norm = "q_layernorm",
                 .key_norm = "k_layernorm",
                 .mlp = "feed_forward",
                 .gate = "w1",
                 .up = "w3",
                 .down = "w2"};
  const auto attending = config.find<std::vector<std::int64_t>>("full_attn_idxs");
  read_layer_types(config, model, "conv", [&](std::int64_t i) {
    return attending && !std::ranges::contains(*attending, i);
  });

  std::int64_t size = config.count("block_ff_dim", model.layers[0].mlp_size);
  if (config.flag("block_auto_adjust_ff_dim")) {
    size = 2 * size / 3;
    if (config.has("block_ffn_dim_multiplier")) {
      const double scaled =
          std::min<double>(config.positive("block_ffn_dim_multiplier") * size, Config::max_count);
      size = round_up(static_cast<std::int64_t>(scaled), config.count("block_multiple_of"));
    }
  }
  for (Layer& layer : model.layers) layer.mlp_size = size;
  return model;
}

// What transformers takes a setting to be if a configuration leaves it out.

constexpr std::string_view llama_defaults = R"({
  "vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 11008, "num_hidden_layers": 32,
  "num_attention_heads": 32, "hidden_act": "silu", "max_position_embeddings": 2048,
  "rms_norm_eps": 1e-6, "rope_theta": 1e4})";

constexpr std::string_view qwen_defaults = R"({
  "vocab_size": 151936, "intermediate_size": 22016, "num_key_value_heads": 32,
  "max_position_embeddings": 32768, "sliding_window": 4096, "max_window_layers": 28})";

constexpr std::string_view mistral_defaults = R"({
  "intermediate_size": 14336, "num_key_value_heads": 8, "max_position_embeddings": 131072})";

constexpr std::string_view gemma_defaults = R"({
  "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26, "num_attention_heads": 8,
  "num_key_value_heads": 4, "head_dim": 256, "hidden_activation": "gelu_pytorch_tanh",
  "max_position_embeddings": 131072, "tie_word_embeddings": true, "query_pre_attn_scalar": 256,
  "sliding_window": 4096})";

struct Family {
  std::string_view model_type;
  Architecture (*read)(const Config&);
  std::string_view defaults = "{}";
  std::string_view shared_defaults = "{}";  ///< Under those, and over Llama's.
};

// A type that ends in "_text" also comes without that, with its settings under "text_config".
// clang-format off
constexpr Family families[] = {
    {"llama", llama},
    {"granite", granite},
    {"mistral", mistral, R"({"sliding_window": 4096})", mistral_defaults},
    {"mixtral", mixtral, R"({
      "rms_norm_eps": 1e-5, "rope_theta": 1e6, "num_local_experts": 8, "num_experts_per_tok": 2})",
      mistral_defaults},
    {"smollm3", smollm3, R"({
      "vocab_size": 128256, "hidden_size": 2048, "num_hidden_layers": 36, "num_attention_heads": 16,
      "num_key_value_heads": 4, "max_position_embeddings": 32768, "rope_theta": 2e6,
      "no_rope_layer_interval": 4, "tie_word_embeddings": true})"},
    {"olmo2", olmo2, R"({"vocab_size": 50304, "rms_norm_eps": 1e-5})"},
    {"phi3", phi3, R"({
      "vocab_size": 32064, "hidden_size": 3072, "intermediate_size": 8192, "rms_norm_eps": 1e-5,
      "max_position_embeddings": 4096, "original_max_position_embeddings": 4096})"},
    {"gpt2", gpt2, R"({
      "vocab_size": 50257, "n_positions": 1024, "n_embd": 768, "n_layer": 12, "n_head": 12,
      "activation_function": "gelu_new", "layer_norm_epsilon": 1e-5, "scale_attn_weights": true,
      "tie_word_embeddings": true})"},
    {"qwen2", qwen2, "{}", qwen_defaults},
    {"qwen3", qwen3, R"({"head_dim": 128})", qwen_defaults},
    {"qwen3_moe", qwen3_moe, R"({
      "hidden_size": 2048, "intermediate_size": 6144, "num_hidden_layers": 24,
      "num_key_value_heads": 4, "decoder_sparse_step": 1, "moe_intermediate_size": 768,
      "num_experts_per_tok": 8, "num_experts": 128})", qwen_defaults},
    {"qwen3_5_text", qwen3_5, R"({
      "vocab_size": 248320, "intermediate_size": 12288, "num_attention_heads": 16,
      "num_key_value_heads": 4, "head_dim": 256, "partial_rotary_factor": 0.25,
      "attn_output_gate": true, "full_attention_interval": 4, "linear_conv_kernel_dim": 4,
      "linear_key_head_dim": 128, "linear_value_head_dim": 128, "linear_num_key_heads": 16,
      "linear_num_value_heads": 32})", qwen_defaults},
    {"lfm2", lfm2, R"({
      "vocab_size": 65536, "hidden_size": 2560, "intermediate_size": 12288,
      "num_key_value_heads": 8, "max_position_embeddings": 128000, "norm_eps": 1e-5,
      "rope_theta": 1e6, "tie_word_embeddings": true, "conv_L_cache": 3, "block_multiple_of": 256,
      "block_ffn_dim_multiplier": 1, "block_auto_adjust_ff_dim": true})"},
    {"gemma2", gemma2, R"({
      "vocab_size": 256000, "max_position_embeddings": 8192, "final_logit_softcapping": 30,
      "attn_logit_softcapping": 50})", gemma_defaults},
    {"gemma3_text", gemma3, R"({
      "vocab_size": 262208, "rope_theta": 1e6, "rope_local_base_freq": 1e4})", gemma_defaults},
    {"gemma4_text", gemma4, R"({
      "vocab_size": 262144, "num_hidden_layers": 30, "sliding_window": 512, "global_head_dim": 512,
      "vocab_size_per_layer_input": 262144, "hidden_size_per_layer_input": 256})", gemma_defaults},
};
// clang-format on

std::string_view whole_type(const Family& family) {
  constexpr std::string_view suffix = "_text";
  const std::string_view type = family.model_type;
  return type.substr(0, type.size() - (type.ends_with(suffix) ? suffix.size() : 0));
}

}  // namespace

Architecture read_architecture(const Config& file) {
  const auto type = file.get<std::string>("model_type");
  const Family* family = std::ranges::find_if(
      families, [&](const Family& f) { return type == f.model_type || type == whole_type(f); });
  file.check(family != std::end(families), "model_type",
             "is not an architecture that runs without an export");
  const Config own = type == family->model_type ? file : file.section("text_config");
  for (const Config& part : {file, own}) {
    part.refuse("quantization_config");
    part.refuse("attention_chunk_size");
    part.check(part.find<bool>("is_causal").value_or(true), "is_causal", "is not supported");
    if (family->read != gemma4 && !part.section("per_layer_config").names().empty())
      part.refuse("per_layer_config");
  }
  Architecture model = family->read(own.over(Config::parse(family->defaults))
                                        .over(Config::parse(family->shared_defaults))
                                        .over(Config::parse(llama_defaults)));
  model.ties_embedding |= type != family->model_type && file.flag("tie_word_embeddings");
  // transformers caps the logits of Gemma 3 only where it has no vision part.
  if (type == "gemma3") model.logit_cap = 0;
  return model;
}

std::vector<std::string> model_types() {
  std::vector<std::string> types;
  for (const Family& family : families) {
    types.emplace_back(whole_type(family));
    if (types.back() != family.model_type) types.emplace_back(family.model_type);
  }
  return types;
}

}  // namespace anybf16::checkpoint
