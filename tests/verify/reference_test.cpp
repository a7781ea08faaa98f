// The reference gives results that are known from elsewhere.

#include <gtest/gtest.h>

#include <bit>
#include <set>

#include "anybf16/error.hpp"
#include "anybf16/verify.hpp"
#include "verify/definition.hpp"

namespace anybf16::verify {
namespace {

struct Case {
  const char* check;
  Operands operands;
  std::uint64_t result;
};

void expect_results(std::initializer_list<Case> cases) {
  for (const auto& [check, operands, result] : cases) {
    EXPECT_EQ(expected(check_named(check), operands), result)
        << check << std::hex << " of 0x" << operands[0] << ", 0x" << operands[1];
  }
}

std::uint64_t f64(double x) { return std::bit_cast<std::uint64_t>(x); }

TEST(Reference, GetsRightWhatLibrariesGetWrong) {
  expect_results({
      {"cast_float64_to_bfloat16", {f64(0x1.0100000001p+0)}, 0x3f81},
      {"cast_float64_to_bfloat16", {f64(0x1.0000000000001p-134)}, 0x0001},
      {"cast_int64_to_bfloat16", {1103806595073}, 0x5381},
      {"cast_int64_to_bfloat16", {502}, 0x43fb},
      {"cast_int32_to_bfloat16", {511}, 0x4400},
      {"cast_float32_to_bfloat16", {0x3f80ffff}, 0x3f81},
      {"cast_float32_to_bfloat16", {0x3f808000}, 0x3f80},
      {"cast_float32_to_bfloat16", {0x3f818000}, 0x3f82},
      {"cast_float32_to_bfloat16", {0x7f800001}, 0x7fc0},
      {"cast_float32_to_bfloat16", {0xff800100}, 0x7fc0},
      {"cast_float32_to_bfloat16", {0x7fffffff}, 0x7fc0},
      {"cast_float32_to_bfloat16", {0x7f7f7fff}, 0x7f7f},
      {"cast_float32_to_bfloat16", {0x7f7f8000}, 0x7f80},
      {"cast_float32_to_bfloat16", {0x00030000}, 0x0003},
      {"cast_float32_to_bfloat16", {0x007fffff}, 0x0080},
      {"multiply", {0x0080, 0x3f00}, 0x0040},
      {"fma", {0x3f88, 0x3f88, 0x0d80}, 0x3f91},
      {"pow", {0x4137, 0x413f}, 0x547b},
      {"atan2", {0x412b, 0x3fb2}, 0x3fb9},
      {"erf", {0x3580}, 0x3590},
      {"silu", {0x0001}, 0x0001},
      {"sinh", {0x42b2}, 0x7f29},
      {"rsqrt", {0x4005}, 0x3f32},
      {"maximum", {0x0000, 0x8000}, 0x0000},
      {"maximum", {0x8000, 0x0000}, 0x0000},
      {"maximum", {0xffc1, 0x3f80}, 0x7fc0},
  });
}

TEST(Reference, FollowsIeee754InSpecialCases) {
  expect_results({
      {"rsqrt", {0x8000}, 0xff80},
      {"sqrt", {0x8000}, 0x8000},
      {"log", {0xbf80}, 0x7fc0},
      {"exp", {0x7f7f}, 0x7f80},
      {"exp", {0xff7f}, 0x0000},
      {"ceil", {0xbf00}, 0x8000},
      {"rint", {0x4020}, 0x4000},   // 2.5
      {"round", {0x4020}, 0x4040},  // 2.5
      {"negative", {0x7f81}, 0xff81},
      {"modf_fraction", {0xff80}, 0x8000},
      {"frexp_fraction", {0x0001}, 0x3f00},
      {"frexp_exponent", {0x0001}, static_cast<std::uint32_t>(-132)},
      {"subtract", {0x3f80, 0x3f80}, 0x0000},
      {"pow", {0x7f81, 0x0000}, 0x3f80},
      {"hypot", {0x7fc0, 0xff80}, 0x7f80},
      {"remainder", {0x4040, 0x4000}, 0xbf80},  // 3, 2
      {"fmin", {0x7f81, 0x3f80}, 0x3f80},
      {"fmin", {0x0000, 0x8000}, 0x8000},
      {"nextafter", {0x0000, 0xbf80}, 0x8001},
      {"nextafter", {0x8001, 0x3f80}, 0x8000},
      {"equal", {0x0000, 0x8000}, 1},
      {"not_equal", {0x7fc0, 0x7fc0}, 1},
      {"ldexp", {0x3fc0, static_cast<std::uint32_t>(-133)}, 0x0002},
      {"ldexp", {0x8001, 0x7fffffff}, 0xff80},
      {"ldexp", {0xff7f, 0x80000000}, 0x8000},
  });
}

// Near zero, silu and both gelus are x / 2 plus a positive term, which breaks the tie upward.
TEST(Reference, SeesThroughFalseTiesAndReachesTheLimits) {
  for (const char* name : {"silu", "gelu", "gelu_tanh"}) {
    expect_results({{name, {0x0001}, 0x0001},
                    {name, {0x8003}, 0x8001},
                    {name, {0x7f7f}, 0x7f7f},
                    {name, {0x7f80}, 0x7f80},
                    {name, {0xff80}, 0x8000}});
  }
  expect_results({{"softplus", {0x7f7f}, 0x7f7f},
                  {"softplus", {0xff80}, 0x0000},
                  {"sigmoid", {0x7f80}, 0x3f80},
                  {"sigmoid", {0xffc1}, 0x7fc0}});
}

TEST(Reference, RoundsInEachMode) {
  expect_results({
      {"cast_float32_to_bfloat16_toward_zero", {0xbf80ffff}, 0xbf80},
      {"cast_float32_to_bfloat16_up", {0x80000001}, 0x8000},
      {"cast_float32_to_bfloat16_down", {0x80000001}, 0x8001},
      {"cast_float32_to_bfloat16_odd", {0xbf800001}, 0xbf81},
      {"cast_float32_to_bfloat16_odd", {0xbf81ffff}, 0xbf81},
      {"cast_float64_to_bfloat16_odd", {f64(1e300)}, 0x7f7f},
      {"cast_float64_to_bfloat16_up", {f64(1e300)}, 0x7f80},
      {"cast_float64_to_bfloat16_up", {f64(-1e300)}, 0xff7f},
      {"cast_uint64_to_bfloat16", {~0ULL}, 0x5f80},
      {"cast_int64_to_bfloat16", {1ULL << 63}, 0xdf00},
      {"cast_bfloat16_to_float16", {0x4780}, 0x7c00},  // 65536
      {"cast_bfloat16_to_float16", {0xff81}, 0x7e00},
      {"cast_bfloat16_to_float32", {0xff81}, 0xff810000},
      {"cast_bfloat16_to_float64", {0xff81}, 0xfff0200000000000},
      {"cast_bfloat16_to_int8", {0xbfe0}, 0xff},  // -1.75
      {"cast_bfloat16_to_int8_nearest_even", {0xbfe0}, 0xfe},
      {"cast_bfloat16_to_int8_odd", {0x4020}, 3},  // 2.5
      {"cast_bfloat16_to_int8", {0xff80}, 0x80},
      {"cast_bfloat16_to_uint8", {0xbf80}, 0},
      {"cast_bfloat16_to_uint64", {0x7f7f}, ~0ULL},
      {"cast_bfloat16_to_int32", {0x7fc0}, 0},
  });
}

TEST(Reference, OfAFullRunAgreesWithMpfr) {
  for (const Check& check : checks()) {
    const Definition& definition = definition_named(check.name);
    if (definition.sweep.rows == 0) continue;
    Table table(check, Sweep::row_length);
    for (const std::size_t row : {0x8000, 0x0003, 0x4137, 0xc12b, 0x7f7f, 0xff80, 0x7f81}) {
      definition.sweep.fill(row % definition.sweep.rows, table, 0);
      for (std::size_t i = 0; i < table.size; ++i) {
        Operands input{};
        for (std::size_t k = 0; k < check.operands.size(); ++k) input[k] = table.operands[k].get(i);
        ASSERT_EQ(table.expected.get(i), definition.reference(input))
            << check.name << std::hex << " of 0x" << input[0] << ", 0x" << input[1];
      }
    }
  }
}

TEST(Checks, HaveUniqueNames) {
  std::set<std::string> names;
  for (const Check& check : checks()) EXPECT_TRUE(names.insert(check.name).second) << check.name;
}

TEST(Checks, RefuseAnUnknownName) { EXPECT_THROW(check_named("erff"), Error); }

}  // namespace
}  // namespace anybf16::verify
