#include "graph/inference.hpp"

#include <algorithm>
#include <utility>

#include "base/check.hpp"
#include "graph/graph.hpp"
#include "ops/host.hpp"

namespace anybf16::graph {

std::size_t Inference::input_count() const { return node_.inputs.size(); }
std::size_t Inference::output_count() const { return node_.outputs.size(); }

const Value* Inference::value(std::size_t i) const {
  return node_.input(i) != no_value ? &graph_.values[node_.input(i)] : nullptr;
}

const Dims* Inference::shape(std::size_t i) const { return graph_.shape(node_.input(i)); }

const Tensor& Inference::constant(std::size_t i) const { return graph_.constant(node_.input(i)); }

std::optional<Dims> Inference::integers(std::size_t i) const {
  return graph_.integers(node_.input(i));
}

std::optional<Dims> Inference::elements(std::size_t i) const {
  if (!has_input(i) || value(i)->dtype != DType::i64) return std::nullopt;
  if (value(i)->elements != nullptr) return *value(i)->elements;
  if (std::optional<Dims> known = integers(i)) {
    std::ranges::replace_if(*known, std::not_fn(is_known), any_number);
    return known;
  }
  const Dims* extents = shape(i);
  if (extents == nullptr || extents->size() > 1) return std::nullopt;
  const std::int64_t count = extents->empty() ? 1 : extents->back();
  if (!is_known(count) || count > max_rank) return std::nullopt;
  return Dims::filled(static_cast<int>(count), any_number);
}

std::int64_t Inference::new_symbol() { return graph_.new_symbol(); }

Dims Inference::new_symbols(int rank) {
  Dims shape;
  while (shape.size() < rank) shape.push_back(new_symbol());
  return shape;
}

Dims Inference::broadcast(const Dims& a, const Dims& b) {
  if (a.size() < b.size()) return broadcast(b, a);
  Dims shape = a;
  for (int axis = 0; axis < b.size(); ++axis) {
    std::int64_t& extent = shape[a.size() - b.size() + axis];
    const std::int64_t other = b[axis];
    if (other == 1 || other == extent) continue;
    if (extent == 1 || is_known(other)) {
      extent = other;
    } else if (!is_known(extent)) {
      extent = new_symbol();  // Either may turn out to be 1.
    }
  }
  return shape;
}

void Inference::set_shape(const Dims& shape, std::size_t output) {
  if (output >= output_count()) return;
  for (const std::int64_t extent : shape)
    require(extent >= 0 || !is_known(extent), "shape {} has a negative extent", shape);
  graph_.values[node_.outputs[output]].shape = shape;
}

void Inference::set_elements(const Dims& elements) {
  Value& output = graph_.values[node_.outputs[0]];
  if (!output.shape || !std::ranges::all_of(*output.shape, is_known) ||
      element_count(*output.shape) != elements.size())
    return;
  output.elements = std::make_shared<Dims>(elements);
  if (std::ranges::all_of(elements, is_known))
    set_constant(Tensor::copy_of(elements.begin(), DType::i64, *output.shape));
}

Tensor infer_shapes(Graph& graph, const Node& node) {
  Inference inference(graph, node);
  const auto apply = [&](const auto& operation) {
    if constexpr (requires { operation.infer(inference); }) operation.infer(inference);
  };
  try {
    std::visit(apply, node.operation);
  } catch (const Interrupted&) {
    throw;
  } catch (const Error&) {
    return {};  // The node may be in a branch that never runs. If it does run, it fails then.
  }
  return inference.result();
}

void pass_shapes_to_subgraphs(const Graph& graph, const Node& node) {
  for_each_capture(node, [&](const Subgraph& subgraph, std::size_t inside, std::size_t outside) {
    const Dims* known = graph.shape(node.inputs[outside]);
    if (known == nullptr) return;
    Graph& inner = *subgraph.graph;
    for (std::int64_t& extent : inner.values[inner.inputs[inside]].shape.emplace(*known))
      extent = is_known(extent) ? extent : inner.new_symbol();
  });
}

}  // namespace anybf16::graph
