#include <algorithm>
#include <map>
#include <tuple>
#include <vector>

#include "core/context.hpp"
#include "graph/passes/passes.hpp"
#include "ops/devices.hpp"
#include "ops/host.hpp"
#include "ops/movement.hpp"

namespace anybf16::graph {
namespace {

constexpr std::size_t most_joined = 8;

/// The sum of a product's result and a constant with one element for each column.
struct BiasAdd {
  Tensor bias;
  ValueId sum;
};

/// By the product's result, if nothing else reads that.
std::map<ValueId, BiasAdd> find_bias_adds(Editor& editor) {
  std::map<ValueId, BiasAdd> found;
  for (const Node& node : editor.nodes()) {
    const auto sum = editor.step(node.outputs[0], Op::add);
    for (int side = 0; sum && side < 2; ++side) {
      const Node* product = editor.sole_source<Matmul>((*sum)[side]);
      if (product == nullptr) continue;
      const Tensor& weights = editor.graph().constant(product->inputs[1]);
      const Tensor& bias = editor.graph().constant((*sum)[1 - side]);
      if (weights && weights.rank() == 2 && bias && bias.shape() == Dims{weights.shape(1)})
        found[(*sum)[side]] = {bias, node.outputs[0]};
    }
  }
  return found;
}

Tensor joined(const std::vector<Tensor>& biases) {
  std::vector<const Tensor*> parts;
  parts.reserve(biases.size());
  for (const Tensor& bias : biases) parts.push_back(&bias);
  const ContextScope scope(on_cpu());
  return ops::concat(parts, 0);
}

/// Makes split(a @ concat(weights) + concat(biases)). The concat of the weights is a node, which
/// `pack_weights` runs, so that few copies are in memory at once.
void join(Editor& editor, const std::vector<Node*>& products,
          const std::map<ValueId, BiasAdd>& bias_adds) {
  Node& first = *products[0];
  const DType dtype = editor.type_of(first.outputs[0]);
  Values weights;
  Values results;
  Dims widths;
  std::vector<Tensor> biases;
  ValueId some_sum = no_value;
  for (const Node* product : products) {
    weights.push_back(product->inputs[1]);
    widths.push_back(editor.graph().constant(weights.back()).shape(1));
    const auto add = bias_adds.find(product->outputs[0]);
    const bool has_bias = add != bias_adds.end();
    results.push_back(has_bias ? some_sum = add->second.sum : product->outputs[0]);
    // Adding -0 changes no number.
    biases.push_back(has_bias ? add->second.bias : ops::full({widths.back()}, -0.0, dtype));
    if (product != &first) first.origin.op += "+" + product->origin.op;
  }

  const ValueId all_weights = editor.insert_before(first, Concat{1}, weights, DType::bf16);
  infer_shapes(editor.graph(), *editor.producer(all_weights));
  ValueId all = editor.insert_before(first, first.operation, {first.inputs[0], all_weights}, dtype);
  infer_shapes(editor.graph(), *editor.producer(all));
  if (some_sum != no_value) {
    const Node& add = *editor.producer(some_sum);
    first.origin.op = add.origin.op;
    all = editor.insert_before(first, add.operation, {all, editor.add_constant(joined(biases))},
                               dtype);
    infer_shapes(editor.graph(), *editor.producer(all));
  }
  first.origin.op = "Split";
  const ValueId split = editor.insert_before(
      first, Split{-1, widths.size()}, {all, editor.add_constant(ops::from_ints(widths))}, dtype);
  editor.take_outputs(*editor.producer(split), results);
}

}  // namespace

void join_products(Editor& editor) {
  const Graph& graph = editor.graph();
  // Starting a larger product is a negligible part of its time.
  const std::int64_t most_weights = ops::current_backend().memory() != nullptr ? 1 << 26 : 1 << 22;
  std::map<const Buffer*, int> views;
  for (const Value& value : graph.values) ++views[value.constant.buffer()];

  std::map<std::tuple<ValueId, std::int64_t, int>, std::vector<Node*>> by_left_operand;
  for (Node& node : editor.nodes()) {
    if (!node.as<Matmul>()) continue;
    const int bits = editor.weight_bits() > 0
                         ? std::max(editor.weight_bits(), node.as<Matmul>()->least_bits)
                         : 0;
    const Tensor& weights = graph.constant(node.inputs[1]);
    // Weights that are also used elsewhere would be kept twice.
    if (weights && weights.dtype() == DType::bf16 && weights.rank() == 2 &&
        weights.size() <= most_weights && editor.uses(node.inputs[1]) == 1 &&
        views[weights.buffer()] == 1 && !editor.shared().contains(weights))
      by_left_operand[{node.inputs[0], weights.shape(0), bits}].push_back(&node);
  }
  const std::map<ValueId, BiasAdd> bias_adds = find_bias_adds(editor);
  for (auto& [key, products] : by_left_operand) {
    products.resize(std::min(products.size(), most_joined));
    if (products.size() > 1) join(editor, products, bias_adds);
  }
}

}  // namespace anybf16::graph
