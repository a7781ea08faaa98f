// A product of a few rows with weights in the 12-bit code, as a step of several texts or guesses
// has. Memory and arithmetic take about as long as each other then, so they must overlap.
#pragma once

#include "backends/cpu/elementwise/epilogue.hpp"
#include "backends/cpu/product/product.hpp"

namespace anybf16::cpu {

bool suits_chunks(const Product& product);

/// Takes what `multiply_tiled` does.
void multiply_in_chunks(const Product& product, bool dot, const Epilogue* epilogue);

}  // namespace anybf16::cpu
