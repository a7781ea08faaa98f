#include "backends/gpu/cuda/matrix_units.hpp"

#include <cublasLt.h>

#include "base/check.hpp"

namespace anybf16::gpu {
namespace {

void* address(const MatrixProduct::Operand& x) {
  return static_cast<std::byte*>(x.buffer) + x.offset;
}

cudaDataType type_of(DType dtype) {
  return dtype == DType::f32 ? CUDA_R_32F : dtype == DType::f16 ? CUDA_R_16F : CUDA_R_16BF;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
struct MatrixUnits::Api {
  os::SharedLibrary library;
  ANYBF16_IMPORT(cublasLtCreate);
  ANYBF16_IMPORT(cublasLtGetStatusString);
  ANYBF16_IMPORT(cublasLtMatmul);
  ANYBF16_IMPORT(cublasLtMatmulAlgoGetHeuristic);
  ANYBF16_IMPORT(cublasLtMatmulDescCreate);
  ANYBF16_IMPORT(cublasLtMatmulDescDestroy);
  ANYBF16_IMPORT(cublasLtMatmulDescSetAttribute);
  ANYBF16_IMPORT(cublasLtMatmulPreferenceCreate);
  ANYBF16_IMPORT(cublasLtMatmulPreferenceSetAttribute);
  ANYBF16_IMPORT(cublasLtMatrixLayoutCreate);
  ANYBF16_IMPORT(cublasLtMatrixLayoutDestroy);
  ANYBF16_IMPORT(cublasLtMatrixLayoutSetAttribute);
  // NOLINTEND(readability-identifier-naming)

  void check(cublasStatus_t status) const {
    require(status == CUBLAS_STATUS_SUCCESS, "cuBLASLt failed: {}",
            cublasLtGetStatusString(status));
  }

  /// A batch of column-major matrices.
  auto layout(cudaDataType type, std::int64_t rows, std::int64_t columns,
              std::int64_t column_stride, std::int64_t batch, std::int64_t batch_stride) const {
    cublasLtMatrixLayout_t handle = nullptr;
    check(cublasLtMatrixLayoutCreate(&handle, type, rows, columns, column_stride));
    std::unique_ptr<cublasLtMatrixLayoutOpaque_t, decltype(cublasLtMatrixLayoutDestroy)> owner(
        handle, cublasLtMatrixLayoutDestroy);
    if (batch == 1) return owner;
    const auto count = static_cast<std::int32_t>(batch);
    check(cublasLtMatrixLayoutSetAttribute(handle, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &count,
                                           sizeof count));
    check(cublasLtMatrixLayoutSetAttribute(handle, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                                           &batch_stride, sizeof batch_stride));
    return owner;
  }
};

MatrixUnits::MatrixUnits(Handle workspace, Handle stream, CudaVersion driver)
    : workspace_(workspace), stream_(stream) {
  use_cuda_library("cublasLt", driver, [&](const os::SharedLibrary& library) {
    api_ = std::make_shared<const Api>(Api{library});
    api_->check(api_->cublasLtCreate(&library_));
  });
  cublasLtMatmulPreference_t preference = nullptr;
  api_->check(api_->cublasLtMatmulPreferenceCreate(&preference));
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t name, const auto& value) {
    api_->check(api_->cublasLtMatmulPreferenceSetAttribute(preference, name, &value, sizeof value));
  };
  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, std::uint64_t{workspace_bytes});
  // Otherwise the parts of a sum might be rounded to bf16 before they are added.
  prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
         std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  preference_ = preference;
}

/// A row-major matrix is its transpose in column-major order, so this asks for out' = b' a'.
void MatrixUnits::multiply(const MatrixProduct& p) const {
  const Api& lt = *api_;
  cublasLtMatmulDesc_t description = nullptr;
  lt.check(lt.cublasLtMatmulDescCreate(&description, CUBLAS_COMPUTE_32F, CUDA_R_32F));
  const std::unique_ptr<cublasLtMatmulDescOpaque_t, decltype(&cublasLtMatmulDescDestroy)> owner(
      description, lt.cublasLtMatmulDescDestroy);
  const bool by_rows = p.n_stride == 1;
  const std::int32_t operation = by_rows ? CUBLAS_OP_N : CUBLAS_OP_T;
  lt.check(lt.cublasLtMatmulDescSetAttribute(description, CUBLASLT_MATMUL_DESC_TRANSA, &operation,
                                             sizeof operation));

  const cudaDataType type = type_of(p.operand_type);
  const auto b = by_rows ? lt.layout(type, p.n, p.k, p.k_stride, p.batch, p.b.batch_stride)
                         : lt.layout(type, p.k, p.n, p.n_stride, p.batch, p.b.batch_stride);
  const auto a = lt.layout(type, p.k, p.m, p.a_stride, p.batch, p.a.batch_stride);
  const auto out = lt.layout(type_of(p.out_type), p.n, p.m, p.n, p.batch, p.out.batch_stride);
  cublasLtMatmulHeuristicResult_t best{};
  int found = 0;
  lt.check(lt.cublasLtMatmulAlgoGetHeuristic(
      library_, description, b.get(), a.get(), out.get(), out.get(),
      static_cast<cublasLtMatmulPreference_t>(preference_), 1, &best, &found));
  require(found > 0, "cuBLASLt has no kernel for this product");
  const float one = 1;
  const float zero = 0;
  lt.check(lt.cublasLtMatmul(library_, description, &one, address(p.b), b.get(), address(p.a),
                             a.get(), &zero, address(p.out), out.get(), address(p.out), out.get(),
                             &best.algo, workspace_, workspace_bytes,
                             static_cast<cudaStream_t>(stream_)));
}

}  // namespace anybf16::gpu
