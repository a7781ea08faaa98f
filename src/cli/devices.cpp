#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <nlohmann/json.hpp>

#include "anybf16/array.hpp"
#include "anybf16/device.hpp"
#include "backends/gpu/check/outcome.hpp"
#include "backends/gpu/check/verdict.hpp"
#include "backends/gpu/gpu.hpp"
#include "backends/gpu/platforms.hpp"
#include "cli/commands.hpp"
#include "cli/stopwatch.hpp"
#include "ops/devices.hpp"
#include "ops/matmul.hpp"
#include "ops/movement.hpp"

namespace anybf16::cli {
namespace {

using Json = nlohmann::ordered_json;

Json to_json(const Device& device) {
  Json aspects;
  for (const auto& [name, value] : device.aspects.describe()) aspects[name] = value;
  return {{"name", device.name},
          {"hardware", device.hardware},
          {"instruction_set", device.instruction_set},
          {"instruction_sets", device.instruction_sets},
          {"aspects", aspects},
          {"notes", device.notes}};
}

void print_row(std::string_view name, std::string_view value) {
  fmt::println("  {:<17}{}", name, value);
  std::fflush(stdout);  // A driver that crashes leaves the report so far.
}

void print(const Device& device) {
  fmt::println("{}: {}", device.name, device.hardware);
  fmt::print("  {:<17}{}", "instruction set", device.instruction_set);
  if (device.instruction_sets.size() > 1)
    fmt::print(" (of {})", fmt::join(device.instruction_sets, ", "));
  fmt::println("");
  for (const auto& [name, value] : device.aspects.describe()) print_row(name, value);
  for (const std::string& note : device.notes) print_row("note", note);
}

struct Speed {
  std::string_view work;
  double rate;
  std::string_view unit;
  std::int64_t side;  ///< That of the square matrices that it was measured on.
};

/// Times `work` on a square of bf16 in main memory and on its copy on the current device. The side
/// doubles until a run lasts long enough, so that a slow device takes no longer than a fast one.
/// `amount` is the bytes or the operations for each element, or if `cubic` for each term.
Speed measure(std::string_view name, int amount, bool cubic,
              const std::function<void(const Tensor& here, const Tensor& there)>& work) {
  constexpr double enough_seconds = 0.005;
  constexpr std::int64_t first_side = 64;
  constexpr std::int64_t last_side = 8192;
  constexpr int runs = 3;
  const Tensor tile = gpu::sample(DType::bf16, {1, first_side, 1, first_side});
  for (std::int64_t side = first_side;; side *= 2) {
    Tensor here;
    {
      const ContextScope scope(on_cpu());
      const Dims tiled{side / first_side, first_side, side / first_side, first_side};
      here = ops::reshape(tile.broadcast_to(tiled), {side, side});
    }
    const Tensor there = ops::moved_to(ops::current_backend(), here);
    double best = INFINITY;
    for (int run = 0; run < runs; ++run) {
      const Stopwatch watch;
      work(here, there);
      ops::finish();
      best = std::min(best, watch.seconds());
    }
    if (best < enough_seconds && side < last_side) continue;
    return {name, amount * std::pow(side, cubic ? 3 : 2) / best / 1e9, cubic ? "GFLOP/s" : "GB/s",
            side};
  }
}

std::vector<Speed> speeds_of(const Backend& backend) {
  const ContextScope scope({.backend = &backend});
  std::vector<Speed> speeds;
  if (const DeviceMemory* memory = backend.memory()) {
    speeds = {measure("upload", 2, false, [&](auto& x, auto&) { memory->upload(x); }),
              measure("download", 2, false, [&](auto&, auto& x) { memory->download(x); })};
  }
  const auto square = [](auto&, auto& x) { ops::matmul(x, x, DType::bf16); };
  speeds.insert(
      speeds.end(),
      {measure("copy", 4, false, [](auto&, auto& x) { ops::copy(x); }),
       measure("add a row", 4, false, [](auto&, auto& x) { add(x, x.at(0, 0)); }),
       measure("silu", 4, false, [](auto&, auto& x) { silu(x); }),
       measure("vector @ matrix", 2, false, [](auto&, auto& x) { matmul(x.at(0, 0), x); }),
       measure("matrix @ matrix", 2, true, square)});
  if (backend.device().aspects.native_bf16_matrix) {
    const ContextScope in_any_order({.backend = &backend, .reproducible = false});
    speeds.push_back(measure("on matrix units", 2, true, square));
  }
  return speeds;
}

/// Checks one device, and prints each finding as it comes unless `quiet`.
class Checkup {
 public:
  Checkup(const Backend& backend, bool quiet) : report(to_json(backend.device())), quiet_(quiet) {
    if (!quiet) print(backend.device());
    if (backend.memory() != nullptr) compare_with_cpu(static_cast<const gpu::Gpu&>(backend));
    report["speeds"] = Json::array();
    if (!passed) return;
    for (const Speed& s : speeds_of(backend)) {
      report["speeds"].push_back(
          {{"work", s.work}, {"rate", s.rate}, {"unit", s.unit}, {"side", s.side}});
      show(s.work, fmt::format("{:.1f} {} at {} by {}", s.rate, s.unit, s.side, s.side));
    }
  }

