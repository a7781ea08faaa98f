// What anybf16.torch runs: products with a bias, and attention, on PyTorch's own threads.
#include <dlfcn.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <atomic>

#include "arrays.hpp"
#include "core/context.hpp"
#include "module.hpp"
#include "ops/attention.hpp"
#include "ops/matmul.hpp"
#include "ops/movement.hpp"
#include "ops/window.hpp"

namespace anybf16::python {
namespace {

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
  const ContextScope scope(
      {.threads = threads, .run_with_helpers = openmp_parallel() ? run_on_openmp : nullptr});
  return work();
}

template <class Work>
nb::object product(nb::handle a, nb::handle b, nb::handle bias, int threads, const Work& work) {
  Arrays arrays;
  const Tensor in[] = {arrays.read(a), arrays.read(b), arrays.read_optional(bias)};
  return arrays.wrap(on_threads(threads, [&] { return ops::writable(work(in[0], in[1], in[2])); }));
}

nb::object attention(nb::handle queries, nb::handle keys, nb::handle values, nb::handle mask,
                     bool causal, std::optional<double> scale, int threads) {
  Arrays arrays;
  const Tensor in[] = {arrays.read(queries), arrays.read(keys), arrays.read(values)};
  ops::AttentionOptions options;
  options.scale = scale;
  options.mask = arrays.read_optional(mask);
  if (causal) options.causal_offset = 0;
  const auto results = on_threads(
      threads, [&] { return ops::attention_with_log_sums(in[0], in[1], in[2], options); });
  if (!results) return nb::none();
  return nb::make_tuple(arrays.wrap(results->first), arrays.wrap(results->second));
}

nb::object matmul(nb::handle a, nb::handle b, nb::handle bias, int threads) {
  return product(a, b, bias, threads, [](const Tensor& x, const Tensor& y, const Tensor& addend) {
    return ops::contiguous(ops::matmul(x, y, x.dtype(), addend));
  });
}

nb::object convolution(nb::handle x, nb::handle weight, nb::handle bias, const Integers& stride,
                       const Integers& padding, const Integers& dilation, std::int64_t groups,
                       bool channels_last, int threads) {
  return product(x, weight, bias, threads,
                 [&](const Tensor& in, const Tensor& filter, const Tensor& addend) {
                   const ops::Window window{filter.shape().from(2), Dims(stride), Dims(dilation),
                                            Dims(padding), Dims(padding)};
                   const Tensor result = ops::conv(in, filter, addend, window, groups);
                   const int axis = channels_last ? -1 : 1;
                   return ops::contiguous(result.move_axis(1, axis)).move_axis(axis, 1);
                 });
}

}  // namespace

void bind_torch(nb::module_& module) {
  module.def("_torch_attention", attention, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
             nb::arg(), nb::arg().none(), nb::arg());
  module.def("_torch_matmul", matmul, nb::arg(), nb::arg(), nb::arg().none(), nb::arg());
  module.def("_torch_convolution", convolution, nb::arg(), nb::arg(), nb::arg().none(), nb::arg(),
             nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg());
}

}  // namespace anybf16::python
