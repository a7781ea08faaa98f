#pragma once

// Checks any implementation of a bfloat16 function against exactly rounded results.

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "anybf16/dtype.hpp"

namespace anybf16::verify {

/// What to compute, as data, so that a caller can find its own implementation of it.
struct Check {
  std::string name;      ///< Unique: "erf", "cast_float32_to_bfloat16_up".
  std::string function;  ///< "cast" for a conversion, otherwise the same as the name.
  std::vector<DType> operands;
  DType result = DType::bf16;
  std::string rounding;  ///< The mode of a cast, such as "toward_zero"; otherwise empty.
};

/// Every check: the unary functions, the binary ones, fma, then the casts.
std::span<const Check> checks();

/// Throws Error if no check has that name.
const Check& check_named(std::string_view name);

/// The bits of one input, zero-extended. Operands that the check does not have are 0.
using Operands = std::array<std::uint64_t, 3>;

/// The bits of the right result. Of a stochastic cast's two right results, the lower.
std::uint64_t expected(const Check& check, const Operands& operands);

/// Flat arrays of `size` elements each, of the check's dtypes, valid for the length of one call.
struct Batch {
  std::size_t size = 0;
  std::vector<const void*> operands;
  void* result = nullptr;
};

/// Fills in a batch's result. Called only on the thread that called `run`, in that thread's
/// floating-point state; what it throws passes through `run`.
using Implementation = std::function<void(const Batch&)>;

struct Options {
  /// Try all 2^32 pairs or float32 values, where the check has them, in place of the sample.
  bool full = false;
  /// Accept any NaN for a NaN. Otherwise its bits count, as they do for anybf16's own functions.
  bool any_nan = false;
  /// Called after each batch, on the thread that called `run`.
  std::function<void(std::uint64_t done, std::uint64_t total)> progress = nullptr;
};

struct Mismatch {
  std::vector<std::uint64_t> operands;
  std::uint64_t expected = 0;
  std::uint64_t actual = 0;
};

struct Report {
  std::string name;
  std::uint64_t inputs = 0;
  std::uint64_t mismatches = 0;
  std::vector<Mismatch> examples;  ///< The first few mismatches.
};

/// "0x3f80, 0x3c40 gives 0x3f81, expected 0x3f82"
std::string to_string(const Mismatch& mismatch);

/// "add: 2 mismatches in 262144 inputs", then a line for each example.
std::string to_string(const Report& report);

Report run(const Check& check, const Implementation& implementation, const Options& options = {});

/// A check's default inputs with their right results. Computing those is most of the cost of
/// `run`, so keep a Sample to check several implementations of one function.
class Sample {
 public:
  explicit Sample(const Check& check);

  /// As the free function `run`, but ignores `options.full`.
  [[nodiscard]] Report run(const Implementation& implementation, const Options& options = {}) const;

 private:
  std::shared_ptr<const struct Table> table_;
};

}  // namespace anybf16::verify
