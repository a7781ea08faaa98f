#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "support/ir_text.hpp"

namespace anybf16::test {

/// A module of seeded random functions on bfloat, with what the scalar library says they compute.
struct RandomProgram {
  /// An entry point that takes one array. Each call reads and writes its own part of that.
  struct Function {
    std::string name;
    std::size_t calls;
    std::vector<std::uint16_t> before;
    std::vector<std::uint16_t> after;

    /// Describes the first difference from `after`; empty if there is none.
    [[nodiscard]] std::string difference(const std::vector<std::uint16_t>& actual) const;
  };

  RandomProgram(unsigned seed, Target target, bool signalling_nans);

  std::string ir;
  std::vector<Function> functions;
};

}  // namespace anybf16::test
