// What sets one decoder apart from another. The defaults are those of Llama.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "frontends/checkpoint/config.hpp"
#include "frontends/checkpoint/rotary.hpp"

namespace anybf16::checkpoint {

/// How a layer lets tokens see earlier ones.
enum class Mixer { attention, gated_delta_net, short_conv };

enum class NormForm {
  rms,               ///< x / rms(x) * weight, rounded once.
  rms_then_scale,    ///< The same, but also rounded before the product.
  rms_around_one,    ///< x / rms(x) * (1 + weight).
  centred_with_bias  ///< LayerNorm.
};

/// The spelled-out forms round each step, as their models do.
enum class Activation { silu, gelu, gelu_tanh, spelled_gelu_tanh, relu };

enum class QueryKeyNorm { none, of_each_head, of_all_heads };

struct Layer {
  Mixer mixer = Mixer::attention;
  std::int64_t head_size = 0;
  std::int64_t key_heads = 0;
  double score_scale = 0;
  std::int64_t window = 0;                          ///< Zero for none.
  std::shared_ptr<const Rotary> rotary = {};        ///< Null for none.
  std::optional<std::size_t> borrows_keys_of = {};  ///< An earlier layer, and its values too.
  bool values_are_keys = false;                     ///< One projection gives both.
  std::int64_t mlp_size = 0;                        ///< Zero if it has only experts.
  bool has_experts = false;
};

struct Experts {
  std::int64_t count = 0;
  std::int64_t chosen = 0;  ///< By each token.
  std::int64_t size = 0;
  bool renormalizes = true;  ///< The weights of the chosen ones add up to 1.
};

struct DeltaNet {
  std::int64_t key_heads = 0;
  std::int64_t value_heads = 0;
  std::int64_t key_size = 0;
  std::int64_t value_size = 0;
};

/// Of the modules in the checkpoint. One that is empty does not exist.
struct Names {
  std::string_view embedding = "embed_tokens";
  std::string_view position_embedding = {};
  std::string_view layers = "layers";
  std::string_view final_norm = "norm";

  std::string_view norm_before_mixer = "input_layernorm";
  std::string_view norm_after_mixer = {};
  std::string_view norm_before_mlp = "post_attention_layernorm";
  std::string_view norm_after_mlp = {};

  std::string_view attention = "self_attn";
  std::string_view joined_queries_keys_values = {};
  std::string_view attention_output = "o_proj";
  std::string_view query_norm = "q_norm";
  std::string_view key_norm = "k_norm";

  std::string_view mlp = "mlp";
  std::string_view joined_gate_and_up = {};
  std::string_view gate = "gate_proj";
  std::string_view up = "up_proj";
  std::string_view down = "down_proj";
};

struct Architecture {
  std::int64_t vocabulary = 0;
  std::int64_t width = 0;
  std::int64_t heads = 0;
  std::int64_t positions = 0;  ///< In a learned embedding of them.
  std::vector<Layer> layers;
  Names names;

  NormForm norm = NormForm::rms;
  double epsilon = 0;
  Activation activation = Activation::silu;
  bool ties_embedding = false;         ///< It is also the output matrix.
  bool weights_are_in_by_out = false;  ///< And a product adds its bias before it rounds.

  bool query_key_value_bias = false;
  bool attention_output_bias = false;
  bool mlp_bias = false;
  bool conv_bias = false;

  QueryKeyNorm query_key_norm = QueryKeyNorm::none;
  bool normalizes_values = false;
  bool gates_attention =
      false;  ///< Each head's projection gives a query, and a gate for its result.
  bool rotates_in_f32 = false;
  double score_cap = 0;  ///< Zero for none, as for the next.
  double logit_cap = 0;

  double embedding_scale = 1;
  double residual_scale = 1;  ///< Of what a mixer or an MLP adds.
  double logit_divisor = 1;

  Experts experts;
  DeltaNet delta_net;
  std::int64_t conv_size = 0;

  // Gemma 4 gives each layer a small embedding of its own, and scales each layer's result.
  std::int64_t layer_input_size = 0;
  std::int64_t layer_input_vocabulary = 0;
  bool scales_layers = false;
};

/// From all of config.json. Throws if a setting is wrong or not supported.
Architecture read_architecture(const Config& file);

/// The values of "model_type" that `read_architecture` takes.
std::vector<std::string> model_types();

}  // namespace anybf16::checkpoint
