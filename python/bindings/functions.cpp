// The array functions.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <random>

#include "anybf16/device.hpp"
#include "arrays.hpp"
#include "module.hpp"

namespace anybf16::python {
namespace {

using namespace nb::literals;
using DeviceName = std::optional<std::string_view>;
/// One integer, or one for each of several axes.
using Integers = std::variant<std::int64_t, std::vector<std::int64_t>>;

template <class Work>
auto on_device(const Arrays& arrays, const DeviceName& device, const Work& work) {
  if (!device && arrays.are_tiny()) return work();
  const WithoutGil unlocked;
  std::optional<UseDevice> scope;
  if (device) scope.emplace(*device);
  return work();
}

/// Runs `work(out)`, and returns `out` itself if it is given.
template <class Work>
nb::object call(Arrays& arrays, nb::handle out, const DeviceName& device, const Work& work) {
  const Tensor target = Arrays::read_out(out);
  const auto run = [&] { return on_device(arrays, device, [&] { return work(target); }); };
  if (!target) return arrays.wrap(run());
  try {
    run();
  } catch (const Interrupted&) {
    // Unlike an error, an interrupt may come after a part has been written.
    const nb::error_scope pending;
    Arrays::wrote_out(out, target);
    throw;
  }
  Arrays::wrote_out(out, target);
  return nb::borrow(out);
}

/// Defines a function whose last two parameters are `out` and `device`.
template <class Function, class... Parameters>
void define(nb::module_& module, const char* name, const char* doc, Function function,
            const Parameters&... parameters) {
  module.def(name, function, parameters..., "out"_a = nb::none(), "device"_a = nb::none(), doc);
}

/// A single integer stands for `count` copies of itself.
Dims to_dims(const Integers& integers, int count) {
  if (const auto* one = std::get_if<std::int64_t>(&integers)) return Dims::filled(count, *one);
  return Dims(std::get<1>(integers));
}

void define_unary(nb::module_& module, const char* name, const char* doc,
                  Tensor (*function)(const Tensor&, const Tensor&)) {
  const auto wrapper = [function](nb::handle x, nb::handle out, DeviceName device) {
    Arrays arrays;
    const Tensor values = arrays.read_values(x);
    return call(arrays, out, device,
                [&](const Tensor& target) { return function(values, target); });
  };
  define(module, name, doc, wrapper, "x"_a);
}

void define_binary(nb::module_& module, const char* name, const char* doc,
                   Tensor (*function)(const Operand&, const Operand&, const Tensor&)) {
  const auto wrapper = [function](nb::handle a, nb::handle b, nb::handle out, DeviceName device) {
    Arrays arrays;
    const Operand first = arrays.read_operand(a);
    const Operand second = arrays.read_operand(b);
    return call(arrays, out, device,
                [&](const Tensor& target) { return function(first, second, target); });
  };
  define(module, name, doc, wrapper, "a"_a, "b"_a);
}

void define_split(nb::module_& module, const char* name, const char* doc,
                  std::pair<Tensor, Tensor> (*function)(const Tensor&)) {
  const auto wrapper = [function](nb::handle x, DeviceName device) {
    Arrays arrays;
    const Tensor values = arrays.read_values(x);
    const auto [first, second] = on_device(arrays, device, [&] { return function(values); });
    return nb::make_tuple(arrays.wrap(first), arrays.wrap(second));
  };
  module.def(name, wrapper, "x"_a, "device"_a = nb::none(), doc);
}

void define_reduction(nb::module_& module, const char* name, const char* doc,
                      Tensor (*function)(const Tensor&, const Over&, const Tensor&)) {
  const auto wrapper = [function](nb::handle x, const std::optional<Integers>& axis, bool keepdims,
                                  nb::handle out, DeviceName device) {
    Arrays arrays;
    const Tensor values = arrays.read_values(x);
    const Over over{axis ? std::optional(to_dims(*axis, 1)) : std::nullopt, keepdims};
    return call(arrays, out, device,
                [&](const Tensor& target) { return function(values, over, target); });
  };
  define(module, name, doc, wrapper, "x"_a, "axis"_a = nb::none(), "keepdims"_a = false);
}

nb::object fma_of(nb::handle a, nb::handle b, nb::handle c, nb::handle out, DeviceName device) {
  Arrays arrays;
  const Operand x[] = {arrays.read_operand(a), arrays.read_operand(b), arrays.read_operand(c)};
  return call(arrays, out, device,
              [&](const Tensor& target) { return fma(x[0], x[1], x[2], target); });
}

nb::object cast_of(nb::handle x, nb::handle dtype, std::optional<std::string_view> rounding,
                   std::optional<std::uint64_t> seed, nb::handle out, DeviceName device) {
  Arrays arrays;
  const Tensor values = arrays.read(x);
  const DType to = to_dtype(dtype);
  const auto mode = rounding ? std::optional(rounding_named(*rounding)) : std::nullopt;
  // With a fixed default, repeated roundings would all err the same way.
  if (!seed && mode == Rounding::stochastic) seed = std::random_device()();
  return call(arrays, out, device, [&](const Tensor& target) {
    return cast(values, to, mode, seed.value_or(0), target);
  });
}

template <class Axis, Tensor (*function)(const Tensor&, Axis, const Tensor&)>
nb::object along_axis(nb::handle x, Axis axis, nb::handle out, DeviceName device) {
  Arrays arrays;
  const Tensor values = arrays.read_values(x);
  return call(arrays, out, device,
              [&](const Tensor& target) { return function(values, axis, target); });
}

nb::object matmul_of(nb::handle a, nb::handle b, nb::handle out, DeviceName device) {
  Arrays arrays;
  const Tensor left = arrays.read(a);
  const Tensor right = arrays.read(b);
  return call(arrays, out, device,
              [&](const Tensor& target) { return matmul(left, right, target); });
}

nb::object conv2d_of(nb::handle x, nb::handle weight, nb::handle bias, const Integers& stride,
                     const Integers& padding, const Integers& dilation, std::int64_t groups,
                     nb::handle out, DeviceName device) {
  Arrays arrays;
  const Tensor in[] = {arrays.read(x), arrays.read(weight), arrays.read_optional(bias)};
  const Conv2dOptions options{to_dims(stride, 2), to_dims(padding, 2), to_dims(dilation, 2),
                              groups};
  return call(arrays, out, device,
              [&](const Tensor& target) { return conv2d(in[0], in[1], in[2], options, target); });
}

}  // namespace

void bind_functions(nb::module_& m) {
#define ANYBF16_UNARY(name) \
  define_unary(m, #name, #name " of each element, correctly rounded in bf16.", name);
#define ANYBF16_BINARY(name) \
  define_binary(m, #name, #name " of each pair, correctly rounded in bf16.", name);
#define ANYBF16_PREDICATE(name) \
  define_unary(m, #name, #name " of each element, as booleans.", name);
#define ANYBF16_RELATION(name) define_binary(m, #name, #name " of each pair, as booleans.", name);
  ANYBF16_UNARY_FUNCTIONS(ANYBF16_UNARY)
  ANYBF16_BINARY_FUNCTIONS(ANYBF16_BINARY)
  ANYBF16_PREDICATES(ANYBF16_PREDICATE)
  ANYBF16_RELATIONS(ANYBF16_RELATION)
#undef ANYBF16_RELATION
#undef ANYBF16_PREDICATE
#undef ANYBF16_BINARY
#undef ANYBF16_UNARY
  define_binary(m, "ldexp", "a * 2**b for integers b, rounded once.", ldexp);
  define(m, "fma", "a * b + c, rounded once.", fma_of, "a"_a, "b"_a, "c"_a);
  define_split(m, "frexp", "The fractions, in [0.5, 1), and the int32 exponents.", frexp);
  define_split(m, "modf", "The fractional parts and the integral parts.", modf);
  define(m, "cast",
         "Convert, rounding once: to nearest even, or toward zero for an integer dtype.\n\n"
         "`rounding` names another mode: nearest_even, toward_zero, up, down, odd or stochastic.\n"
         "Stochastic rounding depends only on `seed`, random by default, and on each position.",
         cast_of, "x"_a, "dtype"_a, "rounding"_a = nb::none(), "seed"_a = nb::none());

  define_reduction(m, "sum", "The sum, accumulated in f32 and rounded once.", sum);
  define_reduction(m, "mean", "The mean, accumulated in f32 and rounded once.", mean);
  define_reduction(m, "prod", "The product, accumulated in f32 and rounded once.", prod);
  define_reduction(m, "min", "The least element, or NaN if there is one.", min);
  define_reduction(m, "max", "The greatest element, or NaN if there is one.", max);
  define_reduction(m, "argmin", "The position of the first least element, or first NaN.", argmin);
  define_reduction(m, "argmax", "The position of the first greatest element, or first NaN.",
                   argmax);
  define(m, "cumsum", "Running sums in f32, each rounded once.",
         along_axis<std::optional<std::int64_t>, cumsum>, "x"_a, "axis"_a = nb::none());
  define(m, "softmax", "Softmax in f32, rounded once.", along_axis<std::int64_t, softmax>, "x"_a,
         "axis"_a = -1);
  define(m, "matmul", "a @ b, accumulated in f32 and rounded once.", matmul_of, "a"_a, "b"_a);
  define(m, "conv2d", "Convolution with the arguments of torch.nn.functional.conv2d.", conv2d_of,
         "x"_a, "weight"_a, "bias"_a = nb::none(), "stride"_a = 1, "padding"_a = 0,
         "dilation"_a = 1, "groups"_a = 1);
}

}  // namespace anybf16::python
