#pragma once

// Builds a module of operations, and checks its results on any device.

#include <span>

#include "support/ir_text.hpp"
#include "support/operations.hpp"

namespace anybf16::test {

/// A module with one entry point, `run(i32 operation, a, b, c, out)`, on flat arrays. Each
/// work-item does one scalar or vector.
std::string module_of(const std::vector<Operation>& operations, int length, Target target);

/// Runs operation number `index` of such a module on `items` work-items.
using Launch = std::function<void(int index, std::size_t items,
                                  const std::vector<std::span<std::byte>>& operands,
                                  std::span<std::byte> results)>;

/// Fails the current test for each operation that gives a wrong result.
void expect_exact(const std::vector<Operation>& operations, int length, const Launch& launch,
                  const verify::Options& options = {});

}  // namespace anybf16::test
