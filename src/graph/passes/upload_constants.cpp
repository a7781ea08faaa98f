#include "graph/passes/passes.hpp"
#include "ops/devices.hpp"

namespace anybf16::graph {

void upload_constants(Graph& graph) {
  for (Value& value : graph.values) {
    Tensor& constant = value.constant;
    if (!constant || constant.size() <= 1 || ops::is_shape_sized(value.dtype, constant.shape()))
      continue;
    constant = graph.shared.converted(constant, "on the device", [](const Tensor& x) {
      return ops::moved_to(ops::current_backend(), x);
    });
  }
}

}  // namespace anybf16::graph
