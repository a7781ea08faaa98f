// Checks the test devices whose shell commands are this program's arguments.

#include <gtest/gtest.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <iostream>
#include <list>
#include <string_view>

#include "anybf16/verify.hpp"
#include "device.hpp"
#include "devices/header_kernel.hpp"
#include "random_floats.hpp"

namespace lanes_test {
namespace {

namespace verify = anybf16::verify;
using anybf16::DType;

static_assert(type_f64 == static_cast<int>(DType::f64) && type_u64 == static_cast<int>(DType::u64));

#define ANYBF16_NAME(name) #name,
const std::vector<std::string_view> function_names = {ANYBF16_TEST_FUNCTIONS(ANYBF16_NAME)};
const std::vector<std::string_view> f32_function_names = {ANYBF16_TEST_F32_FUNCTIONS(ANYBF16_NAME)};
#undef ANYBF16_NAME
const std::vector<std::string_view> mode_names = {"nearest_even", "toward_zero", "up",
                                                  "down",         "odd",         "stochastic"};

std::list<Device> devices;

int position(const std::vector<std::string_view>& names, std::string_view name) {
  return static_cast<int>(std::ranges::find(names, name) - names.begin());
}

Operation operation_of(const verify::Check& check) {
  return {position(function_names, check.function), static_cast<int>(check.operands[0]),
          static_cast<int>(check.result), position(mode_names, check.rounding)};
}

std::vector<Operands> operands_of(const verify::Check& check, const verify::Batch& batch) {
  constexpr std::array members = {&Operands::a, &Operands::b, &Operands::c};
  std::vector<Operands> operands(batch.size);
  for (std::size_t k = 0; k < check.operands.size(); ++k) {
    const auto* const column = static_cast<const char*>(batch.operands[k]);
    const int size = size_of(check.operands[k]);
    const bool is_signed = is_integer(check.operands[k]) && !is_unsigned(check.operands[k]);
    const std::uint64_t sign = is_signed ? std::uint64_t{1} << (8 * size - 1) : 0;
    for (std::size_t i = 0; i < batch.size; ++i) {
      std::uint64_t bits = 0;
      std::memcpy(&bits, column + i * size, size);
      operands[i].*members[k] = (bits ^ sign) - sign;
    }
  }
  return operands;
}

TEST(EveryDevice, PassesEveryCheck) {
  for (const verify::Check& check : verify::checks()) {
    const verify::Sample sample(check);
    const int size = size_of(check.result);
    for (Device& device : devices) {
      const verify::Report report = sample.run([&](const verify::Batch& batch) {
        auto* out = static_cast<char*>(batch.result);
        for (const std::uint64_t bits :
             device.run(operation_of(check), operands_of(check, batch))) {
          std::memcpy(out, &bits, size);
          out += size;
        }
      });
      EXPECT_EQ(report.mismatches, 0) << device.command() << "\n" << to_string(report);
    }
  }
}

/// Compares each device with the headers as built into this program.
void expect_agreement(Operation operation, std::span<const Operands> operands,
                      bool (*may_flush)(Operands, std::uint64_t)) {
  std::vector<std::uint64_t> expected(operands.size());
  evaluate_all(operation, operands, expected);
  const int unused_bits = 64 - 8 * size_of(static_cast<DType>(operation.to));
  for (Device& device : devices) {
    const bool flushes = device.greeting() == Greeting::flushes_subnormals;
    const std::vector<std::uint64_t> actual = device.run(operation, operands);
    for (std::size_t i = 0; i < operands.size(); ++i) {
      if ((actual[i] ^ expected[i]) << unused_bits == 0) continue;
      if (flushes && may_flush(operands[i], expected[i])) continue;
      ADD_FAILURE() << device.command() << ": " << function_names[operation.function] << std::hex
                    << " of 0x" << operands[i].a << ", 0x" << operands[i].b << " gives 0x"
                    << actual[i] << ", expected 0x" << expected[i];
      break;
    }
  }
}

/// Whether the correction terms of an f32 calculation can be subnormal.
bool comes_near_subnormals(Operands x, std::uint64_t result) {
  return std::ranges::any_of(std::array{x.a, x.b, result}, [](std::uint64_t bits) {
    const float magnitude = std::abs(anybf16::lanes::as_f32(bits));
    return magnitude > 0 && magnitude < 0x1p-100f;
  });
}

TEST(EveryDevice, GivesTheSameBitsInF32) {
  std::vector<Operands> operands;
  for (const auto [a, b] : float_pairs(1 << 15)) {
    operands.push_back({anybf16::lanes::as_u32(a), anybf16::lanes::as_u32(b), 0});
  }
  for (const std::string_view name : f32_function_names) {
    expect_agreement({position(function_names, name), type_f32, type_f32, 0}, operands,
                     comes_near_subnormals);
  }
}

TEST(EveryDevice, RoundsStochasticallyAlike) {
  std::vector<Operands> floats;
  std::vector<Operands> halves;
  for (const FloatPair pair : float_pairs(1 << 15)) {
    floats.push_back({anybf16::lanes::as_u32(pair.a), 0, 0});
    halves.push_back({floats.back().a >> 16, 0, 0});
  }
  constexpr int mode = static_cast<int>(Rounding::stochastic);
  const auto never = [](Operands, std::uint64_t) { return false; };
  expect_agreement({function_cast, type_f32, type_bf16, mode}, floats, never);
  expect_agreement({function_cast, type_bf16, type_f16, mode}, halves, never);
  expect_agreement({function_cast, type_bf16, type_i32, mode}, halves, never);
}

}  // namespace
}  // namespace lanes_test

int main(int argc, char** argv) {
  using lanes_test::devices;
  testing::InitGoogleTest(&argc, argv);
  // A device that dies should fail a test with its name, not end this program.
  std::signal(SIGPIPE, SIG_IGN);
  for (const char* command : std::span(argv + 1, argv + argc)) devices.emplace_back(command);
  devices.remove_if([](lanes_test::Device& device) {
    const bool available = device.greeting() != lanes_test::Greeting::unavailable;
    std::cout << (available ? "checking " : "not on this machine: ") << device.command() << "\n";
    return !available;
  });
  return devices.empty() ? 1 : RUN_ALL_TESTS();
}
