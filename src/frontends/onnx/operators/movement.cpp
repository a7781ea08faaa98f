// Operators that copy elements to new places.
#include <algorithm>
#include <cstdint>

#include "core/shapes.hpp"
#include "frontends/onnx/operators.hpp"
#include "ops/elementwise.hpp"
#include "ops/host.hpp"
#include "ops/indexing.hpp"
#include "ops/movement.hpp"

namespace anybf16::onnx_import {
namespace {

void concat(Builder& n) { n.compute(graph::Concat{n.integer("axis")}); }

void tile(Builder& n) {
  n.compute(same_rank([](const Call& in) { return ops::tile(in[0], ops::to_dims(in[1])); }));
}

void pad(Builder& n) {
  n.attribute_as_input("pads", 1);
  n.attribute_as_input("value", 2);
  require(n.has_input(1), "the pads are missing");
  const auto mode = n.choice<ops::PadMode>("mode", {"constant", "reflect", "edge", "wrap"});
  n.compute(same_rank([mode](const Call& in) {
    const int rank = in[0].rank();
    const Dims axes = in[3] ? resolve_axes(ops::to_dims(in[3]), rank) : Dims::range(0, rank);
    const std::vector<std::int64_t> pads = ops::to_ints(in[1]);
    require(std::ssize(pads) == 2 * axes.size(), "there are {} pads for {} axes", pads.size(),
            axes.size());
    Dims before = Dims::filled(rank, 0);
    Dims after = before;
    for (int i = 0; i < axes.size(); ++i) {
      before[axes[i]] = pads[i];
      after[axes[i]] = pads[axes.size() + i];
    }
    const bool has_value = in[2] && in[2].size() > 0;
    return ops::pad(in[0], before, after, mode,
                    has_value ? ops::convert(in[2], in[0].dtype()) : Tensor());
  }));
}

std::int64_t block_size(const Builder& n) {
  const std::int64_t size = n.integer("blocksize");
  require(size >= 1 && size <= 1 << 16, "blocksize {} is out of range", size);
  return size;
}

void depth_to_space(Builder& n) {
  n.compute(same_rank(
      [b = block_size(n), depth_first = n.choice("mode", {"DCR", "CRD"}) == 0](const Call& in) {
        const Dims& s = in[0].shape();
        require(s.size() == 4 && s[1] % (b * b) == 0, "{} does not suit blocksize {}", in[0], b);
        const std::int64_t c = s[1] / (b * b);
        const Tensor blocks =
            depth_first
                ? ops::reshape(in[0], {s[0], b, b, c, s[2], s[3]}).transpose({0, 3, 4, 1, 5, 2})
                : ops::reshape(in[0], {s[0], c, b, b, s[2], s[3]}).transpose({0, 1, 4, 2, 5, 3});
        return ops::reshape(blocks, {s[0], c, s[2] * b, s[3] * b});
      }));
}

void space_to_depth(Builder& n) {
  n.compute(same_rank([b = block_size(n)](const Call& in) {
    const Dims& s = in[0].shape();
    require(s.size() == 4 && s[2] % b == 0 && s[3] % b == 0, "{} does not suit blocksize {}", in[0],
            b);
    const Tensor blocks = ops::reshape(in[0], {s[0], s[1], s[2] / b, b, s[3] / b, b});
    return ops::reshape(blocks.transpose({0, 3, 5, 1, 2, 4}),
                        {s[0], s[1] * b * b, s[2] / b, s[3] / b});
  }));
}

void trilu(Builder& n) {
  n.compute(same_shape([upper = n.flag("upper")](const Call& in) {
    const std::int64_t rows = in[0].shape(-2);
    const std::int64_t columns = in[0].shape(-1);
    if (in[0].size() == 0) return in[0];
    // One flag for each diagonal. Row r of the mask starts r diagonals before the main one.
    const Tensor diagonals = ops::arange(rows + columns - 1);
    const std::int64_t k = std::clamp(in[1] ? ops::to_int(in[1]) : 0, -rows, columns);
    const auto edge = static_cast<double>(rows - 1 + k);
    const Tensor kept = ops::map([&](Expr d) { return upper ? d >= edge : d <= edge; }, diagonals);
    const Tensor mask = kept.at(0, rows - 1).as_strided({rows, columns}, {-1, 1});
    // A copy makes each matrix of a batch one long row.
    return ops::map([](Expr x, Expr keep) { return select(keep, x, x.constant(0)); }, in[0],
                    in[0].size() > mask.size() ? ops::copy(mask) : mask);
  }));
}

void reverse_sequence(Builder& n) {
  n.compute(
      same_shape([batch = n.integer("batch_axis"), time = n.integer("time_axis")](const Call& in) {
        const Tensor& x = in[0];
        const Dims axes = resolve_axes({batch, time}, x.rank());
        const std::vector<std::int64_t> lengths = ops::to_ints(in[1]);
        require(std::ssize(lengths) == x.shape(batch), "there are {} lengths for {}",
                lengths.size(), x);
        for (const std::int64_t length : lengths)
          require(length >= 0 && length <= x.shape(time), "length {} does not fit axis {} of {}",
                  length, time, x);
        const auto along = [&](const Tensor& values, std::int64_t axis) {
          return ops::reshape(
              values, values.shape() + Dims::filled(x.rank() - 1 - static_cast<int>(axis), 1));
        };
        const Tensor sources = ops::map(
            [](Expr length, Expr t) { return select(t < length, (length - 1.0) - t, t); },
            along(ops::from_ints(lengths), axes[0]), along(ops::arange(x.shape(time)), axes[1]));
        return ops::gather_elements(x, sources.broadcast_to(x.shape()), time);
      }));
}

}  // namespace

Operators movement_operators() {
  static constexpr Operator rows[] = {
      {"Concat", 4, concat},
      {"DepthToSpace", 1, depth_to_space},
      {"Pad", 2, pad},
      {"ReverseSequence", 10, reverse_sequence},
      {"SpaceToDepth", 1, space_to_depth},
      {"Tile", 6, tile},
      {"Trilu", 14, trilu},
  };
  return rows;
}

}  // namespace anybf16::onnx_import
