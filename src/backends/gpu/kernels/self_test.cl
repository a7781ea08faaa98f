// Compares the native instructions that are switched on with the lane code. An item takes one bf16.

KERNEL(GROUP) self_test(long first_group, TENSOR(uint8, passed)) {
  const ushort a = (ushort)global_id();
  bool wrong = false;
  // Below a tie, on it and above it, with and without the low bit.
  for (u32 low = 0; low < 0x10000u; low += (low & 1) != 0 ? 0x3fff : 1) {
    const f32 x = as_f32((u32)a << 16 | low);
    wrong |= store_bfloat16(x) != high_half(round_bf16(x));
#if NATIVE_ARITHMETIC
    const u32 random = random_bits(0u, 0u, low, a);
    const ushort b = (ushort)random;
    const ushort c = (ushort)(random >> 16);
    const f32 exact = fma_bf16(load_bfloat16(a), load_bfloat16(b), load_bfloat16(c));
    wrong |= with_canonical_nan(native_fma_bf16(a, b, c)) != high_half(exact);
#endif
  }
  passed[passed_start + a] = !wrong;
}
