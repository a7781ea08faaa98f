// Rewriting a model for runtimes that have no bf16, or from f32 to bf16.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "anybf16/session.hpp"

namespace anybf16 {

#pragma GCC visibility push(default)

struct ConvertOptions {
  /// For a bf16 model: f32, or f16 for all that fits it and f32 for the rest. For an f32 model:
  /// bf16, for all that bears it.
  DType to = DType::f32;
  /// Typical inputs, each a folder in ONNX's test-data layout or the feeds of one run. They give
  /// the ranges of the activations, and the result is compared with the original on them.
  std::vector<std::variant<std::filesystem::path, Feeds>> calibration = {};
};

/// A tensor that did not become f16 or bf16.
struct KeptInF32 {
  std::string name;
  std::string reason;
};

struct ConvertReport {
  /// The model, and then its external data if it is too large to hold that.
  std::vector<std::filesystem::path> files;
  DType to = DType::f32;
  /// What the required inputs and the outputs that were bf16 are now.
  DType interface_type = DType::f32;
  bool changed_interface = false;
  /// The sizes of the result's constants of each type.
  std::int64_t bf16_weight_bytes = 0;
  std::int64_t f16_weight_bytes = 0;
  std::int64_t f32_weight_bytes = 0;
  std::vector<KeptInF32> kept;
  /// The greatest relative L2 error against the original, over outputs and calibration data.
  std::optional<double> error;
  std::vector<std::string> notes;
};

/// Writes the converted `model` to `out`. If this throws, no file has changed.
ConvertReport convert(const std::filesystem::path& model, const std::filesystem::path& out,
                      const ConvertOptions& options);

/// Several lines, with the tensors that stayed in f32 grouped by their reasons.
std::string to_string(const ConvertReport& report);

#pragma GCC visibility pop

}  // namespace anybf16
