#include "ops/devices.hpp"

#include <array>

#include "backends/cpu/backend.hpp"

namespace anybf16 {
namespace {

std::array<const Backend*, 1> backends() { return {&cpu::backend()}; }

}  // namespace

std::vector<Device> devices() {
  std::vector<Device> list;
  for (const Backend* backend : backends()) list.push_back(backend->device());
  return list;
}

Device find_device(std::string_view name) { return ops::backend_named(name).device(); }

const Backend& ops::backend_named(std::string_view name) {
  for (const Backend* backend : backends()) {
    if (backend->device().name == name) return *backend;
  }
  std::vector<std::string> names;
  for (const Device& device : devices()) names.push_back(device.name);
  fail("there is no device {}; the devices are: {}", quote(name), fmt::join(names, ", "));
}

const Backend& ops::current_backend() {
  const Backend* chosen = current_context().backend;
  return chosen != nullptr ? *chosen : cpu::backend();
}

}  // namespace anybf16
