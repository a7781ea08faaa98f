#include "graph/nodes/arithmetic.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <vector>

#include "base/check.hpp"
#include "core/shapes.hpp"
#include "ops/elementwise.hpp"
#include "ops/host.hpp"
#include "ops/movement.hpp"
#include "ops/reduce.hpp"

namespace anybf16::graph {
namespace {

/// Whether `x` repeats its elements, and is large enough for that to matter.
bool repeats(const Tensor* x) {
  constexpr std::int64_t least_elements = 64;
  if (x->size() < least_elements) return false;
  for (int axis = 0; axis < x->rank(); ++axis) {
    if (x->strides()[axis] == 0 && x->shape()[axis] > 1) return true;
  }
  return false;
}

/// Along an axis where every input repeats, so does the result. A padding mask that a model
/// expands to every pair of tokens then takes the memory of one row.
Tensor evaluate_without_repeats(const Program& program, ops::Inputs inputs) {
  std::array<Tensor, Program::max_inputs> distinct;
  std::array<const Tensor*, Program::max_inputs> addresses{};
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    Tensor& x = distinct[i] = *inputs[i];
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (x.stride(axis) == 0 && x.shape(axis) > 1) x = x.slice(axis, 0, 1);
    }
    addresses[i] = &x;
  }
  const Dims shape = ops::common_shape(inputs);
  return ops::evaluate(program, {addresses.data(), inputs.size()}).broadcast_to(shape);
}

Dims reduced_axes(const Reduce& reduce, const Dims& given, int rank) {
  return given.empty() && !reduce.none_if_empty ? Dims::range(0, rank) : given;
}

Tensor aligned_to_channels(const Tensor& values, int rank) {
  return ops::reshape(values, values.shape() + Dims::filled(rank - 2, 1));
}

}  // namespace

std::string operations_of(const Program& program) {
  std::vector<std::string_view> names;
  for (const Instruction& step : program.code()) {
    if (step.arity > 0) names.push_back(name_of(step.op));
  }
  return fmt::format("{}", fmt::join(names, ", "));
}

Tensor Elementwise::run(const Call& in) const {
  return std::ranges::any_of(in.inputs(), repeats) ? evaluate_without_repeats(*program, in.inputs())
                                                   : ops::evaluate(*program, in.inputs());
}

void Elementwise::infer(Inference& in) const {
  Dims shape;
  for (std::size_t i = 0; i < in.input_count(); ++i) {
    if (in.shape(i) == nullptr) return;
    shape = in.broadcast(shape, *in.shape(i));
  }
  in.set_shape(shape);
}

std::string Elementwise::attributes() const { return operations_of(*program); }

Tensor Reduce::run(const Call& in) const {
  const Dims axes = reduced_axes(*this, in[1] ? ops::to_dims(in[1]) : Dims{}, in[0].rank());
  if (by == By::mean) return ops::mean(in[0], axes, keep_axes);
  if (by == By::log_sum_exp) return ops::log_sum_exp(in[0], axes, keep_axes);
  constexpr Op steps[] = {Op::add, Op::multiply, Op::minimum, Op::maximum};
  return ops::reduce(steps[static_cast<int>(by)], in[0], axes, keep_axes);
}

void Reduce::infer(Inference& in) const {
  const Dims* x = in.shape(0);
  const std::optional<Dims> given = in.has_input(1) ? in.integers(1) : Dims{};
  if (x == nullptr || !given) return;
  const Dims axes = resolve_axes(reduced_axes(*this, *given, x->size()), x->size());
  Dims shape;
  for (int axis = 0; axis < x->size(); ++axis) {
    if (keep_axes || !axes.contains(axis)) shape.push_back(axes.contains(axis) ? 1 : (*x)[axis]);
  }
  in.set_shape(shape);
}

std::string Reduce::attributes() const {
  constexpr const char* names[] = {"sum", "product", "minimum", "maximum", "mean", "log_sum_exp"};
  return names[static_cast<int>(by)];
}

Tensor Softmax::run(const Call& in) const {
  if (!flattens) return ops::softmax(in[0], axis, form);
  return ops::reshape(ops::softmax(ops::flatten(in[0], in[0].resolve(axis)), 1, form),
                      in[0].shape());
}

void Softmax::infer(Inference& in) const {
  if (const Dims* x = in.shape(0)) in.set_shape(*x);
}

std::string Softmax::attributes() const {
  return fmt::format("{}axis {}", form == ops::SoftmaxForm::log ? "log, " : "", axis);
}

Tensor Norm::run(const Call& in) const {
  ops::Normalized result = ops::normalize(in[0], in[1], in[2], options, epilogue.bound_to(in));
  in.set_output(1, std::move(result.mean));
  in.set_output(2, std::move(result.inverse_deviation));
  return std::move(result.values);
}

void Norm::infer(Inference& in) const {
  if (const Dims* x = in.shape(0)) in.set_shape(*x);
}

std::string Norm::attributes() const {
  return fmt::format("{}, axis {}, epsilon {:g}{}{}", options.centre ? "centred" : "RMS",
                     options.axis, options.epsilon, epilogue.program ? ", " : "", epilogue.text());
}

Tensor PerChannel::run(const Call& in) const {
  const std::int64_t channels = in[0].rank() == 1 ? 1 : in[0].shape(1);
  require(in[1].shape() == Dims{channels}, "{} does not have one value for each channel of {}",
          in[1], in[0]);
  return aligned_to_channels(in[1], in[0].rank());
}

void PerChannel::infer(Inference& in) const {
  const Dims* x = in.shape(0);
  if (x == nullptr || x->size() < 2) return;
  in.set_shape(Dims{(*x)[1]} + Dims::filled(x->size() - 2, 1));
  if (const Tensor& values = in.constant(1); values && values.shape() == Dims{(*x)[1]})
    in.set_constant(aligned_to_channels(values, x->size()));
}

}  // namespace anybf16::graph
