#include "ops/einsum.hpp"

#include <algorithm>
#include <cctype>
#include <ranges>
#include <string>
#include <vector>

#include "core/check.hpp"
#include "core/element.hpp"
#include "core/shapes.hpp"
#include "ops/elementwise.hpp"
#include "ops/matmul.hpp"
#include "ops/movement.hpp"
#include "ops/reduce.hpp"

namespace anybf16::ops {
namespace {

constexpr std::string_view ellipsis = "...";

/// A tensor with a different letter for each axis.
struct Term {
  Tensor tensor;
  std::string labels;
};

bool has(std::string_view labels, char label) { return labels.find(label) != labels.npos; }

/// Those of `labels` that are in `set`, or with `inside` false, those that are not.
std::string filter(std::string labels, std::string_view set, bool inside = true) {
  std::erase_if(labels, [&](char label) { return has(set, label) != inside; });
  return labels;
}

/// Labels for the axes under an ellipsis. They count down, so that ellipses align at the right.
std::string unnamed_labels(int count) {
  std::string labels;
  for (int i = count; i > 0; --i) labels += static_cast<char>(i);
  return labels;
}

std::string spell_out(std::string text, int unnamed) {
  const std::size_t dots = text.find(ellipsis);
  if (dots != text.npos) text.erase(dots, ellipsis.size());
  require(std::ranges::all_of(text, [](unsigned char c) { return std::isalpha(c) != 0; }),
          "{} is not a list of letters", quote(text));
  return dots != text.npos ? text.insert(dots, unnamed_labels(unnamed)) : text;
}

/// A repeated letter takes the diagonal.
Term label(const Tensor& tensor, const std::string& text) {
  const std::string labels =
      spell_out(text, tensor.rank() - std::ssize(text) + std::ssize(ellipsis));
  require(std::ssize(labels) == tensor.rank(), "{} does not label the axes of {}", quote(text),
          tensor);
  std::string unique;
  Dims shape;
  Dims strides;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    if (!has(unique, labels[axis])) {
      unique += labels[axis];
      shape.push_back(tensor.shape(axis));
      strides.push_back(0);
    }
    const auto position = static_cast<int>(unique.find(labels[axis]));
    require(shape[position] == tensor.shape(axis), "{} has no diagonal {}", tensor, quote(text));
    strides[position] += tensor.stride(axis);
  }
  return {tensor.as_strided(shape, strides), unique};
}

Dims axes_of(const Term& term, std::string_view labels) {
  Dims axes;
  for (const char label : labels) axes.push_back(static_cast<int>(term.labels.find(label)));
  return axes;
}

Term sum_except(const Term& term, std::string_view needed) {
  const std::string dropped = filter(term.labels, needed, false);
  if (dropped.empty()) return term;
  return {reduce(Op::add, term.tensor, axes_of(term, dropped), false), filter(term.labels, needed)};
}

/// Sums over the labels that are not `needed` later.
Term contract(Term a, Term b, const std::string& needed) {
  a = sum_except(a, needed + b.labels);
  b = sum_except(b, needed + a.labels);
  const std::string batch = filter(filter(a.labels, b.labels), needed);
  const std::string inner = filter(filter(a.labels, b.labels), needed, false);
  const std::string rows = filter(a.labels, b.labels, false);
  const std::string columns = filter(b.labels, a.labels, false);
  const Tensor left = a.tensor.transpose(axes_of(a, rows + batch + inner));
  const Tensor right = b.tensor.transpose(axes_of(b, columns + batch + inner));

  const Dims row_shape = left.shape().first(static_cast<int>(rows.size()));
  const Dims column_shape = right.shape().first(static_cast<int>(columns.size()));
  const Dims shared = broadcast_shapes(left.shape().from(row_shape.size()),
                                       right.shape().from(column_shape.size()));
  const Dims batch_shape = shared.first(static_cast<int>(batch.size()));
  const auto as_matrices = [&](const Tensor& x, const Dims& own) {
    const Dims shape{element_count(own), element_count(batch_shape),
                     element_count(shared.from(batch_shape.size()))};
    return reshape(x.broadcast_to(own + shared), shape).move_axis(1, 0);
  };
  const Tensor product =
      matmul(as_matrices(left, row_shape), as_matrices(right, column_shape).move_axis(1, 2),
             accumulator_type(left.dtype()));
  return {reshape(product, batch_shape + row_shape + column_shape), batch + rows + columns};
}

}  // namespace

Tensor einsum(std::string_view equation, std::span<const Tensor* const> operands) {
  std::string text = filter(std::string(equation), " ", false);
  const std::size_t arrow = text.find("->");
  const std::string inputs = text.substr(0, arrow);
  require(std::ranges::count(inputs, ',') + 1 == std::ssize(operands),
          "equation {} does not have {} operands", quote(equation), operands.size());

  std::vector<Term> terms;
  std::string all;
  for (std::size_t start = 0; const Tensor* operand : operands) {
    const std::size_t comma = inputs.find(',', start);
    terms.push_back(label(*operand, inputs.substr(start, comma - start)));
    all += terms.back().labels;
    start = comma + 1;
  }
  const auto unnamed = static_cast<int>(filter(unnamed_labels(max_rank), all).size());
  std::string output = unnamed_labels(unnamed);
  if (arrow != text.npos) {
    output = spell_out(text.substr(arrow + 2), unnamed);
    require(filter(output, all) == output, "the result of {} has a letter that no operand has",
            quote(equation));
  } else {  // The letters that stand once, in order.
    for (char letter = 'A'; letter <= 'z'; ++letter) {
      if (std::ranges::count(inputs, letter) == 1) output += letter;
    }
  }

  Term result = terms[0];
  for (std::size_t i = 1; i < terms.size(); ++i) {
    std::string needed = output;
    for (const Term& later : terms | std::views::drop(i + 1)) needed += later.labels;
    result = contract(result, terms[i], needed);
  }
  result = sum_except(result, output);
  return convert(result.tensor.transpose(axes_of(result, output)), operands[0]->dtype());
}

}  // namespace anybf16::ops
