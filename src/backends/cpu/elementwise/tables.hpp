// A bf16 has only 65,536 values, so any function of one can be a table.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "backends/cpu/elementwise/element_kernels.hpp"

namespace anybf16::cpu {

using Table = std::vector<std::uint16_t>;

/// For Op::look_up, and for the rounded unary functions of bf16 that a table makes faster. Each of
/// those is filled from the lane code on first use. Null for anything else.
ElementKernel find_table_kernel(const ElementKey& key);

/// The table of a whole program, which is about to run on `count` elements. Null until it has run
/// on enough of them to pay for one. `run_in_place` applies the program to each entry.
std::shared_ptr<const Table> find_table(const Program& program, std::int64_t count,
                                        void (*run_in_place)(const Program&, Table&));

}  // namespace anybf16::cpu
