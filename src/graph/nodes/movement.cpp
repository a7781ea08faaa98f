#include "graph/nodes/movement.hpp"

#include <optional>

#include "base/check.hpp"
#include "core/shapes.hpp"
#include "ops/host.hpp"
#include "ops/indexing.hpp"
#include "ops/movement.hpp"

namespace anybf16::graph {
namespace {

/// Those of all the inputs, if they are few enough.
std::optional<Dims> joined_elements(const Inference& in) {
  Dims all;
  for (std::size_t i = 0; i < in.input_count(); ++i) {
    const std::optional<Dims> part = in.elements(i);
    if (!part || all.size() + part->size() > max_rank) return std::nullopt;
    all.append(*part);
  }
  return all;
}

}  // namespace

Tensor Concat::run(const Call& in) const { return ops::concat(in.inputs(), axis, in.caches()); }

void Concat::infer(Inference& in) const {
  if (in.shape(0) == nullptr) return;
  Dims shape = *in.shape(0);
  const std::int64_t along = resolve_axes({axis}, shape.size())[0];
  std::int64_t& total = shape[along];
  for (std::size_t i = 1; i < in.input_count(); ++i) {
    const Dims* part = in.shape(i);
    const bool counts = part != nullptr && part->size() == shape.size() && is_known((*part)[along]);
    if (!counts || !is_known(total) || __builtin_add_overflow(total, (*part)[along], &total))
      total = in.new_symbol();
  }
  in.set_shape(shape);
  if (const auto elements = shape.size() == 1 ? joined_elements(in) : std::nullopt)
    in.set_elements(*elements);
}

std::string Concat::attributes() const { return fmt::format("axis {}", axis); }

Tensor Gather::run(const Call& in) const { return ops::gather(in[0], in[1], axis); }

void Gather::infer(Inference& in) const {
  const Dims* x = in.shape(0);
  if (x == nullptr || in.shape(1) == nullptr) return;
  const auto along = static_cast<int>(resolve_axes({axis}, x->size())[0]);
  in.set_shape(x->first(along) + *in.shape(1) + x->from(along + 1));

  const std::optional<Dims> elements = x->size() == 1 ? in.elements(0) : std::nullopt;
  std::optional<Dims> taken = in.integers(1);
  if (!elements || !taken) return;
  for (std::int64_t& index : *taken) {
    if (index < -elements->size() || index >= elements->size()) return;
    index = (*elements)[index < 0 ? index + elements->size() : index];
  }
  in.set_elements(*taken);
}

std::string Gather::attributes() const { return fmt::format("axis {}", axis); }

Tensor GatherElements::run(const Call& in) const {
  return ops::gather_elements(in[0], in[1], axis);
}

void GatherElements::infer(Inference& in) const {
  if (const Dims* indices = in.shape(1)) in.set_shape(*indices);
}

Tensor GatherColumns::run(const Call& in) const { return ops::gather_columns(in[0], in[1]); }

Tensor WantedRows::run(const Call& in) const {
  const std::int64_t length = in[0].shape(1);
  if (in.texts().size() <= 1) {
    const std::int64_t wanted = in.texts().empty() ? ops::to_int(in[1]) : in.texts()[0].wanted;
    require(wanted >= 0, "cannot keep {} rows", wanted);
    return wanted == 0 || wanted >= length ? in[0] : in[0].slice(1, length - wanted, wanted);
  }
  std::vector<std::int64_t> rows;
  std::int64_t end = 0;
  for (const TextRows& text : in.texts()) {
    end += text.count;
    for (std::int64_t row = end - text.wanted; row < end; ++row) rows.push_back(row);
  }
  return std::ssize(rows) == length ? in[0] : ops::gather(in[0], ops::from_ints(rows), 1);
}

void WantedRows::infer(Inference& in) const {
  const Dims* x = in.shape(0);
  if (x != nullptr && x->size() >= 2) in.set_shape(Dims{(*x)[0], in.new_symbol()} + x->from(2));
}

}  // namespace anybf16::graph
