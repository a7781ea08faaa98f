// Conversions between bfloat16 and every other number type, in every rounding mode.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <optional>

#include "definition.hpp"
#include "real.hpp"
#include "samples.hpp"
#include "shortcut.hpp"

namespace anybf16::verify {
namespace {

struct Mode {
  std::string_view name;
  Rounding rounding;
  std::optional<Rounding> alternative = std::nullopt;
};

constexpr std::array<Mode, 6> modes = {{
    {"nearest_even", Rounding::nearest_even},
    {"toward_zero", Rounding::toward_zero},
    {"up", Rounding::up},
    {"down", Rounding::down},
    {"odd", Rounding::odd},
    {"stochastic", Rounding::down, Rounding::up},
}};

/// A bfloat16 NaN in a wider format, with its sign and payload.
std::uint64_t widened_nan(std::uint64_t bits, Format to) {
  return (bits & sign_bit ? to.sign() : 0) | to.infinity() |
         (bits & 0x7f) << (to.fraction_bits - 7);
}

Reference conversion(DType from, DType to, Rounding rounding) {
  const bool widens = to == DType::f32 || to == DType::f64;
  return [=](const Operands& x) {
    if (widens && is_nan(from, x[0])) return widened_nan(x[0], format_of(to));
    return encode(Real(from, x[0]), to, rounding);
  };
}

/// Fills in the results for the `count` floats from `bits` on, which share a sign and an exponent.
/// Rounding is monotonic, so if the two ends agree, so does everything between them.
void fill_by_bisection(const Reference& reference, std::uint64_t bits, std::size_t count,
                       std::uint16_t* results) {
  const std::uint64_t result = reference({bits});
  if (result == reference({bits + count - 1})) {
    std::fill_n(results, count, result);
    return;
  }
  const std::size_t half = count / 2;
  fill_by_bisection(reference, bits, half, results);
  fill_by_bisection(reference, bits + half, count - half, results + half);
}

Sweep all_floats(const Reference& reference, const Reference& alternative) {
  return {1 << 16, [=](std::size_t row, Table& table, std::size_t first) {
            const std::uint32_t bits = row << 16;
            auto* const floats = table.operands[0].at<std::uint32_t>(first);
            std::iota(floats, floats + Sweep::row_length, bits);
            const auto fill = [&](const Reference& source, Column& results) {
              fill_by_bisection(source, bits, Sweep::row_length, results.at<std::uint16_t>(first));
            };
            fill(reference, table.expected);
            if (alternative) fill(alternative, table.alternative);
          }};
}

Definition cast(DType from, DType to, const Mode& mode) {
  std::string name = fmt::format("cast_{}_to_{}", name_of(from), name_of(to));
  const std::string_view default_mode = is_float(to) ? "nearest_even" : "toward_zero";
  if (mode.name != default_mode) name += fmt::format("_{}", mode.name);

  Definition definition{{name, "cast", {from}, to, std::string(mode.name)},
                        conversion(from, to, mode.rounding),
                        [from] { return cast_inputs(from); }};
  if (mode.alternative) definition.alternative = conversion(from, to, *mode.alternative);
  if (from == DType::f32) {
    definition.sweep = all_floats(definition.reference, definition.alternative);
  }
  return definition;
}

}  // namespace

std::vector<Definition> cast_definitions() {
  std::vector<Definition> definitions;
  for (const DType other : all_dtypes) {
    if (other == DType::bf16 || other == DType::boolean) continue;
    for (const Mode& mode : modes) definitions.push_back(cast(other, DType::bf16, mode));
    for (const Mode& mode : modes) definitions.push_back(cast(DType::bf16, other, mode));
  }
  return definitions;
}

}  // namespace anybf16::verify
