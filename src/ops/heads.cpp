#include "ops/heads.hpp"

#include <array>

#include "core/shapes.hpp"
#include "ops/elementwise.hpp"
#include "ops/indexing.hpp"
#include "ops/movement.hpp"

namespace anybf16::ops {

Tensor split_heads(const Tensor& x, std::int64_t heads) {
  if (x.rank() != 3) return x;
  require(heads > 0 && x.shape(2) % heads == 0, "{} does not split into {} heads", x, heads);
  return reshape(x, {x.shape(0), x.shape(1), heads, x.shape(2) / heads}).move_axis(2, 1);
}

Tensor flatten_heads(const Tensor& x) {
  return reshape(x.move_axis(1, 2), {x.shape(0), x.shape(2), x.shape(1) * x.shape(3)});
}

Tensor join_heads(const Tensor& x, const Tensor& original) {
  return original.rank() == 3 ? flatten_heads(x) : x;
}

Tensor after_past(const Tensor& past, const Tensor& x, std::span<KvCache> caches) {
  return past ? concat(std::array{&past, &x}, 2, caches) : x;
}

Tensor rotate(const Tensor& x, const Tensor& cosines, const Tensor& sines, const Tensor& positions,
              bool interleaved) {
  const std::int64_t pairs = cosines.shape(-1);
  require(x.rank() == 4 && 2 * pairs <= x.shape(3), "cannot rotate {} pairs in each head of {}",
          pairs, x);
  const auto angles = [&](const Tensor& table) {
    const Tensor rows = contiguous(widen(positions ? gather(table, positions, 0) : table));
    return rows.unsqueeze(1).broadcast_to(x.shape().first(3) + Dims{pairs});
  };
  const Tensor cos = angles(cosines);
  const Tensor sin = angles(sines);
  Tensor result = laid_out_like(x, allocate(x.dtype(), x.shape()));
  const bool in_f32 = (x.dtype() == DType::bf16 || x.dtype() == DType::f32) &&
                      cos.dtype() == DType::f32 && sin.dtype() == DType::f32;
  if (in_f32 && cos.size() > 0 && x.stride(3) == 1 && result.stride(3) == 1 &&
      current_backend().try_launch(primitive::Rotate{x, cos, sin, result, interleaved}))
    return result;

  // The first or the second element of every pair.
  const auto part = [&](const Tensor& t, int which) {
    return interleaved ? t.slice(3, which, pairs, 2) : t.slice(3, which * pairs, pairs);
  };
  const std::int64_t rest = x.shape(3) - 2 * pairs;
  copy_into(x.slice(3, 2 * pairs, rest), result.slice(3, 2 * pairs, rest));
  const Tensor first = part(x, 0);
  const Tensor second = part(x, 1);
  for (const int which : {0, 1}) {
    const auto rotated = [&](Expr a, Expr b, Expr c, Expr s) {
      return cast(which == 0 ? widen(a) * c - widen(b) * s : widen(a) * s + widen(b) * c,
                  x.dtype());
    };
    evaluate_into(make_program(rotated, x.dtype(), x.dtype(), cos.dtype(), sin.dtype()),
                  std::array{&first, &second, &cos, &sin}, part(result, which));
  }
  return result;
}

}  // namespace anybf16::ops
