// The product with weights of 4 or 8 bits.
#include "backends/cpu/kernels.hpp"
#include "backends/cpu/product/product.hpp"

namespace anybf16::cpu {
namespace {

using primitive::QuantizedMatmul;

class QuantizedProduct final : public Product {
 public:
  explicit QuantizedProduct(const QuantizedMatmul& work) : Product(work) {}

  Item item(std::int64_t /*index*/) const override {
    return {quantized->a.data(), nullptr, 0, quantized->bias ? quantized->bias.data() : nullptr,
            out};
  }

  void find_rows(const Item& item, const Rows& rows, std::byte* /*room*/,
                 const std::byte** starts) const override {
    const StridedBytes memory = memory_of(item, rows);
    for (int r = 0; r < rows.count; ++r) starts[r] = memory.start + r * memory.stride;
  }

  StridedBytes memory_of(const Item& item, const Rows& rows) const override {
    const std::int64_t size = size_of(left_type);
    return {item.left + (rows.first * k + rows.first_term) * size, rows.count, rows.terms * size,
            k * size};
  }
};

template <bool dot>
void multiply(const QuantizedMatmul& work) {
  multiply_tiled(QuantizedProduct(work), dot);
}

template <bool dot>
void multiply_and_finish(const primitive::Fused<QuantizedMatmul>& fused) {
  multiply_tiled(QuantizedProduct(fused.work), dot, &fused.epilogue);
}

}  // namespace

void add_quantized_kernels(Backend& backend) {
  using Fused = primitive::Fused<QuantizedMatmul>;
  constexpr std::string_view by_dot =
      "levels are exact in bf16, and the CPU has an exact bf16 dot product";
  constexpr std::string_view by_fma = "levels are widened to f32 in cache and registers";
  backend.add<QuantizedMatmul>(
      {"quantized.tiled.dot", by_dot, multiply<true>, 1,
       [](const QuantizedMatmul& work) { return work.a.dtype() == DType::bf16; },
       &Aspects::native_bf16_dot});
  backend.add<QuantizedMatmul>({"quantized.tiled.fma", by_fma, multiply<false>});
  backend.add<Fused>({"quantized.tiled.dot.epilogue", by_dot, multiply_and_finish<true>, 1,
                      [](const Fused& fused) { return fused.work.a.dtype() == DType::bf16; },
                      &Aspects::native_bf16_dot});
  backend.add<Fused>({"quantized.tiled.fma.epilogue", by_fma, multiply_and_finish<false>});
}

}  // namespace anybf16::cpu
