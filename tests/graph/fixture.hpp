// For tests that each pass does its work. tests/python/graph shows that none changes a result.
#pragma once

#include <gtest/gtest.h>

#include <string>

#include "graph/builder.hpp"
#include "graph/passes/passes.hpp"
#include "ops/host.hpp"
#include "ops/movement.hpp"

namespace anybf16::graph {

class GraphTest : public testing::Test {
 protected:
  /// A negative extent is free.
  ValueId input(const Dims& shape, DType dtype = DType::bf16) {
    return build.add_input(dtype, shape);
  }
  ValueId number(double value, DType dtype) { return build.constant(ops::scalar(value, dtype)); }
  ValueId list(const Dims& values) { return build.constant(ops::from_ints(values)); }
  ValueId twos(const Dims& shape, DType dtype = DType::bf16) {
    return build.constant(ops::copy(ops::full(shape, 2, dtype)));
  }

  /// With the type of its first input.
  ValueId node(Operation operation, const Values& inputs) {
    return build.add(std::move(operation), inputs, build.type_of(inputs[0]));
  }
  ValueId unary(Op op, ValueId x) {
    return build.map([&](Expr a) { return apply(op, {a}); }, x);
  }
  ValueId binary(Op op, ValueId x, ValueId y) {
    return build.map([&](Expr a, Expr b) { return apply(op, {a, b}); }, x, y);
  }
  ValueId negate(ValueId x) { return unary(Op::negative, x); }
  ValueId add(ValueId x, ValueId y) { return binary(Op::add, x, y); }
  ValueId multiply(ValueId x, ValueId y) { return binary(Op::multiply, x, y); }
  ValueId shape_of(ValueId x) { return build.add(ShapeOf{}, {x}, DType::i64); }
  ValueId slice(ValueId x, std::int64_t start, std::int64_t end) {
    return node(Slice{}, {x, list({start}), list({end}), list({-1})});
  }

  /// Runs `passes` on the graph with these outputs, and returns the kinds of the nodes then.
  std::string kinds_after(std::initializer_list<void (*)(Editor&)> passes, const Values& outputs) {
    graph.outputs = outputs;
    SharedWeights shared;
    Editor editor(graph, shared, weight_bits);
    for (const auto pass : passes) pass(editor);
    editor.finish();
    std::string kinds;
    for (const Node& each : graph.nodes) {
      kinds += kinds.empty() ? "" : " ";
      kinds += std::visit([](const auto& operation) { return operation.kind; }, each.operation);
    }
    return kinds;
  }

  int weight_bits = 0;
  Graph graph;
  Builder build{graph, {"Test", ""}};
};

}  // namespace anybf16::graph
