#include "backends/gpu/platforms.hpp"

#include <map>
#include <mutex>

#include "backends/gpu/gpu.hpp"

namespace anybf16::gpu {

/// Devices are never destroyed: tensors may outlive static objects, and drivers exit first.
Discovery Platform::discover(std::string_view only) const {
  static std::mutex mutex;
  static auto& listed = *new std::map<std::string_view, Drivers>;
  static auto& opened = *new std::map<std::string, const Backend*>;
  const std::lock_guard lock(mutex);
  Discovery found;
  const auto attempt = [&](std::string_view what, const auto& work) {
    try {
      work();
    } catch (const Error& error) {
      found.absences.emplace_back(what, error.what());
    }
  };
  Drivers& drivers = listed[name];
  if (drivers.empty()) attempt(name, [&] { drivers = find_drivers(); });
  for (const UnopenedDriver& driver : drivers) {
    if (!only.empty() && only != driver.device) continue;
    // One may be full, taken or too old, while others are free.
    attempt(driver.device, [&] {
      const Backend*& backend = opened[driver.device];
      if (backend == nullptr) backend = new Gpu(driver.open());
      found.backends.push_back(backend);
    });
  }
  return found;
}

std::span<const Platform> platforms() {
  static constexpr Platform list[] = {{"opencl", opencl_drivers}, {"cuda", cuda_drivers}};
  return list;
}

}  // namespace anybf16::gpu
