// Random numbers. With a seed each run gives the same, on every device. Without one, each differs.
#include <bit>
#include <optional>

#include "core/element.hpp"
#include "frontends/onnx/operators.hpp"
#include "ops/elementwise.hpp"
#include "ops/random.hpp"

namespace anybf16::onnx_import {
namespace {

/// `draw` takes the call and the seed.
template <class Draw>
void add_random(Builder& n, DType dtype, Draw draw) {
  const std::optional<double> seed = n.find<double>("seed");
  n.compute(dtype, folding(graph::Opaque::Folds::never, [=](const Call& in) {
              return draw(in, seed ? std::bit_cast<std::uint64_t>(*seed) : ops::fresh_seed());
            }));
}

/// Of the shape in its attribute, or else of its input's. `first` and `second` name the parameters.
void distribution(Builder& n, decltype(ops::random_uniform)* draw, const std::string& first,
                  const std::string& second) {
  const DType dtype = n.element_type("dtype") ? *n.element_type("dtype") : n.dtype();
  const Dims shape = n.has_input(0) ? Dims() : n.get<Dims>("shape");
  add_random(n, dtype,
             [=, a = n.real(first), b = n.real(second)](const Call& in, std::uint64_t seed) {
               return draw(in[0] ? in[0].shape() : shape, a, b, dtype, seed);
             });
}

void random_normal(Builder& n) { distribution(n, ops::random_normal, "mean", "scale"); }
void random_uniform(Builder& n) { distribution(n, ops::random_uniform, "low", "high"); }

void bernoulli(Builder& n) {
  const DType dtype = n.element_type("dtype").value_or(n.dtype());
  add_random(n, dtype, [=](const Call& in, std::uint64_t seed) {
    return ops::map(
        [&](Expr p, Expr draw) { return cast(draw < widen(p), dtype); }, in[0],
        ops::random_uniform(in[0].shape(), 0, 1, accumulator_type(in[0].dtype()), seed));
  });
}

void multinomial(Builder& n) {
  const DType dtype = *n.element_type("dtype");
  add_random(n, dtype, [=, samples = n.integer("sample_size")](const Call& in, std::uint64_t seed) {
    return ops::convert(ops::random_classes(in[0], samples, seed), dtype);
  });
}

}  // namespace

Operators random_operators() {
  static constexpr Operator rows[] = {
      {"Bernoulli", 15, bernoulli},         {"Multinomial", 7, multinomial},
      {"RandomNormal", 1, random_normal},   {"RandomNormalLike", 1, random_normal},
      {"RandomUniform", 1, random_uniform}, {"RandomUniformLike", 1, random_uniform},
  };
  return rows;
}

}  // namespace anybf16::onnx_import
