#include "backends/cpu/runtime/target.hpp"

#include <hwy/targets.h>

#include <cstdint>
#include "base/check.hpp"
#include "base/os/settings.hpp"

namespace anybf16::cpu {
namespace {

struct Row {
  std::string_view name;
  std::int64_t bit;
};

constexpr std::array<Row, 4> rows = {{{"avx512", HWY_AVX3},
                                      {"avx2", HWY_AVX2},
                                      {"neon", HWY_NEON_WITHOUT_AES},
                                      {"portable", HWY_EMU128}}};

bool is_usable(const Row& row) { return (hwy::SupportedTargets() & HWY_TARGETS & row.bit) != 0; }

Target choose_target() {
  const std::string_view wanted = os::setting("ANYBF16_CPU_TARGET");
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (is_usable(rows[i]) && (wanted.empty() || wanted == rows[i].name)) return Target(i);
  }
  fail("ANYBF16_CPU_TARGET is {}, but this CPU can run only: {}", quote(wanted),
       fmt::join(usable_target_names(), ", "));
}

}  // namespace

std::string_view name_of(Target target) { return rows[static_cast<std::size_t>(target)].name; }

std::vector<std::string> usable_target_names() {
  std::vector<std::string> names;
  for (const Row& row : rows) {
    if (is_usable(row)) names.emplace_back(row.name);
  }
  return names;
}

Target active_target() {
  static const Target target = choose_target();
  return target;
}

}  // namespace anybf16::cpu
