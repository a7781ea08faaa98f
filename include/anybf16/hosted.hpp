// The CPU's products for a host library, such as PyTorch: on its threads, and into its memory. Each
// result has its final shape already, and overlaps no operand.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "anybf16/tensor.hpp"

namespace anybf16 {

#pragma GCC visibility push(default)

struct HostThreads {
  int count = 1;
  /// Calls `task(0)` on this thread and `task(1)` to `task(helpers)` on others, and waits for them.
  /// Null to use anybf16's own threads.
  void (*run)(int helpers, const std::function<void(int thread)>& task) = nullptr;
};

/// out = a @ b + bias, rounded once. `bias` may be no tensor.
void matmul_into(const Tensor& a, const Tensor& b, const Tensor& bias, const Tensor& out,
                 const HostThreads& threads);

/// Each list has an entry for each spatial axis.
struct ConvolutionOptions {
  Dims strides;
  Dims padding;
  Dims dilations;
  std::int64_t groups = 1;
};

/// Of [batch, channels, spatial...]. `bias` may be no tensor.
void convolve_into(const Tensor& x, const Tensor& filter, const Tensor& bias,
                   const ConvolutionOptions& options, const Tensor& out,
                   const HostThreads& threads);

/// The tensors are [batch, heads, sequence, size].
struct AttentionOperands {
  Tensor queries;
  Tensor keys;
  Tensor values;
  Tensor mask = {};  ///< Booleans that say which keys count, or numbers to add to the scores.
  bool causal = false;
  std::optional<double> scale = {};
};

/// Also writes the logarithm of each query's divisor to the f32 [batch, heads, sequence]
/// `log_sums`. Returns false, having written nothing, if no kernel accepts the operands.
bool try_attention_into(const AttentionOperands& in, const Tensor& out, const Tensor& log_sums,
                        const HostThreads& threads);

#pragma GCC visibility pop

}  // namespace anybf16
