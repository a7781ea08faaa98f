// The activation functions that an attribute can name.
#pragma once

#include <array>
#include <string_view>

#include "core/program.hpp"

namespace anybf16::onnx_import {

struct Activation {
  std::string_view name;
  /// On f32 or f64.
  Expr (*formula)(Expr x, double alpha, double beta);
  int parameter_count = 0;
  std::array<double, 2> parameters = {};

  Expr operator()(Expr x) const { return formula(x, parameters[0], parameters[1]); }
};

/// With its default parameters. Case does not matter. Throws if there is none.
Activation activation_named(std::string_view name);

}  // namespace anybf16::onnx_import
