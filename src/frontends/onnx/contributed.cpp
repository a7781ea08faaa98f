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
  /// A name that starts with "?" is optional. One with "!" is too, and is not implemented. One with
  /// "*" stands for any number.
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
                 optional                 ? OpSchema::Optional
                 : input.starts_with('*') ? OpSchema::Variadic
                                          : OpSchema::Single);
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

using Table = std::map<std::string_view, Contributed>;
constexpr auto an_integer = AttributeProto::INT;
constexpr auto integers = AttributeProto::INTS;
constexpr auto a_real = AttributeProto::FLOAT;
constexpr auto reals = AttributeProto::FLOATS;

/// What ONNX Runtime's optimiser and its tools for transformers write.
Table optimiser_operators() {
  return {
      {"com.microsoft.Attention",
       {{"input", "weights", "?bias", "?mask_index", "?past", "?attention_bias",
         "!past_sequence_length"},
        2,
        {{"num_heads", an_integer},
         {"qkv_hidden_sizes", integers},
         {"scale", 0.0f},
         {"mask_filter_value", -10000.0f},
         {"unidirectional", 0},
         {"rotary_embedding_dim", an_integer}},
        {{"do_rotary", {0}}, {"past_present_share_buffer", {0}}}}},
      {"com.microsoft.BiasAdd", {{"X", "bias", "skip"}, 1, {}}},
      {"com.microsoft.BiasGelu", {{"A", "B"}, 1, {}}},
      {"com.microsoft.BiasSplitGelu", {{"X", "bias"}, 1, {}}},
      {"com.microsoft.EmbedLayerNormalization",
       {{"input_ids", "?segment_ids", "word_embedding", "position_embedding", "?segment_embedding",
         "gamma", "beta", "?mask", "?position_ids"},
        3,
        {{"epsilon", 1e-12f}},
        {{"mask_index_type", {0, 1}}}}},
      {"com.microsoft.FastGelu", {{"X", "?bias"}, 1, {}}},
      {"com.microsoft.FusedConv",
       {{"X", "W", "?B", "?Z"},
        1,
        {{"activation", ""},
         {"activation_params", reals},
         {"auto_pad", "NOTSET"},
         {"dilations", integers},
         {"group", 1},
         {"kernel_shape", integers},
         {"pads", integers},
         {"strides", integers}}}},
      {"com.microsoft.FusedGemm",
       {{"A", "B", "?C"},
        1,
        {{"activation", ""},
         {"activation_alpha", a_real},
         {"activation_beta", a_real},
         {"activation_gamma", a_real},
         {"alpha", 1.0f},
         {"beta", 1.0f},
         {"transA", 0},
         {"transB", 0}}}},
      {"com.microsoft.FusedMatMul",
       {{"A", "B"},
        1,
        {{"alpha", 1.0f}, {"transA", 0}, {"transB", 0}, {"transBatchA", 0}, {"transBatchB", 0}}}},
      {"com.microsoft.Gelu", {{"X"}, 1, {}}},
      {"com.microsoft.QuickGelu", {{"X"}, 1, {{"alpha", 1.702f}}}},
      {"com.microsoft.SkipLayerNormalization",
       {{"input", "skip", "gamma", "?beta", "?bias"}, 4, {{"epsilon", 1e-12f}}}},
  };
}

