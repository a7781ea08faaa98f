// Nodes that work on elements, or along axes.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "graph/call.hpp"
#include "graph/inference.hpp"
#include "graph/nodes/epilogue.hpp"
#include "ops/normalize.hpp"

namespace anybf16::graph {

/// A program on broadcast inputs.
struct Elementwise {
  static constexpr std::string_view kind = "map";

  std::shared_ptr<const Program> program;

  Tensor run(const Call& in) const;
  void infer(Inference& in) const;
  std::string attributes() const;
};

/// (x, axes), in the accumulator type. Without axes it takes all, or with `none_if_empty` none.
struct Reduce {
  static constexpr std::string_view kind = "reduce";

  enum class By { sum, product, minimum, maximum, mean, log_sum_exp };

  By by;
  bool keep_axes;
  bool none_if_empty = false;

  Tensor run(const Call& in) const;
  void infer(Inference& in) const;
  std::string attributes() const;
};

/// With `flattens`, the axis and all later ones count as one.
struct Softmax {
  static constexpr std::string_view kind = "softmax";

  std::int64_t axis;
  ops::SoftmaxForm form = ops::SoftmaxForm::plain;
  bool flattens = false;

  Tensor run(const Call& in) const;
  void infer(Inference& in) const;
  std::string attributes() const;
};

/// (x, scale, bias) to the values. With statistics also to the mean and the inverse deviation, in
/// the accumulator type.
struct Norm {
  static constexpr std::string_view kind = "norm";

  static constexpr std::size_t own_inputs = 3;

  ops::NormOptions options;
  Epilogue epilogue = {};

  Tensor run(const Call& in) const;
  void infer(Inference& in) const;
  std::string attributes() const;
};

/// (x, values): one value for each channel of x, shaped to broadcast to it.
struct PerChannel {
  static constexpr std::string_view kind = "per_channel";

  Tensor run(const Call& in) const;
  void infer(Inference& in) const;
};

}  // namespace anybf16::graph
