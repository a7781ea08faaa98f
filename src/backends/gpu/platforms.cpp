#include "backends/gpu/platforms.hpp"

#include <map>
#include <mutex>

#include "backends/gpu/drivers.hpp"
#include "backends/gpu/gpu.hpp"

namespace anybf16::gpu {
namespace {

/// Devices are never destroyed: tensors may outlive static objects, and drivers exit first.
template <Drivers (*find_drivers)()>
Discovery discover(std::string_view only) {
  static std::mutex mutex;
  static auto& opened = *new std::map<std::string, const Backend*>;
  const std::lock_guard lock(mutex);
  Discovery found;
  const auto attempt = [&](const auto& work) {
    try {
      work();
    } catch (const Error& error) {
      found.absence = error.what();
    }
  };
  attempt([&] {
    static const Drivers& drivers = *new Drivers(find_drivers());
    for (const UnopenedDriver& driver : drivers) {
      if (!only.empty() && only != driver.device) continue;
      // One may be full or taken, while others are free.
      attempt([&] {
        const Backend*& backend = opened[driver.device];
        if (backend == nullptr) backend = new Gpu(driver.open());
        found.backends.push_back(backend);
      });
    }
  });
  return found;
}

}  // namespace

std::span<const Platform> platforms() {
  static constexpr Platform list[] = {{"opencl", discover<opencl_drivers>},
                                      {"cuda", discover<cuda_drivers>}};
  return list;
}

}  // namespace anybf16::gpu
