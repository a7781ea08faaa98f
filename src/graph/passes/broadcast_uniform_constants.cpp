#include <cstring>

#include "graph/passes/passes.hpp"

namespace anybf16::graph {
namespace {

bool is_uniform(const Tensor& x) {
  const int size = size_of(x.dtype());
  return x.size() > 1 && x.is_contiguous() &&
         std::memcmp(x.data(), x.data() + size, x.bytes() - size) == 0;
}

}  // namespace

void broadcast_uniform_constants(Editor& editor) {
  for (Node& node : editor.nodes()) {
    if (!node.as<Elementwise>() && !node.as<Expand>()) continue;
    for (const ValueId id : node.inputs) {
      const Tensor& x = editor.graph().constant(id);
      // A small one is quicker to read as an array.
      constexpr std::int64_t least_elements = 64;
      if (x && x.size() >= least_elements && is_uniform(x))
        editor.graph().set_constant(
            id, Tensor::copy_of(x.data(), x.dtype(), {}).broadcast_to(x.shape()));
    }
  }
}

}  // namespace anybf16::graph
