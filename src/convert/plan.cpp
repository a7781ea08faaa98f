// Decides what becomes f16. A node runs in f16 only if all its bf16 inputs and outputs fit.
#include <cmath>
#include <numeric>

#include "convert/facts.hpp"

namespace anybf16::conversion {
namespace {

/// A smaller constant saves less in f16 than a cast back to f32 takes.
constexpr std::int64_t least_worth_a_cast = 64;

namespace reason {
constexpr std::string_view scores = "its attention scores may overflow f16";
constexpr std::string_view operation = "its operator is not known to be safe in f16";
constexpr std::string_view operand = "another input or output of its node stays in f32";
constexpr std::string_view casts = "casts around its node would cost more than f16 saves";
}  // namespace reason

class Planner {
 public:
  Planner(const ModelProto& model, io::ProtoFile& file, const Measurements& measurements,
          Caution caution)
      : graph_(model.graph()), values_(find_values(model)), caution_(caution) {
    list_nodes(graph_, nodes_);
    for (const auto& input : graph_.input()) inputs_.insert(input.name());
    facts_ = find_facts(graph_, nodes_, values_, file, measurements, caution);
  }

  Plan plan() {
    plan_.narrow_interface =
        std::ranges::all_of(interface(), [&](const auto& name) { return fits(name); });
    std::vector<std::string_view> reasons;
    reasons.reserve(nodes_.size());
    for (const NodeProto* node : nodes_) reasons.push_back(reason_against(*node));
    drop_islands(reasons);

    Names read_as_f16;
    for (std::size_t i = 0; i < nodes_.size(); ++i) {
      if (reasons[i].empty())
        read_as_f16.insert(nodes_[i]->input().begin(), nodes_[i]->input().end());
    }
    for (const auto& input : graph_.input()) {
      if (is_activation(input.name()) && !fits(input.name())) keep(input.name(), {});
    }
    std::vector<std::string> constants;
    for (const auto& [name, value] : values_) {
      if (is_bf16(name) && value.constant != nullptr) constants.push_back(name);
      if (is_f32_that_halves_exactly(name)) plan_.narrow.insert(name);
    }
    std::ranges::sort(constants);
    for (const std::string& name : constants) {
      if (!fits(name)) {
        keep(name, {});
      } else if (read_as_f16.contains(name) ||
                 facts_[name].operand.constant.size() >= least_worth_a_cast) {
        plan_.narrow.insert(name);
      }
    }
    for (std::size_t i = 0; i < nodes_.size(); ++i) {
      for (const std::string& output : nodes_[i]->output()) {
        if (!is_activation(output)) continue;
        if (reasons[i].empty()) {
          plan_.narrow.insert(output);
        } else if (!fits(output) || !full_name(*nodes_[i]).starts_with("Cast")) {
          keep(output, reasons[i]);
        }
      }
    }
    return std::move(plan_);
  }

 private:
  bool is_bf16(const std::string& name) const {
    return values_.at(name).type == TensorProto::BFLOAT16;
  }
  bool is_activation(const std::string& name) const {
    return is_bf16(name) && values_.at(name).constant == nullptr;
  }
  bool fits(const std::string& name) const { return facts_.at(name).misfit.empty(); }

  /// Exporters fold masks, identities and zeros into large f32 constants.
  bool is_f32_that_halves_exactly(const std::string& name) const {
    const Facts& facts = facts_.at(name);
    const Tensor& x = facts.operand.constant;
    return x && x.dtype() == DType::f32 && x.size() >= least_worth_a_cast &&
           facts.peak <= largest_f16 && !inputs_.contains(name) && f16_error_of(x).peak == 0;
  }

  std::vector<std::string> interface() const {
    std::vector<std::string> names;
    for (const auto& input : graph_.input()) {
      if (is_activation(input.name())) names.push_back(input.name());
    }
    for (const auto& output : graph_.output()) {
      if (is_bf16(output.name())) names.push_back(output.name());
    }
    return names;
  }

