// Elementwise work on the tiles of another kernel's result, while those are in cache.
#pragma once

#include <span>

#include "backends/cpu/elementwise/fast_code.hpp"
#include "core/optional_primitives.hpp"

namespace anybf16::cpu {

/// What the threads share.
class Epilogue {
 public:
  /// For a result of `count` elements.
  Epilogue(const primitive::Epilogue& work, std::int64_t count);

  /// The type to which the other kernel rounds.
  DType input_type() const { return input_type_; }
  double cycles_per_element() const { return program_.cycles_per_element(); }

 private:
  friend class EpilogueRunner;

  std::span<const Tensor> operands_;
  DType input_type_;
  FastCode code_;
  TileProgram program_;
};

/// One thread's memory for an Epilogue.
class EpilogueRunner {
 public:
  /// For tiles of at most this size.
  EpilogueRunner(const Epilogue& epilogue, std::int64_t rows, std::int64_t columns);

  /// Where the other kernel puts a tile, with no gaps between its rows.
  std::byte* input() const { return input_.region(0); }

  /// Writes that tile's results to `target`. The tile runs along the last two axes of the
  /// operands, from the position `corner`.
  void run(std::span<const std::int64_t> corner, std::int64_t rows, std::int64_t columns,
           const Plane& target);

 private:
  const Epilogue& epilogue_;
  std::int64_t most_elements_;
  Scratch input_;
  TileRunner runner_;
};

}  // namespace anybf16::cpu
