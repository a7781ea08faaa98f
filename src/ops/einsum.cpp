#include "ops/einsum.hpp"

#include <algorithm>
#include <cctype>
#include <string>
#include <vector>

#include "base/check.hpp"
#include "core/element.hpp"
#include "core/shapes.hpp"
#include "ops/einsum_order.hpp"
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

std::vector<std::string> labels_of(const std::vector<Term>& terms) {
  std::vector<std::string> labels;
  labels.reserve(terms.size());
  for (const Term& term : terms) labels.push_back(term.labels);
  return labels;
}

/// The extents by which the order of contraction is chosen. A row of the result must have the same
/// bits alone as in a batch, so the axes that count its rows get a typical extent, not their own.
LabelExtents extents_of(const std::vector<Term>& terms, const std::string& output) {
  constexpr double typical_rows = 16;
  LabelExtents extents{};
  for (const Term& term : terms) {
    for (int axis = 0; const char label : term.labels) {
      double& extent = extents[label];
      extent = std::max(extent, static_cast<double>(term.tensor.shape(axis++)));
    }
  }
  const std::size_t row_axes = output.size() > 1 ? output.size() - 1 : output.size();
  for (const char label : output.substr(0, row_axes)) extents[label] = typical_rows;
  return extents;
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

  for (const auto& [i, j] :
       contraction_order(labels_of(terms), output, extents_of(terms, output))) {
    const std::string needed = needed_after(labels_of(terms), output, {i, j});
    terms[i] = contract(terms[i], terms[j], needed);
    terms.erase(terms.begin() + static_cast<std::ptrdiff_t>(j));
  }
  const Term result = sum_except(terms[0], output);
  return convert(result.tensor.transpose(axes_of(result, output)), operands[0]->dtype());
}

}  // namespace anybf16::ops
