// Operators that read or write at indices.
#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "core/element.hpp"
#include "core/host_memory.hpp"
#include "frontends/onnx/operators.hpp"
#include "ops/elementwise.hpp"
#include "ops/host.hpp"
#include "ops/indexing.hpp"
#include "ops/movement.hpp"

namespace anybf16::onnx_import {
namespace {

void gather(Builder& n) { n.compute(graph::Gather{n.integer("axis")}); }

void gather_elements(Builder& n) { n.compute(graph::GatherElements{n.integer("axis")}); }

void gather_nd(Builder& n) {
  n.compute([batch_axes = n.find<std::int64_t>("batch_dims").value_or(0)](const Call& in) {
    return ops::gather_nd(in[0], in[1], batch_axes);
  });
}

std::optional<Op> reduction(const Builder& n) {
  constexpr std::array<std::optional<Op>, 5> ops = {std::nullopt, Op::add, Op::multiply,
                                                    Op::maximum, Op::minimum};
  return ops[n.choice("reduction", {"none", "add", "mul", "max", "min"})];
}

void scatter_elements(Builder& n) {
  n.compute(same_shape([axis = n.integer("axis"), combine = reduction(n)](const Call& in) {
    return ops::scatter_elements(in.take(0), in[1], in[2], axis, combine);
  }));
}

void scatter_nd(Builder& n) {
  n.compute(same_shape([combine = reduction(n)](const Call& in) {
    return ops::scatter_nd(in.take(0), in[1], in[2], combine);
  }));
}

void tensor_scatter(Builder& n) {
  const bool circular = n.choice("mode", {"linear", "circular"}) == 1;
  n.compute(same_shape([circular, axis = n.integer("axis")](const Call& in) {
    const Tensor& update = in[1];
    const int a = update.resolve(axis);
    const std::int64_t capacity = in[0].shape(axis);
    const Tensor starts = in[2] ? ops::convert(in[2], DType::i64) : ops::scalar(0, DType::i64);
    require(a > 0, "the axis must not be that of the batch");
    if (!circular) return ops::scatter_ranges(in.take(0), starts, update, a);
    const auto position = [&](Expr start, Expr step) {
      return fmod(start + step, static_cast<double>(capacity));
    };
    const Dims ones = Dims::filled(update.rank() - 1, 1);
    const Tensor indices =
        ops::map(position, ops::reshape(starts, Dims{starts.size()} + ones),
                 ops::reshape(ops::arange(update.shape(a)), Dims{update.shape(a)} + ones.from(a)));
    return ops::scatter_elements(in.take(0), indices.broadcast_to(update.shape()), update, a);
  }));
}

/// The row-major positions of the elements that are not zero.
std::vector<std::int64_t> nonzero_positions(const Tensor& x) {
  const Tensor flags = to_host(ops::contiguous(ops::convert(x, DType::boolean)));
  std::vector<std::int64_t> positions;
  for (std::int64_t i = 0; i < flags.size(); ++i) {
    if (flags.data<bool>()[i]) positions.push_back(i);
  }
  return positions;
}

void non_zero(Builder& n) {
  n.compute(DType::i64, [](const Call& in) {
    std::vector<std::int64_t> positions = nonzero_positions(in[0]);
    const Tensor result = Tensor::empty(DType::i64, {in[0].rank(), std::ssize(positions)});
    for (int axis = in[0].rank() - 1; axis >= 0; --axis) {
      auto* coordinate = result.at(0, axis).data<std::int64_t>();
      for (std::int64_t& position : positions) {
        *coordinate++ = position % in[0].shape()[axis];
        position /= in[0].shape()[axis];
      }
    }
    return result;
  });
}

void compress(Builder& n) {
  n.compute([axis = n.find<std::int64_t>("axis")](const Call& in) {
    return ops::gather(axis ? in[0] : ops::reshape(in[0], {in[0].size()}),
                       ops::from_ints(nonzero_positions(in[1])), axis.value_or(0));
  });
}

/// The positions of the rows of the host's matrix `rows`, in groups of equal ones. The groups
/// ascend, with NaN last, and so do the positions in each.
template <class T>
std::vector<std::vector<std::int64_t>> equal_rows(const Tensor& rows) {
  const auto is_less = [&](std::int64_t a, std::int64_t b) {
    const auto row = [&](std::int64_t i) {
      return std::span(rows.data<T>() + i * rows.shape(1), rows.shape(1));
    };
    return std::ranges::lexicographical_compare(
        row(a), row(b), [](T x, T y) { return x < y || (!std::isnan(x) && std::isnan(y)); });
  };
  require_memory(element_count({rows.shape(0), 8 * sizeof(std::int64_t)}));
  std::vector<std::int64_t> order(rows.shape(0));
  std::ranges::iota(order, 0);
  std::ranges::stable_sort(order, is_less);
  std::vector<std::vector<std::int64_t>> groups;
  for (const std::int64_t position : order) {
    if (groups.empty() || is_less(groups.back()[0], position)) groups.emplace_back();
    groups.back().push_back(position);
  }
  return groups;
}

void unique(Builder& n) {
  n.compute({n.dtype(), DType::i64, DType::i64, DType::i64},
            [axis = n.find<std::int64_t>("axis"), sorted = n.flag("sorted")](const Call& in) {
              const Tensor x = axis ? in[0] : ops::reshape(in[0], {in[0].size()});
              const Tensor rows = ops::flatten(
                  ops::on_host(x.move_axis(axis.value_or(0), 0), accumulator_type(x.dtype())), 1);
              auto groups =
                  visit_accumulator(rows.dtype(), [&]<class T>(T) { return equal_rows<T>(rows); });
              if (!sorted) std::ranges::sort(groups);
              std::vector<std::int64_t> firsts;
              std::vector<std::int64_t> counts;
              std::vector<std::int64_t> group_of_row(rows.shape(0));
              for (const std::vector<std::int64_t>& group : groups) {
                for (const std::int64_t position : group)
                  group_of_row[position] = std::ssize(firsts);
                firsts.push_back(group[0]);
                counts.push_back(std::ssize(group));
              }
              in.set_output(1, ops::from_ints(firsts));
              in.set_output(2, ops::from_ints(group_of_row));
              in.set_output(3, ops::from_ints(counts));
              return ops::gather(x, ops::from_ints(firsts), axis.value_or(0));
            });
}

void one_hot(Builder& n) {
  n.compute(n.dtype(2), [axis = n.integer("axis")](const Call& in) {
    const std::int64_t depth = ops::to_int(ops::convert(in[1], DType::i64));
    require(in[2].shape() == Dims{2}, "the values must be [off, on], not {}", in[2]);
    const auto formula = [&](Expr given, Expr position, Expr off, Expr on) {
      const Expr index = cast(given, DType::i64);
      return select(select(index < 0.0, index + static_cast<double>(depth), index) == position, on,
                    off);
    };
    return ops::map(formula, in[0].unsqueeze(-1), ops::arange(depth), in[2].at(0, 0),
                    in[2].at(0, 1))
        .move_axis(-1, axis);
  });
}

}  // namespace

Operators indexing_operators() {
  static constexpr Operator rows[] = {
      {"Compress", 9, compress},
      {"Gather", 1, gather},
      {"GatherElements", 11, gather_elements},
      {"GatherND", 11, gather_nd},
      {"NonZero", 9, non_zero},
      {"OneHot", 9, one_hot},
      {"Scatter", 9, scatter_elements},
      {"ScatterElements", 11, scatter_elements},
      {"ScatterND", 11, scatter_nd},
      {"TensorScatter", 24, tensor_scatter},
      {"Unique", 11, unique},
  };
  return rows;
}

}  // namespace anybf16::onnx_import
