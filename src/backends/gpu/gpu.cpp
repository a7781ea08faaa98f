#include "backends/gpu/gpu.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "backends/gpu/launch.hpp"
#include "base/os/settings.hpp"

namespace anybf16::gpu {

Gpu::Gpu(std::unique_ptr<Driver> driver)
    : Backend(driver->info().device, &memory_),
      driver_(std::move(driver)),
      info_(driver_->info()),
      memory_(*driver_, *this),
      kernels_(*driver_) {
  choose_native_instructions();
  for (const auto add :
       {add_elementwise_kernels, add_indexing_kernels, add_language_model_kernels,
        add_long_row_kernels, add_product_kernels, add_reduce_kernels, add_window_kernels}) {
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
    if (!c.offered || os::emulation_forced()) continue;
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
      {"ANYBF16_DIVIDES_INEXACTLY", !info_.divides_exactly},
      {"SOFTWARE_FMA", info_.has_software_fma},
      {"NATIVE_CONVERSION", aspects.native_bf16_conversion},
      {"NATIVE_ARITHMETIC", aspects.native_bf16_arithmetic},
      {"LANES", info_.lanes},
      {"CONTRACTION_BLOCK", contraction_block},
      {"REDUCTION_BLOCK", reduction_block},
      {"PARTIALS", reduction_partials},
      {"FAULT_BAD_INDEX", bad_index},
      {"FAULT_DIVISION_BY_ZERO", division_by_zero},
      {"ABSENT", absent_tensor}};
  definitions_ = aspects.f64 ? "" : "#define ANYBF16_NO_F64 1\n";
  for (const auto& [macro, value] : macros)
    definitions_ += fmt::format("#define {} {}\n", macro, value);
}

bool Gpu::instructions_are_exact() const {
  // Successes are counted, so that a kernel that does not run fails.
  constexpr std::int64_t values = 1 << 16;
  constexpr std::int64_t cost = 64;
  const std::vector<std::uint8_t> zeros(values);
  const Tensor passed = memory_.upload(Tensor::borrow(zeros.data(), DType::u8, {values}));
  Launch("self_test", "self_test", 128, *this).tensor(passed).run_items(values, cost);
  const Tensor results = memory_.download(passed);
  return std::ranges::count(std::span(results.data<std::uint8_t>(), values), 1) == values;
}

Tensor Gpu::table(Op op, const std::function<Tensor()>& make) const {
  require_no_fork();
  const std::lock_guard lock(tables_mutex_);
  Tensor& table = tables_[op];
  if (!table) table = make();
  return table;
}

}  // namespace anybf16::gpu
