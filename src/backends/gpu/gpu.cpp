#include "backends/gpu/gpu.hpp"

#include <utility>

#include "backends/gpu/program_source.hpp"
#include "core/aspects.hpp"
#include "core/element.hpp"
#include "core/shapes.hpp"

namespace anybf16::gpu {
namespace {

constexpr std::int64_t absent = -1;

}  // namespace

Gpu::Gpu(std::unique_ptr<Driver> driver)
    : Backend(driver->info().device, &memory_),
      driver_(std::move(driver)),
      lanes_(driver_->info().lanes),
      memory_(*driver_, *this),
      kernels_(*driver_) {
  choose_native_instructions();
  for (const auto add : {add_elementwise_kernels, add_indexing_kernels, add_language_model_kernels,
                         add_product_kernels, add_reduce_kernels, add_window_kernels}) {
    add(*this);
  }
}

void Gpu::choose_native_instructions() {
  struct Candidate {
    bool Aspects::* aspect;
    std::string_view name;
    bool offered = false;
  };
  Aspects& aspects = device_.aspects;
  Candidate candidates[] = {{&Aspects::native_bf16_conversion, "conversion"},
                            {&Aspects::native_bf16_arithmetic, "fma"},
                            {&Aspects::native_bf16_matrix, "matrix product"}};
  for (Candidate& c : candidates) c.offered = std::exchange(aspects.*c.aspect, false);
  for (const Candidate& c : candidates) {
    if (!c.offered || emulation_forced()) continue;
    aspects.*c.aspect = true;
    write_definitions();
    try {
      const bool is_matrix = c.aspect == &Aspects::native_bf16_matrix;
      require(is_matrix ? matrix_units_work(*this) : instructions_are_exact(),
              "it gave wrong results");
    } catch (const Error& error) {
      aspects.*c.aspect = false;
      device_.notes.push_back(
          fmt::format("the native bf16 {} failed its self-test: {}", c.name, error.what()));
    }
  }
  write_definitions();
}

void Gpu::write_definitions() {
  const Aspects& aspects = device_.aspects;
  const std::pair<std::string_view, std::int64_t> macros[] = {
      {"ANYBF16_FLUSHES_DENORMALS", !aspects.f32_subnormals},
      {"ANYBF16_DIVIDES_INEXACTLY", !driver_->info().divides_exactly},
      {"NATIVE_CONVERSION", aspects.native_bf16_conversion},
      {"NATIVE_ARITHMETIC", aspects.native_bf16_arithmetic},
      {"LANES", lanes_},
      {"CONTRACTION_BLOCK", contraction_block},
      {"REDUCTION_BLOCK", reduction_block},
      {"PARTIALS", reduction_partials},
      {"FAULT_BAD_INDEX", bad_index},
      {"FAULT_DIVISION_BY_ZERO", division_by_zero},
      {"ABSENT", absent}};
  definitions_ = aspects.f64 ? "" : "#define ANYBF16_NO_F64 1\n";
  for (const auto& [macro, value] : macros)
    definitions_ += fmt::format("#define {} {}\n", macro, value);
}

bool Gpu::instructions_are_exact() const {
  const std::int64_t zero = 0;
  const Tensor failed = memory_.upload(Tensor::borrow(&zero, DType::i64, {}));
  Launch("self_test", "self_test", 128, *this).tensor(failed).run_items(1 << 16);
  return *memory_.download(failed).data<std::int64_t>() == 0;
}

Tensor Gpu::table(Op op, const std::function<Tensor()>& make) const {
  require_no_fork();
  const std::lock_guard lock(tables_mutex_);
  Tensor& table = tables_[op];
  if (!table) table = make();
  return table;
}

Launch::Launch(std::string_view file, std::string name, int group_size, const Gpu& gpu)
    : gpu_(gpu),
      file_(file),
      name_(std::move(name)),
      group_size_(group_size),
      definitions_(gpu.definitions_) {
  define("GROUP", group_size);
}

Launch& Launch::accumulate(DType dtype) {
  const DType wide = accumulator_type(dtype);
  require(wide != DType::f64 || gpu_.device().aspects.f64, "device {} has no float64 arithmetic",
          gpu_.device().name);
  return define("WIDE", wide).define("ACC", function_suffix(wide));
}

Launch& Launch::prepend(std::string code) {
  code_ = std::move(code);
  return *this;
}

Launch& Launch::buffer(const Tensor& x) {
  tensors_.push_back(gpu_.memory_.resident(x));
  arguments_.push_back(reinterpret_cast<std::uint64_t>(Memory::handle_of(tensors_.back())));
  return *this;
}

Launch& Launch::tensor(const Tensor& x) {
  if (!x) return words({}).numbers({absent});
  buffer(x);
  return numbers({tensors_.back().offset() / size_of(x.dtype())});
}

Launch& Launch::words(std::span<const std::int64_t> values) {
  return buffer(Tensor::borrow(values.data(), DType::i64, {std::ssize(values)}));
}

Launch& Launch::fault(bool may_fault) { return buffer(gpu_.memory_.fault_record(may_fault)); }

Launch& Launch::numbers(std::initializer_list<std::int64_t> values) {
  arguments_.insert(arguments_.end(), values.begin(), values.end());
  return *this;
}

void Launch::run_groups(std::int64_t groups) {
  on_device(gpu_, [&] {
    require(groups <= INT32_MAX, "{} groups are too many for one launch", groups);
    gpu_.memory_.note_launch();
    gpu_.driver_->launch(gpu_.kernels_.find(definitions_, code_, file_, name_), groups, group_size_,
                         arguments_);
  });
}

void Launch::run_items(std::int64_t items) { run_groups(ceil_div(items, group_size_)); }

}  // namespace anybf16::gpu
