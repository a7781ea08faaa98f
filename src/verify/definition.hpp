#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "anybf16/verify.hpp"
#include "table.hpp"

namespace anybf16::verify {

using Inputs = std::vector<Operands>;

/// The bits of the right result for one input.
using Reference = std::function<std::uint64_t(const Operands&)>;

/// The inputs of a full run, which are too many to hold at once, in rows of equal length.
struct Sweep {
  static constexpr std::size_t row_length = 1 << 16;

  std::size_t rows = 0;  ///< None if a full run uses the sample.
  /// Writes one row's inputs and right results into the table, from index `first` on.
  std::function<void(std::size_t row, Table& table, std::size_t first)> fill = nullptr;
};

/// All that the checker knows of one function.
struct Definition {
  Check check;
  Reference reference;
  std::function<Inputs()> sample;
  Sweep sweep = {};
  Reference alternative = nullptr;  ///< The other right result of a stochastic cast.

  /// Writes one input and its right results into the table.
  void tabulate(const Operands& input, Table& table, std::size_t index) const;
};

std::vector<Definition> unary_definitions();
/// Also fma.
std::vector<Definition> binary_definitions();
std::vector<Definition> cast_definitions();

/// Throws Error if no check has that name.
const Definition& definition_named(std::string_view name);

}  // namespace anybf16::verify
