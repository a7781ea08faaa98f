// Nodes that only look at a tensor's shape, or at its elements in another way. An axis or an index
// may count from the end.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "graph/call.hpp"
#include "graph/inference.hpp"

namespace anybf16::graph {

/// The extents of the axes from `start` to before `end`.
struct ShapeOf {
  static constexpr std::string_view kind = "shape";

  std::int64_t start = 0;
  std::int64_t end = max_rank;

  Tensor run(const Call& in) const;
  void infer(Inference& in) const;
};

/// (x, shape). An extent of -1 takes what is left. Without `allow_zero`, 0 keeps the extent of x.
struct Reshape {
  static constexpr std::string_view kind = "reshape";

  bool allow_zero = false;

  Tensor run(const Call& in) const;
  void infer(Inference& in) const;
};

/// (x, axes). Without axes, all that have extent 1.
struct Squeeze {
  static constexpr std::string_view kind = "squeeze";

  Tensor run(const Call& in) const;
  void infer(Inference& in) const;
};

/// (x, axes of the result).
struct Unsqueeze {
  static constexpr std::string_view kind = "unsqueeze";

  Tensor run(const Call& in) const;
  void infer(Inference& in) const;
};

/// Axis i of the result is axis `order[i]`. Without an order, the axes are reversed.
struct Transpose {
  static constexpr std::string_view kind = "transpose";

  std::optional<Dims> order;

  Tensor run(const Call& in) const;
  void infer(Inference& in) const;
  std::string attributes() const { return order ? to_string(*order) : ""; }
};

/// (x, shape), which broadcast with each other.
struct Expand {
  static constexpr std::string_view kind = "expand";

  Tensor run(const Call& in) const;
  void infer(Inference& in) const;
};

/// (x, starts, ends, axes, steps). Starts and ends are clamped.
struct Slice {
  static constexpr std::string_view kind = "slice";

  Tensor run(const Call& in) const;
  void infer(Inference& in) const;
};

/// (x, lengths), with an output for each of `parts`. Without lengths, only the last may be shorter.
struct Split {
  static constexpr std::string_view kind = "split";

  std::int64_t axis;
  std::int64_t parts;

  Tensor run(const Call& in) const;
  void infer(Inference& in) const;
  std::string attributes() const;
};

}  // namespace anybf16::graph
