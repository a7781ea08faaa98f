// The header for OpenCL C on the first OpenCL device. The arguments are options for its compiler.

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <cstdlib>
#include <source_location>
#include <string>

#include "serve.hpp"

namespace {

using lanes_test::Operands;

void check(cl_int status, std::source_location where = std::source_location::current()) {
  if (status == CL_SUCCESS) return;
  std::fprintf(stderr, "%s:%u: OpenCL error %d\n", where.file_name(), where.line(), status);
  std::exit(1);
}

cl_kernel build_kernel(cl_context context, cl_device_id device, const std::string& options) {
  const char* source = "#include \"opencl_kernel.cl\"";
  cl_int status = CL_SUCCESS;
  cl_program program = clCreateProgramWithSource(context, 1, &source, nullptr, &status);
  check(status);
  if (clBuildProgram(program, 1, &device, options.c_str(), nullptr, nullptr) != CL_SUCCESS) {
    std::string log(1 << 20, '\0');
    check(clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, log.size(), log.data(),
                                nullptr));
    std::fputs(log.c_str(), stderr);
  }
  cl_kernel kernel = clCreateKernel(program, "evaluate", &status);
  check(status);
  return kernel;
}

}  // namespace

int main(int argc, char** argv) {
  cl_platform_id platform = nullptr;
  cl_device_id device = nullptr;
  if (clGetPlatformIDs(1, &platform, nullptr) != CL_SUCCESS ||
      clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr) != CL_SUCCESS) {
    return lanes_test::decline();
  }
  std::string options = "-cl-std=CL1.2 " ANYBF16_OPENCL_INCLUDES;
  for (const char* option : std::span(argv + 1, argv + argc)) options.append(" ").append(option);

  cl_int status = CL_SUCCESS;
  cl_context context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, &status);
  check(status);
  cl_command_queue queue = clCreateCommandQueue(context, device, 0, &status);
  check(status);
  cl_kernel kernel = build_kernel(context, device, options);

  const auto run = [&](Operation operation, std::span<const Operands> operands,
                       std::span<std::uint64_t> results) {
    const std::size_t count = operands.size();
    cl_mem in = clCreateBuffer(context, CL_MEM_READ_ONLY, operands.size_bytes(), nullptr, &status);
    check(status);
    cl_mem out = clCreateBuffer(context, CL_MEM_WRITE_ONLY, results.size_bytes(), nullptr, &status);
    check(status);
    check(clSetKernelArg(kernel, 0, sizeof operation, &operation));
    check(clSetKernelArg(kernel, 1, sizeof(cl_mem), static_cast<const void*>(&in)));
    check(clSetKernelArg(kernel, 2, sizeof(cl_mem), static_cast<const void*>(&out)));
    check(clEnqueueWriteBuffer(queue, in, CL_FALSE, 0, operands.size_bytes(), operands.data(), 0,
                               nullptr, nullptr));
    check(clEnqueueNDRangeKernel(queue, kernel, 1, nullptr, &count, nullptr, 0, nullptr, nullptr));
    check(clEnqueueReadBuffer(queue, out, CL_TRUE, 0, results.size_bytes(), results.data(), 0,
                              nullptr, nullptr));
    check(clReleaseMemObject(in));
    check(clReleaseMemObject(out));
  };
  return lanes_test::serve(options.contains("-cl-denorms-are-zero"), run);
}
