// Where operations run, and where their tensors lie.
#pragma once

#include <span>
#include <string_view>

#include "core/backend.hpp"

namespace anybf16::ops {

using Inputs = std::span<const Tensor* const>;

/// Throws if there is no such device.
const Backend& backend_named(std::string_view name);

/// That of the current context.
const Backend& current_backend();

/// `x` in the memory of `backend`.
Tensor moved_to(const Backend& backend, const Tensor& x);

/// A new row-major tensor on the current device.
Tensor allocate(DType dtype, const Dims& shape);

/// Whether such a tensor is likely to be a shape, axes or a condition, which the host must read.
inline bool is_shape_sized(DType dtype, const Dims& shape) {
  return !is_float(dtype) && element_count(shape) <= 2 * max_rank;
}

/// Like `allocate`, but in main memory if it is shape-sized and `inputs` are all there. Only
/// `launch_into` can write to it.
Tensor allocate_for(Inputs inputs, DType dtype, const Dims& shape);

template <class Primitive>
void launch(const Primitive& work) {
  current_backend().launch(work);
}

/// Waits for the current device. Throws if this thread's work there met a fault.
inline void finish() {
  if (const DeviceMemory* memory = current_backend().memory()) memory->finish();
}

/// The back end in whose memory `x` lies.
const Backend& backend_of(const Tensor& x);

/// Launches where `out` lies.
template <class Primitive>
void launch_into(const Tensor& out, const Primitive& work) {
  if (out.size() > 0) backend_of(out).launch(work);
}

}  // namespace anybf16::ops
