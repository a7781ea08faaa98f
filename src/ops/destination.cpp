#include "ops/destination.hpp"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "base/check.hpp"
#include "ops/movement.hpp"

namespace anybf16::ops {
namespace {

/// Whether writing an element of `out` could change another element of `input`.
bool interferes(const Tensor& input, const Tensor& out) {
  if (input.buffer() != out.buffer() && !(input.is_on_host() && out.is_on_host())) return false;
  // Two buffers in main memory may be the same bytes. On a device both bases are zero.
  const auto base = [](const Tensor& x) {
    return reinterpret_cast<std::intptr_t>(x.buffer()->host());
  };
  const std::int64_t shift = base(input) - base(out);
  const auto [input_first, input_end] = input.span_in_buffer();
  const auto [out_first, out_end] = out.span_in_buffer();
  const bool same_view = input.offset() + shift == out.offset() && input.shape() == out.shape() &&
                         input.strides() == out.strides() &&
                         size_of(input.dtype()) == size_of(out.dtype());
  return input_first + shift < out_end && out_first < input_end + shift && !same_view;
}

/// For tensors of one shape. The stride of an axis with one element means nothing.
bool has_same_layout(const Tensor& a, const Tensor& b) {
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (a.shape(axis) > 1 && a.stride(axis) != b.stride(axis)) return false;
  }
  return true;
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

Placement::Placement(std::initializer_list<const Tensor*> operands) {
  for (const Tensor* x : operands) {
    if (x == nullptr || !*x || x->is_on_host()) continue;
    if (!scope_ && current_context().backend == nullptr)
      scope_.emplace(Context{.backend = &backend_of(*x)});
    require(&backend_of(*x) == &current_backend(), "an operand is on {}, but the work is on {}",
            backend_of(*x).device().name, current_backend().device().name);
    resident_ = true;
  }
}

Tensor Placement::finish(Tensor&& result) const {
  if (!resident_ && result.is_on_host()) return std::move(result);
  return resident_ ? moved_to(current_backend(), result) : to_host(result);
}

Tensor allocate_in(const Tensor& memory, DType dtype, const Dims& shape) {
  const bool suits = memory && memory.is_contiguous() && memory.dtype() == dtype;
  return suits ? reshape(memory, shape) : allocate(dtype, shape);
}

Tensor deliver(Tensor result, const Tensor& out) {
  check_out(out, result.dtype(), result.shape());
  const bool is_there = result.buffer() == out.buffer() && result.offset() == out.offset() &&
                        has_same_layout(result, out);
  if (!is_there) copy_into(writable(std::move(result)), out);
  return out;
}

Tensor evaluate_for(const Program& program, Inputs inputs, const Tensor& out) {
  check_out(out, program.dtype(), common_shape(inputs));
  if (&backend_of(out) != &current_backend() ||
      std::ranges::any_of(inputs, [&](const Tensor* input) { return interferes(*input, out); })) {
    return deliver(evaluate(program, inputs), out);
  }
  evaluate_into(program, inputs, out);
  return out;
}

}  // namespace anybf16::ops
