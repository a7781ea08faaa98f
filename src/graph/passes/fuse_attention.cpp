#include <algorithm>
#include <optional>
#include <utility>

#include "graph/passes/passes.hpp"
#include "graph/passes/split_epilogue.hpp"

namespace anybf16::graph {
namespace {

/// A product of two activations. One by constant weights is better packed.
bool multiplies_activations(const Editor& editor, const Node* node) {
  return node != nullptr && node->as<Matmul>() != nullptr &&
         !editor.graph().constant(node->inputs[1]);
}

/// Whether `program` puts zeros for NaNs, if it does no more than that and a cast after it.
std::optional<bool> zeroes_nans(const Program& program) {
  const auto code = program.code();
  const Instruction* step = &code.back();
  if (step->op == Op::cast && step->rounding == Rounding::nearest_even)
    step = &code[step->slots[0]];
  if (step->op == Op::input) return false;
  if (step->op != Op::select) return std::nullopt;
  const auto [test, zero, weights] = step->slots;
  const bool is_guard = code[weights].op == Op::input && code[test].op == Op::not_equal &&
                        code[test].slots[0] == weights && code[test].slots[1] == weights &&
                        code[zero].op == Op::constant && code[zero].immediate == 0;
  return is_guard ? std::optional(true) : std::nullopt;
}

void fuse_into(Editor& editor, Node& second_product) {
  ValueId weights = second_product.inputs[0];
  SpelledAttention attention{
      .adjust = {}, .zero_nans = false, .weights_type = editor.type_of(weights)};
  if (const Node* after = editor.sole_source<Elementwise>(weights)) {
    const std::optional<bool> guards = zeroes_nans(*after->as<Elementwise>()->program);
    if (!guards || after->inputs.size() != 1) return;
    attention.zero_nans = *guards;
    weights = after->inputs[0];
  }

  const Node* softmax = editor.sole_source<Softmax>(weights);
  if (softmax == nullptr || softmax->as<Softmax>()->form != ops::SoftmaxForm::plain ||
      !editor.is_last_axis(weights, softmax->as<Softmax>()->axis))
    return;

  const auto is_product = [&](ValueId id) {
    return multiplies_activations(editor, editor.sole_source<Matmul>(id));
  };
  ValueId products = softmax->inputs[0];
  Values operands;
  if (const Node* adjust = editor.sole_source<Elementwise>(products)) {
    const auto input = std::ranges::find_if(adjust->inputs, is_product);
    if (input == adjust->inputs.end()) return;
    auto split = split_epilogue(editor, *adjust, input - adjust->inputs.begin());
    if (!split) return;
    products = *input;
    attention.adjust = std::move(split->epilogue);
    operands = std::move(split->operands);
  }
  if (!is_product(products)) return;

  Values inputs = editor.producer(products)->inputs;
  inputs.push_back(second_product.inputs[1]);
  inputs.append_range(operands);
  editor.fuse(second_product, std::move(attention), std::move(inputs));
}

}  // namespace

void fuse_attention(Editor& editor) {
  for (Node& node : editor.nodes()) {
    if (multiplies_activations(editor, &node)) fuse_into(editor, node);
  }
}

}  // namespace anybf16::graph
