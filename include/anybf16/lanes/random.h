// Random bits for stochastic rounding: Threefry-2x32 with 20 rounds (Salmon et al., "Parallel
// random numbers: as easy as 1, 2, 3"). It has no state, so an element's bits depend only on the
// seed and on the element's index, however the work is divided.

typedef struct {
  u32 first, second;
} ThreefryBlock;

ANYBF16_LANE_CONSTEXPR ThreefryBlock threefry_round(ThreefryBlock block, int rotation) {
  const u32 sum = block.first + block.second;
  const u32 rotated = (block.second << rotation) | (block.second >> (32 - rotation));
  const ThreefryBlock mixed = {sum, rotated ^ sum};
  return mixed;
}

ANYBF16_LANE_CONSTEXPR u32 random_bits(u32 seed_high, u32 seed_low, u32 index_high, u32 index_low) {
  const u32 keys[3] = {seed_low, seed_high, seed_low ^ seed_high ^ 0x1bd11bdau};
  ThreefryBlock block = {index_low + keys[0], index_high + keys[1]};
  for (unsigned group = 1; group <= 5; ++group) {
    const bool odd = group % 2 == 1;
    block = threefry_round(block, odd ? 13 : 17);
    block = threefry_round(block, odd ? 15 : 29);
    block = threefry_round(block, odd ? 26 : 16);
    block = threefry_round(block, odd ? 6 : 24);
    block.first = block.first + keys[group % 3];
    block.second = block.second + keys[(group + 1) % 3] + group;
  }
  return block.first;
}
