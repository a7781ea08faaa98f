#include "backends/cpu/elementwise/tables.hpp"

#include <algorithm>
#include <cstring>
#include <list>
#include <numeric>

namespace anybf16::cpu {
namespace {

constexpr std::int64_t table_size = 1 << 16;

Table every_value() {
  Table table(table_size);
  std::iota(table.begin(), table.end(), 0);
  return table;
}

/// Memory operations are the limit, so four indices share a load. Gathers are slower than this.
void look_up(const std::uint16_t* table, const ElementCall& call) {
  const auto* in = static_cast<const std::uint16_t*>(call.in[0]);
  // Volatile, or the compiler would spend longer joining the results than storing each takes.
  volatile auto* out = static_cast<std::uint16_t*>(call.out);
  const std::int64_t count = call.count;
  std::int64_t i = 0;
#pragma GCC unroll 4
  for (; i + 4 <= count; i += 4) {
    std::uint64_t four;
    std::memcpy(&four, in + i, sizeof four);
    const auto low = static_cast<std::uint32_t>(four);
    const auto high = static_cast<std::uint32_t>(four >> 32);
    const std::uint16_t found[] = {table[low & 0xffff], table[low >> 16], table[high & 0xffff],
                                   table[high >> 16]};
    for (int j = 0; j < 4; ++j) out[i + j] = found[j];
  }
  for (; i < count; ++i) out[i] = table[in[i]];
}

void by_given_table(const ElementCall& call) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  look_up(reinterpret_cast<const std::uint16_t*>(call.immediate), call);
}

Table tabulate(Op op) {
  Table table = every_value();
  find_lane_kernel({op, DType::bf16, DType::bf16})(
      {.in = {table.data()}, .out = table.data(), .count = table_size});
  return table;
}

template <Op op>
void by_own_table(const ElementCall& call) {
  static const Table& table = *new Table(tabulate(op));  // It may be in use at exit.
  look_up(table.data(), call);
}

}  // namespace

ElementKernel find_table_kernel(const ElementKey& key) {
  if (key.op == Op::look_up) return by_given_table;
  if (key.operand != DType::bf16 || !is_costly_unary(key.op)) return nullptr;
  switch (key.op) {
#define ANYBF16_TABLE(name) \
  case Op::name: return by_own_table<Op::name>;
    ANYBF16_ROUNDED_UNARY_FUNCTIONS(ANYBF16_TABLE)
#undef ANYBF16_TABLE
    default: return nullptr;
  }
}

std::shared_ptr<const Table> find_table(const Program& program, std::int64_t count,
                                        void (*run_in_place)(const Program&, Table&)) {
  struct Entry {
    Program program;
    std::int64_t elements = 0;
    std::shared_ptr<const Table> table = {};
  };
  // The programs that this thread ran last, newest first.
  constexpr std::size_t max_entries = 16;
  thread_local std::list<Entry> entries;
  const auto known = std::ranges::find_if(entries, [&](const Entry& entry) {
    return std::ranges::equal(entry.program.code(), program.code());
  });
  if (known != entries.end()) {
    entries.splice(entries.begin(), entries, known);
  } else {
    if (entries.size() == max_entries) entries.pop_back();
    entries.push_front({program});
  }

  Entry& entry = entries.front();
  entry.elements += count;
  if (entry.table == nullptr && entry.elements >= 2 * table_size) {
    const auto table = std::make_shared<Table>(every_value());
    run_in_place(program, *table);
    entry.table = table;
  }
  return entry.table;
}

}  // namespace anybf16::cpu
