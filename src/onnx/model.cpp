#include "onnx/model.hpp"

#include <onnx/defs/schema.h>

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "onnx/contributed.hpp"

namespace anybf16::onnx_import {
namespace {

bool is_standard(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

/// What to tell someone whose file does not parse.
std::string_view diagnose(std::string_view bytes) {
  if (bytes.empty()) return "the file is empty";
  if (bytes.starts_with("version https://git-lfs")) {
    return "this is a Git LFS pointer, not the model; fetch the model with `git lfs pull`";
  }
  if (bytes.starts_with("PK") || (bytes.size() > 8 && bytes[7] == 0 && bytes[8] == '{')) {
    return "this is a checkpoint, not an ONNX model; export it with torch.onnx.export";
  }
  return "this is not an ONNX model, or it is cut short";
}

std::string describe_unsupported(const onnx::NodeProto& node, int opset) {
  const std::string name = full_name(node);
  const Operator* known = find_operator(name);
  if (known == nullptr) return quote(name);
  return fmt::format("{} in opset {} (it runs from opset {} on)", quote(name), opset,
                     known->first_opset);
}

}  // namespace

std::string full_name(const onnx::NodeProto& node) {
  return is_standard(node.domain()) ? node.op_type() : node.domain() + "." + node.op_type();
}

int standard_opset(const OpsetImports& imports, int inherited) {
  const auto found = std::ranges::find_if(imports, is_standard, &onnx::OperatorSetIdProto::domain);
  if (found == imports.end()) return inherited;
  // Later opsets than libonnx knows mostly add types. A new attribute or input is refused by name.
  const int newest = onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map().at("").second;
  return static_cast<int>(std::clamp<std::int64_t>(found->version(), 0, newest));
}

onnx::ModelProto parse_model(const io::ProtoFile& file) {
  onnx::ModelProto proto;
  require(file.parse(proto) && proto.has_graph() && !proto.opset_import().empty(), "{}",
          diagnose(file.bytes()));
  return proto;
}

Model::Model(io::ProtoFile& file, onnx::ModelProto parsed, bool optimize)
    : file(file), proto(std::move(parsed)), optimize(optimize) {
  for (const onnx::FunctionProto& function : proto.functions()) {
    functions_[{function.domain(), function.name(), function.overload()}] = &function;
  }
  require_supported_operators();
}

Definition Model::definition_of(const onnx::NodeProto& node, int opset) const {
  const auto own = functions_.find({node.domain(), node.op_type(), node.overload()});
  if (own != functions_.end()) return {.function = own->second};
  const std::string name = full_name(node);
  const Operator* standard = find_operator(name);
  if (const onnx::OpSchema* schema = contributed_schema(name))
    return {.schema = schema, .standard = standard};
  if (standard == nullptr || opset < standard->first_opset) return {};
  return {.schema = onnx::OpSchemaRegistry::Schema(node.op_type(), opset), .standard = standard};
}

void Model::require_supported_operators() const {
  std::set<std::string> unsupported;
  std::set<const onnx::FunctionProto*> visited;
  std::vector pending{std::pair{&proto.graph().node(), standard_opset(proto.opset_import(), 0)}};
  while (!pending.empty()) {
    const auto [nodes, opset] = pending.back();
    pending.pop_back();
    for (const onnx::NodeProto& node : *nodes) {
      for (const onnx::AttributeProto& attribute : node.attribute()) {
        if (attribute.has_g()) pending.emplace_back(&attribute.g().node(), opset);
      }
      const Definition definition = definition_of(node, opset);
      if (const onnx::FunctionProto* function = definition.function) {
        if (!visited.insert(function).second) continue;
        pending.emplace_back(&function->node(), standard_opset(function->opset_import(), opset));
      } else if (definition.schema == nullptr) {
        unsupported.insert(describe_unsupported(node, opset));
      }
    }
  }
  require(unsupported.empty(), "these operators are not supported: {}",
          fmt::join(unsupported, ", "));
}

}  // namespace anybf16::onnx_import
