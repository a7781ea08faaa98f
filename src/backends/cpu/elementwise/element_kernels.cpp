#include "backends/cpu/elementwise/element_kernels.hpp"

#include <array>

#include "backends/cpu/elementwise/tables.hpp"
#include "core/element.hpp"

namespace anybf16::cpu {
namespace {

struct AccumulatorKernels {
  ElementKernel widen;
  ElementKernel add;
  ElementKernel narrow;
};

const AccumulatorKernels& accumulator_kernels(DType dtype) {
  static const auto table = [] {
    std::array<AccumulatorKernels, all_dtypes.size()> rows{};
    for (const DType stored : all_dtypes) {
      const DType wide = accumulator_type(stored);
      rows[static_cast<int>(stored)] = {find_element_kernel({Op::cast, stored, wide}),
                                        find_element_kernel({Op::add, wide, wide}),
                                        find_element_kernel({Op::cast, wide, stored})};
    }
    return rows;
  }();
  return table[static_cast<int>(dtype)];
}

}  // namespace

ElementKernel find_element_kernel(const ElementKey& key) {
  if (const ElementKernel kernel = find_table_kernel(key)) return kernel;
  if (const ElementKernel kernel = find_bundled_kernel(key)) return kernel;
  if (const ElementKernel kernel = find_lane_kernel(key)) return kernel;
  return key.op == Op::cast ? find_cast_kernel(key.operand, key.result) : find_plain_kernel(key);
}

void load_accumulators(const void* from, DType dtype, void* to, std::int64_t count) {
  accumulator_kernels(dtype).widen({.in = {from}, .out = to, .count = count});
}

void store_accumulators(void* from, const void* bias, void* to, DType dtype, std::int64_t count) {
  const AccumulatorKernels& kernels = accumulator_kernels(dtype);
  if (bias != nullptr) kernels.add({.in = {from, bias}, .out = from, .count = count});
  // A cast to the same type makes NaNs canonical.
  kernels.narrow({.in = {from}, .out = to, .count = count});
}

}  // namespace anybf16::cpu
