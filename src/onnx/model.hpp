// A parsed ONNX model, and how each of its nodes will be run.
#pragma once

#include <onnx/onnx_pb.h>

#include <map>
#include <string>
#include <tuple>

#include "io/proto_file.hpp"
#include "onnx/operators.hpp"

namespace anybf16::onnx_import {

using Nodes = google::protobuf::RepeatedPtrField<onnx::NodeProto>;
using OpsetImports = google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>;

/// Graphs and functions nest no deeper than this, which also stops a function that calls itself.
inline constexpr int max_nesting = 64;

/// The version of the standard operators in `imports`, or else `inherited`.
int standard_opset(const OpsetImports& imports, int inherited);

/// Either a function of the model's own, or an operator in the table, or neither.
struct Definition {
  const onnx::FunctionProto* function = nullptr;
  const onnx::OpSchema* schema = nullptr;
  const Operator* standard = nullptr;
};

class Model {
 public:
  /// Throws if the file is not a model, or with a list of all its operators that cannot run.
  Model(io::ProtoFile source, bool optimize);

  Definition definition_of(const onnx::NodeProto& node, int opset) const;

  io::ProtoFile file;
  onnx::ModelProto proto;
  bool optimize;
  /// How many more nodes may be imported. Functions that call each other can multiply them.
  std::int64_t node_budget = 1 << 22;

 private:
  void require_supported_operators() const;

  /// By domain, name and overload.
  std::map<std::tuple<std::string, std::string, std::string>, const onnx::FunctionProto*>
      functions_;
};

}  // namespace anybf16::onnx_import
