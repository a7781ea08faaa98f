// ONNX's sequences and optionals, as a session takes and gives them.
//
// Both travel as a Tensor that has the type of the elements, and no elements of its own. An
// optional that has a value is just that value.
#pragma once

#include <span>
#include <vector>

#include "anybf16/tensor.hpp"

namespace anybf16 {

#pragma GCC visibility push(default)

/// Throws unless each of `items` is a tensor of `dtype`. Their shapes may differ.
Tensor make_sequence(DType dtype, std::vector<Tensor> items);
bool is_sequence(const Tensor& x);
/// Throws if `sequence` is none.
std::span<const Tensor> items_of(const Tensor& sequence);

Tensor empty_optional(DType dtype);
bool is_empty_optional(const Tensor& x);

#pragma GCC visibility pop

}  // namespace anybf16
