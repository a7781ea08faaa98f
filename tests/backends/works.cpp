#include "works.hpp"

#include "anybf16/array.hpp"
#include "core/element.hpp"
#include "ops/attention.hpp"
#include "ops/elementwise.hpp"
#include "ops/host.hpp"
#include "ops/indexing.hpp"
#include "ops/linear_attention.hpp"
#include "ops/matmul.hpp"
#include "ops/movement.hpp"
#include "ops/normalize.hpp"
#include "ops/quantized.hpp"
#include "ops/reduce.hpp"
#include "ops/window.hpp"

namespace anybf16 {
namespace {

/// Varied values: in (-4, 4) for floats, and from 1 to 9 for integers.
Tensor sample(DType dtype, const Dims& shape) {
  const ContextScope on_the_cpu({});
  const auto formula = [&](Expr i) {
    const Expr wave = sin(cast(i, DType::f32) + 1.0) * 3.99;
    return cast(is_float(dtype) || dtype == DType::boolean
                    ? maximum(wave, is_float(dtype) ? -4.0 : 0.0)
                    : wave + 5.0,
                dtype);
  };
  return ops::reshape(ops::map(formula, ops::arange(element_count(shape))), shape);
}

/// A sum that any wrong term changes.
class Checksum {
 public:
  explicit Checksum(Expr x) : total_(cast(x, DType::f32)) {}
  void add(Expr term) { total_ = total_ + cast(term, DType::f32); }
  Expr get() const { return total_; }

