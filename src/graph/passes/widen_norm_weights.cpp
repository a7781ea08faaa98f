#include "core/context.hpp"
#include "core/element.hpp"
#include "graph/passes/passes.hpp"
#include "ops/elementwise.hpp"

namespace anybf16::graph {

void widen_norm_weights(Editor& editor) {
  const ContextScope scope(on_cpu());
  for (Node& node : editor.nodes()) {
    if (!node.as<Norm>()) continue;
    const DType wide = accumulator_type(editor.type_of(node.inputs[0]));
    for (const std::size_t i : {1, 2}) {
      const Tensor weights = editor.graph().constant(node.input(i));
      if (weights && weights.rank() == 1 && weights.dtype() != wide && is_float(wide))
        editor.replace_input(node, i, editor.add_constant(ops::convert(weights, wide)));
    }
  }
}

}  // namespace anybf16::graph
