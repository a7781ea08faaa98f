#include <optional>

#include "graph/passes/passes.hpp"

namespace anybf16::graph {
namespace {

/// x, if `id` is its first or second half along the last axis. Otherwise `no_value`.
ValueId under_half(const Editor& editor, ValueId id, bool second) {
  const Graph& graph = editor.graph();
  const Node* slice = editor.producer_of_kind<Slice>(id);
  if (slice == nullptr || graph.shape(id) == nullptr) return no_value;
  const ValueId x = slice->inputs[0];
  const std::optional<Dims> axes = graph.integers(slice->input(3));
  if (!axes || axes->size() != 1 || !editor.is_last_axis(x, axes->back()) ||
      graph.shape(id)->empty())
    return no_value;
  const std::int64_t half = graph.shape(id)->back();
  const bool is_half = is_known(half) && graph.shape(x)->back() - half == half &&
                       graph.integers(slice->input(1)) == Dims{second ? half : 0} &&
                       (slice->input(4) == no_value || graph.integers(slice->input(4)) == Dims{1});
  return is_half ? x : no_value;
}

/// x, if `id` is concat(-second half of x, first half of x). Otherwise `no_value`.
ValueId under_turned(const Editor& editor, ValueId id) {
  const Node* concat = editor.producer_of_kind<Concat>(id);
  if (concat == nullptr || concat->inputs.size() != 2 ||
      !editor.is_last_axis(id, concat->as<Concat>()->axis))
    return no_value;
  const auto negated = editor.step(concat->inputs[0], Op::negative);
  const ValueId x = under_half(editor, concat->inputs[1], false);
  return negated && under_half(editor, (*negated)[0], true) == x ? x : no_value;
}

/// (x, cosines, sines), if the products are x * cosines and turned x * sines. Otherwise empty.
Values rotation_of(const Editor& editor, ValueId plain_product, ValueId turned_product) {
  const auto plain = editor.step(plain_product, Op::multiply);
  const auto turned = editor.step(turned_product, Op::multiply);
  for (int side = 0; plain && turned && side < 2; ++side) {
    const ValueId x = under_turned(editor, (*turned)[side]);
    if (x == (*plain)[0] || x == (*plain)[1])
      return {x, (*plain)[x == (*plain)[0] ? 1 : 0], (*turned)[1 - side]};
  }
  return {};
}

}  // namespace

void fuse_rotary(Editor& editor) {
  for (Node& node : editor.nodes()) {
    const auto sum = editor.step(node.outputs[0], Op::add);
    // The kernel is for bf16. In other types the products are better left to fuse with more.
    if (!sum || editor.type_of(node.outputs[0]) != DType::bf16) continue;
    Values inputs = rotation_of(editor, (*sum)[0], (*sum)[1]);
    if (inputs.empty()) inputs = rotation_of(editor, (*sum)[1], (*sum)[0]);
    if (!inputs.empty()) editor.fuse(node, SpelledRotate{}, inputs);
  }
}

}  // namespace anybf16::graph