/// What ONNX Runtime's quantiser writes.
Table quantiser_operators() {
  const std::vector<std::string> unary{"X", "X_scale", "?X_zero_point", "Y_scale", "?Y_zero_point"};
  const Contributed binary{{"A", "A_scale", "?A_zero_point", "B", "B_scale", "?B_zero_point",
                            "C_scale", "?C_zero_point"},
                           1,
                           {}};
  const Contributed conversion{{"x", "scale", "?zero_point"}, 1, {{"axis", 1}}};
  const Restriction channels_first{"channels_last", {0}};
  return {
      {"com.microsoft.DequantizeLinear", conversion},
      {"com.microsoft.DynamicQuantizeLSTM",
       {{"X", "W", "R", "?B", "?sequence_lens", "?initial_h", "?initial_c", "?P", "W_scale",
         "W_zero_point", "R_scale", "R_zero_point"},
        3,
        {{"activation_alpha", reals},
         {"activation_beta", reals},
         {"activations", AttributeProto::STRINGS},
         {"clip", a_real},
         {"direction", "forward"},
         {"hidden_size", an_integer},
         {"input_forget", 0}}}},
      {"com.microsoft.DynamicQuantizeMatMul",
       {{"A", "B", "b_scale", "?b_zero_point", "?bias"}, 1, {}}},
      {"com.microsoft.MatMulIntegerToFloat",
       {{"A", "B", "a_scale", "b_scale", "?a_zero_point", "?b_zero_point", "?bias"}, 1, {}}},
      {"com.microsoft.QAttention",
       {{"input", "weight", "bias", "input_scale", "weight_scale", "?mask_index",
         "?input_zero_point", "?weight_zero_point", "?past"},
        2,
        {{"num_heads", an_integer},
         {"scale", 0.0f},
         {"mask_filter_value", -10000.0f},
         {"unidirectional", 0}},
        {{"do_rotary", {0}}, {"past_present_share_buffer", {0}}}}},
      {"com.microsoft.QGemm",
       {{"A", "a_scale", "a_zero_point", "B", "b_scale", "b_zero_point", "?C", "?y_scale",
         "?y_zero_point"},
        1,
        {{"alpha", 1.0f}, {"transA", 0}, {"transB", 0}}}},
      {"com.microsoft.QLinearAdd", binary},
      {"com.microsoft.QLinearAveragePool",
       {unary,
        1,
        {{"auto_pad", "NOTSET"},
         {"ceil_mode", 0},
         {"count_include_pad", 0},
         {"kernel_shape", integers},
         {"pads", integers},
         {"strides", integers}},
        {channels_first}}},
      {"com.microsoft.QLinearConcat",
       {{"Y_scale", "Y_zero_point", "*inputs"}, 1, {{"axis", an_integer}}}},
      {"com.microsoft.QLinearGlobalAveragePool", {unary, 1, {}, {channels_first}}},
      {"com.microsoft.QLinearLeakyRelu", {unary, 1, {{"alpha", 0.01f}}}},
      {"com.microsoft.QLinearMul", binary},
      {"com.microsoft.QLinearSigmoid", {unary, 1, {}}},
      {"com.microsoft.QLinearSoftmax", {unary, 1, {{"axis", -1}, {"opset", an_integer}}}},
      {"com.microsoft.QuantizeLinear", conversion},
  };
}

/// What published language models use.
Table language_operators() {
  return {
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
        {{"num_heads", an_integer},
         {"kv_num_heads", an_integer},
         {"scale", 0.0f},
         {"softcap", 0.0f},
         {"do_rotary", 0},
         {"rotary_interleaved", 0},
         {"local_window_size", -1},
         // These matter only with the inputs that are not implemented.
         {"k_quant_type", "NONE"},
         {"v_quant_type", "NONE"},
         {"kv_cache_bit_width", an_integer},
         {"qk_norm_epsilon", a_real},
         {"q_norm_epsilon", a_real},
         {"k_norm_epsilon", a_real}},
        {{"causal", {1}},
         {"qk_output", {0}},
         {"sliding_window_cache", {0}},
         {"smooth_softmax", {-1, 0}}}}},
      {"com.microsoft.LinearAttention",
       {{"query", "key", "value", "?past_state", "?decay", "?beta"},
        2,
        {{"q_num_heads", an_integer},
         {"kv_num_heads", an_integer},
         {"scale", 0.0f},
         {"update_rule", "gated_delta"},
         {"chunk_size", an_integer}},
        {{"state_window", {0}}}}},
      {"com.microsoft.MatMulNBits",
       {{"A", "B", "scales", "?zero_points", "!g_idx", "?bias"},
        1,
        {{"K", an_integer},
         {"N", an_integer},
         {"bits", 4},
         {"block_size", an_integer},
         {"accuracy_level", 0}},
        {{"weight_prepacked", {0}}}}},
      {"com.microsoft.MultiHeadAttention",
       {{"query", "?key", "?value", "?bias", "?key_padding_mask", "?attention_bias", "?past_key",
         "?past_value", "!past_sequence_length", "!cache_indirection"},
        3,
        {{"num_heads", an_integer},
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
}

const Table& operators() {
  static const Table table = [] {
    Table all = language_operators();
    all.merge(optimiser_operators());
    all.merge(quantiser_operators());
    return all;
  }();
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
