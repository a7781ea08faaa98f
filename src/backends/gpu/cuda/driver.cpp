// The driver for CUDA's driver API. All work goes to a stream of our own in the primary context.
#include <cuda.h>

#include <array>
#include <bit>
#include <mutex>
#include <optional>
#include <vector>

#include "backends/gpu/cuda/compiler.hpp"
#include "backends/gpu/cuda/matrix_units.hpp"
#include "backends/gpu/drivers.hpp"
#include "base/check.hpp"

namespace anybf16::gpu {
namespace {

// NOLINTBEGIN(readability-identifier-naming)
struct Api {
  os::SharedLibrary library{"libcuda.so.1"};
  ANYBF16_IMPORT(cuCtxPopCurrent);
  ANYBF16_IMPORT(cuCtxPushCurrent);
  ANYBF16_IMPORT(cuDeviceGet);
  ANYBF16_IMPORT(cuDeviceGetAttribute);
  ANYBF16_IMPORT(cuDeviceGetCount);
  ANYBF16_IMPORT(cuDeviceGetName);
  ANYBF16_IMPORT(cuDevicePrimaryCtxRetain);
  ANYBF16_IMPORT(cuDeviceTotalMem);
  ANYBF16_IMPORT(cuDriverGetVersion);
  ANYBF16_IMPORT(cuGetErrorString);
  ANYBF16_IMPORT(cuGraphDestroy);
  ANYBF16_IMPORT(cuGraphExecDestroy);
  ANYBF16_IMPORT(cuGraphInstantiateWithFlags);
  ANYBF16_IMPORT(cuGraphLaunch);
  ANYBF16_IMPORT(cuInit);
  ANYBF16_IMPORT(cuLaunchKernelEx);
  ANYBF16_IMPORT(cuMemAlloc);
  ANYBF16_IMPORT(cuMemFree);
  ANYBF16_IMPORT(cuMemcpyDtoHAsync);
  ANYBF16_IMPORT(cuMemcpyHtoDAsync);
  ANYBF16_IMPORT(cuModuleGetFunction);
  ANYBF16_IMPORT(cuModuleLoadData);
  ANYBF16_IMPORT(cuStreamBeginCapture);
  ANYBF16_IMPORT(cuStreamCreate);
  ANYBF16_IMPORT(cuStreamEndCapture);
  ANYBF16_IMPORT(cuStreamQuery);
  ANYBF16_IMPORT(cuStreamSynchronize);
};
// NOLINTEND(readability-identifier-naming)

const Api& cu() {
  static const Api api;
  return api;
}

void check(CUresult status, std::string_view doing) {
  if (status == CUDA_SUCCESS) return;
  const char* cause = nullptr;
  cu().cuGetErrorString(status, &cause);
  fail("{} while {} (CUDA error {})", cause != nullptr ? cause : "failure", doing,
       static_cast<int>(status));
}

/// Makes a context current, and then gives the thread its own back. If that fails, so does the
/// next call.
class Current {
 public:
  explicit Current(CUcontext context) : pushed_(cu().cuCtxPushCurrent(context) == CUDA_SUCCESS) {}
  ~Current() {
    CUcontext popped = nullptr;
    if (pushed_) cu().cuCtxPopCurrent(&popped);
  }
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;

