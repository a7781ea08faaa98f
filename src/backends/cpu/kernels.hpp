// Each primitive's file adds its rows to the kernel selector.
#pragma once

#include "core/backend.hpp"

namespace anybf16::cpu {

void add_attention_kernels(Backend& backend);
void add_cached_attention_kernels(Backend& backend);
void add_conv_kernels(Backend& backend);
void add_copy_kernels(Backend& backend);
void add_delta_rule_kernels(Backend& backend);
void add_elementwise_kernels(Backend& backend);
void add_indexing_kernels(Backend& backend);
void add_integer_product_kernels(Backend& backend);
void add_matmul_kernels(Backend& backend);
void add_narrow_product_kernels(Backend& backend);
void add_norm_kernels(Backend& backend);
void add_pool_kernels(Backend& backend);
void add_mix_rows_kernels(Backend& backend);
void add_quantize_kernels(Backend& backend);
void add_quantized_kernels(Backend& backend);
void add_reduce_kernels(Backend& backend);
void add_rotate_kernels(Backend& backend);
void add_scan_kernels(Backend& backend);
void add_softmax_kernels(Backend& backend);
void add_spelled_attention_kernels(Backend& backend);
void add_top_k_kernels(Backend& backend);

}  // namespace anybf16::cpu
