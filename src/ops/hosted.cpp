#include "anybf16/hosted.hpp"

#include "ops/attention.hpp"
#include "ops/destination.hpp"
#include "ops/matmul.hpp"
#include "ops/window.hpp"

namespace anybf16 {
namespace {

Context context_of(const HostThreads& threads) {
  return {.threads = threads.count, .run_with_helpers = threads.run};
}

}  // namespace

void matmul_into(const Tensor& a, const Tensor& b, const Tensor& bias, const Tensor& out,
                 const HostThreads& threads) {
  const ContextScope scope(context_of(threads));
  ops::deliver(ops::matmul(a, b, out.dtype(), bias, out), out);
}

void convolve_into(const Tensor& x, const Tensor& filter, const Tensor& bias,
                   const ConvolutionOptions& options, const Tensor& out,
                   const HostThreads& threads) {
  const ContextScope scope(context_of(threads));
  ops::check_groups(filter, options.groups);
  const ops::Window window{filter.shape().from(2), options.strides, options.dilations,
                           options.padding, options.padding};
  ops::deliver(ops::conv(x, filter, bias, window, options.groups, out), out);
}

bool try_attention_into(const AttentionOperands& in, const Tensor& out, const Tensor& log_sums,
                        const HostThreads& threads) {
  const ContextScope scope(context_of(threads));
  ops::AttentionOptions options;
  options.scale = in.scale;
  options.mask = in.mask;
  if (in.causal) options.causal_offset = 0;
  return ops::try_attention_with_log_sums(in.queries, in.keys, in.values, options, out, log_sums);
}

}  // namespace anybf16
