// The steps of a conversion, in the order in which they run.
#pragma once

#include <filesystem>
#include <optional>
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

/// Brings the model to an opset in which the standard's products and convolutions take bf16.
/// Returns that opset, if the model had an earlier one.
std::optional<int> raise_opset_for_bf16(ModelProto& model);

struct Value {
  int type = TensorProto::UNDEFINED;
  const TensorProto* constant = nullptr;
};

/// Every value of a flat model, by name. It points into the model.
using Values = std::unordered_map<std::string, Value>;

/// A type stays undefined if neither the operator's schema nor the file gives it.
Values find_values(const ModelProto& model);

/// Which values of type `from` become `narrow_type`. The others become, or stay, f32.
struct Plan {
  DType from = DType::bf16;
  DType narrow_type = DType::f16;
  /// The constants that are stored narrow, and the outputs of the nodes that run so.
  Names narrow = {};
  /// The inputs and outputs of the model.
  bool narrow_interface = false;
  std::vector<KeptInF32> kept = {};
  bool needs_calibration = false;
};

enum class Caution {
  normal,
  /// Nothing is rounded, so that the results are those of f32.
  exact
};

Plan plan_f16(const ModelProto& model, io::ProtoFile& file, const Measurements& measurements,
              Caution caution);

Plan plan_bf16(const ModelProto& model, io::ProtoFile& file, Caution caution);

/// Changes every type but those of tensors, whose data is converted as it is written. Returns the
/// names of the tensors that are to be narrow.
Names retype(ModelProto& model, const Plan& plan);

using Types = std::unordered_map<std::string, int>;

/// Drops the casts that change nothing, repeat another or are not used.
void remove_redundant_casts(GraphProto& graph, const Types& types);

/// Writes `model`, whose tensors are in `file`, and fills in the report's files and weights. A
/// model that is to have no bf16 is then read back, and this throws if any is left.
void write_model(ModelProto model, const Plan& plan, const Names& narrow_tensors,
                 io::ProtoFile& file, const std::filesystem::path& path, ConvertReport& report);

}  // namespace anybf16::conversion
