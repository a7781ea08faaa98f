#pragma once

// Every operation on bfloat as a few lines of IR, each with a way to check its results.

#include <functional>
#include <string>
#include <vector>

#include "anybf16/verify.hpp"

namespace anybf16::test {

struct Operation {
  std::string name;
  /// The check that supplies inputs and types, and unless there is a `reference`, the results.
  std::string check;
  /// Computes %r from %a, %b and %c. `$T` is T, or a vector of it. %slot is where %r will go.
  std::string ir;
  /// For an operation that is no single check: its result, from several of the checker's.
  std::function<std::uint64_t(const verify::Operands&)> reference = nullptr;
  bool scalar_only = false;
  std::string declarations = {};  ///< Of the functions that it calls, other than intrinsics.
};

/// The checker's right result for one input.
std::uint64_t exact(const char* check, std::uint64_t a, std::uint64_t b = 0);

/// The operations that have a form on vectors of that length.
std::vector<Operation> operations(int length);

/// Those among them that only move bits: selects, branches, masked and volatile accesses.
std::vector<Operation> moves(int length);

}  // namespace anybf16::test
