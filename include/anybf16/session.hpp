// Running ONNX models, and the checkpoints of language models.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "anybf16/device.hpp"
#include "anybf16/sequence.hpp"
#include "anybf16/tensor.hpp"
#include "anybf16/trace.hpp"

namespace anybf16 {

struct SessionInternals;

#pragma GCC visibility push(default)

/// A fixed extent, or the name of a free one. The name may be empty.
using Extent = std::variant<std::int64_t, std::string>;

/// An input or output, as the model declares it.
struct TensorInfo {
  std::string name;
  DType dtype;
  std::optional<std::vector<Extent>> shape;  ///< Of each item, for a sequence.
  // See <anybf16/sequence.hpp>.
  bool is_sequence = false;
  bool is_optional = false;

  bool allows(const Dims& actual) const;
};

/// The type and shape, like "bfloat16[batch,3,32,32]".
std::string to_string(const TensorInfo& info);

/// How the constant matrices of products are kept. Integers save time and memory, and lose
/// accuracy.
enum class WeightFormat : std::uint8_t { as_stored, int8, int4 };

struct SessionOptions {
  std::string device = "cpu";
  /// Follows set_num_threads if not given.
  std::optional<int> threads = {};
  /// Rules out a GPU's matrix units, whose order of additions is their own.
  bool reproducible = false;
  /// Turning this off changes speed and memory, but no bit of any output.
  bool optimize = true;
  WeightFormat weights = WeightFormat::as_stored;
  /// If set, is told as the model loads how many bytes of weights are ready, and of how many.
  std::function<void(std::int64_t done, std::int64_t total)> on_progress = {};
};

using Feeds = std::map<std::string, Tensor, std::less<>>;

/// A loaded model. Copies share it, and any number of threads may run it at once.
class InferenceSession {
 public:
  /// `model` is an ONNX file, or a folder with config.json and safetensors.
  /// Once this returns, the session does not depend on the files.
  explicit InferenceSession(const std::filesystem::path& model, const SessionOptions& options = {});

  /// From a serialised ModelProto without external data.
  static InferenceSession from_bytes(std::string model, const SessionOptions& options = {});

  /// The inputs that every run needs. An input that has a default may be fed too.
  const std::vector<TensorInfo>& inputs() const;
  const std::vector<TensorInfo>& outputs() const;
  const Device& device() const;

  /// The most threads that a run would use now.
  int threads() const;

  /// Returns every output, row-major and in memory of its own. Appends each node to `trace`.
  /// An f32 or f64 feed for a bf16 input is rounded once.
  std::vector<Tensor> run(const Feeds& feeds, Trace* trace = nullptr) const;

  /// Like `run`, but leaves the outputs on the device, where a cache can be fed to the next run.
  std::vector<Tensor> run_on_device(const Feeds& feeds, Trace* trace = nullptr) const;

  /// Like `run_on_device`, but copies nothing that it need not. A feed that nothing else refers to
  /// may be overwritten. The outputs have any strides, may be in main memory, and may be views of
  /// feeds, weights or each other, so they must not be written to.
  std::vector<Tensor> run_in_place(Feeds feeds, Trace* trace = nullptr) const;

 private:
  friend struct SessionInternals;
  struct State;
  explicit InferenceSession(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

/// Each ONNX operator that can run, with the first opset from which it does.
std::map<std::string, int> supported_operators();

/// The values of "model_type" in the checkpoints that can run.
std::vector<std::string> supported_architectures();

#pragma GCC visibility pop

}  // namespace anybf16
