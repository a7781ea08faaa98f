#include "ops/host.hpp"

#include <numeric>

#include "base/check.hpp"
#include "core/element.hpp"
#include "ops/elementwise.hpp"
#include "ops/movement.hpp"

namespace anybf16::ops {
namespace {

Tensor as_i64(const Tensor& x) {
  require(is_integer(x.dtype()), "expected integers, got {}", x);
  return on_host(x, DType::i64);
}

template <class T>
std::span<const T> elements(const Tensor& x) {
  return {x.data<T>(), static_cast<std::size_t>(x.size())};
}

void require_one(const Tensor& x) { require(x.size() == 1, "expected one element, got {}", x); }

}  // namespace

Tensor on_host(const Tensor& x, DType dtype) {
  const ContextScope scope(on_cpu());
  return contiguous(convert(to_host(x), dtype));
}

Tensor scalar(double value, DType dtype) {
  const std::uint64_t bits = encode(value, dtype);
  return Tensor::copy_of(&bits, dtype, {});
}

Tensor full(const Dims& shape, double value, DType dtype) {
  return scalar(value, dtype).broadcast_to(shape);
}

Tensor from_ints(std::span<const std::int64_t> values) {
  return Tensor::copy_of(values.data(), DType::i64, {std::ssize(values)});
}

Tensor from_doubles(std::span<const double> values) {
  return Tensor::copy_of(values.data(), DType::f64, {std::ssize(values)});
}

Tensor arange(std::int64_t count) {
  Tensor result = Tensor::empty(DType::i64, {count});
  std::iota(result.data<std::int64_t>(), result.data<std::int64_t>() + count, std::int64_t{0});
  return result;
}

std::vector<std::int64_t> to_ints(const Tensor& x) {
  const Tensor values = as_i64(x);
  return {values.data<std::int64_t>(), values.data<std::int64_t>() + x.size()};
}

Dims to_dims(const Tensor& x) {
  if (x.dtype() == DType::i64 && x.is_contiguous() && x.is_on_host())
    return Dims(elements<std::int64_t>(x));
  return to_dims(as_i64(x));
}

std::int64_t to_int(const Tensor& x) {
  require_one(x);
  return x.dtype() == DType::i64 && x.is_on_host() ? *x.data<std::int64_t>() : to_int(as_i64(x));
}

std::vector<double> to_doubles(const Tensor& x) {
  const Tensor values = on_host(x, DType::f64);
  return {values.data<double>(), values.data<double>() + x.size()};
}

double to_double(const Tensor& x) {
  require_one(x);
  return *on_host(x, DType::f64).data<double>();
}

}  // namespace anybf16::ops
