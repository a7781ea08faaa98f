// What is known of a tensor before the graph runs.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "anybf16/tensor.hpp"

namespace anybf16::graph {

using ValueId = std::int32_t;
using Values = std::vector<ValueId>;

/// Stands for an optional input that is omitted.
inline constexpr ValueId no_value = -1;

/// An extent that only a run can know is a symbol: a number from here down. Within a graph, equal
/// symbols are equal extents.
inline constexpr std::int64_t first_symbol = INT64_MIN / 2;

/// An element of which nothing is known. Unlike a symbol, it may turn out to be negative.
inline constexpr std::int64_t any_number = INT64_MIN;

constexpr bool is_known(std::int64_t number) { return number > first_symbol; }

struct Value {
  DType dtype;
  Tensor constant = {};
  /// If the rank is known. Extents may be symbols.
  std::optional<Dims> shape = {};
  /// Those of a short list of integers, such as a shape. They may be symbols or `any_number`.
  std::shared_ptr<const Dims> elements = {};
};

}  // namespace anybf16::graph
