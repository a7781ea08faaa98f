#include "anybf16/verify.hpp"

#include <algorithm>
#include <cstdio>
#include <map>
#include <nlohmann/json.hpp>

#include "anybf16/array.hpp"
#include "base/check.hpp"
#include "cli/commands.hpp"

namespace anybf16::cli {
namespace {

using Operands = std::vector<Tensor>;
using Function = void (*)(const Operands& x, const Tensor& out);

void copy_to(const Tensor& result, const Tensor& out) { cast(result, out.dtype(), {}, 0, out); }

/// The array functions, by the checker's names for them.
Function array_function(const std::string& name) {
#define ANYBF16_UNARY(name) {#name, [](const Operands& x, const Tensor& out) { name(x[0], out); }},
#define ANYBF16_BINARY(name) \
  {#name, [](const Operands& x, const Tensor& out) { name(x[0], x[1], out); }},
  // clang-format off
  static const std::map<std::string, Function> functions = {
      ANYBF16_UNARY_FUNCTIONS(ANYBF16_UNARY) ANYBF16_PREDICATES(ANYBF16_UNARY)
      ANYBF16_BINARY_FUNCTIONS(ANYBF16_BINARY) ANYBF16_RELATIONS(ANYBF16_BINARY) ANYBF16_BINARY(ldexp)
      {"fma", [](const Operands& x, const Tensor& out) { fma(x[0], x[1], x[2], out); }},
      {"frexp_fraction", [](const Operands& x, const Tensor& out) { copy_to(frexp(x[0]).first, out); }},
      {"frexp_exponent", [](const Operands& x, const Tensor& out) { copy_to(frexp(x[0]).second, out); }},
      {"modf_fraction", [](const Operands& x, const Tensor& out) { copy_to(modf(x[0]).first, out); }},
  };
  // clang-format on
#undef ANYBF16_BINARY
#undef ANYBF16_UNARY
  return functions.at(name);
}

void compute(const verify::Check& check, const verify::Batch& batch) {
  const Dims shape{static_cast<std::int64_t>(batch.size)};
  Operands operands;
  for (std::size_t i = 0; i < check.operands.size(); ++i) {
    operands.push_back(Tensor::borrow(batch.operands[i], check.operands[i], shape));
  }
  const Tensor out = Tensor::borrow(batch.result, check.result, shape);
  if (check.function == "cast") {
    cast(operands[0], check.result, rounding_named(check.rounding), 1, out);
  } else {
    array_function(check.function)(operands, out);
  }
}

std::vector<verify::Check> select_checks(const std::vector<std::string>& only) {
  std::vector<verify::Check> selected;
  const auto is_called = [](const verify::Check& check, const std::string& name) {
    // "frexp" stands for both of its results.
    return check.name == name || check.function == name || check.name == name + "_fraction" ||
           check.name == name + "_exponent";
  };
  for (const std::string& name : only) {
    require(std::ranges::any_of(verify::checks(),
                                [&](const auto& check) { return is_called(check, name); }),
            "--only: there is no function or check {}; `anybf16 verify` lists them", quote(name));
  }
  for (const verify::Check& check : verify::checks()) {
    const bool wanted =
        std::ranges::any_of(only, [&](const auto& name) { return is_called(check, name); });
    if (only.empty() || wanted) selected.push_back(check);
  }
  return selected;
}

verify::Report run_check(const verify::Check& check, bool full) {
  verify::Options options{.full = full};
  std::uint64_t shown = 0;
  if (full) {
    options.progress = [&](std::uint64_t done, std::uint64_t total) {
      const std::uint64_t percent = done * 100 / total;
      if (percent < 100 && std::exchange(shown, percent) != percent)
        fmt::print(stderr, "\r{} {}%", check.name, percent);
    };
  }
  verify::Report report =
      verify::run(check, [&](const verify::Batch& batch) { compute(check, batch); }, options);
  if (shown > 0) fmt::print(stderr, "\r{:{}}\r", "", check.name.size() + 4);
  return report;
}

nlohmann::ordered_json to_json(const verify::Report& report) {
  const auto hex = [](std::uint64_t bits) { return fmt::format("{:#06x}", bits); };
  auto examples = nlohmann::ordered_json::array();
  for (const verify::Mismatch& mismatch : report.examples) {
    std::vector<std::string> operands(mismatch.operands.size());
    std::ranges::transform(mismatch.operands, operands.begin(), hex);
    examples.push_back({{"operands", operands},
                        {"expected", hex(mismatch.expected)},
                        {"actual", hex(mismatch.actual)}});
  }
  return {{"function", report.name},
          {"inputs", report.inputs},
          {"mismatches", report.mismatches},
          {"examples", examples}};
}

}  // namespace

ExitStatus verify_device(const VerifyArguments& arguments) {
  const UseDevice scope(arguments.device);
  const Device device = find_device(arguments.device);
  const std::vector<verify::Check> checks = select_checks(arguments.only);

  constexpr std::string_view row = "{:<40} {:>12} {:>12}\n";
  if (!arguments.json) {
    fmt::println("device  {}: {}, {}\n", device.name, device.hardware, device.instruction_set);
    fmt::print(row, "function", "inputs", "mismatches");
  }
  auto results = nlohmann::ordered_json::array();
  std::uint64_t mismatches = 0;
  for (const verify::Check& check : checks) {
    const verify::Report report = run_check(check, arguments.full);
    mismatches += report.mismatches;
    results.push_back(to_json(report));
    if (arguments.json) continue;
    fmt::print(row, report.name, report.inputs, report.mismatches);
    for (const verify::Mismatch& mismatch : report.examples)
      fmt::println("    {}", to_string(mismatch));
    std::fflush(stdout);
  }
  if (arguments.json) {
    const nlohmann::ordered_json summary = {{"device", device.name},
                                            {"instruction_set", device.instruction_set},
                                            {"full", arguments.full},
                                            {"mismatches", mismatches},
                                            {"results", results}};
    fmt::println("{}", summary.dump(2));
  } else {
    fmt::println("\n{} mismatches in {} checks", mismatches, checks.size());
  }
  return mismatches == 0 ? success : check_failed;
}

}  // namespace anybf16::cli
