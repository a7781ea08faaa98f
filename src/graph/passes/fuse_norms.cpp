#include <optional>
#include <utility>

#include "core/element.hpp"
#include "graph/passes/passes.hpp"
#include "ops/host.hpp"

namespace anybf16::graph {
namespace {

/// The one number of a constant that leaves the shape of a row as it is.
std::optional<double> number_in(const Editor& editor, ValueId id) {
  const Tensor& x = editor.graph().constant(id);
  return x && x.size() == 1 && x.rank() <= 1 ? std::optional(ops::to_double(x)) : std::nullopt;
}

/// x, if `id` is the mean of each of its rows. Otherwise `no_value`, as for those below.
ValueId under_row_mean(const Editor& editor, ValueId id) {
  const Node* node = editor.producer_of_kind<Reduce>(id);
  if (node == nullptr) return no_value;
  const Reduce& reduce = *node->as<Reduce>();
  const std::optional<Dims> axes = editor.graph().integers(node->input(1));
  const bool by_rows = reduce.by == Reduce::By::mean && reduce.keep_axes && axes &&
                       axes->size() == 1 && editor.is_last_axis(node->inputs[0], axes->back());
  return by_rows ? node->inputs[0] : no_value;
}

/// x, if `id` is 1 / sqrt(x).
ValueId under_inverse_root(const Editor& editor, ValueId id) {
  ValueId root = no_value;
  if (const auto inverse = editor.step(id, Op::reciprocal)) root = (*inverse)[0];
  if (const auto ratio = editor.step(id, Op::divide); ratio && number_in(editor, (*ratio)[0]) == 1)
    root = (*ratio)[1];
  const auto step = editor.step(root, Op::sqrt);
  return step ? (*step)[0] : no_value;
}

/// epsilon, if `factor` is 1 / sqrt(mean(x * x) + epsilon).
std::optional<double> epsilon_of(const Editor& editor, ValueId x, ValueId factor) {
  const auto sum = editor.step(under_inverse_root(editor, factor), Op::add);
  for (int mean = 0; sum && mean < 2; ++mean) {
    if (editor.step(under_row_mean(editor, (*sum)[mean]), Op::multiply) == Operands{x, x, no_value})
      return number_in(editor, (*sum)[1 - mean]);
  }
  return std::nullopt;
}

void fuse_spelled_norm(Editor& editor, Node& node) {
  const auto product = editor.step(node.outputs[0], Op::multiply);
  if (!product || editor.type_of(node.outputs[0]) != DType::f32) return;
  for (int side = 0; side < 2; ++side) {
    ValueId x = (*product)[side];
    const std::optional<double> epsilon = epsilon_of(editor, x, (*product)[1 - side]);
    if (!epsilon) continue;
    const auto difference = editor.step(x, Op::subtract);
    const bool centre = difference && under_row_mean(editor, (*difference)[1]) == (*difference)[0];
    if (centre) x = (*difference)[0];
    if (const ValueId narrow = editor.narrow_source(x); narrow != no_value) x = narrow;
    return editor.fuse(
        node, Norm{{.axis = -1, .epsilon = *epsilon, .centre = centre, .dtype = DType::f32}}, {x});
  }
}

void fuse_rounding(Editor& editor, Node& node) {
  const auto cast = editor.step(node.outputs[0], Op::cast);
  const Node* source = cast ? editor.sole_source<Norm>((*cast)[0]) : nullptr;
  if (source == nullptr || source->outputs.size() > 1) return;
  Norm norm = *source->as<Norm>();
  const DType dtype = editor.type_of(node.outputs[0]);
  if (norm.options.dtype != DType::f32 || !is_narrow_float(dtype) ||
      accumulator_type(editor.type_of(source->inputs[0])) != DType::f32)
    return;
  norm.options.dtype = dtype;
  editor.fuse(node, std::move(norm), source->inputs);
}

}  // namespace

void fuse_norms(Editor& editor) {
  for (Node& node : editor.nodes()) {
    fuse_spelled_norm(editor, node);
    fuse_rounding(editor, node);
  }
}

}  // namespace anybf16::graph
