#pragma once

#include <memory>
#include <string>

#include "graph/call.hpp"
#include "ops/epilogue.hpp"

namespace anybf16::graph {

/// The operations of a program, like "add, gelu".
std::string operations_of(const Program& program);

/// Elementwise work that a pass has joined to the node before it. The program's input 0 is that
/// node's result, and its other inputs are the node's last ones.
struct Epilogue {
  std::shared_ptr<const Program> program = {};  ///< Null for none.
  std::size_t operand_count = 0;

  ops::Epilogue bound_to(const Call& in) const {
    return {program.get(), in.inputs().last(operand_count)};
  }

  /// Nothing, or like "then add, gelu".
  std::string text() const { return program ? "then " + operations_of(*program) : ""; }
};

}  // namespace anybf16::graph
