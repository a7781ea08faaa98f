#include "frontends/onnx/contributed.hpp"

#include <onnx/defs/schema.h>

#include <algorithm>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "frontends/onnx/model.hpp"

namespace anybf16::onnx_import {
namespace {

using onnx::AttributeProto;
using onnx::OpSchema;

struct Attribute {
  const char* name;
  /// The default, or only the type if there is none.
  std::variant<AttributeProto::AttributeType, int, float, const char*> value;
};

/// An integer attribute whose other values ask for something that anybf16 lacks.
struct Restriction {
  const char* name;
  std::vector<std::int64_t> allowed;
};

struct Contributed {
  /// A name that starts with "?" is optional. One with "!" is too, and is not implemented.
  std::vector<std::string> inputs;
  int outputs;
  std::vector<Attribute> attributes;
  std::vector<Restriction> restrictions = {};
};

OpSchema schema_of(const Contributed& op) {
  constexpr const char* any_type =
      "tensor(float)";  // The importer does not check types against it.
  OpSchema result;
  result.SinceVersion(1);
  for (int i = 0; const std::string& input : op.inputs) {
    const bool optional = input.starts_with('?') || input.starts_with('!');
    result.Input(i++, input.substr(optional ? 1 : 0), "", any_type,
                 optional ? OpSchema::Optional : OpSchema::Single);
  }
  for (int i = 0; i < op.outputs; ++i) result.Output(i, "output", "", any_type, OpSchema::Optional);
  for (const Restriction& only : op.restrictions)
    result.Attr(only.name, "", AttributeProto::INT, false);
  for (const auto& [name, value] : op.attributes) {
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

const std::map<std::string_view, Contributed>& operators() {
  constexpr auto integer = AttributeProto::INT;
  constexpr auto real = AttributeProto::FLOAT;
  static const std::map<std::string_view, Contributed> table = {
      {"SimplifiedLayerNormalization",
       {{"X", "scale"}, 2, {{"axis", -1}, {"epsilon", 1e-5f}, {"stash_type", 1}}}},
      {"com.microsoft.CausalConvWithState",
       {{"input", "weight", "?bias", "?past_state"},
        2,
        {{"activation", "none"}},
        {{"ndim", {1}},
         {"dilation", {1}},
         {"channels_last", {0}},
         {"input_channels", {0}},
         {"input_channel_offset", {0}},
         {"state_channels_last", {-1, 0}},
         {"state_length", {0}},
         {"state_update_capacity", {0}},
         {"state_window", {0}}}}},
      {"com.microsoft.GatherBlockQuantized",
       {{"data", "indices", "scales", "?zero_points"},
        1,
        {{"bits", 4}, {"block_size", 128}, {"gather_axis", 0}, {"quantize_axis", 1}}}},
      {"com.microsoft.GroupQueryAttention",
       {{"query", "?key", "?value", "?past_key", "?past_value", "seqlens_k",
         "total_sequence_length", "?cos_cache", "?sin_cache", "?position_ids", "?attention_bias",
         "!head_sink", "!k_scale", "!v_scale", "!q_norm_weight", "!k_norm_weight",
         "!query_seqlens"},
        3,
        {{"num_heads", integer},
         {"kv_num_heads", integer},
         {"scale", 0.0f},
         {"softcap", 0.0f},
         {"do_rotary", 0},
         {"rotary_interleaved", 0},
         {"local_window_size", -1},
         // These matter only with the inputs that are not implemented.
         {"k_quant_type", "NONE"},
         {"v_quant_type", "NONE"},
         {"kv_cache_bit_width", integer},
         {"qk_norm_epsilon", real},
         {"q_norm_epsilon", real},
         {"k_norm_epsilon", real}},
        {{"causal", {1}},
         {"qk_output", {0}},
         {"sliding_window_cache", {0}},
         {"smooth_softmax", {-1, 0}}}}},
      {"com.microsoft.LinearAttention",
       {{"query", "key", "value", "?past_state", "?decay", "?beta"},
        2,
        {{"q_num_heads", integer},
         {"kv_num_heads", integer},
         {"scale", 0.0f},
         {"update_rule", "gated_delta"},
         {"chunk_size", integer}},
        {{"state_window", {0}}}}},
      {"com.microsoft.MatMulNBits",
       {{"A", "B", "scales", "?zero_points", "!g_idx", "?bias"},
        1,
        {{"K", integer},
         {"N", integer},
         {"bits", 4},
         {"block_size", integer},
         {"accuracy_level", 0}},
        {{"weight_prepacked", {0}}}}},
      {"com.microsoft.MultiHeadAttention",
       {{"query", "?key", "?value", "?bias", "?key_padding_mask", "?attention_bias", "?past_key",
         "?past_value", "!past_sequence_length", "!cache_indirection"},
        3,
        {{"num_heads", integer},
         {"scale", 0.0f},
         {"mask_filter_value", -10000.0f},
         {"unidirectional", 0}}}},
      {"com.microsoft.RotaryEmbedding",
       {{"input", "position_ids", "cos_cache", "sin_cache"},
        1,
        {{"interleaved", 0}, {"num_heads", 0}, {"rotary_embedding_dim", 0}, {"scale", 1.0f}},
        {{"is_packed_batching", {0}}}}},
      {"com.microsoft.SkipSimplifiedLayerNormalization",
       {{"input", "skip", "gamma", "?bias"}, 4, {{"epsilon", 1e-12f}}}},
  };
  return table;
}

}  // namespace

const OpSchema* contributed_schema(std::string_view name) {
  static const auto schemas = [] {
    std::map<std::string_view, OpSchema> all;
    for (const auto& [op_name, op] : operators()) all.emplace(op_name, schema_of(op));
    return all;
  }();
  const auto found = schemas.find(name);
  return found != schemas.end() ? &found->second : nullptr;
}

void require_implemented(const onnx::NodeProto& node) {
  const auto found = operators().find(full_name(node));
  if (found == operators().end()) return;
  const Contributed& op = found->second;
  for (int i = 0; i < std::min<int>(node.input_size(), std::ssize(op.inputs)); ++i) {
    require(node.input(i).empty() || !op.inputs[i].starts_with('!'), "input {} is not supported",
            quote(op.inputs[i].substr(1)));
  }
  for (const AttributeProto& given : node.attribute()) {
    const auto only = std::ranges::find(op.restrictions, given.name(), &Restriction::name);
    if (only == op.restrictions.end()) continue;
    require(std::ranges::contains(only->allowed, given.i()),
            "attribute {} is {}, but only {} is supported", quote(given.name()), given.i(),
            fmt::join(only->allowed, " or "));
  }
}

}  // namespace anybf16::onnx_import
