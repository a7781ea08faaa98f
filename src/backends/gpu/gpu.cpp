#include "backends/gpu/gpu.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "backends/gpu/launch.hpp"
#include "backends/gpu/recording.hpp"
#include "base/os/settings.hpp"

namespace anybf16::gpu {

Gpu::Gpu(std::unique_ptr<Driver> driver)
    : Backend(driver->info().device, &memory_),
      driver_(std::move(driver)),
      info_(driver_->info()),
      memory_(*driver_, *this),
      kernels_(*driver_) {
  choose_native_instructions();
  for (const auto add : {add_attention_kernels, add_elementwise_kernels, add_indexing_kernels,
                         add_language_model_kernels, add_long_row_kernels, add_matrix_unit_kernels,
                         add_product_kernels, add_reduce_kernels, add_window_kernels}) {
    add(*this);
  }
}

void Gpu::choose_native_instructions() {
  const Aspects offered = device_.aspects;
  Aspects& aspects = device_.aspects;
  aspects.native_bf16_conversion = aspects.native_bf16_arithmetic = false;
  aspects.native_bf16_matrix = aspects.f16_matrix = false;
  const auto use_if = [&](bool Aspects::* aspect, std::string_view name, const auto& works) {
    if (!(offered.*aspect)) return;
    aspects.*aspect = true;
    write_definitions();
    try {
      require(works(), "it gave wrong results");
    } catch (const Error& error) {
      aspects.*aspect = false;
      device_.notes.push_back(
          fmt::format("the native {} failed its self-test: {}", name, error.what()));
    }
  };
  const auto is_exact = [&] { return instructions_are_exact(); };
  if (!os::emulation_forced()) {
    use_if(&Aspects::native_bf16_conversion, "bf16 conversion", is_exact);
    use_if(&Aspects::native_bf16_arithmetic, "bf16 fma", is_exact);
    use_if(&Aspects::native_bf16_matrix, "bf16 matrix product",
           [&] { return matrix_units_work(*this, DType::bf16); });
  }
  if (os::emulation_forced() || !offered.native_bf16_matrix) {
    use_if(&Aspects::f16_matrix, "f16 matrix product",
           [&] { return matrix_units_work(*this, DType::f16); });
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
  std::string definitions = aspects.f64 ? "" : "#define ANYBF16_NO_F64 1\n";
  for (const auto& [macro, value] : macros)
    definitions += fmt::format("#define {} {}\n", macro, value);
  kernels_.define(std::move(definitions));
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
  if (table) return table;
  Recording::abandon();  // The table must not lie in a buffer that a replay writes.
  table = make();
  return table;
}

}  // namespace anybf16::gpu
