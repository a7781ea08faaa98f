// The table of operators. Each family's file lists its own rows.
#pragma once

#include <span>
#include <string_view>

#include "frontends/onnx/builder.hpp"

namespace anybf16::onnx_import {

struct Operator {
  /// With its domain in front, unless that is the standard one.
  std::string_view name;
  /// `build` handles the versions of the operator in this opset and in all later ones.
  int first_opset;
  /// Null to run the operator from its function body in libonnx.
  void (*build)(Builder&);
};

using Operators = std::span<const Operator>;

/// Null if there is none.
const Operator* find_operator(std::string_view name);

Operators activation_operators();
Operators arithmetic_operators();
Operators attention_operators();
Operators contributed_attention_operators();
Operators control_flow_operators();
Operators detection_operators();
Operators fused_operators();
Operators generator_operators();
Operators indexing_operators();
Operators integer_operators();
Operators matrix_operators();
Operators movement_operators();
Operators network_operators();
Operators norm_operators();
Operators quantized_operators();
Operators random_operators();
Operators recurrent_operators();
Operators reduce_operators();
Operators resize_operators();
Operators sampling_operators();
Operators sequence_operators();
Operators signal_operators();
Operators view_operators();
Operators window_operators();

}  // namespace anybf16::onnx_import
