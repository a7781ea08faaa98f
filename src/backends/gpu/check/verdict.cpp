#include "backends/gpu/check/verdict.hpp"

#include <map>
#include <mutex>
#include <optional>

#include "backends/gpu/check/outcome.hpp"
#include "backends/gpu/disk_cache.hpp"
#include "backends/gpu/gpu.hpp"

namespace anybf16::gpu {
namespace {

constexpr std::string_view extension = "verdict";
/// Any other verdict is the cause of a refusal.
constexpr std::string_view passed = "passed";

std::mutex mutex;

/// Never destroyed, like the devices.
std::map<const Backend*, std::string>& verdicts() {
  static auto& known = *new std::map<const Backend*, std::string>;
  return known;
}

const Gpu& as_gpu(const Backend& device) { return static_cast<const Gpu&>(device); }

/// Changes with the hardware, the driver, its options and the kernels.
std::string key_of(const Gpu& gpu) {
  const DriverInfo& info = gpu.info();
  std::string key = fmt::format("{}\n{}\n{}\n{}\n{}", info.device.hardware, info.driver,
                                info.compiler, info.limits.group_size, gpu.definitions());
  for (const auto& [name, text] : kernel_files()) key += text;
  return key;
}

/// Empty if there is none.
const std::string& kept_verdict(const Backend& device) {
  std::string& verdict = verdicts()[&device];
  if (verdict.empty()) verdict = read_cached(key_of(as_gpu(device)), extension);
  return verdict;
}

std::string new_verdict(const Backend& device, const Backend& cpu) {
  std::string verdict(passed);
  for (const Case& work : first_use_cases()) {
    const Outcome outcome = try_case(work, device, cpu);
    if (outcome.passed()) continue;
    verdict = describe(outcome);
    if (outcome.met_error) return verdict;  // An error may pass, as a lack of memory does.
    break;
  }
  write_cached(key_of(as_gpu(device)), extension, verdict);
  return verdicts()[&device] = verdict;
}

std::string refusal_for(const Backend& device, const std::string& verdict) {
  if (verdict.empty() || verdict == passed) return {};
  return fmt::format(
      "{} is refused with the driver {}: {}; `anybf16 devices --check {}` tests it again",
      device.device().hardware, as_gpu(device).info().driver, verdict, device.device().name);
}

}  // namespace

std::string refusal_of(const Backend& device, const Backend& cpu) {
  const std::lock_guard lock(mutex);
  const std::string& kept = kept_verdict(device);
  return refusal_for(device, kept.empty() ? new_verdict(device, cpu) : kept);
}

std::string kept_refusal_of(const Backend& device) {
  const std::lock_guard lock(mutex);
  return refusal_for(device, kept_verdict(device));
}

std::string retest(const Backend& device, const Backend& cpu) {
  const std::lock_guard lock(mutex);
  return refusal_for(device, new_verdict(device, cpu));
}

}  // namespace anybf16::gpu
