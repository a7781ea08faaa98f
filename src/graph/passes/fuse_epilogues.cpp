#include <algorithm>
#include <utility>

#include "graph/passes/passes.hpp"
#include "graph/passes/split_epilogue.hpp"
#include "ops/devices.hpp"

namespace anybf16::graph {
namespace {

bool can_take_epilogue(const Editor& editor, ValueId id) {
  const Node* node = editor.producer(id);
  if (node == nullptr || node->outputs.size() > 1 || editor.uses(id) > 1) return false;
  const auto has_none = [](const auto& kind) {
    if constexpr (requires { kind.epilogue; }) return kind.epilogue.program == nullptr;
    return false;
  };
  return std::visit(has_none, node->operation);
}

void fuse_into_source(Editor& editor, Node& node) {
  if (!node.as<Elementwise>()) return;
  // Of several, the newest. The others may then take the parts that depend on them alone.
  const auto newness = [&](ValueId id) { return can_take_epilogue(editor, id) ? id : no_value; };
  const auto input = std::ranges::max_element(node.inputs, {}, newness);
  if (!can_take_epilogue(editor, *input)) return;
  const auto split = split_epilogue(editor, node, input - node.inputs.begin());
  if (!split) return;

  const Node& source = *editor.producer(*input);
  Operation operation = source.operation;
  Values inputs = source.inputs;
  const auto attach = [&](auto& kind) {
    if constexpr (requires { kind.epilogue; }) {
      kind.epilogue = split->epilogue;
      inputs.resize(kind.own_inputs, no_value);
    }
  };
  std::visit(attach, operation);
  inputs.append_range(split->operands);
  const std::string name = source.origin.name;
  editor.fuse(node, std::move(operation), std::move(inputs));
  node.origin.name = name;

  for (const ValueId operand : split->operands) {
    if (Node* part = editor.producer(operand)) fuse_into_source(editor, *part);
  }
}

}  // namespace

void fuse_epilogues(Editor& editor) {
  if (!ops::current_backend().has_kernel<primitive::Fused<primitive::Matmul>>()) return;
  for (Node& node : editor.nodes()) fuse_into_source(editor, node);
}

}  // namespace anybf16::graph
