// Well-formed files whose shapes, types, values and attributes may be anything. The operands are
// initializers, so one run folds and packs them. Another is fed them with odd strides and without
// any pass, and the two must agree.
#include <fmt/base.h>

#include <algorithm>
#include <cstring>
#include <optional>

#include "anybf16/array.hpp"
#include "anybf16/session.hpp"
#include "io/proto_file.hpp"
#include "limits.hpp"
#include "mutator.hpp"

namespace anybf16 {
namespace {

std::optional<std::vector<Tensor>> outputs_of(const onnx::ModelProto& model, const Feeds& feeds,
                                              bool optimize) {
  const fuzz::Limits limits;
  try {
    const auto session =
        InferenceSession::from_bytes(model.SerializeAsString(), {.optimize = optimize});
    std::vector<Tensor> outputs = session.run(feeds);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i].dtype() == session.outputs()[i].dtype) continue;
      fmt::println(stderr, "output {} does not have the type that the session promised", i);
      std::abort();
    }
    return outputs;
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// Makes inputs of the initializers in [first, end).
Feeds take_feeds(onnx::ModelProto& model, int first, int end) {
  Feeds feeds;
  auto& tensors = *model.mutable_graph()->mutable_initializer();
  for (int i = first; i < end; ++i) {
    const Tensor x = io::ProtoFile(io::Contents()).tensor(tensors[i]);
    onnx::ValueInfoProto& input = *model.mutable_graph()->add_input();
    input.set_name(tensors[i].name());
    input.mutable_type()->mutable_tensor_type()->set_elem_type(tensors[i].data_type());
    feeds[input.name()] = x.rank() < 2 ? x : contiguous(x.move_axis(0, -1)).move_axis(-1, 0);
  }
  return feeds;
}

/// Whether two runs may differ.
bool draws_without_seed(const onnx::GraphProto& graph) {
  return std::ranges::any_of(graph.node(), [](const onnx::NodeProto& node) {
    const std::string& op = node.op_type();
    const bool draws = op.starts_with("Random") || op == "Bernoulli" || op == "Multinomial";
    return (draws &&
            !std::ranges::contains(node.attribute(), "seed", &onnx::AttributeProto::name)) ||
           std::ranges::any_of(node.attribute(), draws_without_seed, &onnx::AttributeProto::g);
  });
}

void try_input(onnx::ModelProto model) {
  const int count = model.graph().initializer_size();
  Feeds feeds = take_feeds(model, 0, std::min(count, 1));
  const auto optimized = outputs_of(model, feeds, true);
  feeds.merge(take_feeds(model, 1, count));
  const auto plain = outputs_of(model, feeds, false);
  if (draws_without_seed(model.graph())) return;
  for (std::size_t i = 0; optimized && plain && i < plain->size(); ++i) {
    const Tensor& a = (*optimized)[i];
    const Tensor& b = (*plain)[i];
    if (a.shape() == b.shape() && std::memcmp(a.data(), b.data(), a.bytes()) == 0) continue;
    fmt::println(stderr, "output {} depends on the passes or on the layout", i);
    std::abort();
  }
}

}  // namespace
}  // namespace anybf16

extern "C" std::size_t LLVMFuzzerCustomMutator(char* data, std::size_t size, std::size_t max_size,
                                               unsigned seed) {
  return anybf16::fuzz::mutate_model(data, size, max_size, seed, true);
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  onnx::ModelProto model;
  try {
    if (model.ParseFromString({data, size})) anybf16::try_input(std::move(model));
  } catch (const anybf16::Error&) {
    return -1;
  }
  return 0;
}
