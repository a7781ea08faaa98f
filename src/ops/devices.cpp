#include "ops/devices.hpp"

#include <algorithm>

#include "backends/cpu/backend.hpp"
#include "backends/gpu/check/verdict.hpp"
#include "backends/gpu/platforms.hpp"
#include "core/arena.hpp"
#include "core/containers.hpp"

namespace anybf16 {
namespace ops {

const Backend& backend_named(std::string_view name) {
  if (name == "cpu") return cpu::backend();
  for (const gpu::Platform& platform : gpu::platforms()) {
    if (!name.starts_with(platform.name)) continue;  // A driver is loaded only when it is wanted.
    const gpu::Discovery found = platform.discover(name);
    if (!found.absences.empty())
      fail("there is no device {}: {}", quote(name), found.absences[0].second);
    if (found.backends.empty()) continue;
    const std::string refusal = gpu::refusal_of(*found.backends[0], cpu::backend());
    require(refusal.empty(), "device {}: {}", name, refusal);
    return *found.backends[0];
  }
  std::vector<std::string> names;
  for (const Device& device : devices()) names.push_back(device.name);
  fail("there is no device {}; the devices are: {}", quote(name), fmt::join(names, ", "));
}

const Backend& current_backend() {
  const Backend* chosen = current_context().backend;
  return chosen != nullptr ? *chosen : cpu::backend();
}

const Backend& backend_of(const Tensor& x) {
  return x.is_on_host() ? cpu::backend() : *x.buffer()->device();
}

Tensor moved_to(const Backend& backend, const Tensor& x) {
  return with_each_tensor(x, [&](Tensor own) {
    if (&backend_of(own) == &backend) return own;
    return backend.memory() != nullptr ? backend.memory()->upload(to_host(own)) : to_host(own);
  });
}

Tensor allocate(DType dtype, const Dims& shape) {
  const DeviceMemory* memory = current_backend().memory();
  Arena* arena = current_context().arena;
  if (memory == nullptr && arena == nullptr) return Tensor::empty(dtype, shape);
  const std::int64_t bytes = element_count(shape) * size_of(dtype);
  if (memory != nullptr) return {memory->allocate(bytes), dtype, shape};
  if (bytes < Arena::least_bytes) return Tensor::empty(dtype, shape);
  return {arena->allocate(bytes), dtype, shape};
}

Tensor allocate_for(Inputs inputs, DType dtype, const Dims& shape) {
  const bool on_shapes =
      is_shape_sized(dtype, shape) && std::ranges::all_of(inputs, &Tensor::is_on_host);
  return on_shapes ? Tensor::empty(dtype, shape) : allocate(dtype, shape);
}

}  // namespace ops

std::vector<Device> devices() {
  std::vector list{cpu::backend().device()};
  for (const gpu::Platform& platform : gpu::platforms()) {
    for (const Backend* backend : platform.discover({}).backends) {
      if (gpu::kept_refusal_of(*backend).empty()) list.push_back(backend->device());
    }
  }
  return list;
}

std::vector<std::pair<std::string, std::string>> absent_backends() {
  std::vector<std::pair<std::string, std::string>> absent;
  for (const gpu::Platform& platform : gpu::platforms()) {
    const gpu::Discovery found = platform.discover({});
    absent.append_range(found.absences);
    for (const Backend* backend : found.backends) {
      const std::string refusal = gpu::kept_refusal_of(*backend);
      if (!refusal.empty()) absent.emplace_back(backend->device().name, refusal);
    }
  }
  return absent;
}

Device find_device(std::string_view name) { return ops::backend_named(name).device(); }

const Device& device_of(const Tensor& x) {
  require(static_cast<bool>(x), "device_of: there is no tensor");
  return ops::backend_of(x).device();
}

Tensor to_device(const Tensor& x, std::string_view device) {
  require(static_cast<bool>(x), "to_device: there is no tensor");
  return ops::moved_to(ops::backend_named(device), x);
}

Tensor to_host(const Tensor& x) {
  return with_each_tensor(x, [](Tensor own) {
    return !own || own.is_on_host() ? std::move(own)
                                    : own.buffer()->device()->memory()->download(own);
  });
}

UseDevice::UseDevice(std::string_view device)
    : scope_(std::make_unique<ContextScope>(Context{.backend = &ops::backend_named(device)})) {}

UseDevice::~UseDevice() = default;

}  // namespace anybf16
