// Cooley and Tukey's splitting, whose short transforms are matrix products. The columns stay the
// last axis throughout, so every step works on long rows.
#include "ops/fourier.hpp"

#include <bit>
#include <cmath>
#include <complex>
#include <numbers>
#include <vector>

#include "core/host_memory.hpp"
#include "ops/elementwise.hpp"
#include "ops/host.hpp"
#include "ops/matmul.hpp"
#include "ops/movement.hpp"

namespace anybf16::ops {
namespace {

/// A length up to this is not split, and factors up to this are preferred.
constexpr std::int64_t longest_direct = 32;
/// Past this, a prime length is quicker as a convolution.
constexpr std::int64_t longest_direct_prime = 256;

/// exp(2 pi i `turn` / `n`), exactly so on the axes.
std::complex<double> root_of_unity(std::int64_t turn, std::int64_t n) {
  constexpr std::complex<double> quarters[] = {{1, 0}, {0, 1}, {-1, 0}, {0, -1}};
  const double rest = static_cast<double>(4 * turn % n) / static_cast<double>(n);
  return quarters[4 * turn / n] * std::polar(1.0, rest * std::numbers::pi / 2);
}

/// [2, count]: the parts of `value(i)`.
template <class Value>
Tensor complex_table(std::int64_t count, DType dtype, const Value& value) {
  const Tensor table = Tensor::empty(DType::f64, {2, count});
  for (std::int64_t i = 0; i < count; ++i) {
    const std::complex<double> z = value(i);
    table.data<double>()[i] = z.real();
    table.data<double>()[count + i] = z.imag();
  }
  const ContextScope scope(on_cpu());
  return convert(table, dtype);
}

/// [2, rows, columns]: the `n`-th roots of unity to the powers row * column. Each is the product of
/// two from short tables, which saves a sine and a cosine.
Tensor powers_of_root(std::int64_t n, std::int64_t rows, std::int64_t columns, bool inverse,
                      DType dtype) {
  constexpr std::int64_t fine_count = 256;
  std::vector<std::complex<double>> fine(std::min(n, fine_count));
  std::vector<std::complex<double>> coarse;
  for (std::int64_t i = 0; i < std::ssize(fine); ++i) fine[i] = root_of_unity(i, n);
  for (std::int64_t i = 0; i < n; i += fine_count) coarse.push_back(root_of_unity(i, n));
  const auto power = [&](std::int64_t i) {
    const std::int64_t turn = i / columns * (i % columns) % n;
    const auto z = 4 * turn % n == 0 ? root_of_unity(turn, n)
                                     : coarse[turn / fine_count] * fine[turn % fine_count];
    return inverse ? z : std::conj(z);
  };
  return reshape(complex_table(rows * columns, dtype, power), {2, rows, columns});
}

Tensor imaginary_part(const Tensor& x) {
  return x.shape(0) == 2 ? x.at(0, 1) : scalar(0, x.dtype());
}

/// `a` has the shape of `out`, but may be real.
void multiply_complex(const Tensor& a, const Tensor& b, const Tensor& out) {
  const Tensor parts[] = {a.at(0, 0), imaginary_part(a), b.at(0, 0), b.at(0, 1)};
  const auto write = [&](int part, const auto& formula) {
    const DType t = a.dtype();
    evaluate_into(make_program(formula, t, t, t, t),
                  std::array{parts, parts + 1, parts + 2, parts + 3}, out.at(0, part));
  };
  write(0, [](Expr ar, Expr ai, Expr br, Expr bi) { return ar * br - ai * bi; });
  write(1, [](Expr ar, Expr ai, Expr br, Expr bi) { return ar * bi + ai * br; });
}

Tensor complex_product(const Tensor& a, const Tensor& b) {
  Tensor out = allocate(a.dtype(), Dims{2} + a.shape().from(1));
  multiply_complex(a, b, out);
  return out;
}

Tensor transform_directly(const Tensor& x, bool inverse) {
  const std::int64_t n = x.shape(1);
  const Tensor roots = powers_of_root(n, n, n, inverse, x.dtype());
  // What an imaginary part gives is i times what a real one does.
  const Tensor matrix =
      x.shape(0) == 1
          ? roots
          : stack({roots,
                   stack({map([](Expr v) { return negative(v); }, roots.at(0, 1)), roots.at(0, 0)},
                         0)},
                  2);
  return reshape(matmul(flatten(matrix, 2), flatten(x, 2), x.dtype()), {2, n, x.shape(2)});
}

/// Bluestein's way: a convolution with a chirp, by transforms of a power of two.
Tensor transform_by_convolution(const Tensor& x, bool inverse) {
  const std::int64_t n = x.shape(1);
  const auto size = static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(2 * n - 1));
  const auto chirp_at = [&](std::int64_t i) {
    const auto z = root_of_unity(static_cast<std::int64_t>(__int128{i} * i % (2 * n)), 2 * n);
    return inverse ? z : std::conj(z);
  };
  const Tensor chirp = complex_table(n, x.dtype(), chirp_at).unsqueeze(2);
  const Tensor filter = complex_table(size, x.dtype(), [&](std::int64_t i) {
    const std::int64_t distance = std::min(i, size - i);
    return distance < n ? std::conj(chirp_at(distance)) / static_cast<double>(size) : 0;
  });
  const Tensor spectrum =
      fourier_transform(pad(complex_product(x, chirp), {0, 0, 0}, {0, size - n, 0}), false);
  const Tensor convolved = fourier_transform(
      complex_product(spectrum, fourier_transform(filter.unsqueeze(2), false)), true);
  return complex_product(convolved.slice(1, 0, n), chirp);
}

/// The greatest short factor, or else the least. A prime has only itself.
std::int64_t first_factor(std::int64_t n) {
  for (std::int64_t factor = longest_direct; factor > 1; --factor) {
    if (n % factor == 0) return factor;
  }
  for (std::int64_t factor = longest_direct + 1; factor * factor <= n; ++factor) {
    if (n % factor == 0) return factor;
  }
  return n;
}

}  // namespace

Tensor fourier_transform(const Tensor& x, bool inverse) {
  Interruptible::poll();
  const std::int64_t n = x.shape(1);
  const std::int64_t columns = x.shape(2);
  if (x.size() == 0) return allocate(x.dtype(), {2, n, columns});
  require_memory(element_count({2, n, columns, size_of(x.dtype())}));
  const std::int64_t outer = first_factor(n);
  if (outer == n)
    return n <= longest_direct_prime ? transform_directly(x, inverse)
                                     : transform_by_convolution(x, inverse);

  const std::int64_t inner = n / outer;
  const Tensor first = fourier_transform(reshape(x, {x.shape(0), outer, inner * columns}), inverse);
  const Tensor turned = allocate(x.dtype(), {2, inner, outer, columns});
  multiply_complex(reshape(first, {2, outer, inner, columns}),
                   powers_of_root(n, outer, inner, inverse, x.dtype()).unsqueeze(3),
                   turned.move_axis(1, 2));
  return reshape(fourier_transform(reshape(turned, {2, inner, outer * columns}), inverse),
                 {2, n, columns});
}

}  // namespace anybf16::ops
