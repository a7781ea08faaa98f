#include "graph/passes/split_epilogue.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <memory>
#include <vector>

namespace anybf16::graph {
namespace {

/// For each instruction, a bit for each position of an input that it depends on.
std::array<unsigned, Program::max_instructions> inputs_behind(const Program& program) {
  std::array<unsigned, Program::max_instructions> inputs{};
  for (std::size_t slot = 0; const Instruction& step : program.code()) {
    if (step.op == Op::input) inputs[slot] = 1U << step.immediate;
    for (const int operand : step.operands()) inputs[slot] |= inputs[operand];
    ++slot;
  }
  return inputs;
}

/// A value with the result of instruction `slot` of `node`.
ValueId value_of(Editor& editor, const Node& node, int slot, unsigned positions) {
  const Program& program = *node.as<Elementwise>()->program;
  const Instruction& step = program.code()[slot];
  if (step.op == Op::input) return node.inputs[step.immediate];
  std::vector<int> sources;
  Values inputs;
  for (; positions != 0; positions &= positions - 1) {
    sources.push_back(program.input_slot(std::countr_zero(positions)));
    inputs.push_back(node.inputs[std::countr_zero(positions)]);
  }
  const ValueId id = editor.insert_before(
      node, Elementwise{std::make_shared<Program>(program.part(slot, sources))}, inputs,
      step.dtype);
  infer_shapes(editor.graph(), *editor.producer(id));
  return id;
}

}  // namespace

std::optional<SplitEpilogue> split_epilogue(Editor& editor, const Node& node,
                                            std::size_t position) {
  const Program& program = *node.as<Elementwise>()->program;
  const auto code = program.code();
  const auto behind = inputs_behind(program);
  const int result = static_cast<int>(code.size()) - 1;
  // An input that the result ignores still counts for its shape.
  if (behind[result] != (1U << node.inputs.size()) - 1) return std::nullopt;

  const auto follows = [&](int slot) { return (behind[slot] >> position & 1) != 0; };
  std::vector<int> sources{program.input_slot(static_cast<int>(position))};
  for (int slot = 0; slot <= result; ++slot) {
    for (int operand : code[slot].operands()) {
      if (!follows(slot) || follows(operand) || behind[operand] == 0) continue;
      // A cast alone is not worth a pass of its own.
      const Instruction& step = code[operand];
      if (step.op == Op::cast && code[step.slots[0]].op == Op::input) operand = step.slots[0];
      if (!std::ranges::contains(sources, operand)) sources.push_back(operand);
    }
  }
  if (sources.size() > Program::max_inputs) return std::nullopt;

  SplitEpilogue split{
      {std::make_shared<Program>(program.part(result, sources)), sources.size() - 1}, {}};
  for (const int slot : std::span(sources).subspan(1))
    split.operands.push_back(value_of(editor, node, slot, behind[slot]));
  return split;
}

}  // namespace anybf16::graph
