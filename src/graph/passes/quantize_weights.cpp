#include <algorithm>
#include <map>
#include <vector>

#include "base/check.hpp"
#include "core/element.hpp"
#include "graph/passes/passes.hpp"
#include "graph/passes/product_weights.hpp"

namespace anybf16::graph {
namespace {

/// With fewer rows or columns, most of a block or of a strip would be padding.
constexpr std::int64_t least_extent = 32;

bool can_quantize(const Editor& editor, const Node& node) {
  if ((!node.as<Matmul>() && !node.as<Gemm>()) || !has_weights(editor, node, 1)) return false;
  const Dims* shape = editor.graph().shape(node.inputs[1]);
  if (shape == nullptr || shape->size() != 2 || std::min((*shape)[0], (*shape)[1]) < least_extent ||
      accumulator_type(editor.type_of(node.inputs[1])) != DType::f32)
    return false;
  const Gemm* gemm = node.as<Gemm>();
  if (gemm == nullptr) return node.as<Matmul>()->least_bits <= 8;
  const Dims* bias = editor.graph().shape(node.input(2));
  return gemm->alpha == 1 && (node.input(2) == no_value ||
                              (gemm->beta == 1 && bias != nullptr && *bias == Dims{shape->back()}));
}

/// The constant by which each of the `k` channels of `x` was last multiplied, if there is one.
/// After a norm, that is a fair guess at their sizes.
Tensor channel_scales(const Editor& editor, ValueId x, std::int64_t k) {
  const auto if_per_channel = [&](ValueId id) {
    const Tensor& scale = editor.graph().constant(id);
    return scale && scale.shape() == Dims{k} ? scale : Tensor();
  };
  if (const Node* norm = editor.producer_of_kind<Norm>(x)) {
    // After fusion, the gain may be an operand of the epilogue.
    const auto gain =
        std::ranges::find_if(norm->inputs, [&](ValueId id) { return bool{if_per_channel(id)}; });
    return gain != norm->inputs.end() ? if_per_channel(*gain) : Tensor();
  }
  if (const Node* view = editor.producer_of_kind<Reshape>(x))
    return channel_scales(editor, view->inputs[0], k);
  const auto factors = editor.step(x, Op::multiply);
  if (!factors) return {};
  return if_per_channel((*factors)[editor.graph().constant((*factors)[0]) ? 0 : 1]);
}

}  // namespace

void quantize_weights(Editor& editor) {
  if (editor.weight_bits() == 0) return;
  std::vector<Node*> products;
  for (Node& node : editor.nodes()) {
    if (can_quantize(editor, node)) products.push_back(&node);
  }
  sort_by_weights(editor, products);

  // Products with the same weights share one copy.
  std::map<ValueId, std::pair<ops::Quantization, Values>> copies;
  for (Node* node : products) {
    const Matmul* product = node->as<Matmul>();
    const auto [copy, is_new] = copies.try_emplace(node->inputs[1]);
    auto& [how, operands] = copy->second;
    if (is_new) {
      const Tensor weights = weights_of(editor, *node, 1);
      const int bits = std::max(editor.weight_bits(), product != nullptr ? product->least_bits : 0);
      const ops::Quantized result = with_context(
          [&] { return label_of(node->origin); },
          [&] {
            return ops::quantize(weights, bits,
                                 channel_scales(editor, node->inputs[0], weights.shape(0)));
          });
      how = result.how;
      operands = {editor.add_constant(result.weights), editor.add_constant(result.scales),
                  editor.add_constant(result.zeros)};
      editor.shared().on_converted(weights.bytes());
    }
    const Epilogue epilogue = product != nullptr ? product->epilogue : node->as<Gemm>()->epilogue;
    Values inputs{node->inputs[0], operands[0], operands[1], operands[2],
                  product != nullptr ? no_value : node->input(2)};
    inputs.insert(inputs.end(), node->inputs.end() - epilogue.operand_count, node->inputs.end());
    editor.replace(*node, QuantizedMatmul{how, {false, true, true, true}, epilogue}, inputs);
  }
}

}  // namespace anybf16::graph
