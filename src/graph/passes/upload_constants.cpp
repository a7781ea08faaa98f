#include "graph/passes/passes.hpp"
#include "ops/devices.hpp"

namespace anybf16::graph {

void upload_constants(Editor& editor) {
  for (Value& value : editor.graph().values) {
    Tensor& constant = value.constant;
    if (!constant || constant.size() <= 1 || ops::is_shape_sized(value.dtype, constant.shape()))
      continue;
    constant = editor.shared().converted(constant, "on the device", [](const Tensor& x) {
      return ops::moved_to(ops::current_backend(), x);
    });
  }
}

}  // namespace anybf16::graph
