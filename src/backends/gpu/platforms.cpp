#include "backends/gpu/platforms.hpp"

#include <utility>

#include "backends/gpu/drivers.hpp"
#include "backends/gpu/gpu.hpp"

namespace anybf16::gpu {
namespace {

/// Devices are never destroyed: tensors may outlive static objects, and drivers exit first.
template <Drivers (*find_drivers)()>
const Discovery& discover() {
  static const Discovery& discovery = *[] {
    auto* found = new Discovery;
    try {
      for (auto& driver : find_drivers()) found->backends.push_back(new Gpu(std::move(driver)));
    } catch (const Error& error) {
      found->absence = error.what();
    }
    return found;
  }();
  return discovery;
}

}  // namespace

std::span<const Platform> platforms() {
  static constexpr Platform list[] = {{"opencl", discover<opencl_drivers>},
                                      {"cuda", discover<cuda_drivers>}};
  return list;
}

}  // namespace anybf16::gpu
