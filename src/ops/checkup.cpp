#include "anybf16/checkup.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "anybf16/array.hpp"
#include "backends/gpu/check/outcome.hpp"
#include "backends/gpu/check/verdict.hpp"
#include "backends/gpu/gpu.hpp"
#include "backends/gpu/platforms.hpp"
#include "ops/devices.hpp"
#include "ops/matmul.hpp"
#include "ops/movement.hpp"

namespace anybf16 {
namespace {

using Clock = std::chrono::steady_clock;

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
      const auto start = Clock::now();
      work(here, there);
      ops::finish();
      best = std::min(best, std::chrono::duration<double>(Clock::now() - start).count());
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

void show(const CheckupProgress& progress, std::string_view name, std::string_view value) {
  if (progress.on_finding) progress.on_finding(name, value);
}

bool is_lost(const gpu::Gpu& device) {
  try {
    device.driver().wait();
    return false;
  } catch (const Error&) {
    return true;
  }
}

void compare_with_cpu(const gpu::Gpu& device, const CheckupProgress& progress,
                      DeviceReport& report) {
  const Backend& cpu = ops::backend_named("cpu");
  show(progress, "driver", report.driver.emplace(device.info().driver));
  report.refused = !gpu::retest(device, cpu).empty();
  show(progress, "first use", report.refused ? "refused" : "allowed");
  const std::vector<gpu::Case> cases = gpu::all_cases(device.device().aspects);
  for (const gpu::Case& work : cases) {
    const TestOutcome& outcome = report.tests.emplace_back(gpu::try_case(work, device, cpu));
    if (!outcome.passed()) show(progress, "failure", gpu::describe(outcome));
    if (outcome.met_error && is_lost(device)) break;
  }
  const auto successes = std::ranges::count_if(report.tests, &TestOutcome::passed);
  report.passed = !report.refused && successes == std::ssize(cases);
  show(progress, "tests", fmt::format("{} of {} give the CPU's bits", successes, cases.size()));
}

DeviceReport check(const Backend& backend, const CheckupProgress& progress) {
  DeviceReport report{backend.device()};
  if (progress.on_device) progress.on_device(report.device);
  if (backend.memory() != nullptr)
    compare_with_cpu(static_cast<const gpu::Gpu&>(backend), progress, report);
  if (report.passed) report.speeds = speeds_of(backend);
  for (const Speed& s : report.speeds)
    show(progress, s.work, fmt::format("{:.1f} {} at {} by {}", s.rate, s.unit, s.side, s.side));
  return report;
}

/// The device called `name`, or all if that is empty, even if they are refused.
gpu::Discovery open_devices(const std::string& name) {
  gpu::Discovery all;
  if (name.empty() || name == "cpu") all.backends.push_back(&ops::backend_named("cpu"));
  for (const gpu::Platform& platform : gpu::platforms()) {
    if (!name.empty() && !name.starts_with(platform.name)) continue;
    const gpu::Discovery found = platform.discover(name);
    all.backends.append_range(found.backends);
    all.absences.append_range(found.absences);
  }
  if (all.backends.empty())
    all.backends.push_back(&ops::backend_named(name));  // Throws the reason.
  return all;
}

}  // namespace

Checkup check_devices(const std::string& name, const CheckupProgress& progress) {
  const gpu::Discovery found = open_devices(name);
  Checkup checkup{{}, found.absences};
  for (const Backend* backend : found.backends)
    checkup.devices.push_back(check(*backend, progress));
  return checkup;
}

}  // namespace anybf16
