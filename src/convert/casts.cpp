#include <map>
#include <utility>

#include "convert/steps.hpp"

namespace anybf16::conversion {
namespace {

using Aliases = std::unordered_map<std::string, std::string>;

bool is_cast(const NodeProto& node) {
  return full_name(node) == "Cast" && node.input_size() == 1 && node.output_size() == 1;
}

bool is_exact_in_f32(int type) {
  using T = TensorProto;
  return type == T::FLOAT16 || type == T::BFLOAT16 || type == T::BOOL || type == T::INT8 ||
         type == T::UINT8;
}

/// Points nodes past the casts that they do not need.
class Bypass {
 public:
  explicit Bypass(const Types& types) : types_(types) {}

  void apply(GraphProto& graph) {
    Names outputs;
    for (const auto& output : graph.output()) outputs.insert(output.name());
    std::map<std::pair<std::string, int>, std::string> made;
    for (NodeProto& node : *graph.mutable_node()) {
      for (std::string& input : *node.mutable_input()) follow(same_, input);
      for_each_subgraph(node, [&](GraphProto& inner) { apply(inner); });
      if (!is_cast(node)) continue;
      std::string& input = *node.mutable_input(0);
      const std::string& output = node.output(0);
      const auto to = static_cast<int>(integer_attribute(node, "to"));
      if (to == TensorProto::FLOAT || to == TensorProto::FLOAT16 || to == TensorProto::BFLOAT16)
        follow(widened_, input);
      if (to == TensorProto::FLOAT && is_exact_in_f32(types_.at(input))) widened_[output] = input;
      // Only casts to float8 have other attributes.
      if (node.attribute_size() > 1 && to > TensorProto::BFLOAT16) continue;
      const std::string same =
          types_.at(input) == to ? input : made.try_emplace({input, to}, output).first->second;
      if (same == output) continue;
      same_[output] = input = same;
      if (!outputs.contains(output)) continue;
      node.set_op_type("Identity");
      node.clear_attribute();
    }
  }

 private:
  static void follow(const Aliases& aliases, std::string& name) {
    if (const auto found = aliases.find(name); found != aliases.end()) name = found->second;
  }

  const Types& types_;
  Aliases same_;
  /// What each f32 value is an exact widening of.
  Aliases widened_;
};

void drop_unused(GraphProto& graph, Names& used) {
  for (const auto& output : graph.output()) used.insert(output.name());
  Names dropped;
  for (NodeProto& node : *graph.mutable_node() | std::views::reverse) {
    if (is_cast(node) && !used.contains(node.output(0))) {
      dropped.insert(node.output(0));
      continue;
    }
    used.insert(node.input().begin(), node.input().end());
    for_each_subgraph(node, [&](GraphProto& inner) { drop_unused(inner, used); });
  }
  google::protobuf::erase_if(*graph.mutable_node(), [&](const NodeProto& node) {
    return is_cast(node) && dropped.contains(node.output(0));
  });
  google::protobuf::erase_if(*graph.mutable_value_info(),
                             [&](const auto& info) { return dropped.contains(info.name()); });
}

}  // namespace

void remove_redundant_casts(GraphProto& graph, const Types& types) {
  Bypass(types).apply(graph);
  Names used;
  drop_unused(graph, used);
}

}  // namespace anybf16::conversion
