// A device's elementwise and matrix-vector speed beside its own copy bandwidth, and its bf16 matmul
// beside CLBlast's f32 if it is an OpenCL device. Operands are on the device already.
#define CL_TARGET_OPENCL_VERSION 120
#include <clblast.h>
#include <string>
#include <vector>

#include "anybf16/array.hpp"
#include "anybf16/device.hpp"
#include "ops/devices.hpp"
#include "timing.hpp"

namespace {

using namespace anybf16;

/// The rivals' own queue on the same device, and three buffers of ones.
class Rival {
 public:
  Rival(std::size_t number, std::size_t bytes) {
    std::vector<cl_platform_id> platforms(16);
    std::vector<cl_device_id> all;
    cl_uint count = 0;
    clGetPlatformIDs(platforms.size(), platforms.data(), &count);
    platforms.resize(count);
    for (cl_platform_id platform : platforms) {
      std::vector<cl_device_id> own(16);
      clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, own.size(), own.data(), &count);
      all.insert(all.end(), own.begin(), own.begin() + count);
    }
    cl_context context = clCreateContext(nullptr, 1, &all.at(number), nullptr, nullptr, nullptr);
    queue_ = clCreateCommandQueue(context, all.at(number), 0, nullptr);
    std::vector ones(bytes / 4, 1.0f);
    for (cl_mem& buffer : buffers_)
      buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, bytes, ones.data(), nullptr);
  }

  void copy(std::size_t bytes) const {
    clEnqueueCopyBuffer(queue_, buffers_[0], buffers_[1], 0, 0, bytes, 0, nullptr, nullptr);
    clFinish(queue_);
  }

  void multiply(std::size_t m, std::size_t k, std::size_t n, bool transposed) {
    using clblast::Transpose;
    const auto status =
        clblast::Gemm(clblast::Layout::kRowMajor, Transpose::kNo,
                      transposed ? Transpose::kYes : Transpose::kNo, m, n, k, 1.0f, buffers_[0], 0,
                      k, buffers_[1], 0, transposed ? k : n, 0.0f, buffers_[2], 0, n, &queue_);
    require(status == clblast::StatusCode::kSuccess, "CLBlast failed with status {}",
            static_cast<int>(status));
    clFinish(queue_);
  }

 private:
  cl_command_queue queue_;
  cl_mem buffers_[3];
};

/// The best time of `work` and of the wait for it.
double seconds_of(const std::function<void()>& work) {
  return best_seconds(
      [&] {
        work();
        ops::finish();
      },
      0.5);
}

}  // namespace

int main(int argc, char** argv) {
  const std::string name = argc > 1 ? argv[1] : "opencl:0";

  const auto there = [&](const Dims& shape) { return to_device(normal(shape), name); };
  constexpr std::int64_t side = 8192;
  const Tensor x = there({side, side});
  const Tensor y = there({side, side});
  const Tensor out = there({side, side});
  const Tensor row = there({side});

  std::optional<Rival> rival;
  if (name.starts_with("opencl:")) rival.emplace(std::stoul(name.substr(7)), x.bytes());

  // The driver's copy may use only one core of a CPU, so the limit is the quicker of two copies.
  const UseDevice scope(name);
  double copy = seconds_of([&] { cast(x, DType::bf16, {}, 0, out); });
  if (rival) copy = std::min(copy, seconds_of([&] { rival->copy(x.bytes()); }));

  const auto bandwidth = [&](const std::string& work, int arrays,
                             const std::function<void()>& call) {
    report("device copy", work + " on " + name, "a copy", seconds_of(call), copy * arrays / 2);
  };
  bandwidth("add", 3, [&] { add(x, y, out); });
  bandwidth("multiply by a number", 2, [&] { multiply(x, 3, out); });
  bandwidth("add a row", 2, [&] { add(x, row, out); });
  bandwidth("silu", 2, [&] { silu(x, out); });
  bandwidth("vector @ matrix", 1, [&] { matmul(row, x); });

  for (const Dims& s : {Dims{512, 1024, 1024}, Dims{100, 768, 3000}, Dims{2048, 2048, 2048}}) {
    for (const bool transposed : {false, true}) {
      const Tensor a = there({s[0], s[1]});
      const Tensor b = transposed ? there({s[2], s[1]}).transpose({1, 0}) : there({s[1], s[2]});
      const double ours = seconds_of([&] { matmul(a, b); });
      // Without a rival, the ratio is the TFLOP/s.
      const double theirs = rival
                                ? seconds_of([&] { rival->multiply(s[0], s[1], s[2], transposed); })
                                : 2e-12 * static_cast<double>(element_count(s));
      report("CLBlast",
             fmt::format("{}x{}x{} N{} on {}", s[0], s[1], s[2], transposed ? 'T' : 'N', name),
             rival ? "CLBlast f32" : "1 TFLOP/s", ours, theirs);
    }
  }
}
