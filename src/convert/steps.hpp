// The steps of a conversion, in the order in which they run.
#pragma once

#include <filesystem>
#include <string>
#include <unordered_map>
#include <vector>

#include "anybf16/convert.hpp"
#include "convert/measure.hpp"
#include "convert/protos.hpp"

namespace anybf16::conversion {

/// Inlines the model's functions, and gives each value a name that no other in any graph has. The
/// tensor of a Constant node takes the name of its value, and other attributes' tensors have none.
void flatten(ModelProto& model);

struct Value {
  int type = TensorProto::UNDEFINED;
  const TensorProto* constant = nullptr;
};

/// Every value of a flat model, by name. It points into the model.
using Values = std::unordered_map<std::string, Value>;

/// A type stays undefined if neither the operator's schema nor the file gives it.
Values find_values(const ModelProto& model);

/// What becomes f16. All other bf16 becomes f32.
struct Plan {
  /// The constants that are stored as f16, and the outputs of the nodes that run in f16.
  Names narrow;
  /// The inputs and outputs of the model.
  bool narrow_interface = false;
  std::vector<KeptInF32> kept;
  bool needs_calibration = false;
};

enum class Caution {
  normal,
  /// Only constants that f16 holds exactly, so that the results are those of f32.
  exact
};

Plan plan_f16(const ModelProto& model, io::ProtoFile& file, const Measurements& measurements,
              Caution caution);

/// Changes every type but those of tensors, whose data is converted as it is written. Returns the
/// names of the tensors that are to be f16.
Names retype(ModelProto& model, const Plan& plan);

using Types = std::unordered_map<std::string, int>;

/// Drops the casts that change nothing, repeat another or are not used.
void remove_redundant_casts(GraphProto& graph, const Types& types);

/// Writes `model`, whose tensors are in `file`, and fills in the report's files and weights. Then
/// reads it back, and throws if any bf16 is left.
void write_model(ModelProto model, const Names& f16_tensors, io::ProtoFile& file,
                 const std::filesystem::path& path, ConvertReport& report);

}  // namespace anybf16::conversion