  void keep(const std::string& name, std::string_view otherwise) {
    const std::string_view why = fits(name) ? otherwise : facts_[name].misfit;
    plan_.needs_calibration |= why == unknown_range;
    plan_.kept.push_back({name, std::string(why)});
  }

  std::string_view reason_against(const NodeProto& node) const {
    const Rule& rule = rule_for(node);
    if (!rule.runs_in_f16() || caution_ == Caution::exact || node.output().empty() ||
        !is_bf16(node.output(0)))
      return reason::operation;
    // Its statistics will be f32.
    if (node.output_size() > 1 && find_attribute(node, "stash_type") != nullptr)
      return reason::operand;
    for (const auto* names : {&node.input(), &node.output()}) {
      for (const std::string& name : *names) {
        if (name.empty()) continue;
        // Runtimes have few kernels for a mixture of float types.
        const bool is_wider =
            facts_.at(name).operand.is_float && !is_bf16(name) && rule.op != "Resize";
        if (values_.at(name).type == TensorProto::UNDEFINED || !fits(name) || is_wider)
          return reason::operand;
      }
    }
    return rule.has(Rule::attends) && !(score_bound(node) <= largest_f16) ? reason::scores : "";
  }

  /// For heads of up to 512 elements. That all their terms have one sign is headroom enough.
  double score_bound(const NodeProto& node) const {
    const auto peak = [&](int i) {
      return i < node.input_size() ? facts_.at(node.input(i)).peak : 0;
    };
    const AttributeProto* scale = find_attribute(node, "scale");
    const double gain = scale != nullptr ? std::abs(scale->f()) * 512 : std::sqrt(512);
    return gain * peak(0) * std::max(peak(1), peak(4));
  }

  /// Connected f16 nodes stay so only if they have heavy work, weights or the model's interface.
  void drop_islands(std::vector<std::string_view>& reasons) const {
    std::vector<std::size_t> leaders(nodes_.size());
    std::iota(leaders.begin(), leaders.end(), 0);
    const auto leader_of = [&](std::size_t i) {
      while (leaders[i] != i) i = leaders[i] = leaders[leaders[i]];
      return i;
    };
    const std::vector<std::string> ends = interface();
    const Names anchors(ends.begin(), plan_.narrow_interface ? ends.end() : ends.begin());
    std::unordered_map<std::string, std::size_t> first_users;
    std::vector<std::size_t> worthwhile;
    for (std::size_t i = 0; i < nodes_.size(); ++i) {
      if (!reasons[i].empty()) continue;
      if (rule_for(*nodes_[i]).has(Rule::heavy)) worthwhile.push_back(i);
      for (const auto* names : {&nodes_[i]->input(), &nodes_[i]->output()}) {
        for (const std::string& name : *names) {
          const bool is_table =
              nodes_[i]->op_type() == "Gather" && is_bf16(name) && !is_activation(name);
          if (is_table || anchors.contains(name)) worthwhile.push_back(i);
          if (is_activation(name))
            leaders[leader_of(first_users.try_emplace(name, i).first->second)] = leader_of(i);
        }
      }
    }
    std::vector<bool> stays(nodes_.size());
    for (const std::size_t i : worthwhile) stays[leader_of(i)] = true;
    for (std::size_t i = 0; i < nodes_.size(); ++i) {
      if (reasons[i].empty() && !stays[leader_of(i)]) reasons[i] = reason::casts;
    }
  }

  const GraphProto& graph_;
  const Values values_;
  const Caution caution_;
  std::vector<const NodeProto*> nodes_;
  Names inputs_;
  FactsByName facts_;
  Plan plan_;
};

}  // namespace

Plan plan_f16(const ModelProto& model, io::ProtoFile& file, const Measurements& measurements,
              Caution caution) {
  Plan plan = Planner(model, file, measurements, caution).plan();
  if (caution == Caution::exact) {
    plan.narrow_interface = false;
    std::erase_if(plan.kept,
                  [](const KeptInF32& kept) { return kept.reason == reason::operation; });
  }
  return plan;
}

}  // namespace anybf16::conversion
