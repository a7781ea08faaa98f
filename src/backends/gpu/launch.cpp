#include "backends/gpu/launch.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "backends/gpu/program_source.hpp"
#include "backends/gpu/recording.hpp"
#include "core/element.hpp"
#include "core/shapes.hpp"

namespace anybf16::gpu {
namespace {

/// For one item in one launch. Accesses that wait for each other take up to half a microsecond, so
/// this is about 10 ms.
constexpr std::int64_t max_item_cost = 1 << 14;

/// For each compute unit in one launch. That is about half a second on the smallest, which make
/// eight FMAs a cycle, and a few milliseconds on NVIDIA's.
constexpr std::int64_t max_unit_cost = 1 << 24;

}  // namespace

Launch::Launch(std::string_view file, std::string name, int group_size, const Gpu& gpu)
    : gpu_(gpu), file_(file), name_(std::move(name)), group_size_(group_size) {}

Launch& Launch::accumulate(DType dtype) {
  const DType wide = accumulator_type(dtype);
  require(wide != DType::f64 || gpu_.device().aspects.f64, "device {} has no float64 arithmetic",
          gpu_.device().name);
  return define("WIDE", wide).define("ACC", function_suffix(wide));
}

Launch& Launch::prepend(std::string_view code) {
  code_ = code;
  return *this;
}

int Launch::group_size() {
  if (kernel_ != nullptr) return group_size_;
  // A group holds at least one team of a reduction.
  const int least = std::min<int>(group_size_, reduction_partials);
  const int allowed = std::bit_floor<unsigned>(gpu_.info().limits.group_size);
  return on_device(gpu_, [&] {
    for (group_size_ = std::min(group_size_, allowed); group_size_ >= least; group_size_ /= 2) {
      kernel_ = gpu_.kernels_.find(definitions_, code_, file_, name_, group_size_);
      if (kernel_ != nullptr) return group_size_;
    }
    fail("the driver cannot run kernel {} even in groups of {}", name_, least);
  });
}

Launch& Launch::buffer(const Tensor& x) {
  tensors_.push_back(gpu_.memory_.resident(x));
  arguments_.push_back(reinterpret_cast<std::uint64_t>(Memory::handle_of(tensors_.back())));
  return *this;
}

Launch& Launch::tensor(const Tensor& x) {
  if (!x) return words({}).numbers({absent_tensor});
  buffer(x);
  return numbers({tensors_.back().offset() / size_of(x.dtype())});
}

Launch& Launch::words(std::span<const std::int64_t> values) {
  return buffer(Tensor::borrow(values.data(), DType::i64, {std::ssize(values)}));
}

Launch& Launch::fault(bool may_fault) { return buffer(gpu_.memory_.fault_record(may_fault)); }

Launch& Launch::numbers(std::initializer_list<std::int64_t> values) {
  arguments_.append_range(values);
  return *this;
}

Launch& Launch::overlap(const Tensor& read_early) {
  const Recording* recording = Recording::current();
  overlaps_ = recording != nullptr && !(read_early && recording->has_allocated(read_early));
  return *this;
}

void Launch::run_groups(std::int64_t groups, std::int64_t cost) {
  const Limits& limits = gpu_.info().limits;
  const std::int64_t group_cost = std::max<std::int64_t>(cost, 1) * group_size();
  const std::int64_t units = std::max(limits.compute_units, 1);
  // Some drivers count the items of a launch in 32 bits.
  std::int64_t step = INT32_MAX / group_size_;
  if (limits.has_watchdog)
    step = std::min(step, units * std::max<std::int64_t>(max_unit_cost / group_cost, 1));
  on_device(gpu_, [&] {
    gpu_.memory_.note_launch();
    for (std::int64_t first = 0; first < groups; first += step) {
      const std::int64_t count = std::min(step, groups - first);
      arguments_[0] = first;
      gpu_.driver_->launch(kernel_, count, group_size_, arguments_);
      if (Recording* recording = Recording::current())
        recording->add({kernel_, count, group_size_, arguments_, overlaps_}, tensors_);
      // A driver may hand over many launches as one job, and the watchdog times the job. A launch
      // with few groups lasts as long as one with a group for every unit.
      if (limits.has_watchdog) gpu_.unflushed_cost_ += ceil_div(count, units) * group_cost;
      if (gpu_.unflushed_cost_ >= max_unit_cost / 2) {
        gpu_.unflushed_cost_ = 0;
        gpu_.driver_->flush();
      }
    }
  });
}

void Launch::run_items(std::int64_t items, std::int64_t cost) {
  run_groups(ceil_div(items, group_size()), cost);
}

void Launch::run_turns(std::int64_t items, std::int64_t turns, std::int64_t cost) {
  const std::int64_t step = max_turns(cost);
  for (std::int64_t first = 0; first < turns; first += step) {
    const std::int64_t end = std::min(turns, first + step);
    numbers({first, end}).run_items(items, (end - first) * cost);
    arguments_.resize(arguments_.size() - 2);
  }
}

std::int64_t Launch::max_turns(std::int64_t cost) const {
  if (!gpu_.info().limits.has_watchdog) return INT32_MAX;
  return std::max<std::int64_t>(max_item_cost / cost, 1);
}

}  // namespace anybf16::gpu
