#include <onnx/shape_inference/implementation.h>
#include <onnx/version_converter/convert.h>

#include "base/check.hpp"
#include "convert/steps.hpp"

namespace anybf16::conversion {
namespace {

constexpr int first_opset_with_bf16_conv = 22;
constexpr int its_ir_version = 10;

/// libonnx gives a Resize from before opset 11 the later defaults, which sample other pixels.
void keep_old_sampling(NodeProto& node) {
  if (full_name(node) != "Resize") return;
  for (const auto& [name, value] :
       {std::pair{"coordinate_transformation_mode", "asymmetric"}, {"nearest_mode", "floor"}}) {
    google::protobuf::erase_if(*node.mutable_attribute(),
                               [&](const AttributeProto& given) { return given.name() == name; });
    AttributeProto& attribute = *node.add_attribute();
    attribute.set_name(name);
    attribute.set_type(AttributeProto::STRING);
    attribute.set_s(value);
  }
}

/// Before opset 13 a softmax took all axes from its own on, and libonnx spells that out with
/// reshapes unless it is told that there is only one. It can find ranks only in the later opset.
void mark_last_axes(ModelProto& model) {
  ModelProto raised = onnx::version_conversion::ConvertVersion(model, first_opset_with_bf16_conv);
  onnx::shape_inference::InferShapes(raised, onnx::OpSchemaRegistry::Instance(),
                                     onnx::ShapeInferenceOptions(false, 0, /*data_prop_val=*/true));
  std::unordered_map<std::string, int> ranks;
  for (const auto& info : raised.graph().value_info())
    ranks[info.name()] = info.type().tensor_type().shape().dim_size();
  for (NodeProto& node : *model.mutable_graph()->mutable_node()) {
    if (full_name(node) != "Softmax" || node.input().empty()) continue;
    for (AttributeProto& axis : *node.mutable_attribute()) {
      if (axis.i() == ranks[node.input(0)] - 1) axis.set_i(-1);
    }
  }
}

/// Hardmax changed as the softmaxes did, but libonnx adapts only those. So it passes for one
/// meanwhile.
constexpr std::string_view hardmax_mark = "anybf16: this is a Hardmax";

void disguise_hardmax(NodeProto& node) {
  if (full_name(node) != "Hardmax") return;
  node.set_op_type("LogSoftmax");
  node.set_doc_string(hardmax_mark);
}

void restore_hardmax(NodeProto& node) {
  if (node.doc_string() != hardmax_mark) return;
  node.set_op_type("Hardmax");
  node.clear_doc_string();
}

}  // namespace

std::optional<int> raise_opset_for_bf16(ModelProto& model) {
  const int opset = onnx_import::standard_opset(model.opset_import(), 0);
  if (opset >= first_opset_with_bf16_conv) return std::nullopt;
  // Before IR version 4, every weight had to be listed as an input.
  Names weights;
  for (const TensorProto& tensor : model.graph().initializer()) weights.insert(tensor.name());
  google::protobuf::erase_if(*model.mutable_graph()->mutable_input(), [&](const auto& input) {
    return model.ir_version() < 4 && weights.contains(input.name());
  });
  model.set_ir_version(std::max<std::int64_t>(model.ir_version(), its_ir_version));
  const auto inputs = model.graph().input();
  const auto outputs = model.graph().output();
  for_each_message<NodeProto>(model, disguise_hardmax);
  try {
    if (opset < 13) mark_last_axes(model);
    model = onnx::version_conversion::ConvertVersion(model, first_opset_with_bf16_conv);
  } catch (const std::exception& error) {
    fail("bf16 needs opset {}, and the model cannot be raised to that from {}: {}",
         first_opset_with_bf16_conv, opset, printable(error.what()));
  }
  *model.mutable_graph()->mutable_input() = inputs;
  *model.mutable_graph()->mutable_output() = outputs;
  for_each_message<NodeProto>(model, restore_hardmax);
  if (opset < 11) for_each_message<NodeProto>(model, keep_old_sampling);
  return first_opset_with_bf16_conv;
}

}  // namespace anybf16::conversion
