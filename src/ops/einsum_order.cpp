#include "ops/einsum_order.hpp"

#include <utility>

namespace anybf16::ops {
namespace {

/// The search takes time in proportion to the fourth power of this.
constexpr std::size_t most_operands_searched = 32;

/// Some of the contractions, and the operands that they leave.
struct Plan {
  const std::string& output;
  const LabelExtents& extents;
  std::vector<std::string> operands;
  std::vector<OperandPair> order = {};
  double cost = 0;

  /// The axes of the product. One that a single operand has, and nothing needs, is summed before.
  std::string labels_of(OperandPair pair) const {
    const std::string& a = operands[pair.first];
    const std::string& b = operands[pair.second];
    const std::string needed = needed_after(operands, output, pair);
    return filter(a, needed + b) + filter(filter(b, a, false), needed);
  }

  /// In multiplications.
  double cost_of(OperandPair pair) const {
    double product = 1;
    for (const char label : labels_of(pair)) product *= extents.at(label);
    return product;
  }

  /// An outer product may be cheap, but makes the later steps dear, and so comes last.
  OperandPair cheapest() const {
    const auto rank = [&](OperandPair pair) {
      return std::pair(filter(operands[pair.first], operands[pair.second]).empty(), cost_of(pair));
    };
    OperandPair best{0, 1};
    auto best_rank = rank(best);
    for (std::size_t second = 2; second < operands.size(); ++second) {
      for (std::size_t first = 0; first < second; ++first) {
        if (const auto own = rank({first, second}); own < best_rank) {
          best = {first, second};
          best_rank = own;
        }
      }
    }
    return best;
  }

  void contract(OperandPair pair) {
    order.push_back(pair);
    cost += cost_of(pair);
    operands[pair.first] = filter(labels_of(pair), needed_after(operands, output, pair));
    operands.erase(operands.begin() + static_cast<std::ptrdiff_t>(pair.second));
  }
};

}  // namespace

std::string filter(std::string labels, std::string_view set, bool inside) {
  std::erase_if(labels, [&](char label) { return has(set, label) != inside; });
  return labels;
}

std::string needed_after(const std::vector<std::string>& operands, std::string output,
                         OperandPair pair) {
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (i != pair.first && i != pair.second) output += operands[i];
  }
  return output;
}

std::vector<OperandPair> contraction_order(const std::vector<std::string>& operands,
                                           const std::string& output, const LabelExtents& extents) {
  if (operands.size() < 3 || operands.size() > most_operands_searched)
    return std::vector(operands.size() - 1, OperandPair{0, 1});
  Plan as_written{output, extents, operands};
  Plan greedy = as_written;
  while (greedy.operands.size() > 1) {
    as_written.contract({0, 1});
    greedy.contract(greedy.cheapest());
  }
  return 2 * greedy.cost < as_written.cost ? greedy.order : as_written.order;
}

}  // namespace anybf16::ops
