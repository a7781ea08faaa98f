// Arithmetic on pairs of f32, good to about 45 bits. It does the work of f64, which many devices
// lack. Operands must be finite and well inside the normal range.

// The value hi + lo, where lo is at most a few ulp of hi.
typedef struct {
  f32 hi, lo;
} Wide;

ANYBF16_LANE Wide wide_pair(f32 hi, f32 lo) {
  const Wide pair = {hi, lo};
  return pair;
}
ANYBF16_LANE Wide widen(f32 x) { return wide_pair(x, 0.0f); }

ANYBF16_LANE Wide wide_select(mask condition, Wide yes, Wide no) {
  return wide_pair(select(condition, yes.hi, no.hi), select(condition, yes.lo, no.lo));
}
ANYBF16_LANE Wide wide_negate(Wide x) { return wide_pair(-x.hi, -x.lo); }
ANYBF16_LANE Wide wide_negate_if(mask condition, Wide x) {
  return wide_select(condition, wide_negate(x), x);
}

// a * b in a form that no compiler may fuse with a later addition. Adding +0 turns -0 into +0, so
// the fma cannot be simplified to a multiplication either.
ANYBF16_LANE f32 rounded_product(f32 a, f32 b) { return fma(a, b, 0.0f); }

// x times a power of two, or its negative.
ANYBF16_LANE Wide wide_scale(Wide x, f32 power) {
  return wide_pair(rounded_product(x.hi, power), rounded_product(x.lo, power));
}

ANYBF16_LANE Wide exact_product(f32 a, f32 b) {
  const f32 hi = rounded_product(a, b);
  return wide_pair(hi, fma(a, b, -hi));
}

// Knuth's two-sum.
ANYBF16_LANE Wide exact_sum(f32 a, f32 b) {
  const f32 hi = a + b;
  const f32 b_part = hi - a;
  return wide_pair(hi, (a - (hi - b_part)) + (b - b_part));
}

// Dekker's cheaper sum, exact if `large` is zero or its exponent is at least that of `small`.
ANYBF16_LANE Wide ordered_sum(f32 large, f32 small) {
  const f32 hi = large + small;
  return wide_pair(hi, small - (hi - large));
}

// The same value with hi the nearest f32.
ANYBF16_LANE Wide wide_normalize(Wide x) { return ordered_sum(x.hi, x.lo); }

ANYBF16_LANE Wide wide_add(Wide a, Wide b) {
  const Wide sum = exact_sum(a.hi, b.hi);
  return ordered_sum(sum.hi, sum.lo + (a.lo + b.lo));
}
ANYBF16_LANE Wide wide_subtract(Wide a, Wide b) { return wide_add(a, wide_negate(b)); }

// wide_add where |small| is well below |large|, so that nothing cancels.
ANYBF16_LANE Wide wide_add_ordered(Wide large, Wide small) {
  const Wide sum = ordered_sum(large.hi, small.hi);
  return wide_pair(sum.hi, sum.lo + (large.lo + small.lo));
}

ANYBF16_LANE Wide wide_times(Wide a, f32 b) {
  const Wide product = exact_product(a.hi, b);
  return wide_pair(product.hi, fma(a.lo, b, product.lo));
}

ANYBF16_LANE Wide wide_multiply(Wide a, Wide b) {
  const Wide product = wide_times(a, b.hi);
  return wide_pair(product.hi, fma(a.hi, b.lo, product.lo));
}

// sum * x + coefficient, for a series whose terms fall quickly.
ANYBF16_LANE Wide horner_step(Wide sum, Wide x, Wide coefficient) {
  return wide_add_ordered(coefficient, wide_multiply(sum, x));
}

ANYBF16_LANE Wide wide_divide(Wide a, Wide b) {
  const f32 inverse = rounded_quotient(1.0f, b.hi);
  const f32 hi = rounded_product(a.hi, inverse);
  const f32 rest = fma(-hi, b.lo, fma(-hi, b.hi, a.hi) + a.lo);
  return wide_pair(hi, rounded_product(rest, inverse));
}

ANYBF16_LANE Wide wide_sqrt(Wide x) {
  const f32 hi = rounded_root(x.hi);
  const f32 rest = fma(-hi, hi, x.hi) + x.lo;
  return wide_pair(hi, rounded_quotient(rest, magnitude_at_least(hi + hi, 0x1p-60f)));
}

// The f32 nearest to x, unless that is a tie between two bf16 values and x is not: then the next
// f32 on x's side. So round_bf16 of the result rounds x only once.
ANYBF16_LANE f32 collapse(Wide x) {
  const Wide sum = wide_normalize(x);
  const u32 toward_x = select(sign_bits(sum.lo) == sign_bits(sum.hi), 1u, ~0u);
  const mask false_tie = is_near_tie(sum.hi, 0) && sum.lo != 0.0f;
  return as_f32(as_u32(sum.hi) + select(false_tie, toward_x, 0u));
}
