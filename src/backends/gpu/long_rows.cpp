// Softmax and the norms of rows that would keep one team busy for too long. These take the steps of
// kernels/softmax.cl and norm.cl, with the same bits, as reductions and elementwise programs.
#include <limits>

#include "backends/gpu/elementwise.hpp"
#include "core/element.hpp"

namespace anybf16::gpu {
namespace {

template <class Work>
bool has_long_rows(const Work& work) {
  return work.in.shape(-1) > longest_team_row;
}

Tensor as_rows(const Tensor& x) { return *x.try_reshape({x.size() / x.shape(-1), x.shape(-1)}); }

/// formula(like, others...), in a new tensor of the shape and the accumulator type of `like`.
template <class Formula, class... Tensors>
Tensor map(const Formula& formula, const Tensor& like, const Tensors&... others) {
  Tensor out = Gpu::current().buffers().empty(accumulator_type(like.dtype()), like.shape());
  map_into(out, formula, like, others...);
  return out;
}

/// A column with each row's result.
Tensor reduce(Op op, const Tensor& rows) {
  const Tensor out =
      Gpu::current().buffers().empty(accumulator_type(rows.dtype()), {rows.shape(0)});
  Gpu::current().launch(primitive::Reduce{op, rows, out});
  return out.unsqueeze(1);
}

void softmax_in_steps(const primitive::Softmax& work) {
  using Form = primitive::Softmax::Form;
  const Tensor in = Gpu::current().buffers().resident(as_rows(work.in));
  const Tensor tops = reduce(Op::maximum, in);
  const Tensor sums =
      reduce(Op::add, map([](Expr x, Expr top) { return exp(widen(x) - top); }, in, tops));
  const auto formula = [&](Expr x, Expr top, Expr sum) {
    const Expr shifted = widen(x) - top;
    Expr y = work.form == Form::log ? shifted - log(sum) : exp(shifted) * reciprocal(sum);
    if (work.form == Form::zero_if_all_masked)
      y = select(top == -std::numeric_limits<double>::infinity(), y.constant(0), y);
    return cast(y, work.out.dtype());
  };
  map_into(as_rows(work.out), formula, in, tops, sums);
}

void norm_in_steps(const primitive::Norm& work) {
  const Tensor in = Gpu::current().buffers().resident(as_rows(work.in));
  const DType wide = accumulator_type(in.dtype());
  const auto length = static_cast<double>(in.shape(1));
  const Tensor means = work.centre
                           ? map([&](Expr sum) { return sum / length; }, reduce(Op::add, in))
                           : scalar(0, wide);
  const auto square = [](Expr x, Expr mean) { return (widen(x) - mean) * (widen(x) - mean); };
  const Tensor inverses =
      map([&](Expr sum) { return reciprocal(sqrt(sum / length + work.epsilon)); },
          reduce(Op::add, map(square, in, means)));
  if (work.mean) copy(means, *work.mean.try_reshape(inverses.shape()));
  if (work.inverse_deviation) copy(inverses, *work.inverse_deviation.try_reshape(inverses.shape()));

  const auto row_or = [&](const Tensor& x, double neutral) {
    return x ? *x.try_reshape({x.size()}) : scalar(neutral, wide);
  };
  const auto formula = [&](Expr x, Expr mean, Expr inverse, Expr scale, Expr bias) {
    return cast((widen(x) - mean) * inverse * scale + bias, work.out.dtype());
  };
  map_into(as_rows(work.out), formula, in, means, inverses, row_or(work.scale, 1),
           row_or(work.bias, -0.0));
}

}  // namespace

void add_long_row_kernels(Backend& backend) {
  constexpr std::string_view reason = "the rows are too long for one team each";
  backend.add<primitive::Softmax>({"softmax.steps", reason, softmax_in_steps, 1, has_long_rows});
  backend.add<primitive::Norm>({"norm.steps", reason, norm_in_steps, 1, has_long_rows});
}

}  // namespace anybf16::gpu
