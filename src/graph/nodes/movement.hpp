// Nodes that copy elements to new places.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "graph/call.hpp"
#include "graph/inference.hpp"

namespace anybf16::graph {

/// Joins all its inputs.
struct Concat {
  static constexpr std::string_view kind = "concat";

  std::int64_t axis;

  Tensor run(const Call& in) const;
  void infer(Inference& in) const;
  std::string attributes() const;
};

/// (x, indices): whole slices of x.
struct Gather {
  static constexpr std::string_view kind = "gather";

  std::int64_t axis;

  Tensor run(const Call& in) const;
  void infer(Inference& in) const;
  std::string attributes() const;
};

/// (x, indices): one element for each index.
struct GatherElements {
  static constexpr std::string_view kind = "gather_elements";

  std::int64_t axis;

  Tensor run(const Call& in) const;
  void infer(Inference& in) const;
};

/// (matrix, indices): rows of the transpose of a product's weights, which may be packed.
struct GatherColumns {
  static constexpr std::string_view kind = "gather_columns";

  Tensor run(const Call& in) const;
};

/// (x, count) to the last `count` rows of [batch, sequence, ...], or all if that is zero. In a run
/// on texts, to the rows that each of those wants.
struct WantedRows {
  static constexpr std::string_view kind = "wanted_rows";

  Tensor run(const Call& in) const;
  void infer(Inference& in) const;
};

}  // namespace anybf16::graph
