// What anybf16.torch runs: products with a bias, and attention, on PyTorch's own threads.
// The results go to tensors that PyTorch has allocated, so it can resize and free them.
#include <dlfcn.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <atomic>

#include "anybf16/hosted.hpp"
#include "module.hpp"
#include "tensors.hpp"

namespace anybf16::python {
namespace {

using Task = std::function<void(int thread)>;
using Integers = std::vector<std::int64_t>;

/// GNU's, LLVM's and Intel's OpenMP all have this entry point.
auto openmp_parallel() {
  using Parallel = void (*)(void (*)(void*), void*, unsigned threads, unsigned flags);
  static const auto parallel = reinterpret_cast<Parallel>(dlsym(RTLD_DEFAULT, "GOMP_parallel"));
  return parallel;
}

/// PyTorch's threads spin between its operators, so threads of ours would fight them for the cores.
void run_on_openmp(int helpers, const Task& task) {
  struct Team {
    const Task& task;
    pthread_t caller = pthread_self();
    std::atomic<int> joined = 0;
  } team{task};
  const auto member = [](void* data) {
    Team& own = *static_cast<Team*>(data);
    own.task(pthread_self() == own.caller ? 0 : ++own.joined);
  };
  openmp_parallel()(member, &team, helpers + 1, 0);
}

template <class Work>
auto on_threads(int threads, const Work& work) {
  const WithoutGil unlocked;
  return work(HostThreads{threads, openmp_parallel() ? run_on_openmp : nullptr});
}

void matmul(nb::handle a, nb::handle b, nb::handle bias, nb::handle out, int threads) {
  const Tensor in[] = {memory_of(a), memory_of(b), memory_of(bias)};
  const Tensor target = memory_of(out);
  on_threads(threads, [&](const HostThreads& on) { matmul_into(in[0], in[1], in[2], target, on); });
}

void convolution(nb::handle x, nb::handle weight, nb::handle bias, const Integers& stride,
                 const Integers& padding, const Integers& dilation, std::int64_t groups,
                 nb::handle out, int threads) {
  const Tensor in[] = {memory_of(x), memory_of(weight), memory_of(bias)};
  const Tensor target = memory_of(out);
  const ConvolutionOptions options{Dims(stride), Dims(padding), Dims(dilation), groups};
  on_threads(threads, [&](const HostThreads& on) {
    convolve_into(in[0], in[1], in[2], options, target, on);
  });
}

/// Returns false, having written nothing, if no kernel accepts the operands.
bool attention(nb::handle queries, nb::handle keys, nb::handle values, nb::handle mask, bool causal,
               std::optional<double> scale, nb::handle out, nb::handle log_sums, int threads) {
  const AttentionOperands in{memory_of(queries), memory_of(keys), memory_of(values),
                             memory_of(mask),    causal,          scale};
  const Tensor targets[] = {memory_of(out), memory_of(log_sums)};
  return on_threads(threads, [&](const HostThreads& on) {
    return try_attention_into(in, targets[0], targets[1], on);
  });
}

}  // namespace

void bind_torch(nb::module_& module) {
  const auto given = nb::arg();
  const auto optional = nb::arg().none();
  module.def("_torch_matmul", matmul, given, given, optional, given, given);
  module.def("_torch_convolution", convolution, given, given, optional, given, given, given, given,
             given, given);
  module.def("_torch_attention", attention, given, given, given, optional, given, optional, given,
             given, given);
}

}  // namespace anybf16::python
