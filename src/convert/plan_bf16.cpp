// Decides what of an f32 model becomes bf16. That starts at the weights, and spreads forward
// through the nodes that bear it. So what is computed from inputs and small constants alone stays
// in f32.
#include <onnx/defs/schema.h>

#include "base/check.hpp"
#include "convert/flow.hpp"
#include "convert/rules.hpp"
#include "convert/steps.hpp"

namespace anybf16::conversion {
namespace {

constexpr std::int64_t least_weights = 64;
/// The least f32 that rounds to bf16's infinity.
constexpr double bf16_overflow = 0x1.ffp127;

constexpr std::string_view needs_precision = "a position, angle, grid, phase or size depends on it";
constexpr std::string_view overflows =
    "it may hold a value that would round to infinity, as masks do";

/// The operators that turn a small relative error into a large one, with a bit for each such input.
constexpr std::pair<std::string_view, unsigned> exacting_inputs[] = {{"AffineGrid", 1},
                                                                     {"Ceil", 1},
                                                                     {"Cos", 1},
                                                                     {"CumSum", 1},
                                                                     {"DeformConv", 1 << 2},
                                                                     {"DFT", 1},
                                                                     {"Floor", 1},
                                                                     {"GridSample", 1 << 1},
                                                                     {"Mod", 3},
                                                                     {"NonMaxSuppression", 1},
                                                                     {"OneHot", 3},
                                                                     {"Range", 7},
                                                                     {"Resize", 3 << 1},
                                                                     {"RoiAlign", 1 << 1},
                                                                     {"Round", 1},
                                                                     {"Sin", 1},
                                                                     {"STFT", 1 | 1 << 2},
                                                                     {"Tan", 1}};

class Bf16Planner {
 public:
  Bf16Planner(const ModelProto& model, io::ProtoFile& file)
      : opset_(onnx_import::standard_opset(model.opset_import(), 0)), values_(find_values(model)) {
    list_nodes(model.graph(), nodes_);
    for (const auto& input : model.graph().input()) inputs_.insert(input.name());
    for (const auto& [name, value] : values_) {
      if (!is_constant(name)) continue;
      const Tensor x = with_context([&] { return "tensor " + quote(name); },
                                    [&] { return file.tensor(*value.constant); });
      if (x.size() >= least_weights &&
          std::ranges::count_if(x.shape(), [](std::int64_t n) { return n > 1; }) > 1)
        weights_.insert(name);
      if (magnitude_of(x).peak >= bf16_overflow) huge_.insert(name);
    }
    follow_delicate_values(file);
  }

  Plan plan() && {
    Names read_narrow;
    Names read_wide;
    for (const NodeProto* node : nodes_) {
      const bool narrows = would_gain(*node) && bears_bf16(*node);
      (narrows ? read_narrow : read_wide).insert(node->input().begin(), node->input().end());
      for (const std::string& output : node->output()) {
        if (!narrows || !is_f32(output)) continue;
        plan_.narrow.insert(output);
        if (moves_weights(*node)) weights_.insert(output);
      }
    }
    for (const std::string& name : read_narrow) {
      if (is_constant(name) && !read_wide.contains(name)) plan_.narrow.insert(name);
    }
    return std::move(plan_);
  }

 private:
  bool is_f32(const std::string& name) const { return values_.at(name).type == TensorProto::FLOAT; }
  bool is_constant(const std::string& name) const {
    return is_f32(name) && values_.at(name).constant != nullptr && !inputs_.contains(name);
  }

