#include "ops/heads.hpp"

#include <array>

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

Tensor after_past(const Tensor& past, const Tensor& x) {
  return past ? concat(std::array{&past, &x}, 2) : x;
}

Tensor rotate(const Tensor& x, const Tensor& cosines, const Tensor& sines, const Tensor& positions,
              bool interleaved) {
  const std::int64_t pairs = cosines.shape(-1);
  require(x.rank() == 4 && 2 * pairs <= x.shape(3), "cannot rotate {} pairs in each head of {}",
          pairs, x);
  const auto angles = [&](const Tensor& table) {
    const Tensor rows = positions ? gather(table, positions, 0) : table;
    return rows.unsqueeze(1).broadcast_to(x.shape().first(3) + Dims{pairs});
  };
  // The first or the second element of every pair.
  const auto part = [&](const Tensor& t, int which) {
    return interleaved ? t.slice(3, which, pairs, 2) : t.slice(3, which * pairs, pairs);
  };
  Tensor result = writable(x);
  const Tensor operands[] = {part(x, 0), part(x, 1), angles(cosines), angles(sines)};
  for (const int which : {0, 1}) {
    const auto rotated = [&](Expr a, Expr b, Expr cos, Expr sin) {
      return cast(which == 0 ? widen(a) * widen(cos) - widen(b) * widen(sin)
                             : widen(a) * widen(sin) + widen(b) * widen(cos),
                  x.dtype());
    };
    copy_into(map(rotated, operands[0], operands[1], operands[2], operands[3]),
              part(result, which));
  }
  return result;
}

}  // namespace anybf16::ops
