#include "onnx/contributed.hpp"

#include <onnx/defs/schema.h>

#include <map>
#include <string>
#include <variant>
#include <vector>

namespace anybf16::onnx_import {
namespace {

using onnx::AttributeProto;
using onnx::OpSchema;

struct Attribute {
  const char* name;
  /// The default, or only the type if there is none.
  std::variant<AttributeProto::AttributeType, int, float, const char*> value;
};

/// An input whose name starts with "?" is optional. An input or attribute that is not listed, such
/// as those for quantised caches, is refused by name.
OpSchema schema(const std::vector<std::string>& inputs, int outputs,
                const std::vector<Attribute>& attributes) {
  constexpr const char* any_type =
      "tensor(float)";  // The importer does not check types against it.
  OpSchema result;
  result.SinceVersion(1);
  for (int i = 0; const std::string& input : inputs) {
    const bool optional = input.starts_with('?');
    result.Input(i++, input.substr(optional ? 1 : 0), "", any_type,
                 optional ? OpSchema::Optional : OpSchema::Single);
  }
  for (int i = 0; i < outputs; ++i) result.Output(i, "output", "", any_type, OpSchema::Optional);
  for (const auto& [name, value] : attributes) {
    if (const auto* type = std::get_if<0>(&value)) {
      result.Attr(name, "", *type, false);
      continue;
    }
    AttributeProto standard;
    standard.set_name(name);
    if (const auto* integer = std::get_if<int>(&value)) {
      standard.set_type(AttributeProto::INT);
      standard.set_i(*integer);
    } else if (const auto* real = std::get_if<float>(&value)) {
      standard.set_type(AttributeProto::FLOAT);
      standard.set_f(*real);
    } else {
      standard.set_type(AttributeProto::STRING);
      standard.set_s(std::get<const char*>(value));
    }
    result.Attr(OpSchema::Attribute(name, "", standard));
  }
  result.Finalize();
  return result;
}

}  // namespace

const OpSchema* contributed_schema(std::string_view name) {
  constexpr auto integer = AttributeProto::INT;
  static const std::map<std::string_view, OpSchema> schemas = {
      {"SimplifiedLayerNormalization",
       schema({"X", "scale"}, 2, {{"axis", -1}, {"epsilon", 1e-5f}, {"stash_type", 1}})},
      {"com.microsoft.CausalConvWithState", schema({"input", "weight", "?bias", "?past_state"}, 2,
                                                   {{"activation", "none"}, {"ndim", 1}})},
      {"com.microsoft.GatherBlockQuantized",
       schema({"data", "indices", "scales", "?zero_points"}, 1,
              {{"bits", 4}, {"block_size", 128}, {"gather_axis", 0}, {"quantize_axis", 1}})},
      {"com.microsoft.GroupQueryAttention",
       schema({"query", "?key", "?value", "?past_key", "?past_value", "seqlens_k",
               "total_sequence_length", "?cos_cache", "?sin_cache", "?position_ids",
               "?attention_bias"},
              3,
              {{"num_heads", integer},
               {"kv_num_heads", integer},
               {"scale", 0.0f},
               {"softcap", 0.0f},
               {"do_rotary", 0},
               {"rotary_interleaved", 0},
               {"local_window_size", -1}})},
      {"com.microsoft.LinearAttention",
       schema({"query", "key", "value", "?past_state", "?decay", "?beta"}, 2,
              {{"q_num_heads", integer},
               {"kv_num_heads", integer},
               {"scale", 0.0f},
               {"update_rule", "gated_delta"},
               {"chunk_size", integer}})},
      {"com.microsoft.MatMulNBits",
       schema({"A", "B", "scales", "?zero_points", "?g_idx", "?bias"}, 1,
              {{"K", integer},
               {"N", integer},
               {"bits", 4},
               {"block_size", integer},
               {"accuracy_level", 0}})},
      {"com.microsoft.MultiHeadAttention",
       schema({"query", "?key", "?value", "?bias", "?key_padding_mask", "?attention_bias",
               "?past_key", "?past_value"},
              3,
              {{"num_heads", integer},
               {"scale", 0.0f},
               {"mask_filter_value", -10000.0f},
               {"unidirectional", 0}})},
      {"com.microsoft.RotaryEmbedding",
       schema({"input", "position_ids", "cos_cache", "sin_cache"}, 1,
              {{"interleaved", 0},
               {"num_heads", 0},
               {"rotary_embedding_dim", 0},
               {"scale", 1.0f},
               {"is_packed_batching", 0}})},
      {"com.microsoft.SkipSimplifiedLayerNormalization",
       schema({"input", "skip", "gamma", "?bias"}, 4, {{"epsilon", 1e-12f}})},
  };
  const auto found = schemas.find(name);
  return found != schemas.end() ? &found->second : nullptr;
}

}  // namespace anybf16::onnx_import
