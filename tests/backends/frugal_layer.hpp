// The limits that frugal_layer.cpp gives to any OpenCL device.
#pragma once

#include <cstddef>

namespace frugal {

constexpr std::size_t device_group_size = 64;
/// For all kernels but `tiled`, which is limited by local memory.
constexpr std::size_t kernel_group_size = 32;
constexpr std::size_t local_bytes = 21000;
constexpr std::size_t buffer_bytes = 15'000'000;
constexpr std::size_t memory_bytes = 25'000'000;

}  // namespace frugal
