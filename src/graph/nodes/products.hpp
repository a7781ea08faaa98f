// Matrix products and convolutions. Each has the type of its input 0, and its weights are input 1.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "graph/call.hpp"
#include "graph/inference.hpp"
#include "graph/nodes/epilogue.hpp"
#include "graph/nodes/window_attributes.hpp"
#include "ops/quantized.hpp"

namespace anybf16::graph {

/// (a, b) as in NumPy.
struct Matmul {
  static constexpr std::string_view kind = "matmul";

  static constexpr std::size_t own_inputs = 2;

  Epilogue epilogue = {};
  /// The fewest bits for a weight that the model bears well. With more than 8 none is quantised.
  int least_bits = 0;

  Tensor run(const Call& in) const;
  void infer(Inference& in) const;
  std::string attributes() const { return epilogue.text(); }
};

/// (a, b, c) to alpha * a @ b + beta * c, on matrices.
struct Gemm {
  static constexpr std::string_view kind = "gemm";

  static constexpr std::size_t own_inputs = 3;

  double alpha = 1;
  double beta = 1;
  Epilogue epilogue = {};

  Tensor run(const Call& in) const;
  void infer(Inference& in) const;
  std::string attributes() const;
};

/// (a, weights, scales, zeros, bias) to a @ ((weights - zeros) * scales) + bias.
struct QuantizedMatmul {
  static constexpr std::string_view kind = "quantized_matmul";

  static constexpr std::size_t own_inputs = 5;
  static constexpr std::size_t quantized_inputs[] = {1, 2, 3};

  ops::Quantization how;
  /// Which inputs are in the kernel's layout already.
  std::array<bool, 4> arranged = {};
  Epilogue epilogue = {};

  Tensor run(const Call& in) const;
  void infer(Inference& in) const;
  std::string attributes() const;

  /// Puts one of the `quantized_inputs` in the kernel's layout.
  Tensor arrange(std::size_t input, const Tensor& x) const;
};

/// (x, filter, bias), or its transpose.
struct Conv {
  static constexpr std::string_view kind = "conv";

  static constexpr std::size_t own_inputs = 3;

  std::shared_ptr<const WindowAttributes> window;
  std::int64_t groups = 1;
  bool transposed = false;
  /// The filter's own shape, if input 1 is now its matrices.
  std::shared_ptr<const Dims> packed_from = {};
  Epilogue epilogue = {};

  Tensor run(const Call& in) const;
  void infer(Inference& in) const;
  std::string attributes() const;
};

}  // namespace anybf16::graph
