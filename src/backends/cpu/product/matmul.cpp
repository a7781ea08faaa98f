#include <memory>

#include "backends/cpu/kernels.hpp"
#include "backends/cpu/product/product.hpp"

namespace anybf16::cpu {
namespace {

using primitive::Matmul;
using primitive::PackWeights;

class MatmulProduct final : public Product {
 public:
  static bool has_better_kernel(const Matmul& /*work*/) { return false; }
  static const Tensor& left(const Matmul& work) { return work.a; }
  static const Tensor& right(const Matmul& work) { return work.b; }
  static std::int64_t rows(const Matmul& work) { return work.a.shape(-2); }

  explicit MatmulProduct(const Matmul& work)
      : Product(work.a, work.b, work.out, work.out.size() / (rows(work) * work.out.shape(-1)),
                rows(work), work.out.stride(-2)),
        work_(work) {}

  Item item(std::int64_t index) const override {
    return {matrix(work_.a, index), packed != nullptr ? nullptr : matrix(work_.b, index), 0,
            work_.bias ? work_.bias.data() : nullptr, matrix(work_.out, index)};
  }

  void find_rows(const Item& item, const Rows& rows, std::byte* /*room*/,
                 const std::byte** starts) const override {
    const std::int64_t stride = work_.a.stride(-2);
    for (int r = 0; r < rows.count; ++r) {
      starts[r] = item.left + ((rows.first + r) * stride + rows.first_term) * size_of(left_type);
    }
  }

  StridedBytes memory_of(const Item& item, const Rows& rows) const override {
    const std::int64_t size = size_of(left_type);
    const std::int64_t stride = work_.a.stride(-2) * size;
    return {item.left + rows.first * stride + rows.first_term * size, rows.count, rows.terms * size,
            stride};
  }

 private:
  static std::byte* matrix(const Tensor& tensor, std::int64_t index) {
    std::int64_t offset = 0;
    for (int axis = tensor.rank() - 3; index > 0; index /= tensor.shape()[axis--]) {
      offset += index % tensor.shape()[axis] * tensor.strides()[axis];
    }
    return tensor.data() + offset * size_of(tensor.dtype());
  }

  const Matmul& work_;
};

/// It also takes f32, which only matrix products can then read.
void pack_weights(const PackWeights& work) {
  const Tensor& weights = work.weights;
  const Tensor groups = weights.rank() == 2 ? weights.unsqueeze(0) : weights;
  work.packed = Tensor(std::make_shared<PackedWeights>(groups, work.read_once), weights.dtype(),
                       weights.shape());
}

}  // namespace

void add_matmul_kernels(Backend& backend) {
  add_product_kernels<Matmul, MatmulProduct>(backend);
  backend.add<PackWeights>({"pack.panels", "tiles read panels of bf16 pairs", pack_weights});
}

}  // namespace anybf16::cpu
