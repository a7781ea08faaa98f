// How a product is cut into tasks, for the caches and the threads.
#pragma once

#include <cstdint>

#include "backends/cpu/product/product.hpp"

namespace anybf16::cpu {

/// A task is `rows` by `columns` of one product's result. It takes `k` terms at a time.
struct Blocking {
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t k;
};

Blocking choose_blocking(const Product& p, int threads);

inline bool is_coded(const Product& p) { return p.packed != nullptr && p.packed->is_coded(); }

/// Whether the right operand is in bands of columns that must be decoded.
inline bool is_compressed(const Product& p) { return is_coded(p) || p.quantized != nullptr; }

/// Whether the right operand is used too little to be worth putting in panels.
bool stays_unpacked(const Product& p);

/// With many rows, the left operand comes from memory more often than the right one.
inline bool has_many_rows(const Product& p) { return p.m > 256; }

/// With a short k, a product's time goes on writing its result, so threads should not share rows.
inline bool has_short_k(const Product& p) { return p.k <= 128; }

}  // namespace anybf16::cpu
