// The order in which einsum contracts its operands. An operand is a string with a label for each of
// its axes.
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace anybf16::ops {

using LabelExtents = std::map<char, double>;

/// Two operands, by their positions among those that are left. Their product takes the place of the
/// first, and the second leaves the list.
struct OperandPair {
  std::size_t first;
  std::size_t second;
};

inline bool has(std::string_view labels, char label) { return labels.contains(label); }

/// Those of `labels` that are in `set`, or with `inside` false, those that are not.
std::string filter(std::string labels, std::string_view set, bool inside = true);

/// The labels that the product of `pair` must not sum over.
std::string needed_after(const std::vector<std::string>& operands, std::string output,
                         OperandPair pair);

/// From left to right, unless taking the cheapest product at each step costs less than half of
/// that.
std::vector<OperandPair> contraction_order(const std::vector<std::string>& operands,
                                           const std::string& output, const LabelExtents& extents);

}  // namespace anybf16::ops
