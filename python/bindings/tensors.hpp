// The tensors of PyTorch, and of other libraries with DLPack's C interface, as Tensors and back.
#pragma once

#include <nanobind/nanobind.h>

#include <optional>
#include <vector>

#include "anybf16/tensor.hpp"

struct DLPackExchangeAPI;

namespace anybf16::python {

namespace nb = nanobind;

/// A type of tensors that has DLPack's table of C functions, as PyTorch's has from 2.10 on.
/// DLPack's Python methods would take several times as long as a whole call on a small array.
struct TensorType {
  const DLPackExchangeAPI* api;
  bool is_pytorch = false;
  /// A subclass such as DTensor or a quantised weight, whose memory need not hold its values.
  bool has_own_dispatch = false;
};

/// Nothing if `value` is no tensor.
std::optional<TensorType> tensor_type_of(nb::handle value);

/// Whether `value` has the last type of tensors that was met. No other test of a type is as quick.
bool is_known_tensor(nb::handle value);

/// The values of `tensor`. If its memory does not show them, they are in a clone added to `kept`.
Tensor values_of(const TensorType& type, nb::handle tensor, std::vector<nb::object>& kept);

/// The memory of `tensor`, to write a result to. Call `finish_writing` afterwards.
Tensor writable_memory_of(const TensorType& type, nb::handle tensor);

/// If `value` is a PyTorch tensor, makes it show what was written to its `memory`, to autograd too.
void finish_writing(nb::handle value, const Tensor& memory);

/// What the memory of a PyTorch tensor holds, for a kernel below PyTorch's dispatcher, which has
/// dealt with the tensor's other state. No tensor for None.
Tensor memory_of(nb::handle tensor);

/// A tensor of the library that `api` belongs to, which takes over the buffer of `tensor`.
nb::object wrap_for_dlpack(const DLPackExchangeAPI& api, Tensor&& tensor);

}  // namespace anybf16::python
