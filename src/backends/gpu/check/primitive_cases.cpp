// The cases of all primitives but Elementwise. Their extents are small, fill no tile evenly, and
// pass the ends of contraction and reduction blocks.
#include <array>
#include <numeric>

#include "backends/gpu/check/cases.hpp"
#include "core/element.hpp"
#include "core/shapes.hpp"

namespace anybf16::gpu {
namespace {

using namespace primitive;

const Window window{{3, 2}, {2, 1}, {1, 2}, {1, 0}, {1, 1}};

/// What `window` makes of two images of 6 by 7.
Dims windows_with(std::int64_t channels) { return {2, 3, 6, channels}; }

Tensor transposing_copy(const Backend& backend, DType t) {
  Tensor out = unwritten(backend, t, {33, 7});
  backend.launch(Copy{sample(t, {7, 33}).move_axis(0, 1), out});
  return out;
}

/// Three rows of a table of five, of which one comes twice.
Places rows_of(const Tensor& table) {
  static constexpr std::array<std::int64_t, 3> rows = {2, -1, 2};
  const Dims shape{3, table.shape(1)};
  return {table.as_strided(shape, {0, 1}),
          Tensor::borrow(rows.data(), DType::i64, shape, Dims{1, 0}),
          0,
          {5},
          {table.stride(0)}};
}

Tensor gather(const Backend& backend, DType t) {
  Tensor out = unwritten(backend, t, {3, 30});
  backend.launch(Gather{rows_of(sample(t, {5, 30})), out});
  return out;
}

Tensor scatter(const Backend& backend, DType t, std::optional<Op> combine) {
  Tensor table = placed(backend, sample(t, {5, 30}));
  backend.launch(Scatter{rows_of(table), sample(t, {3, 30}, 1), combine});
  return table;
}

Tensor sum(const Backend& backend, const Tensor& rows) {
  Tensor out = unwritten(backend, accumulator_type(rows.dtype()), {rows.shape(0)});
  backend.launch(Reduce{Op::add, rows, out});
  return out;
}

Tensor scan(const Backend& backend, DType t, std::int64_t length = 43) {
  Tensor values = placed(backend, sample(t, {3, length, 2}));
  backend.launch(Scan{Op::add, values});
  return values;
}

Tensor top_k(const Backend& backend, DType t) {
  Tensor positions = unwritten(backend, DType::i64, {3, 4});
  backend.launch(TopK{sample(t, {3, 300}), positions, true, true});
  return positions;
}

Tensor pool(const Backend& backend, DType t) {
  Tensor out = unwritten(backend, t, windows_with(5));
  backend.launch(Pool{Op::maximum, sample(t, {2, 6, 7, 5}), out, window});
  return out;
}

Tensor product(const Backend& backend, const Tensor& a, const Tensor& b) {
  Dims shape = a.shape();
  shape.back() = b.shape(-1);
  Tensor out = unwritten(backend, a.dtype(), shape);
  backend.launch(Matmul{a, b, sample(accumulator_type(a.dtype()), {b.shape(-1)}, 2), out});
  return out;
}

Tensor packed_product(const Backend& backend) {
  Tensor packed;
  backend.launch(PackWeights{sample(DType::bf16, {270, 20}, 1), false, packed});
  return product(backend, sample(DType::bf16, {9, 270}), packed);
}

Tensor product_by_columns(const Backend& backend, std::int64_t rows, std::int64_t terms) {
  return product(backend, placed(backend, sample(DType::bf16, {rows, terms})),
                 placed(backend, sample(DType::bf16, {19, terms}, 1)).move_axis(0, 1));
}

/// Its terms are small integers, so every order of adding them gives the same bits.
Tensor product_in_any_order(const Backend& backend, const Dims& a, const Dims& b) {
  const auto integers = [&](const Dims& shape) {
    const Tensor numbers = sample(DType::u8, shape);
    const Tensor x = Tensor::empty(DType::bf16, shape);
    for (std::int64_t i = 0; i < x.size(); ++i)
      x.data<std::uint16_t>()[i] = encode(numbers.data<std::uint8_t>()[i] - 5, DType::bf16);
    return placed(backend, x);
  };
  Context any_order = current_context();
  any_order.reproducible = false;
  const ContextScope scope(any_order);
  return product(backend, integers(a), integers(b));
}

Tensor softmax(const Backend& backend, DType t, std::int64_t length = 100) {
  Tensor out = unwritten(backend, t, {5, length});
  backend.launch(Softmax{sample(t, {5, length}), out, Softmax::Form::plain});
  return out;
}

Tensor norm(const Backend& backend, DType t, std::int64_t length = 100) {
  Tensor out = unwritten(backend, t, {5, length});
  const DType wide = accumulator_type(t);
  backend.launch(Norm{sample(t, {5, length}),
                      out,
                      true,
                      1e-5,
                      sample(wide, {length}, 1),
                      sample(wide, {length}, 2),
                      {},
                      {}});
  return out;
}

Tensor conv(const Backend& backend, const Tensor& filter) {
  const std::int64_t given = filter.shape(0) * filter.shape(1) / element_count(window.size);
  const DType t = filter.dtype();
  const std::int64_t channels = filter.shape(0) * filter.shape(2);
  Tensor out = unwritten(backend, t, windows_with(channels));
  backend.launch(Conv{sample(t, {2, 6, 7, given}, 1), filter,
                      sample(accumulator_type(t), {channels}, 2), out, window});
  return out;
}

Tensor quantized_product(const Backend& backend, DType t, int bits, std::int64_t rows) {
  constexpr std::int64_t strip = Quantization::strip_columns;
  constexpr std::int64_t strips = 2;
  constexpr std::int64_t blocks = 3;
  const Quantization how{.k = blocks * 32, .n = strip + 6, .bits = bits, .block = 32};
  const Tensor words = sample(DType::f32, {strips, how.k * bits / 32, strip});
  const Tensor weights = Tensor::copy_of(words.data(), DType::u8, words.shape() + Dims{4});
  const Tensor zeros =
      bits == 4 ? sample(DType::u8, {strips, 2, strip}) : sample(t, {strips, blocks, strip}, 3);
  Tensor out = unwritten(backend, t, {rows, how.n});
  backend.launch(QuantizedMatmul{sample(DType::f32, {rows, how.k}, 1), weights,
                                 sample(t, {strips, blocks, strip}, 2), zeros,
                                 sample(DType::f32, {how.n}, 4), out, how});
  return out;
}

/// One text, whose pages lie in reverse. The CPU has no pages, and takes the steps apart.
Tensor attention(const Backend& backend, std::int64_t rows) {
  constexpr DType bf16 = DType::bf16;
  constexpr std::int64_t heads = 4, size = 12, window = 200;
  constexpr double scale = 0.3, softcap = 9;
  const Tensor queries = sample(bf16, {heads, rows, size});
  const auto one_head = [&](int seed) { return sample(bf16, {1, rows, size}, seed); };
  const Tensor keys = one_head(1), values = one_head(2), cosines = one_head(3), sines = one_head(4);
  Tensor out = unwritten(backend, bf16, {rows, heads, size});
  if (backend.memory() == nullptr) {
    const auto rotated = [&](const Tensor& x) {
      const Tensor y = Tensor::empty(bf16, x.shape());
      backend.launch(
          SpelledRotate{x, cosines.broadcast_to(x.shape()), sines.broadcast_to(x.shape()), y});
      return y.unsqueeze(0);
    };
    backend.launch(Attention{rotated(queries),
                             rotated(keys),
                             values.unsqueeze(0),
                             {},
                             out.move_axis(0, 1).unsqueeze(0),
                             scale,
                             0,
                             nullptr,
                             softcap,
                             window});
    return out;
  }
  constexpr std::array<std::int64_t, 2> table{1, 0};
  constexpr std::int64_t run = KeyPages::run, padded = round_up(size, run);
  std::vector<std::int64_t> texts(rows), positions(rows);
  std::iota(positions.begin(), positions.end(), 0);
  const KeyPages pages{unwritten(backend, bf16, {2, 1, padded / run, KeyBlock::tokens, run}),
                       unwritten(backend, bf16, {2, 1, KeyBlock::tokens / run, padded, run}),
                       Tensor::borrow(table.data(), DType::i64, {1, 2}),
                       Tensor::borrow(texts.data(), DType::i64, {rows}),
                       Tensor::borrow(positions.data(), DType::i64, {rows})};
  backend.launch(
      PagedAttention{queries, keys, values, cosines, sines, pages, out, scale, softcap, window});
  return out;
}

/// Its operands are f32, so it also shows whether the device's fma rounds only once.
Tensor delta_rule(const Backend& backend) {
  const auto steps = [](std::int64_t heads, std::int64_t size, int seed) {
    return sample(DType::f32, {2, 3, heads, size}, seed);
  };
  Tensor out = unwritten(backend, DType::f32, {2, 3, 4, 20});
  backend.launch(DeltaRule{steps(4, 4, 1), steps(2, 4, 2), steps(2, 20, 3), steps(2, 1, 4),
                           steps(2, 1, 5), placed(backend, sample(DType::f32, {2, 2, 4, 20})),
                           out});
  return out;
}

}  // namespace

void add_primitive_cases(DType t, std::vector<Case>& cases) {
  const auto add = [&](std::string_view name, const std::function<Tensor(const Backend&)>& run) {
    cases.push_back({fmt::format("{} of {}", name, t), run});
  };
  add("copy", [=](auto& on) { return transposing_copy(on, t); });
  add("gather", [=](auto& on) { return gather(on, t); });
  add("scatter", [=](auto& on) { return scatter(on, t, {}); });
  if (t == accumulator_type(t)) {
    add("scatter-add", [=](auto& on) { return scatter(on, t, Op::add); });
    add("scan", [=](auto& on) { return scan(on, t); });
  }
  if (t == arithmetic_type(t)) {
    add("sum of rows", [=](auto& on) { return sum(on, sample(t, {3, 9000})); });
    add("sum of columns", [=](auto& on) { return sum(on, sample(t, {70, 5}).move_axis(0, 1)); });
    add("top-k", [=](auto& on) { return top_k(on, t); });
    add("pool", [=](auto& on) { return pool(on, t); });
  }
  if (is_float(t) || t == accumulator_type(t)) {
    add("matrix product",
        [=](auto& on) { return product(on, sample(t, {70, 270}), sample(t, {270, 67}, 1)); });
    add("vector product",
        [=](auto& on) { return product(on, sample(t, {1, 4500}), sample(t, {4500, 12}, 1)); });
  }
  if (!is_float(t)) return;
  add("softmax", [=](auto& on) { return softmax(on, t); });
  add("norm", [=](auto& on) { return norm(on, t); });
  add("convolution", [=](auto& on) { return conv(on, sample(t, {2, 18, 2})); });
  add("depthwise convolution",
      [=](auto& on) { return conv(on, sample(t, {6, 6, 1}).move_axis(0, 1)); });
  if (t == DType::f64) return;
  add("transposed product", [=](auto& on) {
    return product(on, sample(t, {2, 5, 40}), sample(t, {2, 9, 40}, 1).move_axis(1, 2));
  });
  add("4-bit product", [=](auto& on) { return quantized_product(on, t, 4, 1); });
  add("8-bit product", [=](auto& on) { return quantized_product(on, t, 8, 6); });
  if (t != DType::bf16) return;
  add("packed product", packed_product);
  add("4-bit product of many rows", [=](auto& on) { return quantized_product(on, t, 4, 70); });
  add("product of few rows", [](auto& on) { return product_by_columns(on, 1, 2400); });
  add("product in any order",
      [](auto& on) { return product_in_any_order(on, {2, 7, 45}, {2, 45, 19}); });
  add("wider product in any order",
      [](auto& on) { return product_in_any_order(on, {35, 40}, {40, 37}); });
  add("attention", [](auto& on) { return attention(on, 11); });
  cases.push_back({"linear attention", delta_rule});
}

void add_size_cases(std::vector<Case>& cases) {
  constexpr DType t = DType::bf16;
  const auto large_product = [](const Backend& on) {
    return product(on, sample(t, {1790, 24}), sample(t, {2040, 24}, 1).move_axis(0, 1));
  };
  cases.insert(
      cases.end(),
      {{"product of several rows", [](auto& on) { return product_by_columns(on, 11, 2400); }},
       {"product of two short rows", [](auto& on) { return product_by_columns(on, 2, 72); }},
       {"large product", large_product},
       {"4-bit product of three rows", [](auto& on) { return quantized_product(on, t, 4, 3); }},
       {"8-bit product of many rows", [](auto& on) { return quantized_product(on, t, 8, 250); }},
       {"convolution of many channels",
        [](auto& on) { return conv(on, sample(t, {2, 6 * 48, 70})); }},
       {"scan of long lines", [](auto& on) { return scan(on, DType::f32, 2500); }},
       {"softmax of long rows", [](auto& on) { return softmax(on, t, 9000); }},
       {"norm of long rows", [](auto& on) { return norm(on, t, 9000); }},
       {"attention of a prompt", [](auto& on) { return attention(on, 270); }}});
}

}  // namespace anybf16::gpu
