// The driver for OpenCL 1.2 and later.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <CL/cl_ext.h>

#include <algorithm>
#include <mutex>
#include <type_traits>
#include <utility>

#include "backends/gpu/drivers.hpp"
#include "base/check.hpp"
#include "base/os/settings.hpp"
#include "base/os/shared_library.hpp"

namespace anybf16::gpu {
namespace {

// NOLINTBEGIN(readability-identifier-naming)
struct Api {
  os::SharedLibrary library{"libOpenCL.so.1"};
  ANYBF16_IMPORT(clBuildProgram);
  ANYBF16_IMPORT(clCreateBuffer);
  ANYBF16_IMPORT(clCreateCommandQueue);
  ANYBF16_IMPORT(clCreateContext);
  ANYBF16_IMPORT(clCreateKernel);
  ANYBF16_IMPORT(clCreateProgramWithBinary);
  ANYBF16_IMPORT(clCreateProgramWithSource);
  ANYBF16_IMPORT(clEnqueueFillBuffer);
  ANYBF16_IMPORT(clEnqueueNDRangeKernel);
  ANYBF16_IMPORT(clEnqueueReadBuffer);
  ANYBF16_IMPORT(clEnqueueWriteBuffer);
  ANYBF16_IMPORT(clFinish);
  ANYBF16_IMPORT(clFlush);
  ANYBF16_IMPORT(clGetDeviceIDs);
  ANYBF16_IMPORT(clGetDeviceInfo);
  ANYBF16_IMPORT(clGetKernelWorkGroupInfo);
  ANYBF16_IMPORT(clGetPlatformIDs);
  ANYBF16_IMPORT(clGetPlatformInfo);
  ANYBF16_IMPORT(clGetProgramBuildInfo);
  ANYBF16_IMPORT(clGetProgramInfo);
  ANYBF16_IMPORT(clReleaseMemObject);
  ANYBF16_IMPORT(clReleaseProgram);
  ANYBF16_IMPORT(clSetKernelArg);
};
// NOLINTEND(readability-identifier-naming)

const Api& cl() {
  static const Api api;
  return api;
}

bool is_out_of_memory(cl_int status) {
  return status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_HOST_MEMORY ||
         status == CL_INVALID_BUFFER_SIZE;
}

void check(cl_int status, std::string_view doing) {
  std::string_view cause = "failure";
  if (is_out_of_memory(status)) cause = "out of memory";
  if (status == CL_OUT_OF_RESOURCES) cause = "the device is out of resources, or was lost";
  if (status == CL_DEVICE_NOT_AVAILABLE || status == CL_INVALID_COMMAND_QUEUE)
    cause = "the device was lost";
  require(status == CL_SUCCESS, "{} while {} (OpenCL error {})", cause, doing, status);
}

/// The result of `query(size, data, &needed)`, which is OpenCL's way to return a list.
template <class List, class Query>
List list_from(const Query& query) {
  std::size_t bytes = 0;
  if (query(0, nullptr, &bytes) != CL_SUCCESS) return {};
  List list(bytes / sizeof(typename List::value_type), {});
  check(query(bytes, list.data(), nullptr), "reading a property");
  return list;
}

template <class T>
T property(cl_device_id device, cl_device_info name) {
  const auto bytes = list_from<std::string>(
      [&](auto... rest) { return cl().clGetDeviceInfo(device, name, rest...); });
  if constexpr (std::is_same_v<T, std::string>) {
    return bytes.substr(0, bytes.find('\0'));
  } else {
    T value{};
    std::ranges::copy_n(bytes.begin(), std::min(bytes.size(), sizeof value),
                        reinterpret_cast<char*>(&value));
    return value;
  }
}

std::string property(cl_platform_id platform, cl_platform_info name) {
  const auto text = list_from<std::string>(
      [&](auto... rest) { return cl().clGetPlatformInfo(platform, name, rest...); });
  return text.substr(0, text.find('\0'));
}

Limits limits_of(cl_device_id device, bool has_watchdog) {
  // The second is a list, which starts with the one axis that is used.
  const auto items = std::min(property<std::size_t>(device, CL_DEVICE_MAX_WORK_GROUP_SIZE),
                              property<std::size_t>(device, CL_DEVICE_MAX_WORK_ITEM_SIZES));
  return {.group_size = static_cast<int>(std::min<std::size_t>(items, INT32_MAX)),
          .buffer_bytes = property<cl_ulong>(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE),
          .compute_units = static_cast<int>(property<cl_uint>(device, CL_DEVICE_MAX_COMPUTE_UNITS)),
          .has_watchdog = has_watchdog};
}

class OpenClDriver final : public Driver {
 public:
  OpenClDriver(cl_platform_id platform, cl_device_id device, const std::string& our_name)
      : device_(device) {
    const auto text = [&](cl_device_info name) { return property<std::string>(device, name); };
    const std::string extensions = text(CL_DEVICE_EXTENSIONS);
    const std::string extra(os::setting("ANYBF16_OPENCL_OPTIONS"));
    const auto has = [](const std::string& list, const char* word) { return list.contains(word); };
    const auto floats = property<cl_device_fp_config>(device, CL_DEVICE_SINGLE_FP_CONFIG);
    const bool is_cpu =
        (property<cl_device_type>(device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU) != 0;
    const auto vector =
        static_cast<int>(property<cl_uint>(device, CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT));

    info_.lanes =
        is_cpu && !os::is_switched_on("ANYBF16_OPENCL_AS_GPU") ? std::clamp(vector, 4, 16) : 1;
    info_.divides_exactly = (floats & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0;
    options_ =
        fmt::format("-cl-std=CL1.2 -w {} {}",
                    info_.divides_exactly ? "-cl-fp32-correctly-rounded-divide-sqrt" : "", extra);
    // On a CPU the native conversion is a scalar call, ten times slower than the lane code.
    info_.device = {
        .name = our_name,
        .hardware = text(CL_DEVICE_NAME),
        .instruction_set = text(CL_DEVICE_VERSION),
        .instruction_sets = {text(CL_DEVICE_VERSION)},
        .aspects = {
            .native_bf16_conversion = info_.lanes == 1 && has(extensions, "cl_intel_bfloat16"),
            .f16 = has(extensions, "cl_khr_fp16"),
            .f64 = has(extensions, "cl_khr_fp64") && !has(extra, "ANYBF16_NO_F64"),
            .f32_subnormals = (floats & CL_FP_DENORM) != 0 && !has(extra, "-cl-denorms-are-zero")}};
    const bool has_fma = (floats & CL_FP_FMA) != 0;
    info_.has_software_fma = !has_fma && has(property(platform, CL_PLATFORM_VENDOR), "Mesa");
    // Intel's runtime for CPUs reports none, and uses the processor's.
    if (info_.has_software_fma || (!has_fma && !is_cpu)) {
      info_.device.notes.emplace_back(
          "the driver reports no fused multiply-add, so products and functions may be very slow");
    }
    info_.driver = property(platform, CL_PLATFORM_NAME) + " " + text(CL_DRIVER_VERSION);
    // OpenCL cannot be asked whether a GPU has a watchdog.
    info_.limits = limits_of(device, info_.lanes == 1);
    info_.dialect = "opencl";
    info_.compiler =
        text(CL_DEVICE_NAME) + text(CL_DEVICE_VERSION) + text(CL_DRIVER_VERSION) + options_;
  }

  DriverInfo info() const override { return info_; }

  Handle allocate(std::size_t bytes) override {
    cl_int status = CL_SUCCESS;
    cl_mem buffer = cl().clCreateBuffer(context(), CL_MEM_READ_WRITE, bytes, nullptr, &status);
    if (status == CL_SUCCESS) {
      // A driver may find the memory only at a buffer's first use, so here is one.
      const cl_uint zero = 0;
      status = cl().clEnqueueFillBuffer(queue(), buffer, &zero, sizeof zero, 0, sizeof zero, 0,
                                        nullptr, nullptr);
      if (status == CL_SUCCESS) return buffer;
      release(buffer);
    }
    if (!is_out_of_memory(status) && status != CL_OUT_OF_RESOURCES) check(status, "allocating");
    wait();  // Queued work holds on to released buffers, whose memory a second try may need.
    return nullptr;
  }

  void release(Handle buffer) noexcept override {
    cl().clReleaseMemObject(static_cast<cl_mem>(buffer));
  }

  void write(Handle buffer, std::span<const std::byte> from) override {
    check(cl().clEnqueueWriteBuffer(queue(), static_cast<cl_mem>(buffer), CL_TRUE, 0, from.size(),
                                    from.data(), 0, nullptr, nullptr),
          "copying to the device");
  }

  void read(Handle buffer, std::size_t offset, std::span<std::byte> to) override {
    check(cl().clEnqueueReadBuffer(queue(), static_cast<cl_mem>(buffer), CL_TRUE, offset, to.size(),
                                   to.data(), 0, nullptr, nullptr),
          "copying from the device");
  }

  void wait() override { check(cl().clFinish(queue()), "running kernels"); }

  void flush() override { check(cl().clFlush(queue()), "running kernels"); }

  std::string compile(const std::string& source) override {
    const char* text = source.c_str();
    cl_int status = CL_SUCCESS;
    const Program program =
        build(cl().clCreateProgramWithSource(context(), 1, &text, nullptr, &status), status);
    std::size_t size = 0;
    check(
        cl().clGetProgramInfo(program.get(), CL_PROGRAM_BINARY_SIZES, sizeof size, &size, nullptr),
        "sizing a binary");
    std::string binary(size, '\0');
    char* target[] = {binary.data()};
    check(cl().clGetProgramInfo(program.get(), CL_PROGRAM_BINARIES, sizeof target,
                                static_cast<void*>(target), nullptr),
          "reading a binary");
    return binary;
  }

  Handle load(const std::string& binary) override {
    const auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
    const std::size_t size = binary.size();
    cl_int status = CL_SUCCESS;
    return build(cl().clCreateProgramWithBinary(context(), 1, &device_, &size, &bytes, nullptr,
                                                &status),
                 status)
        .release();
  }

  Handle find_kernel(Handle module, const std::string& name) override {
    cl_int status = CL_SUCCESS;
    cl_kernel kernel = cl().clCreateKernel(static_cast<cl_program>(module), name.c_str(), &status);
    check(status, "finding a kernel");
    return kernel;
  }

  bool fits(Handle kernel, int group_size) override {
    const auto ask = [&](cl_kernel_work_group_info name) {
      std::uint64_t value = 0;
      check(cl().clGetKernelWorkGroupInfo(static_cast<cl_kernel>(kernel), device_, name,
                                          sizeof value, &value, nullptr),
            "asking what a kernel needs");
      return value;
    };
    return std::cmp_less_equal(group_size, ask(CL_KERNEL_WORK_GROUP_SIZE)) &&
           ask(CL_KERNEL_LOCAL_MEM_SIZE) <= property<cl_ulong>(device_, CL_DEVICE_LOCAL_MEM_SIZE);
  }

  void launch(Handle handle, std::int64_t groups, int group_size,
              std::span<std::uint64_t> arguments) override {
    auto* kernel = static_cast<cl_kernel>(handle);
    const std::size_t local = group_size;
    const std::size_t global = groups * local;
    const std::lock_guard lock(launching_);  // A kernel holds its arguments.
    for (cl_uint i = 0; i < arguments.size(); ++i) {
      check(cl().clSetKernelArg(kernel, i, sizeof(std::uint64_t), &arguments[i]),
            "passing an argument");
    }
    check(cl().clEnqueueNDRangeKernel(queue(), kernel, 1, nullptr, &global, &local, 0, nullptr,
                                      nullptr),
          "launching a kernel");
  }

 private:
  using Program = std::unique_ptr<std::remove_pointer_t<cl_program>, decltype(&clReleaseProgram)>;

  /// `status` is a reference because it is set by the call that makes `created`.
  Program build(cl_program created, const cl_int& status) const {
    check(status, "making a program");
    Program program(created, cl().clReleaseProgram);
    const cl_int built =
        cl().clBuildProgram(created, 1, &device_, options_.c_str(), nullptr, nullptr);
    if (built == CL_SUCCESS) return program;
    const auto log = list_from<std::string>([&](auto... rest) {
      return cl().clGetProgramBuildInfo(created, device_, CL_PROGRAM_BUILD_LOG, rest...);
    });
    fail("a kernel failed to build (OpenCL error {}): {}", built, log.c_str());
  }

  /// A device that is only listed costs no context.
  cl_context context() {
    std::call_once(opened_, [&] {
      cl_int status = CL_SUCCESS;
      context_ = cl().clCreateContext(nullptr, 1, &device_, nullptr, nullptr, &status);
      check(status, "opening the device");
      queue_ = cl().clCreateCommandQueue(context_, device_, 0, &status);
      check(status, "making a queue");
    });
    return context_;
  }

  cl_command_queue queue() {
    context();
    return queue_;
  }

  cl_device_id device_;
  DriverInfo info_;
  std::string options_;
  std::once_flag opened_;
  cl_context context_ = nullptr;
  cl_command_queue queue_ = nullptr;
  std::mutex launching_;
};

/// The result of `query(count, data, &needed)`.
template <class T, class Query>
std::vector<T> handles_from(const Query& query) {
  cl_uint count = 0;
  if (query(0, nullptr, &count) != CL_SUCCESS) return {};
  std::vector<T> handles(count);
  check(query(count, handles.data(), nullptr), "listing devices");
  return handles;
}

bool is_usable(cl_device_id device) {
  const auto version = property<std::string>(device, CL_DEVICE_VERSION);
  return version >= "OpenCL 1.2" && property<cl_bool>(device, CL_DEVICE_COMPILER_AVAILABLE) != 0 &&
         property<cl_uint>(device, CL_DEVICE_ADDRESS_BITS) == 64;
}

}  // namespace

Drivers opencl_drivers() {
  const auto platforms = handles_from<cl_platform_id>(cl().clGetPlatformIDs);
  require(!platforms.empty(), "no OpenCL driver is installed");
  Drivers drivers;
  for (cl_platform_id platform : platforms) {
    const auto query = [&](auto... rest) {
      return cl().clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, rest...);
    };
    for (cl_device_id device : handles_from<cl_device_id>(query)) {
      if (!is_usable(device)) continue;
      const std::string name = fmt::format("opencl:{}", drivers.size());
      drivers.push_back(
          {name, [=] { return std::make_unique<OpenClDriver>(platform, device, name); }});
    }
  }
  require(!drivers.empty(), "no device has OpenCL 1.2, a compiler and 64-bit addresses");
  return drivers;
}

}  // namespace anybf16::gpu
