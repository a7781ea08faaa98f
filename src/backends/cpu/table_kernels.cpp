// Unary functions of bf16 as tables, filled from the lane code on first use.
#include <cstdint>
#include <numeric>
#include <vector>

#include "backends/cpu/element_kernels.hpp"

namespace anybf16::cpu {
namespace {

std::vector<std::uint16_t> tabulate(Op op) {
  std::vector<std::uint16_t> table(1 << 16);
  std::iota(table.begin(), table.end(), 0);
  find_lane_kernel({op, DType::bf16, DType::bf16})(
      {.in = {table.data()}, .out = table.data(), .count = std::ssize(table)});
  return table;
}

void look_up(const std::uint16_t* table, const ElementCall& call) {
  const auto* in = static_cast<const std::uint16_t*>(call.in[0]);
  auto* out = static_cast<std::uint16_t*>(call.out);
  const std::int64_t count = call.count;
#pragma GCC unroll 8
  for (std::int64_t i = 0; i < count; ++i) out[i] = table[in[i]];
}

template <Op op>
void by_table(const ElementCall& call) {
  static const std::vector<std::uint16_t> table = tabulate(op);
  look_up(table.data(), call);
}

}  // namespace

ElementKernel find_table_kernel(const ElementKey& key) {
  if (key.operand != DType::bf16) return nullptr;
  switch (key.op) {
#define ANYBF16_TABLE(name) \
  case Op::name: return by_table<Op::name>;
    ANYBF16_ROUNDED_UNARY_FUNCTIONS(ANYBF16_TABLE)
#undef ANYBF16_TABLE
    default: return nullptr;
  }
}

}  // namespace anybf16::cpu