 private:
  Expr total_;
};

/// Programs that together hold every operation on an arithmetic type.
void add_arithmetic(DType dtype, std::vector<Work>& works) {
#define ANYBF16_OP(name, ...) Op::name,
  std::vector ops{Op::abs,
                  Op::negative,
                  Op::add,
                  Op::subtract,
                  Op::multiply,
                  Op::divide,
                  Op::fmod,
                  Op::pow,
                  Op::minimum,
                  Op::maximum,
                  Op::shift_left,
                  Op::shift_right,
                  ANYBF16_COMPARISONS(ANYBF16_OP) ANYBF16_BIT_OPERATIONS(ANYBF16_OP)};
  if (is_float(dtype)) {
    ops = {Op::signbit, ANYBF16_UNARY_FUNCTIONS(ANYBF16_OP) ANYBF16_BINARY_FUNCTIONS(ANYBF16_OP)
                            ANYBF16_COMPARISONS(ANYBF16_OP)};
  }
#undef ANYBF16_OP
  constexpr std::size_t per_program = 15;
  for (std::size_t first = 0; first < ops.size(); first += per_program) {
    const auto formula = [=](Expr given, Expr y) {
      // Inside every function's domain but that of acosh, which takes y.
      const Expr x = is_float(dtype) ? abs(given) * 0.125 + 0.25 : given;
      Checksum sum(x);
      for (std::size_t i = first; i < std::min(ops.size(), first + per_program); ++i) {
        const bool unary = ops[i] == Op::signbit || (ops[i] >= Op::abs && ops[i] < Op::add);
        sum.add(unary ? apply(ops[i], {ops[i] == Op::acosh ? x + 1.0 : x}) : apply(ops[i], {x, y}));
      }
      return dtype == DType::f64 ? cast(sum.get(), dtype) : sum.get();
    };
    works.push_back({fmt::format("functions from {}", name_of(ops[first])), [=] {
                       return ops::map(formula, sample(dtype, {5, 40}), sample(dtype, {40}));
                     }});
  }
}

void add_bf16_only(std::vector<Work>& works) {
  const auto formula = [](Expr x, Expr y) {
    Checksum sum(fma(x, y, x));
    sum.add(ldexp(apply(Op::frexp_fraction, {x}), apply(Op::frexp_exponent, {y})));
    sum.add(apply(Op::modf_fraction, {x}));
    for (const DType to : {DType::bf16, DType::f16, DType::i8}) {
      for (const Rounding mode : {Rounding::up, Rounding::stochastic})
        sum.add(cast(widen(x) * widen(y), to, mode, 7));
    }
    return sum.get();
  };
  works.push_back({"parts and rounding modes", [=] {
                     return ops::map(formula, sample(DType::bf16, {512}), sample(DType::bf16, {}));
                   }});
  // The wider matrix is coded in 12 bits.
  for (const auto& [m, n] : {std::pair{9, 64}, {1, 250}, {30, 250}}) {
    works.push_back({"packed matmul", [=] {
                       return ops::matmul(sample(DType::bf16, {m, 301}),
                                          ops::pack_matrix(sample(DType::bf16, {301, n})),
                                          DType::f32);
                     }});
  }
  works.push_back(
      {"attention", [] {
         const Tensor keys = sample(DType::bf16, {1, 2, 270, 24});
         ops::AttentionOptions options;
         options.causal_offset = 250;
         return ops::attention(sample(DType::bf16, {1, 4, 20, 24}), keys, keys, options).values;
       }});
}

void add_language_model_works(DType t, std::vector<Work>& works) {
  works.push_back({"attention with a window and a cap", [=] {
                     const Tensor keys = sample(t, {1, 2, 300, 24});
                     ops::AttentionOptions options;
                     options.softcap = 3;
                     options.causal_offset = 280;
                     options.window = 19;
                     return ops::attention(sample(t, {1, 4, 20, 24}), keys, keys, options).values;
                   }});
  for (const int bits : {4, 8}) {
    works.push_back(
        {"quantised matmul", [=] {
           const ops::Quantization how{90, 70, bits, 32};
           const auto arranged = [&](DType dtype, std::int64_t length) {
             return ops::arrange_block_values(sample(dtype, {70, length}), how);
           };
           const Tensor weights =
               ops::arrange_quantized_weights(sample(DType::u8, {70, 3, 4 * bits}), how);
           return ops::quantized_matmul(sample(t, {6, 90}), weights, arranged(t, 3),
                                        bits == 4 ? arranged(DType::u8, 2) : arranged(t, 3),
                                        sample(t, {70}), how);
         }});
  }
  works.push_back({"linear attention", [=] {
                     const auto x = [&](std::int64_t size) { return sample(t, {2, 3, size}); };
                     Tensor state = sample(DType::f32, {2, 2, 4, 70});
                     return ops::linear_attention({x(16), x(8), x(140), x(2), x(2), 4, 2, 0x1p-20},
                                                  state);
                   }});
}

}  // namespace

std::vector<Work> works_on(DType t) {
  const auto x = [t](const Dims& shape) { return sample(t, shape); };
  const auto indices = [] { return ops::from_ints(Dims{2, -1, 2}); };
  const auto every_cast = [](Expr value) {
    Checksum sum(value);
    for (const DType to : all_dtypes) sum.add(cast(select(value == value, value, value), to));
    return sum.get();
  };
  const ops::Window window{{3, 2}, {2, 1}, {1, 2}, {1, 0}, {1, 1}};
  std::vector<Work> works = {
      {"casts", [=] { return ops::map(every_cast, x({64})); }},
      {"copy", [=] { return ops::copy(x({7, 33}).transpose({1, 0})); }},
      {"gather", [=] { return ops::gather(x({20, 5, 3}), indices(), 1); }},
      {"scatter", [=] { return ops::scatter_nd(x({5, 30}), indices().unsqueeze(1), x({3, 30})); }},
      {"scatter-add",
       [=] { return ops::scatter_nd(x({5, 30}), indices().unsqueeze(1), x({3, 30}), Op::add); }},
      {"reduce rows", [=] { return ops::reduce(Op::add, x({3, 9000}), {1}, false); }},
      {"reduce columns", [=] { return ops::reduce(Op::add, x({70, 5}), {0}, false); }},
      {"scan", [=] { return ops::scan(Op::add, x({3, 40, 2}), 1); }},
      {"top-k", [=] { return ops::top_k(x({3, 300}), 1, 4, false); }},
      {"pool", [=] { return ops::pool(Op::maximum, x({2, 5, 6, 7}), window); }},
  };
  if (t != DType::boolean) {
    works.push_back({"matmul", [=] {
                       return ops::matmul(x({2, 70, 300}), x({2, 67, 300}).move_axis(1, 2), t);
                     }});
    works.push_back({"matrix-vector", [=] { return ops::matmul(x({4500}), x({4500, 96}), t); }});
  }
  if (is_float(t)) {
    works.push_back({"softmax", [=] { return ops::softmax(x({5, 100}), 1); }});
    works.push_back(
        {"norm", [=] {
           return ops::normalize(x({5, 100}), x({100}), x({100}), {1, 1e-5, true, t}).values;
         }});
    works.push_back(
        {"conv", [=] { return ops::conv(x({2, 6, 6, 7}), x({4, 3, 3, 2}), x({4}), window, 2); }});
    works.push_back({"depthwise", [=] {
                       return ops::conv(x({2, 6, 6, 7}), x({6, 1, 3, 2}), x({6}), window, 6);
                     }});
  }
  if (t == arithmetic_type(t)) add_arithmetic(t, works);
  if (accumulator_type(t) == DType::f32) add_language_model_works(t, works);
  if (t == DType::bf16) add_bf16_only(works);
  return works;
}

}  // namespace anybf16