  Json report;
  bool passed = true;

 private:
  void show(std::string_view name, std::string_view value) const {
    if (!quiet_) print_row(name, value);
  }

  void compare_with_cpu(const gpu::Gpu& device) {
    const Backend& cpu = ops::backend_named("cpu");
    report["driver"] = device.info().driver;
    show("driver", device.info().driver);
    const std::vector<gpu::Case> cases = gpu::all_cases(device.device().aspects);
    const bool is_refused = !gpu::retest(device, cpu).empty();
    report["refused"] = is_refused;
    show("first use", is_refused ? "refused" : "allowed");
    std::size_t successes = 0;
    for (const gpu::Case& work : cases) {
      const gpu::Outcome outcome = gpu::try_case(work, device, cpu);
      report["tests"].push_back({{"name", outcome.name},
                                 {"kernel", outcome.kernel},
                                 {"elements", outcome.elements},
                                 {"right", outcome.right},
                                 {"problem", outcome.problem}});
      successes += outcome.passed();
      if (!outcome.passed()) show("failure", describe(outcome));
      if (outcome.met_error && is_lost(device)) break;
    }
    passed = !is_refused && successes == cases.size();
    show("tests", fmt::format("{} of {} give the CPU's bits", successes, cases.size()));
  }

  static bool is_lost(const gpu::Gpu& device) {
    try {
      device.driver().wait();
      return false;
    } catch (const Error&) {
      return true;
    }
  }

  bool quiet_;
};

/// The device called `name`, or all if that is empty, even if they are refused.
gpu::Discovery open_devices(const std::string& name) {
  gpu::Discovery all;
  if (name.empty() || name == "cpu") all.backends.push_back(&ops::backend_named("cpu"));
  for (const gpu::Platform& platform : gpu::platforms()) {
    if (!name.empty() && !name.starts_with(platform.name)) continue;
    const gpu::Discovery found = platform.discover(name);
    all.backends.insert(all.backends.end(), found.backends.begin(), found.backends.end());
    all.absences.insert(all.absences.end(), found.absences.begin(), found.absences.end());
  }
  if (all.backends.empty())
    all.backends.push_back(&ops::backend_named(name));  // Throws the reason.
  return all;
}

}  // namespace

ExitStatus list_devices(bool json) {
  auto list = Json::array();
  for (const Device& device : devices()) json ? list.push_back(to_json(device)) : print(device);
  if (json) fmt::println("{}", list.dump(2));
  for (const auto& [name, reason] : absent_backends()) {
    fmt::println(json ? stderr : stdout, "{}: absent: {}", name, reason);
  }
  return success;
}

ExitStatus check_devices(const std::string& device, bool json, std::string_view version) {
  const gpu::Discovery found = open_devices(device);
  if (!json) fmt::println("anybf16 {}", version);
  Json reports = Json::array();
  bool passed = true;
  for (const Backend* backend : found.backends) {
    const Checkup checkup(*backend, json);
    reports.push_back(checkup.report);
    passed &= checkup.passed;
  }
  Json absent = Json::object();
  for (const auto& [name, reason] : found.absences) {
    absent[name] = reason;
    if (!json) fmt::println("{}: absent: {}", name, reason);
  }
  const Json all = {
      {"version", version}, {"passed", passed}, {"devices", reports}, {"absent", absent}};
  // A driver's messages may be in any encoding.
  if (json) fmt::println("{}", all.dump(2, ' ', false, Json::error_handler_t::replace));
  return passed ? success : check_failed;
}

}  // namespace anybf16::cli
