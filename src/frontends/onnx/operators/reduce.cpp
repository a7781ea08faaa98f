// Reductions, scans and selection. Each accumulates in a wide type and rounds once.
#include <cstdint>

#include "core/element.hpp"
#include "frontends/onnx/operators.hpp"
#include "ops/elementwise.hpp"
#include "ops/host.hpp"
#include "ops/indexing.hpp"
#include "ops/movement.hpp"
#include "ops/reduce.hpp"

namespace anybf16::onnx_import {
namespace {

using By = graph::Reduce::By;
using Formula = Expr (*)(Expr);

Expr same(Expr x) { return x; }
Expr magnitude(Expr x) { return abs(x); }
Expr square(Expr x) { return widen(x) * widen(x); }
Expr root(Expr x) { return sqrt(as_real(x)); }
Expr logarithm(Expr x) { return log(as_real(x)); }

/// after(reduction(before(x))). The ends are nodes of their own, so that they fuse with neighbours.
template <By by, Formula before = same, Formula after = same>
void reduce(Builder& n) {
  n.attribute_as_input("axes", 1);
  const ValueId terms = before == same ? n.input(0) : n.map(before, n.input(0));
  const ValueId total =
      n.call({terms, n.input(1)}, accumulator_type(n.type_of(terms)),
             graph::Reduce{by, n.flag("keepdims"), n.flag("noop_with_empty_axes")});
  n.set_output(n.cast(after == same ? total : n.map(after, total), n.dtype()));
}

template <bool largest>
void arg_best(Builder& n) {
  n.compute(DType::i64, [axis = n.integer("axis"), keep = n.flag("keepdims"),
                         last = n.flag("select_last_index")](const Call& in) {
    if (!last) return ops::arg_best(in[0], {axis}, keep, largest);
    const auto end = static_cast<double>(in[0].shape(axis) - 1);
    return ops::map([&](Expr i) { return end - i; },
                    ops::arg_best(in[0].flip(axis), {axis}, keep, largest));
  });
}

void top_k(Builder& n) {
  n.attribute_as_input("k", 1);
  require(n.has_input(1), "k is missing");
  const bool largest = n.find<std::int64_t>("largest").value_or(1) != 0;
  n.compute({n.dtype(), DType::i64}, same_rank([largest, axis = n.integer("axis")](const Call& in) {
              const Tensor positions = ops::top_k(in[0], axis, ops::to_int(in[1]), largest);
              in.set_output(1, positions);
              return ops::gather_elements(in[0], positions, axis);
            }));
}

template <Op op>
void scan(Builder& n) {
  const ops::ScanOptions options{
      .exclusive = n.flag("exclusive"), .reverse = n.flag("reverse"), .keep_type = true};
  n.compute(same_shape(
      [options](const Call& in) { return ops::scan(op, in[0], ops::to_int(in[1]), options); }));
}

}  // namespace

Operators reduce_operators() {
  static constexpr Operator rows[] = {
      {"ArgMax", 1, arg_best<true>},
      {"ArgMin", 1, arg_best<false>},
      {"CumProd", 26, scan<Op::multiply>},
      {"CumSum", 11, scan<Op::add>},
      {"ReduceL1", 1, reduce<By::sum, magnitude>},
      {"ReduceL2", 1, reduce<By::sum, square, root>},
      {"ReduceLogSum", 1, reduce<By::sum, same, logarithm>},
      {"ReduceLogSumExp", 1, reduce<By::log_sum_exp, as_real>},
      {"ReduceMax", 1, reduce<By::maximum>},
      {"ReduceMean", 1, reduce<By::mean>},
      {"ReduceMin", 1, reduce<By::minimum>},
      {"ReduceProd", 1, reduce<By::product>},
      {"ReduceSum", 1, reduce<By::sum>},
      {"ReduceSumSquare", 1, reduce<By::sum, square>},
      {"TopK", 1, top_k},
  };
  return rows;
}

}  // namespace anybf16::onnx_import
