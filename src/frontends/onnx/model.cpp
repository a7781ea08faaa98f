#include "frontends/onnx/model.hpp"

#include <onnx/defs/schema.h>

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "frontends/onnx/contributed.hpp"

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

/// Bounds the graph that inlining would give, in no more time than the file takes to read.
class SizeCheck {
 public:
  struct Size {
    std::int64_t nodes = 0;
    /// To attributes of the enclosing function. Each may become a copy of a graph.
    std::int64_t references = 0;
    int depth = 0;
  };

  explicit SizeCheck(const onnx::ModelProto& model) : functions_(model) {}

  /// Throws if they nest too deep below `depth`, as a function that calls itself does.
  Size of(const Nodes& nodes, int depth) {
    require_shallow(depth);
    Size total;
    const auto add = [&](Size inner) {
      total = {std::min(total.nodes + inner.nodes, max_nodes + 1),
               std::min(total.references + inner.references, max_nodes + 1),
               std::max(total.depth, inner.nodes > 0 ? inner.depth + 1 : 0)};
      require_shallow(depth + total.depth);
    };
    for (const onnx::NodeProto& node : nodes) {
      ++total.nodes;
      Size passed;
      for (const onnx::AttributeProto& attribute : node.attribute()) {
        const Size size = of(attribute, depth + 1);
        add(size);
        passed = larger(passed, size);
      }
      const onnx::FunctionProto* function = functions_.called_by(node);
      if (function == nullptr) continue;
      const auto [body, defaults] = of(*function, depth + 1);
      passed = larger(passed, defaults);
      add({body.nodes + body.references * passed.nodes, body.references * passed.references,
           body.depth});
    }
    return total;
  }

 private:
  static Size larger(Size a, Size b) {
    return {std::max(a.nodes, b.nodes), std::max(a.references, b.references)};
  }

  Size of(const onnx::AttributeProto& attribute, int depth) {
    Size size = attribute.has_g() ? of(attribute.g().node(), depth) : Size();
    if (!attribute.ref_attr_name().empty()) ++size.references;
    return size;
  }

  /// Of the body, and of the largest default attribute.
  std::pair<Size, Size> of(const onnx::FunctionProto& function, int depth) {
    if (const auto found = known_.find(&function); found != known_.end()) return found->second;
    Size defaults;
    for (const onnx::AttributeProto& attribute : function.attribute_proto())
      defaults = larger(defaults, of(attribute, depth));
    return known_[&function] = {of(function.node(), depth), defaults};
  }

  Functions functions_;
  std::map<const onnx::FunctionProto*, std::pair<Size, Size>> known_;
};

const onnx::ModelProto& parse_in(google::protobuf::Arena& arena, const io::ProtoFile& file) {
  auto* proto = google::protobuf::Arena::Create<onnx::ModelProto>(&arena);
  parse_model(file, *proto);
  return *proto;
}

}  // namespace

void require_shallow(int depth) {
  require(depth <= max_nesting, "graphs and functions nest more than {} deep", max_nesting);
}

Functions::Functions(const onnx::ModelProto& model) {
  for (const onnx::FunctionProto& function : model.functions())
    by_name_[{function.domain(), function.name(), function.overload()}] = &function;
}

const onnx::FunctionProto* Functions::called_by(const onnx::NodeProto& node) const {
  const auto found = by_name_.find({node.domain(), node.op_type(), node.overload()});
  return found != by_name_.end() ? found->second : nullptr;
}

std::string full_name(const onnx::NodeProto& node) {
  return is_standard(node.domain()) ? node.op_type() : node.domain() + "." + node.op_type();
}

const onnx::TypeProto& inside_optional(const onnx::TypeProto& type) {
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): both are parts of the model.
  return type.has_optional_type() ? type.optional_type().elem_type() : type;
}

const onnx::TypeProto& inside_containers(const onnx::TypeProto& type) {
  const onnx::TypeProto& value = inside_optional(type);
  return value.has_sequence_type() ? value.sequence_type().elem_type() : value;
}

std::optional<std::vector<Extent>> declared_shape(const onnx::ValueInfoProto& info) {
  const auto& type = inside_containers(info.type()).tensor_type();
  if (!type.has_shape()) return std::nullopt;
  std::vector<Extent> shape;
  for (const auto& dim : type.shape().dim()) {
    // Some exporters write -1 for a free extent.
    const bool fixed = dim.has_dim_value() && dim.dim_value() >= 0;
    shape.push_back(fixed ? Extent(dim.dim_value()) : Extent(dim.dim_param()));
  }
  return shape;
}

int standard_opset(const OpsetImports& imports, int inherited) {
  const auto found = std::ranges::find_if(imports, is_standard, &onnx::OperatorSetIdProto::domain);
  if (found == imports.end()) return inherited;
  // Later opsets than libonnx knows mostly add types. A new attribute or input is refused by name.
  const int newest = onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map().at("").second;
  return static_cast<int>(std::clamp<std::int64_t>(found->version(), 0, newest));
}

void parse_model(const io::ProtoFile& file, onnx::ModelProto& proto) {
  require(file.parse(proto) && proto.has_graph() && !proto.opset_import().empty(), "{}",
          diagnose(file.bytes()));
  require(SizeCheck(proto).of(proto.graph().node(), 0).nodes <= max_nodes,
          "the model has more than {} nodes, with its functions inlined", max_nodes);
}

Model::Model(io::ProtoFile& file, bool optimize, const onnx::ModelProto* parsed)
    : file(file),
      proto(parsed != nullptr ? *parsed : parse_in(arena_, file)),
      optimize(optimize),
      functions_(proto) {
  require_supported_operators();
}

Definition Model::definition_of(const onnx::NodeProto& node, int opset) const {
  if (const onnx::FunctionProto* own = functions_.called_by(node)) return {.function = own};
  const std::string name = full_name(node);
  const Operator* standard = find_operator(name);
  if (const onnx::OpSchema* schema = contributed_schema(name))
    return {.schema = schema, .standard = standard};
  if (standard == nullptr || opset < standard->first_opset) return {};
  // ONNX Runtime's optimiser writes LayerNormalization into opsets from before it was defined.
  const onnx::OpSchema* schema = onnx::OpSchemaRegistry::Schema(name, opset);
  if (schema == nullptr)
    schema = onnx::OpSchemaRegistry::Schema(node.op_type(),
                                            is_standard(node.domain()) ? "" : node.domain());
  return {.schema = schema, .standard = standard};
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
