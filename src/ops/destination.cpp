#include "ops/destination.hpp"

#include <algorithm>
#include <utility>

#include "core/check.hpp"
#include "ops/movement.hpp"

namespace anybf16::ops {
namespace {

/// The addresses from the first byte of a tensor to just past its last.
std::pair<const std::byte*, const std::byte*> extent_in_memory(const Tensor& x) {
  const std::byte* low = x.data();
  const std::byte* high = low + size_of(x.dtype());
  for (int axis = 0; axis < x.rank(); ++axis) {
    const std::int64_t reach = (x.shape()[axis] - 1) * x.strides()[axis] * size_of(x.dtype());
    (reach < 0 ? low : high) += reach;
  }
  return {low, high};
}

/// Whether writing an element of `out` could change another element of `input`.
bool interferes(const Tensor& input, const Tensor& out) {
  const auto [input_low, input_high] = extent_in_memory(input);
  const auto [out_low, out_high] = extent_in_memory(out);
  const bool same_view = input.data() == out.data() && input.shape() == out.shape() &&
                         input.strides() == out.strides() &&
                         size_of(input.dtype()) == size_of(out.dtype());
  return input_low < out_high && out_low < input_high && !same_view;
}

void check_out(const Tensor& out, DType dtype, const Dims& shape) {
  require(out.dtype() == dtype && out.shape() == shape, "out must be {}{}, not {}", dtype, shape,
          out);
  for (int axis = 0; axis < out.rank() && out.size() > 0; ++axis) {
    require(out.shape()[axis] == 1 || out.strides()[axis] != 0,
            "out repeats an element along axis {}; pass a real array", axis);
  }
}

}  // namespace

Tensor deliver(Tensor result, const Tensor& out) {
  result = writable(std::move(result));
  if (!out) return result;
  check_out(out, result.dtype(), result.shape());
  copy_into(result, out);
  return out;
}

Tensor evaluate_for(const Program& program, Inputs inputs, const Tensor& out) {
  if (!out) return evaluate(program, inputs);
  check_out(out, program.dtype(), common_shape(inputs));
  if (std::ranges::any_of(inputs, [&](const Tensor* input) { return interferes(*input, out); })) {
    return deliver(evaluate(program, inputs), out);
  }
  evaluate_into(program, inputs, out);
  return out;
}

}  // namespace anybf16::ops
