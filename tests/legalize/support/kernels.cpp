#include "support/kernels.hpp"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <cstring>
#include <map>

namespace anybf16::test {
namespace {

constexpr std::string_view arrays = "$ptr %pa, $ptr %pb, $ptr %pc, $ptr %out";

std::string function_of(const Operation& operation, int length, std::string_view convention) {
  const verify::Check& check = verify::check_named(operation.check);
  std::string text = fmt::format(
      "define internal {} void @op.{}(i64 %item, {}) {} {{\n%first = mul i64 %item, {}\n",
      convention, operation.name, arrays,
      operation.name.starts_with("constrained") ? "strictfp" : "", std::max(length, 1));
  for (std::size_t i = 0; i < check.operands.size(); ++i) {
    text += fmt::format(
        "%at.{0} = getelementptr {1}, $ptr %p{0}, i64 %first\n"
        "%{0} = load ${1}, $ptr %at.{0}, align {2}\n",
        "abc"[i], ir_type(check.operands[i]), size_of(check.operands[i]));
  }
  return text + fmt::format(
                    "%slot = getelementptr {0}, $ptr %out, i64 %first\n{1}\n"
                    "store ${0} %r, $ptr %slot, align {2}\nret void\n}}\n",
                    ir_type(check.result), operation.ir, size_of(check.result));
}

/// Pads the arrays to a whole number of vectors.
verify::Implementation implementation_of(const verify::Check& check, int index, int length,
                                         const Launch& launch) {
  return [=](const verify::Batch& batch) {
    const std::size_t width = std::max(length, 1);
    // A multiple of 64, so each 16-bit result is in a whole 32-bit word.
    const std::size_t items = (batch.size / width + 64) / 64 * 64;
    std::vector<std::vector<std::byte>> operands;
    for (std::size_t i = 0; i < batch.operands.size(); ++i) {
      const std::size_t size = size_of(check.operands[i]);
      std::memcpy(operands.emplace_back(items * width * size).data(), batch.operands[i],
                  batch.size * size);
    }
    std::vector<std::byte> results(items * width * size_of(check.result));
    launch(index, items, {operands.begin(), operands.end()}, results);
    std::memcpy(batch.result, results.data(), batch.size * size_of(check.result));
  };
}

std::uint64_t element(const void* array, DType dtype, std::size_t index) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, static_cast<const std::byte*>(array) + index * size_of(dtype), size_of(dtype));
  return bits;
}

const verify::Sample& sample_of(const verify::Check& check) {
  static std::map<std::string, verify::Sample> samples;
  return samples.try_emplace(check.name, check).first->second;
}

/// As Sample::run, but with the operation's own reference.
verify::Report run_with_reference(const Operation& operation, const verify::Check& check,
                                  const verify::Implementation& implementation, bool any_nan) {
  static std::map<std::string, std::vector<std::uint64_t>> known_results;
  std::vector<std::uint64_t>& expected = known_results[operation.name];
  const auto is_nan = [&](std::uint64_t x) {
    return check.result == DType::bf16 && (x & 0x7fff) > 0x7f80;
  };
  verify::Report report{operation.name, 0, 0, {}};
  std::ignore = sample_of(check).run([&](const verify::Batch& batch) {
    implementation(batch);
    report.inputs = batch.size;
    for (std::size_t i = 0; i < batch.size; ++i) {
      verify::Operands x{};
      for (std::size_t k = 0; k < batch.operands.size(); ++k) {
        x[k] = element(batch.operands[k], check.operands[k], i);
      }
      if (i == expected.size()) expected.push_back(operation.reference(x));
      const std::uint64_t actual = element(batch.result, check.result, i);
      if (actual == expected[i] || (any_nan && is_nan(actual) && is_nan(expected[i]))) continue;
      if (++report.mismatches == 1) {
        report.examples.push_back({{x.begin(), x.end()}, expected[i], actual});
      }
    }
  });
  return report;
}

}  // namespace

std::string module_of(const std::vector<Operation>& operations, int length, Target target) {
  const bool on_host = target == Target::host;
  const std::string_view convention = on_host ? "" : "spir_func";
  std::string functions;
  std::string labels;
  std::string calls;
  for (std::size_t i = 0; i < operations.size(); ++i) {
    functions += operations[i].declarations + function_of(operations[i], length, convention);
    labels += fmt::format("i32 {0}, label %case{0}\n", i);
    calls += fmt::format("case{}:\ncall {} void @op.{}(i64 %item, {})\nbr label %done\n", i,
                         convention, operations[i].name, arrays);
  }
  const std::string body =
      fmt::format("switch i32 %operation, label %done [\n{}]\n{}done:\n", labels, calls);
  const std::string text =
      (on_host ? host_triple : spirv_triple) + declarations(target) + functions +
      entry_point("run", fmt::format("i32 %operation, {}", arrays), body, target);
  return specialised(text, length, target);
}

void expect_exact(const std::vector<Operation>& operations, int length, const Launch& launch,
                  const verify::Options& options) {
  for (std::size_t i = 0; i < operations.size(); ++i) {
    const Operation& operation = operations[i];
    const verify::Check& check = verify::check_named(operation.check);
    const auto implementation = implementation_of(check, static_cast<int>(i), length, launch);
    const verify::Report report =
        operation.reference ? run_with_reference(operation, check, implementation, options.any_nan)
                            : sample_of(check).run(implementation, options);
    EXPECT_EQ(report.mismatches, 0) << operation.name << ", checked as " << to_string(report);
  }
}

}  // namespace anybf16::test
