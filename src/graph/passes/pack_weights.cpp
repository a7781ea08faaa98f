#include <functional>
#include <map>
#include <string>
#include <vector>

#include "base/check.hpp"
#include "core/context.hpp"
#include "graph/passes/passes.hpp"
#include "graph/passes/product_weights.hpp"
#include "ops/conv_transpose.hpp"
#include "ops/matmul.hpp"

namespace anybf16::graph {
namespace {

bool is_transpose(const Tensor& x, const Tensor& y) {
  return x && x.rank() == 2 && y.rank() == 2 && x.buffer() == y.buffer() &&
         x.offset() == y.offset() && x.dtype() == y.dtype() &&
         x.shape() == Dims{y.shape(1), y.shape(0)} && x.strides() == Dims{y.stride(1), y.stride(0)};
}

class Packer {
 public:
  explicit Packer(Editor& editor) : editor_(editor), graph_(editor.graph()) {
    for (Node& node : editor.nodes()) {
      const auto* gather = node.as<Gather>();
      if (gather != nullptr && gather->axis == 0 && graph_.constant(node.inputs[0]))
        look_ups_[graph_.constant(node.inputs[0]).buffer()].push_back(&node);
    }
  }

  void pack(Node& node) {
    if (auto* conv = node.as<Conv>()) return pack_filter(node, *conv);
    if (auto* product = node.as<QuantizedMatmul>()) return arrange(node, *product);
    const Tensor weights = weights_of(editor_, node, 1);
    replace(node, 1, weights, "matrix", ops::pack_matrix);
    // An embedding that is also the output matrix is kept once.
    if (graph_.constant(node.inputs[1]).buffer() == weights.buffer()) return;
    for (Node* gather : look_ups_[weights.buffer()]) {
      if (gather->as<Gather>() && is_transpose(graph_.constant(gather->inputs[0]), weights))
        editor_.replace(*gather, GatherColumns{}, {node.inputs[1], gather->inputs[1]});
    }
  }

 private:
  /// Nodes that want the same weights in the same `form` share one copy.
  void replace(Node& node, std::size_t i, const Tensor& weights, const std::string& form,
               const std::function<Tensor(const Tensor&)>& convert) {
    const auto [copy, is_new] = copies_.try_emplace({node.inputs[i], form});
    if (is_new) {
      copy->second = editor_.add_constant(editor_.shared().converted(weights, form, convert));
      editor_.shared().on_converted(weights.bytes());
    }
    editor_.replace_input(node, i, copy->second);
  }

  void pack_filter(Node& node, Conv& conv) {
    const Tensor filter = weights_of(editor_, node, 1);
    const auto as_matrices =
        conv.transposed ? ops::packs_transposed_as_matrices : ops::packs_as_matrices;
    const auto convert = conv.transposed ? ops::pack_transposed_filter : ops::pack_filter;
    if (as_matrices(filter, conv.groups)) conv.packed_from = std::make_shared<Dims>(filter.shape());
    replace(node, 1, filter,
            fmt::format("{}filter of {} groups", conv.transposed ? "transposed " : "", conv.groups),
            [&](const Tensor& x) { return convert(x, conv.groups); });
  }

  void arrange(Node& node, QuantizedMatmul& product) {
    const ContextScope scope(on_cpu());
    for (const std::size_t i : QuantizedMatmul::quantized_inputs) {
      if (product.arranged[i] || !has_weights(editor_, node, i)) continue;
      replace(node, i, weights_of(editor_, node, i),
              fmt::format("input {} of {}", i, product.attributes()),
              [&](const Tensor& x) { return product.arrange(i, x); });
      product.arranged[i] = true;
    }
  }

  Editor& editor_;
  Graph& graph_;
  std::map<const Buffer*, std::vector<Node*>> look_ups_;
  std::map<std::pair<ValueId, std::string>, ValueId> copies_;
};

}  // namespace

void pack_weights(Editor& editor) {
  Packer packer(editor);
  std::vector<Node*> products;
  for (Node& node : editor.nodes()) {
    const bool multiplies =
        node.as<Matmul>() || node.as<Gemm>() || node.as<Conv>() || node.as<QuantizedMatmul>();
    if (multiplies && has_weights(editor, node, 1)) products.push_back(&node);
  }
  sort_by_weights(editor, products);
  for (Node* node : products)
    with_context([&] { return label_of(node->origin); }, [&] { packer.pack(*node); });
}

}  // namespace anybf16::graph
