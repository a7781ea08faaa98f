// An OpenCL layer that makes a device a small GPU: it reports low limits and enforces them, reports
// no fused multiply-add, and finds a buffer's memory only at its first use, as NVIDIA's driver
// does. It serves one thread.
#define CL_TARGET_OPENCL_VERSION 300
#include "frugal_layer.hpp"

#include <CL/cl_layer.h>

#include <cstring>
#include <map>
#include <string_view>

namespace frugal {
namespace {

const cl_icd_dispatch* real = nullptr;
cl_icd_dispatch own;
std::map<cl_mem, std::size_t> resident;
std::size_t used = 0;

template <class T>
void replace(void* answer, T value) {
  if (answer != nullptr) std::memcpy(answer, &value, sizeof value);
}

cl_int device_info(cl_device_id device, cl_device_info name, size_t size, void* answer,
                   size_t* needed) {
  const cl_int status = real->clGetDeviceInfo(device, name, size, answer, needed);
  if (name == CL_DEVICE_TYPE) replace<cl_device_type>(answer, CL_DEVICE_TYPE_GPU);
  if (name == CL_DEVICE_MAX_WORK_GROUP_SIZE) replace(answer, device_group_size);
  if (name == CL_DEVICE_LOCAL_MEM_SIZE) replace<cl_ulong>(answer, local_bytes);
  if (name == CL_DEVICE_MAX_MEM_ALLOC_SIZE) replace<cl_ulong>(answer, buffer_bytes);
  if (name == CL_DEVICE_SINGLE_FP_CONFIG)
    replace<cl_device_fp_config>(answer, CL_FP_ROUND_TO_NEAREST | CL_FP_INF_NAN | CL_FP_DENORM);
  return status;
}

std::size_t group_size_of(cl_kernel kernel) {
  char name[64] = {};
  real->clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof name, name, nullptr);
  return name == std::string_view("tiled") ? device_group_size : kernel_group_size;
}

cl_int kernel_info(cl_kernel kernel, cl_device_id device, cl_kernel_work_group_info name,
                   size_t size, void* answer, size_t* needed) {
  const cl_int status = real->clGetKernelWorkGroupInfo(kernel, device, name, size, answer, needed);
  if (name == CL_KERNEL_WORK_GROUP_SIZE) replace(answer, group_size_of(kernel));
  return status;
}

cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint axes, const size_t* offsets,
              const size_t* items, const size_t* group, cl_uint count, const cl_event* events,
              cl_event* event) {
  if (*group > group_size_of(kernel)) return CL_INVALID_WORK_GROUP_SIZE;
  cl_ulong local = 0;
  real->clGetKernelWorkGroupInfo(kernel, nullptr, CL_KERNEL_LOCAL_MEM_SIZE, sizeof local, &local,
                                 nullptr);
  if (local > local_bytes) return CL_OUT_OF_RESOURCES;
  return real->clEnqueueNDRangeKernel(queue, kernel, axes, offsets, items, group, count, events,
                                      event);
}

cl_mem create(cl_context context, cl_mem_flags flags, size_t bytes, void* host, cl_int* status) {
  if (bytes <= buffer_bytes) return real->clCreateBuffer(context, flags, bytes, host, status);
  *status = CL_INVALID_BUFFER_SIZE;
  return nullptr;
}

cl_int release(cl_mem buffer) {
  if (const auto found = resident.extract(buffer)) used -= found.mapped();
  return real->clReleaseMemObject(buffer);
}

/// Wraps a call that uses a buffer.
template <auto call, class... Rest>
cl_int use(cl_command_queue queue, cl_mem buffer, Rest... rest) {
  if (!resident.contains(buffer)) {
    std::size_t bytes = 0;
    real->clGetMemObjectInfo(buffer, CL_MEM_SIZE, sizeof bytes, &bytes, nullptr);
    if (used + bytes > memory_bytes) return CL_MEM_OBJECT_ALLOCATION_FAILURE;
    used += resident[buffer] = bytes;
  }
  return (real->*call)(queue, buffer, rest...);
}

}  // namespace
}  // namespace frugal

using namespace frugal;

// NOLINTBEGIN(readability-identifier-naming)
cl_int clGetLayerInfo(cl_layer_info name, size_t /*size*/, void* answer, size_t* needed) {
  if (name != CL_LAYER_API_VERSION) return CL_INVALID_VALUE;
  replace<cl_layer_api_version>(answer, CL_LAYER_API_VERSION_100);
  replace(needed, sizeof(cl_layer_api_version));
  return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint count, const cl_icd_dispatch* target, cl_uint* own_count,
                   const cl_icd_dispatch** calls) {
  real = target;
  own.clGetDeviceInfo = device_info;
  own.clGetKernelWorkGroupInfo = kernel_info;
  own.clEnqueueNDRangeKernel = launch;
  own.clCreateBuffer = create;
  own.clReleaseMemObject = release;
  own.clEnqueueFillBuffer = use<&cl_icd_dispatch::clEnqueueFillBuffer>;
  own.clEnqueueWriteBuffer = use<&cl_icd_dispatch::clEnqueueWriteBuffer>;
  *own_count = count;
  *calls = &own;
  return CL_SUCCESS;
}
// NOLINTEND(readability-identifier-naming)
