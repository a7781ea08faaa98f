#include "support/opencl_program.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <stdexcept>

namespace anybf16::test {
namespace {

void check(cl_int status, const char* step) {
  if (status != CL_SUCCESS) {
    throw std::runtime_error(fmt::format("OpenCL error {} on {}", status, step));
  }
}

/// Calls a function that creates an object and reports through its last parameter.
template <class Create, class Object, class... Arguments>
std::shared_ptr<Object> create(const char* step, Create function, cl_int (*release)(Object*),
                               Arguments... arguments) {
  cl_int status = CL_SUCCESS;
  Object* object = function(arguments..., &status);
  check(status, step);
  return {object, release};
}

}  // namespace

OpenclProgram::OpenclProgram(std::string_view spirv, const char* options) {
  cl_platform_id platform = nullptr;
  cl_device_id device = nullptr;
  check(clGetPlatformIDs(1, &platform, nullptr), "finding a platform; check OCL_ICD_VENDORS");
  check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr), "finding a device");
  context_ = create("creating a context", clCreateContext, clReleaseContext, nullptr, 1, &device,
                    nullptr, nullptr);
  queue_ = create("creating a queue", clCreateCommandQueueWithProperties, clReleaseCommandQueue,
                  context_.get(), device, nullptr);
  program_ = create("loading SPIR-V", clCreateProgramWithIL, clReleaseProgram, context_.get(),
                    spirv.data(), spirv.size());
  if (clBuildProgram(program_.get(), 1, &device, options, nullptr, nullptr) != CL_SUCCESS) {
    std::vector<char> log(1 << 20);
    clGetProgramBuildInfo(program_.get(), device, CL_PROGRAM_BUILD_LOG, log.size(), log.data(),
                          nullptr);
    throw std::runtime_error(fmt::format("the OpenCL runtime rejects the module:\n{}", log.data()));
  }
}

double OpenclProgram::run(const std::string& kernel, std::size_t items, std::size_t group,
                          const std::vector<Argument>& arguments, int repeats) {
  const auto entry =
      create("finding the kernel", clCreateKernel, clReleaseKernel, program_.get(), kernel.c_str());
  std::vector<std::shared_ptr<_cl_mem>> buffers(arguments.size());
  for (cl_uint i = 0; i < arguments.size(); ++i) {
    std::span<const std::byte> bytes = arguments[i].bytes;
    cl_mem buffer = nullptr;
    if (arguments[i].is_array) {
      buffers[i] = create("creating a buffer", clCreateBuffer, clReleaseMemObject, context_.get(),
                          CL_MEM_COPY_HOST_PTR, bytes.size(), arguments[i].bytes.data());
      buffer = buffers[i].get();
      bytes = as_bytes(std::span(&buffer, 1));
    }
    check(clSetKernelArg(entry.get(), i, bytes.size(), bytes.data()), "setting an argument");
  }

  double best = HUGE_VAL;
  for (int i = 0; i < repeats; ++i) {
    const auto start = std::chrono::steady_clock::now();
    check(clEnqueueNDRangeKernel(queue_.get(), entry.get(), 1, nullptr, &items,
                                 group == 0 ? nullptr : &group, 0, nullptr, nullptr),
          "starting the kernel");
    check(clFinish(queue_.get()), "running the kernel");
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    best = std::min(best, time.count());
  }

  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (!arguments[i].is_array) continue;
    const std::span<std::byte> bytes = arguments[i].bytes;
    check(clEnqueueReadBuffer(queue_.get(), buffers[i].get(), CL_TRUE, 0, bytes.size(),
                              bytes.data(), 0, nullptr, nullptr),
          "reading a buffer");
  }
  return best;
}

}  // namespace anybf16::test