 private:
  bool pushed_;
};

CUdeviceptr pointer_of(Handle buffer) { return reinterpret_cast<CUdeviceptr>(buffer); }

int attribute(CUdevice device, CUdevice_attribute name) {
  int value = 0;
  check(cu().cuDeviceGetAttribute(&value, name, device), "reading a property");
  return value;
}

/// Such as 61. Throws if the card is too old.
int compute_capability(CUdevice device) {
  constexpr int oldest = 52;
  const int sm = 10 * attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                 attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  require(sm >= oldest, "the card is sm_{}, and the oldest that works is sm_{}", sm, oldest);
  return sm;
}

/// With `overlaps`, the kernel starts once all groups of the one before it have admitted it.
CUresult launch_on(CUstream stream, Handle kernel, std::int64_t groups, int group_size,
                   std::span<std::uint64_t> arguments, bool overlaps) {
  std::vector<void*> pointers;
  pointers.reserve(arguments.size());
  for (std::uint64_t& argument : arguments) pointers.push_back(&argument);
  CUlaunchAttribute early{};
  early.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
  early.value.programmaticStreamSerializationAllowed = 1;
  const CUlaunchConfig shape{.gridDimX = static_cast<unsigned>(groups),
                             .gridDimY = 1,
                             .gridDimZ = 1,
                             .blockDimX = static_cast<unsigned>(group_size),
                             .blockDimY = 1,
                             .blockDimZ = 1,
                             .sharedMemBytes = 0,
                             .hStream = stream,
                             .attrs = &early,
                             .numAttrs = overlaps ? 1U : 0U};
  return cu().cuLaunchKernelEx(&shape, static_cast<CUfunction>(kernel), pointers.data(), nullptr);
}

class CudaDriver final : public Driver {
 public:
  CudaDriver(CUdevice device, const std::string& our_name, CudaVersion version)
      : version_(version),
        compiler_(compute_capability(device), version),
        can_overlap_(compute_capability(device) >= 90 && version >= CudaVersion{12, 3}) {
    std::array<char, 256> name{};
    check(cu().cuDeviceGetName(name.data(), name.size() - 1, device), "reading the device's name");
    info_ = compiler_.describe(our_name, name.data());
    info_.limits.compute_units = attribute(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    info_.limits.has_watchdog = attribute(device, CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT) != 0;
    check(cu().cuDeviceTotalMem(&info_.limits.memory_bytes, device), "reading a property");
    check(cu().cuDevicePrimaryCtxRetain(&context_, device), "opening the device");
    const Current current(context_);
    for (CUstream* stream : {&stream_, &capturing_stream_})
      check(cu().cuStreamCreate(stream, CU_STREAM_NON_BLOCKING), "making a stream");
  }

  DriverInfo info() const override { return info_; }

  Handle allocate(std::size_t bytes) override {
    const Current current(context_);
    CUdeviceptr buffer = 0;
    const CUresult status = cu().cuMemAlloc(&buffer, bytes);
    if (status == CUDA_ERROR_OUT_OF_MEMORY) return nullptr;
    check(status, "allocating");
    return std::bit_cast<Handle>(buffer);
  }

  void release(Handle buffer) noexcept override {
    const Current current(context_);
    cu().cuStreamSynchronize(stream_);  // Queued work may still use it.
    cu().cuMemFree(pointer_of(buffer));
  }

  /// The driver reads pinned memory later, and `from` may be that. It takes other memory at once,
  /// so a copy of a few bytes saves the wait.
  void write(Handle buffer, std::span<const std::byte> from) override {
    constexpr std::size_t few_bytes = 64 << 10;
    const bool waits = from.size() > few_bytes;
    const std::vector<std::byte> unpinned(from.begin(), waits ? from.begin() : from.end());
    const Current current(context_);
    check(cu().cuMemcpyHtoDAsync(pointer_of(buffer), waits ? from.data() : unpinned.data(),
                                 from.size(), stream_),
          "copying to the device");
    if (waits) wait();
  }

  void read(Handle buffer, std::size_t offset, std::span<std::byte> to) override {
    const Current current(context_);
    check(cu().cuMemcpyDtoHAsync(to.data(), pointer_of(buffer) + offset, to.size(), stream_),
          "copying from the device");
    wait();
  }

  void wait() override {
    const Current current(context_);
    check(cu().cuStreamSynchronize(stream_), "running kernels");
  }

  /// Under Windows, and so under WSL, the driver holds launches back until it is asked about them.
  void flush() override {
    const Current current(context_);
    const CUresult status = cu().cuStreamQuery(stream_);
    if (status != CUDA_ERROR_NOT_READY) check(status, "running kernels");
  }

  std::string compile(const std::string& source) override {
    return compiler_.compile(source).binary;
  }

  Handle load(const std::string& binary) override {
    const Current current(context_);
    CUmodule module = nullptr;
    check(cu().cuModuleLoadData(&module, binary.data()), "loading a kernel");
    return module;
  }

  Handle find_kernel(Handle module, const std::string& name) override {
    const Current current(context_);
    CUfunction kernel = nullptr;
    check(cu().cuModuleGetFunction(&kernel, static_cast<CUmodule>(module), name.c_str()),
          "finding a kernel");
    return kernel;
  }

  void launch(Handle kernel, std::int64_t groups, int group_size,
              std::span<std::uint64_t> arguments) override {
    const Current current(context_);
    check(launch_on(stream_, kernel, groups, group_size, arguments, false), "launching a kernel");
  }

  Handle make_graph(std::span<KernelCall> calls) override {
    constexpr std::string_view doing = "making a graph";
    const Current current(context_);
    const std::lock_guard lock(capturing_);
    check(cu().cuStreamBeginCapture(capturing_stream_, CU_STREAM_CAPTURE_MODE_RELAXED), doing);
    CUresult status = CUDA_SUCCESS;
    for (KernelCall& call : calls) {
      if (status != CUDA_SUCCESS) break;
      status = launch_on(capturing_stream_, call.kernel, call.groups, call.group_size,
                         call.arguments, call.overlaps && can_overlap_);
    }
    CUgraph graph = nullptr;
    const CUresult ending = cu().cuStreamEndCapture(capturing_stream_, &graph);
    const std::unique_ptr<CUgraph_st, decltype(&cuGraphDestroy)> owner(graph, cu().cuGraphDestroy);
    check(status != CUDA_SUCCESS ? status : ending, doing);
    CUgraphExec ready = nullptr;
    check(cu().cuGraphInstantiateWithFlags(&ready, graph, 0), doing);
    return ready;
  }

  void launch_graph(Handle graph) override {
    const Current current(context_);
    check(cu().cuGraphLaunch(static_cast<CUgraphExec>(graph), stream_), "launching a graph");
  }

  void release_graph(Handle graph) noexcept override {
    const Current current(context_);
    cu().cuGraphExecDestroy(static_cast<CUgraphExec>(graph));
  }

  void multiply(const MatrixProduct& product) override {
    const Current current(context_);
    // One product may be several kernels on the workspace.
    const std::lock_guard lock(multiplying_);
    if (!matrix_units_) {
      Handle workspace = allocate(MatrixUnits::workspace_bytes);
      require(workspace != nullptr, "out of memory for cuBLASLt's workspace");
      try {
        matrix_units_.emplace(workspace, stream_, version_);
      } catch (const Error&) {
        release(workspace);
        throw;
      }
    }
    matrix_units_->multiply(product);
  }

 private:
  CudaVersion version_;
  CudaCompiler compiler_;
  bool can_overlap_;
  DriverInfo info_;
  CUcontext context_ = nullptr;
  CUstream stream_ = nullptr;
  /// Nothing runs on this one, so other threads can go on while a graph is made.
  CUstream capturing_stream_ = nullptr;
  std::mutex capturing_;
  std::mutex multiplying_;
  std::optional<MatrixUnits> matrix_units_;
};

}  // namespace

Drivers cuda_drivers() {
  check(cu().cuInit(0), "starting CUDA");
  int packed = 0;
  check(cu().cuDriverGetVersion(&packed), "reading the driver's version");
  const CudaVersion version{packed / 1000, packed % 1000 / 10};
  require(version.major >= oldest_cuda,
          "NVIDIA's driver supports only CUDA {}.{}; install driver 525 or later", version.major,
          version.minor);
  int count = 0;
  check(cu().cuDeviceGetCount(&count), "counting devices");
  require(count > 0, "the driver has no GPU");
  Drivers drivers;
  for (int number = 0; number < count; ++number) {
    CUdevice device = 0;
    check(cu().cuDeviceGet(&device, number), "listing devices");
    const std::string name = fmt::format("cuda:{}", number);
    drivers.push_back({name, [=] { return std::make_unique<CudaDriver>(device, name, version); }});
  }
  return drivers;
}

}  // namespace anybf16::gpu
