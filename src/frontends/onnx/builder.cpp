#include "frontends/onnx/builder.hpp"

#include <onnx/defs/schema.h>

#include <algorithm>

#include "frontends/onnx/operators.hpp"
#include "frontends/onnx/scope.hpp"
#include "ops/host.hpp"

namespace anybf16::onnx_import {

using onnx::AttributeProto;

Builder::Builder(Scope& scope, const onnx::NodeProto& node, const onnx::OpSchema& schema)
    : graph::Builder(scope.graph(), {node.op_type(), scope.name_of(node)}),
      scope_(scope),
      node_(node),
      schema_(schema),
      inputs_(scope.find_inputs(node)),
      output_count_(node.output_size()) {
  // Some exporters leave an empty name for each input or output that a later version has.
  while (std::ssize(inputs_) > schema.max_input() && inputs_.back() == no_value) inputs_.pop_back();
  while (output_count_ > schema.max_output() && node.output(output_count_ - 1).empty())
    --output_count_;
  require(std::ssize(inputs_) >= schema.min_input() && std::ssize(inputs_) <= schema.max_input(),
          "{} is the wrong number of inputs", inputs_.size());
  require(output_count_ >= 1 && output_count_ <= schema.max_output(),
          "{} is the wrong number of outputs", output_count_);
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    const auto& formal = schema.inputs()[std::min(i, schema.inputs().size() - 1)];
    require(has_input(i) || formal.GetOption() == onnx::OpSchema::Optional, "input {} is missing",
            quote(formal.GetName()));
  }
  for (const AttributeProto& given : node.attribute()) {
    const auto formal = schema.attributes().find(given.name());
    require(formal != schema.attributes().end(), "attribute {} is not known", quote(given.name()));
    require(given.type() == formal->second.type, "attribute {} must be of type {}",
            quote(given.name()), AttributeProto::AttributeType_Name(formal->second.type));
  }
}

int Builder::version() const { return schema_.since_version(); }

const AttributeProto* Builder::attribute(const std::string& name) const {
  const auto given = std::ranges::find(node_.attribute(), name, &AttributeProto::name);
  if (given != node_.attribute().end()) return &*given;
  const auto formal = schema_.attributes().find(name);
  const bool has_default =
      formal != schema_.attributes().end() && formal->second.default_value.has_type();
  return has_default ? &formal->second.default_value : nullptr;
}

template <class T>
std::optional<T> Builder::find(const std::string& name) const {
  const AttributeProto* a = attribute(name);
  if (a == nullptr) return std::nullopt;
  const std::span<const std::int64_t> ints(a->ints().data(), a->ints().size());
  // Small enough that no product of two overflows.
  const auto small = [&](std::int64_t value) {
    require(value >= INT32_MIN && value <= INT32_MAX, "attribute {} is out of range: {}",
            quote(name), value);
    return value;
  };
  if constexpr (std::is_same_v<T, std::int64_t>) return small(a->i());
  if constexpr (std::is_same_v<T, double>) return a->f();
  if constexpr (std::is_same_v<T, std::string>) return a->s();
  if constexpr (std::is_same_v<T, Dims>) {
    std::ranges::for_each(ints, small);
    return Dims(ints);
  }
  if constexpr (std::is_same_v<T, Tensor>) {
    switch (a->type()) {
      case AttributeProto::TENSOR: return scope_.model().file.tensor(a->t());
      case AttributeProto::INT: return ops::from_ints(std::array{a->i()}).at(0, 0);
      case AttributeProto::INTS: return ops::from_ints(ints);
      case AttributeProto::FLOAT: return ops::scalar(a->f(), DType::f32);
      case AttributeProto::FLOATS:
        return Tensor::copy_of(a->floats().data(), DType::f32, {a->floats().size()});
      default: fail("attribute {} has a type that is not supported", quote(name));
    }
  }
}

template std::optional<std::int64_t> Builder::find(const std::string&) const;
template std::optional<double> Builder::find(const std::string&) const;
template std::optional<std::string> Builder::find(const std::string&) const;
template std::optional<Dims> Builder::find(const std::string&) const;
template std::optional<Tensor> Builder::find(const std::string&) const;

std::optional<DType> Builder::element_type(const std::string& name) const {
  const auto number = find<std::int64_t>(name);
  return number ? std::optional(io::dtype_from_onnx(*number)) : std::nullopt;
}

std::int64_t Builder::wide_integer(const std::string& name, std::int64_t otherwise) const {
  const AttributeProto* a = attribute(name);
  return a != nullptr ? a->i() : otherwise;
}

DType Builder::target_type() const { return io::dtype_from_onnx(integer("to")); }

int Builder::position_in(const std::string& name,
                         std::initializer_list<std::string_view> choices) const {
  const auto value = find<std::string>(name);
  if (!value) return 0;
  const auto found = std::ranges::find(choices, *value);
  require(found != choices.end(), "attribute {} is {}, but must be one of: {}", quote(name),
          quote(*value), fmt::join(std::span(choices), ", "));
  return static_cast<int>(found - choices.begin());
}

Subgraph Builder::subgraph(const std::string& name, const std::vector<DType>& input_types) const {
  const AttributeProto* a = attribute(name);
  require(a != nullptr, "attribute {} is missing", quote(name));
  return scope_.import_subgraph(a->g(), input_types);
}

ValueId Builder::inline_subgraph(const std::string& name, ValueId input) {
  const AttributeProto* a = attribute(name);
  return a != nullptr ? scope_.inline_graph(a->g(), input) : input;
}

std::vector<std::string> Builder::strings(const std::string& name) const {
  const AttributeProto* a = attribute(name);
  return a != nullptr ? std::vector<std::string>(std::from_range, a->strings())
                      : std::vector<std::string>();
}

DType Builder::elements_of(const std::string& name) const {
  const AttributeProto* a = attribute(name);
  require(a != nullptr, "attribute {} is missing", quote(name));
  return io::dtype_from_onnx(inside_containers(a->tp()).tensor_type().elem_type());
}

ValueId Builder::as_standard(std::string_view name, Values inputs) {
  std::swap(inputs_, inputs);
  find_operator(name)->build(*this);
  inputs_ = std::move(inputs);
  return outputs_[0];
}

const Tensor& Builder::constant_input(std::size_t i) const {
  return scope_.graph().constant(input(i));
}

bool Builder::is_4_bit(int i) const { return scope_.is_4_bit(node_.input(i)); }

void Builder::attribute_as_input(const std::string& name, std::size_t i) {
  const auto value = find<Tensor>(name);
  if (!value) return;
  if (inputs_.size() <= i) inputs_.resize(i + 1, no_value);
  inputs_[i] = constant(*value);
}

bool Builder::wants_output(int i) const { return i < output_count() && !node_.output(i).empty(); }

std::optional<DType> Builder::declared_type(int i) const {
  return scope_.declared_type(node_.output(i));
}

void Builder::compute(std::vector<DType> types, Work work) {
  // Outputs that are left out at the end need not be computed.
  int wanted = output_count();
  while (wanted > 1 && !wants_output(wanted - 1)) --wanted;
  require(wanted <= std::ssize(types), "{} is the wrong number of outputs", wanted);
  types.resize(wanted);
  set_outputs(call(inputs_, types, std::move(work)));
}

void Builder::compute(DType type, Work work) {
  compute(std::vector(output_count(), type), std::move(work));
}

void Builder::compute(Work work) { compute(dtype(), std::move(work)); }

}  // namespace anybf16::onnx_import
