#include "frontends/onnx/operators.hpp"

#include <map>

#include "anybf16/session.hpp"

namespace anybf16 {
namespace onnx_import {
namespace {

/// Operators that are rare enough to run from their function bodies.
Operators composite_operators() {
  static constexpr Operator rows[] = {
      {"BlackmanWindow", 17, nullptr},
      {"CenterCropPad", 18, nullptr},
      {"HammingWindow", 17, nullptr},
      {"HannWindow", 17, nullptr},

      {"NegativeLogLikelihoodLoss", 12, nullptr},
      {"SoftmaxCrossEntropyLoss", 12, nullptr},
  };
  return rows;
}

const std::map<std::string_view, const Operator*>& table() {
  static const auto by_name = [] {
    std::map<std::string_view, const Operator*> map;
    for (const Operators family : {activation_operators(),
                                   arithmetic_operators(),
                                   attention_operators(),
                                   composite_operators(),
                                   contributed_attention_operators(),
                                   control_flow_operators(),
                                   detection_operators(),
                                   fused_operators(),
                                   generator_operators(),
                                   indexing_operators(),
                                   integer_operators(),
                                   matrix_operators(),
                                   movement_operators(),
                                   network_operators(),
                                   norm_operators(),
                                   quantized_operators(),
                                   random_operators(),
                                   recurrent_operators(),
                                   reduce_operators(),
                                   resize_operators(),
                                   sampling_operators(),
                                   sequence_operators(),
                                   signal_operators(),
                                   view_operators(),
                                   window_operators()}) {
      for (const Operator& row : family) map[row.name] = &row;
    }
    return map;
  }();
  return by_name;
}

}  // namespace

const Operator* find_operator(std::string_view name) {
  const auto found = table().find(name);
  return found != table().end() ? found->second : nullptr;
}

}  // namespace onnx_import

std::map<std::string, int> supported_operators() {
  std::map<std::string, int> first_opsets;
  for (const auto& [name, row] : onnx_import::table()) first_opsets.emplace(name, row->first_opset);
  return first_opsets;
}

}  // namespace anybf16
