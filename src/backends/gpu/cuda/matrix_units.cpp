#include "backends/gpu/cuda/matrix_units.hpp"

#include <cublasLt.h>

#include "base/check.hpp"

namespace anybf16::gpu {
namespace {

void* address(const MatrixProduct::Operand& x) {
  return static_cast<std::byte*>(x.buffer) + x.offset;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
struct MatrixUnits::Api {
  os::SharedLibrary library;
  ANYBF16_IMPORT(cublasLtCreate);
  ANYBF16_IMPORT(cublasLtGetStatusString);
  ANYBF16_IMPORT(cublasLtMatmul);
  ANYBF16_IMPORT(cublasLtMatmulDescCreate);
  ANYBF16_IMPORT(cublasLtMatmulDescDestroy);
  ANYBF16_IMPORT(cublasLtMatmulDescSetAttribute);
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

MatrixUnits::MatrixUnits(Handle workspace, CudaVersion driver) : workspace_(workspace) {
  use_cuda_library("cublasLt", driver, [&](const os::SharedLibrary& library) {
    api_ = std::make_shared<const Api>(Api{library});
    api_->check(api_->cublasLtCreate(&library_));
  });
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

  const auto b = by_rows ? lt.layout(CUDA_R_16BF, p.n, p.k, p.k_stride, p.batch, p.b.batch_stride)
                         : lt.layout(CUDA_R_16BF, p.k, p.n, p.n_stride, p.batch, p.b.batch_stride);
  const auto a = lt.layout(CUDA_R_16BF, p.k, p.m, p.a_stride, p.batch, p.a.batch_stride);
  const auto out = lt.layout(CUDA_R_32F, p.n, p.m, p.n, p.batch, p.out.batch_stride);
  const float one = 1;
  const float zero = 0;
  lt.check(lt.cublasLtMatmul(library_, description, &one, address(p.b), b.get(), address(p.a),
                             a.get(), &zero, address(p.out), out.get(), address(p.out), out.get(),
                             nullptr, workspace_, workspace_bytes, nullptr));
}

}  // namespace anybf16::gpu
