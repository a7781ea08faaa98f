// A parsed ONNX model, and how each of its nodes will be run.
#pragma once

#include <onnx/onnx_pb.h>

#include <functional>
#include <map>
#include <string>
#include <tuple>
#include <unordered_map>

#include "frontends/onnx/operators.hpp"
#include "io/proto_file.hpp"

namespace anybf16::onnx_import {

using Nodes = google::protobuf::RepeatedPtrField<onnx::NodeProto>;
using OpsetImports = google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>;

/// Graphs and functions nest no deeper than this, which also stops a function that calls itself.
inline constexpr int max_nesting = 64;

/// A model has no more nodes than this, with its functions inlined.
inline constexpr std::int64_t max_nodes = 1 << 20;

/// Throws if `depth` is past `max_nesting`.
void require_shallow(int depth);

/// Throws if the file is not a model, or is past those two limits.
void parse_model(const io::ProtoFile& file, onnx::ModelProto& proto);

/// The operator, with its domain in front unless that is the standard one.
std::string full_name(const onnx::NodeProto& node);

/// Nothing if not even the rank is declared.
std::optional<std::vector<Extent>> declared_shape(const onnx::ValueInfoProto& info);

using Attributes = std::unordered_map<std::string, const onnx::AttributeProto*>;

/// The type of an optional's value, or else `type` itself.
const onnx::TypeProto& inside_optional(const onnx::TypeProto& type);
/// The same, and then that of a sequence's items.
const onnx::TypeProto& inside_containers(const onnx::TypeProto& type);

/// The nodes of `function`, with the attributes of `call`, or else its defaults, or else `others`.
Nodes bound_body(const onnx::FunctionProto& function, const onnx::NodeProto& call,
                 Attributes others = {});

/// The version of the standard operators in `imports`, or else `inherited`.
int standard_opset(const OpsetImports& imports, int inherited);

/// A model's own functions.
class Functions {
 public:
  explicit Functions(const onnx::ModelProto& model);

  /// Null if `node` calls none.
  const onnx::FunctionProto* called_by(const onnx::NodeProto& node) const;

 private:
  /// By domain, name and overload.
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>,
           const onnx::FunctionProto*>
      by_name_;
};

/// Either a function of the model's own, or an operator in the table, or neither.
struct Definition {
  const onnx::FunctionProto* function = nullptr;
  const onnx::OpSchema* schema = nullptr;
  const Operator* standard = nullptr;
};

class Model {
  google::protobuf::Arena arena_;

 public:
  /// Parses `file`, unless `parsed` is given, which must then outlive this. Throws with a list of
  /// all the operators that cannot run.
  Model(io::ProtoFile& file, bool optimize, const onnx::ModelProto* parsed = nullptr);

  Definition definition_of(const onnx::NodeProto& node, int opset) const;

  io::ProtoFile& file;
  const onnx::ModelProto& proto;
  bool optimize;
  /// How many more nodes may be imported. A graph that is passed to a function multiplies them.
  std::int64_t node_budget = max_nodes;
  /// If set, runs show it each named value that is not a constant or local to a function.
  std::function<void(const std::string&, const Tensor&)> observer;

 private:
  void require_supported_operators() const;

  Functions functions_;
};

}  // namespace anybf16::onnx_import
