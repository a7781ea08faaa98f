// A stand-in for libcuda.so.1, with main memory and no kernels. Of its four GPUs the first is too
// old, and the second is taken.
#include <cuda.h>

#include <array>
#include <bit>
#include <cstdlib>
#include <cstring>

namespace {

std::array<int, 4> contexts;
thread_local int depth = 0;

CUresult in_context() { return depth > 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT; }

template <class T, class Value>
CUresult give(T* result, Value value) {
  *result = value;
  return CUDA_SUCCESS;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
extern "C" const int* mock_context_counts() { return contexts.data(); }

CUresult cuInit(unsigned) { return CUDA_SUCCESS; }
// NVRTC calls this one.
CUresult cuGetExportTable(const void**, const CUuuid*) { return CUDA_ERROR_NOT_SUPPORTED; }
CUresult cuGetErrorString(CUresult, const char** text) { return give(text, "the mock refuses"); }
CUresult cuDeviceGetCount(int* count) { return give(count, 4); }
CUresult cuDeviceGet(CUdevice* device, int number) { return give(device, number); }
CUresult cuDeviceGetName(char* name, int, CUdevice) { return give(name, 'M'); }
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute name, CUdevice device) {
  if (name == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) return give(value, 7);
  return give(value, device == 0 ? 0 : 5);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  if (device == 1) return CUDA_ERROR_DEVICE_UNAVAILABLE;
  return give(context, reinterpret_cast<CUcontext>(&++contexts.at(device)));
}
CUresult cuCtxPushCurrent(CUcontext) { return give(&depth, depth + 1); }
CUresult cuCtxPopCurrent(CUcontext*) { return give(&depth, depth - 1); }

CUresult cuMemAlloc(CUdeviceptr* buffer, std::size_t bytes) {
  *buffer = reinterpret_cast<CUdeviceptr>(std::calloc(bytes, 1));
  return in_context();
}
CUresult cuMemFree(CUdeviceptr buffer) {
  std::free(std::bit_cast<void*>(buffer));
  return in_context();
}
CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, std::size_t bytes) {
  std::memcpy(std::bit_cast<void*>(to), from, bytes);
  return in_context();
}
CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, std::size_t bytes) {
  std::memcpy(to, std::bit_cast<void*>(from), bytes);
  return in_context();
}

CUresult cuStreamSynchronize(CUstream) { return in_context(); }
CUresult cuModuleLoadData(CUmodule*, const void*) { return in_context(); }
CUresult cuModuleGetFunction(CUfunction*, CUmodule, const char*) { return in_context(); }
CUresult cuLaunchKernel(CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                        unsigned, CUstream, void**, void**) {
  return in_context();
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
