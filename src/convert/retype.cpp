// Carries out a plan. Every value that it covers gets a twin of the other type, by a cast right
// after it is made. Each node reads the one that it needs, and the casts that nothing reads are
// dropped.
#include <utility>

#include "base/check.hpp"
#include "convert/steps.hpp"

namespace anybf16::conversion {
namespace {

constexpr int bf16 = TensorProto::BFLOAT16;
constexpr int f32 = TensorProto::FLOAT;

void set_cast_type(NodeProto& node, int type) {
  node.set_op_type("Cast");
  AttributeProto& to = *node.add_attribute();
  to.set_name("to");
  to.set_type(AttributeProto::INT);
  to.set_i(type);
}

class Retyper {
 public:
  Retyper(const ModelProto& model, const Plan& plan)
      : plan_(plan), narrow_type_(io::dtype_to_onnx(plan.narrow_type)) {
    const Values values = find_values(model);
    Names taken;
    for (const auto& [name, value] : values) {
      taken.insert(name);
      types[name] = value.type;
      const bool narrow = plan.narrow.contains(name);
      const bool is_covered = value.type == io::dtype_to_onnx(plan.from);
      if (is_covered || narrow) twins_[name] = {narrow ? narrow_type_ : f32, is_covered};
    }
    const int interface_type = plan.narrow_interface ? narrow_type_ : f32;
    Names outputs;
    for (const auto& output : model.graph().output()) outputs.insert(output.name());
    for (const auto& input : model.graph().input()) {
      const auto found = twins_.find(input.name());
      if (found == twins_.end()) continue;
      if (values.at(input.name()).constant == nullptr) found->second.home = interface_type;
      outputs.erase(input.name());
    }
    for (auto& [name, twins] : twins_) {
      // The name stays with the one that the caller sees.
      const int named = !outputs.contains(name) ? twins.home
                        : twins.is_covered      ? interface_type
                                                : f32;
      twins.narrow =
          named == narrow_type_
              ? name
              : claim_name(taken, name + (plan.narrow_type == DType::f16 ? "_f16" : "_bf16"));
      twins.wide = named == f32 ? name : claim_name(taken, name + "_f32");
      types[twins.narrow] = narrow_type_;
      types[twins.wide] = f32;
      if (twins.home == narrow_type_) narrow_tensors.insert(twins.narrow);
    }
  }

  void retype(GraphProto& graph, bool is_main) {
    Nodes nodes = std::exchange(*graph.mutable_node(), {});
    Names inputs;
    for (const auto& input : graph.input()) {
      inputs.insert(input.name());
      add_twin(graph, input.name());
    }
    for (TensorProto& tensor : *graph.mutable_initializer()) {
      if (!inputs.contains(tensor.name())) tensor.set_name(add_twin(graph, tensor.name()));
    }
    for (NodeProto& original : nodes) {
      NodeProto& node = *graph.add_node() = std::move(original);
      retype_inputs(node);
      for_each_subgraph(node, [&](GraphProto& inner) { retype(inner, false); });
      for (std::string& output : *node.mutable_output()) output = add_twin(graph, output);
      for (AttributeProto& attribute : *node.mutable_attribute()) {
        if (attribute.has_t() && !attribute.t().name().empty())
          attribute.mutable_t()->set_name(node.output(0));
      }
    }
    // What passes between a subgraph and its node is f32.
    for (auto& output : *graph.mutable_output()) {
      if (!is_main) output.set_name(name_as(output.name(), f32));
    }
    for (auto* list : {graph.mutable_input(), graph.mutable_value_info(), graph.mutable_output()}) {
      for (onnx::ValueInfoProto& info : *list) {
        const int type = types.at(info.name());
        if (info.type().has_tensor_type() && (type == narrow_type_ || type == f32))
          info.mutable_type()->mutable_tensor_type()->set_elem_type(type);
      }
    }
  }

  Types types;
  Names narrow_tensors;

 private:
  struct Twins {
    int home = f32;          ///< The type that the value is made in.
    bool is_covered = true;  ///< If not, it is an f32 constant that is only stored narrow.
    std::string narrow = {};
    std::string wide = {};
  };

  /// With no type, the one that the value is made in.
  std::string name_as(const std::string& name, std::optional<int> type) const {
    const auto found = twins_.find(name);
    if (found == twins_.end()) return name;
    const Twins& twins = found->second;
    if (type && !twins.is_covered) return twins.wide;
    return type.value_or(twins.home) == narrow_type_ ? twins.narrow : twins.wide;
  }

  /// Returns the name under which the value is made.
  std::string add_twin(GraphProto& graph, const std::string& name) {
    const auto found = twins_.find(name);
    if (found == twins_.end()) return name;
    const int other = found->second.home == narrow_type_ ? f32 : narrow_type_;
    NodeProto& cast = *graph.add_node();
    set_cast_type(cast, other);
    cast.add_output(name_as(name, other));
    cast.add_input(name_as(name, {}));
    return cast.input(0);
  }

  void retype_inputs(NodeProto& node) {
    const std::string op = full_name(node);
    if (op == "BitCast" && plan_.from == DType::bf16) {
      require(integer_attribute(node, "to") != bf16 &&
                  std::ranges::none_of(
                      node.input(),
                      [&](auto& x) { return twins_.contains(x) && twins_.at(x).is_covered; }),
              "a BitCast of bfloat16 has no equivalent in another type");
    }
    if (op == "CastLike" && node.input_size() == 2) {
      if (const int type = types.at(name_as(node.input(1), f32)); type != TensorProto::UNDEFINED) {
        node.mutable_input()->RemoveLast();
        set_cast_type(node, type);
      }
    }
    const bool narrow = !node.output().empty() && plan_.narrow.contains(node.output(0));
    const bool takes_any = node.op_type() == "Cast" || op == "Shape" || op == "Size";
    for (std::string& input : *node.mutable_input())
      input = name_as(input, takes_any ? std::nullopt : std::optional(narrow ? narrow_type_ : f32));
  }

  const Plan& plan_;
  int narrow_type_;
  std::unordered_map<std::string, Twins> twins_;
};

void widen_declared_types(ModelProto& model) {
  const auto widen = [](auto& type) {
    if (type.elem_type() == bf16) type.set_elem_type(f32);
  };
  for_each_message<onnx::TypeProto::Tensor>(model, widen);
  for_each_message<onnx::TypeProto::SparseTensor>(model, widen);
  for_each_message<AttributeProto>(model, [](AttributeProto& attribute) {
    if (names_a_type(attribute) && attribute.i() == bf16) attribute.set_i(f32);
  });
}

}  // namespace

Names retype(ModelProto& model, const Plan& plan) {
  Retyper retyper(model, plan);
  retyper.retype(*model.mutable_graph(), true);
  if (plan.from == DType::bf16) widen_declared_types(model);
  remove_redundant_casts(*model.mutable_graph(), retyper.types);
  return std::move(retyper.narrow_tensors);
}

}  // namespace anybf16::conversion