  /// Precision is needed back to the last product, and for a whole number, such as a length, all
  /// the way back. A huge value is handed on up to the next product.
  void follow_delicate_values(io::ProtoFile& file) {
    Flow all;
    Flow computing;
    Names whole_numbers;
    Flow handing_on;
    for (const NodeProto* node : nodes_) {
      std::vector<std::string> from;
      std::vector<std::string> to(
          std::from_range,
          node->output() | std::views::filter([&](const auto& name) { return is_f32(name); }));
      std::ranges::copy_if(node->input(), std::back_inserter(from),
                           [&](const auto& name) { return is_f32(name); });
      bool has_graphs = false;
      for_each_subgraph(*node, [&](const GraphProto& graph) {
        has_graphs = true;
        for (const auto& input : graph.input()) to.push_back(input.name());
        for (const auto& output : graph.output()) from.push_back(output.name());
      });
      constexpr std::string_view rounders[] = {"Cast", "Ceil", "Floor", "Round"};
      if (exacting_inputs_of(*node) != 0 && std::ranges::contains(rounders, node->op_type()))
        whole_numbers.insert(from.begin(), from.end());
      all.connect(from, to);
      if (!rule_for(*node).has(Rule::heavy)) computing.connect(from, to);
      if (rule_for(*node).has(Rule::transparent) || has_graphs) handing_on.connect(from, to);
      for (int i = 0; i < std::min(node->input_size(), 8); ++i) {
        if ((exacting_inputs_of(*node) >> i & 1) != 0 && is_f32(node->input(i)))
          precise_.insert(node->input(i));
      }
      if (stated_peak(*node, file) >= bf16_overflow)
        huge_.insert(node->output().begin(), node->output().end());
    }
    precise_ = computing.before(precise_);
    precise_.merge(all.before(whole_numbers));
    huge_ = handing_on.after(huge_);
  }

  static unsigned exacting_inputs_of(const NodeProto& node) {
    const std::string op = full_name(node);
    const auto to = static_cast<int>(integer_attribute(node, "to"));
    if (op == "Cast") return to == TensorProto::INT32 || to == TensorProto::INT64 ? 1 : 0;
    const auto* found =
        std::ranges::find(exacting_inputs, op, [](const auto& row) { return row.first; });
    return found != std::end(exacting_inputs) ? found->second : 0;
  }

  /// Whether it is a look-up in a table of weights, or a view of them.
  bool moves_weights(const NodeProto& node) const {
    constexpr std::string_view movers[] = {"Gather", "Identity", "Reshape",
                                           "Slice",  "Split",    "Transpose"};
    return node.input_size() > 0 && weights_.contains(node.input(0)) &&
           std::ranges::contains(movers, full_name(node));
  }

  bool would_gain(const NodeProto& node) const {
    if (moves_weights(node)) return true;
    const auto is_narrow = [&](const std::string& name) { return plan_.narrow.contains(name); };
    const auto is_wide = [&](const std::string& name) {
      return is_f32(name) && !is_narrow(name) && !is_constant(name);
    };
    if (!rule_for(node).has(Rule::heavy))
      return std::ranges::any_of(node.input(), is_narrow) &&
             std::ranges::none_of(node.input(), is_wide);
    return std::ranges::any_of(node.input(), [&](const std::string& name) {
      return is_narrow(name) || weights_.contains(name);
    });
  }

  bool bears_bf16(const NodeProto& node) {
    // Statistics would stay f32, and Resize's scales must.
    if (!rule_for(node).runs_in_f16() || node.output().empty() || !is_f32(node.output(0)) ||
        exacting_inputs_of(node) != 0 ||
        (node.output_size() > 1 && find_attribute(node, "stash_type") != nullptr) ||
        !standard_allows_bf16(node))
      return false;
    const auto has_one_of = [](const auto& names, const Names& set) {
      return std::ranges::any_of(names,
                                 [&](const std::string& name) { return set.contains(name); });
    };
    const std::string_view reason = has_one_of(node.output(), precise_) ? needs_precision
                                    : has_one_of(node.input(), huge_)   ? overflows
                                                                        : "";
    if (!reason.empty()) plan_.kept.push_back({node.output(0), std::string(reason)});
    return reason.empty() && std::ranges::none_of(node.input(), [&](const std::string& name) {
             return !name.empty() && values_.at(name).type == TensorProto::UNDEFINED;
           });
  }

  bool standard_allows_bf16(const NodeProto& node) const {
    const onnx::OpSchema* schema = onnx::OpSchemaRegistry::Schema(full_name(node), opset_);
    return schema != nullptr &&
           std::ranges::contains(schema->outputs()[0].GetTypes(), "tensor(bfloat16)",
                                 [](const std::string* type) { return *type; });
  }

  int opset_;
  const Values values_;
  std::vector<const NodeProto*> nodes_;
  Names inputs_;
  Names weights_;
  Names precise_;
  Names huge_;
  Plan plan_{.from = DType::f32, .narrow_type = DType::bf16};
};

}  // namespace

Plan plan_bf16(const ModelProto& model, io::ProtoFile& file, Caution caution) {
  if (caution == Caution::exact) return {.from = DType::f32, .narrow_type = DType::bf16};
  return Bf16Planner(model, file).plan();
}

}  // namespace anybf16::conversion
