// cuBLASLt's product of column-major bf16 or f16 matrices, with sums in f32. Like the real one, it
// adds in an order of its own.
#include <cublasLt.h>
#include <fmt/format.h>

#include <bit>
#include <cstdint>
#include <cstring>

#include "card.hpp"
#include "kernel.hpp"
#include "release.hpp"
#include "settings.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): the name is NVIDIA's.
struct cublasLtContext {
  stand_in::Card* card;
  int products = 0;
};

namespace stand_in {
namespace {

struct Layout {
  cudaDataType type;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t column_stride;
  std::int32_t batch = 1;
  std::int64_t batch_stride = 0;

  std::int64_t position(std::int64_t matrix, std::int64_t row, std::int64_t column) const {
    return matrix * batch_stride + column * column_stride + row;
  }
};

struct Preference {
  std::uint64_t workspace_bytes = 0;
  std::uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_MASK;
};

struct Description {
  std::int32_t on_a = CUBLAS_OP_N;
};

Layout& layout_of(cublasLtMatrixLayout_t handle) { return *reinterpret_cast<Layout*>(handle); }

template <class T>
cublasStatus_t set(T& attribute, const void* value, std::size_t bytes) {
  if (value == nullptr || bytes != sizeof attribute) return CUBLAS_STATUS_INVALID_VALUE;
  std::memcpy(&attribute, value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

CUdeviceptr address_of(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

/// Null unless all of them are in one allocation.
template <class T>
T* elements(const Card& card, const void* pointer, const Layout& x) {
  const std::int64_t last = x.position(x.batch - 1, x.rows - 1, x.columns - 1);
  return reinterpret_cast<T*>(card.find(address_of(pointer), (last + 1) * sizeof(T)));
}

struct Product {
  const void* a;
  const void* b;
  void* out;
  Layout left, right, result;
  bool transposes_a;

  bool is_sound() const {
    for (const Layout& x : {left, right, result}) {
      if (x.column_stride < x.rows || x.batch != result.batch || x.batch < 1) return false;
    }
    return (transposes_a ? left.columns : left.rows) == result.rows &&
           (transposes_a ? left.rows : left.columns) == right.rows &&
           right.columns == result.columns;
  }

  CUresult run(const Card& card) const {
    const auto* x = elements<std::uint16_t>(card, a, left);
    const auto* y = elements<std::uint16_t>(card, b, right);
    const bool rounds = result.type != CUDA_R_32F;
    auto* sums = rounds ? nullptr : elements<float>(card, out, result);
    auto* rounded = rounds ? elements<std::uint16_t>(card, out, result) : nullptr;
    if (x == nullptr || y == nullptr || (sums == nullptr && rounded == nullptr))
      return explain(CUDA_ERROR_ILLEGAL_ADDRESS, "cuBLASLt was given a matrix out of bounds");
    const auto widen = [&](std::uint16_t bits) {
      return left.type == CUDA_R_16F ? static_cast<float>(std::bit_cast<_Float16>(bits))
                                     : std::bit_cast<float>(std::uint32_t{bits} << 16);
    };
    for (int matrix = 0; matrix < result.batch; ++matrix) {
      for (std::int64_t column = 0; column < result.columns; ++column) {
        for (std::int64_t row = 0; row < result.rows; ++row) {
          float sum = 0;
          for (std::int64_t i = right.rows; i-- > 0;) {
            const auto at =
                transposes_a ? left.position(matrix, i, row) : left.position(matrix, row, i);
            sum += widen(x[at]) * widen(y[right.position(matrix, i, column)]);
          }
          const auto at = result.position(matrix, row, column);
          if (rounded != nullptr) cvt_rn_bf16_f32(rounded[at], sum);
          if (sums != nullptr) sums[at] = sum;
        }
      }
    }
    return CUDA_SUCCESS;
  }
};

}  // namespace
}  // namespace stand_in

using namespace stand_in;

// NOLINTBEGIN(readability-identifier-naming)
const char* cublasLtGetStatusString(cublasStatus_t status) {
  return status == CUBLAS_STATUS_NOT_SUPPORTED ? "the requested functionality is not supported"
                                               : "the stand-in refuses";
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  if (current_card() == nullptr || major_of(release()) > major_of(driver_version()))
    return CUBLAS_STATUS_NOT_INITIALIZED;
  *handle = new cublasLtContext{current_card()};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* handle, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t column_stride) {
  *handle = reinterpret_cast<cublasLtMatrixLayout_t>(new Layout{
      type, static_cast<std::int64_t>(rows), static_cast<std::int64_t>(columns), column_stride});
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t handle) {
  delete &layout_of(handle);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t handle,
                                                cublasLtMatrixLayoutAttribute_t attribute,
                                                const void* value, size_t bytes) {
  if (attribute == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT)
    return set(layout_of(handle).batch, value, bytes);
  if (attribute == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET)
    return set(layout_of(handle).batch_stride, value, bytes);
  return CUBLAS_STATUS_NOT_SUPPORTED;
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* handle, cublasComputeType_t sums,
                                        cudaDataType_t scales) {
  if (sums != CUBLAS_COMPUTE_32F || scales != CUDA_R_32F) return CUBLAS_STATUS_NOT_SUPPORTED;
  *handle = reinterpret_cast<cublasLtMatmulDesc_t>(new Description);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t handle) {
  delete reinterpret_cast<Description*>(handle);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t handle,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void* value, size_t bytes) {
  if (attribute != CUBLASLT_MATMUL_DESC_TRANSA) return CUBLAS_STATUS_NOT_SUPPORTED;
  return set(reinterpret_cast<Description*>(handle)->on_a, value, bytes);
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* handle) {
  *handle = reinterpret_cast<cublasLtMatmulPreference_t>(new Preference);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t handle,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void* value, size_t bytes) {
  auto& preference = *reinterpret_cast<Preference*>(handle);
  if (attribute == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES)
    return set(preference.workspace_bytes, value, bytes);
  if (attribute == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK)
    return set(preference.reductions, value, bytes);
  return CUBLAS_STATUS_NOT_SUPPORTED;
}

// There is one algorithm. It is withheld from a caller who would let partial sums be rounded.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatmulPreference_t preference, int /*wanted*/,
                                              cublasLtMatmulHeuristicResult_t* results,
                                              int* found) {
  *results = {};
  *found = reinterpret_cast<Preference*>(preference)->reductions ==
           CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t description,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace,
                              size_t workspace_bytes, cudaStream_t stream) {
  const std::lock_guard lock(driver_mutex());
  Card& card = *handle->card;
  if (current_card() != &card || card.error() != CUDA_SUCCESS)
    return CUBLAS_STATUS_EXECUTION_FAILED;
  const Product product{a,
                        b,
                        d,
                        layout_of(a_layout),
                        layout_of(b_layout),
                        layout_of(d_layout),
                        reinterpret_cast<Description*>(description)->on_a == CUBLAS_OP_T};
  if (!product.is_sound() || address_of(workspace) % allocation_alignment != 0 ||
      card.find(address_of(workspace), workspace_bytes) == nullptr) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  // The default preferences assume 256-byte alignment.
  const bool is_aligned = (address_of(a) | address_of(b) | address_of(d)) % 256 == 0;
  const bool is_plain = *static_cast<const float*>(alpha) == 1 &&
                        *static_cast<const float*>(beta) == 0 && c == d && c_layout == d_layout &&
                        algorithm != nullptr && card.works_on(stream);
  const cudaDataType type = product.left.type;
  const bool has_types =
      product.right.type == type && (type == CUDA_R_16F ? product.result.type == CUDA_R_32F
                                                        : type == CUDA_R_16BF && card.sm >= 80 &&
                                                              product.result.type != CUDA_R_16F);
  const auto limit = planted("products");
  if (!is_aligned || !is_plain || !has_types || (limit && handle->products >= std::stoi(*limit)))
    return CUBLAS_STATUS_NOT_SUPPORTED;
  ++handle->products;
  log(fmt::format("multiply by cuBLASLt {}", major_of(release())));
  card.enqueue([product, &card] { return product.run(card); });
  return CUBLAS_STATUS_SUCCESS;
}
// NOLINTEND(readability-identifier-naming)
