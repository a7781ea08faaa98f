// NumPy arrays and PyTorch tensors as Tensors, and back, without copies.
#pragma once

#include <nanobind/nanobind.h>

#include <span>
#include <vector>

#include "anybf16/array.hpp"
#include "anybf16/session.hpp"

struct DLPackExchangeAPI;

namespace anybf16::python {

namespace nb = nanobind;

/// Call once, before anything else here.
void import_numpy();

/// A NumPy dtype or anything that names one, or a PyTorch dtype.
DType to_dtype(nb::handle dtype);

/// The arrays of one call. It keeps what was read alive, and gives results in the library that the
/// arguments came from.
class Arrays {
 public:
  /// An array, or anything that numpy.asarray takes.
  Tensor read(nb::handle value);

  /// As `read`, but no tensor for None.
  Tensor read_optional(nb::handle value) { return value.is_none() ? Tensor() : read(value); }

  /// As `read`, but a Python number becomes bf16.
  Tensor read_values(nb::handle value);

  /// As `read`, but a Python or NumPy number stays a number.
  Operand read_operand(nb::handle value);

  /// A mapping from the names of inputs to arrays. Where `inputs` say so, a list is a sequence, and
  /// None an empty optional.
  Feeds read_feeds(nb::handle mapping, std::span<const TensorInfo> inputs = {});

  /// An array to write to, or no tensor for None. Call `wrote_out` once it has been written.
  static Tensor read_out(nb::handle value);

  /// Tells PyTorch that `value`, which `read_out` gave as `out`, has changed, if it is a tensor.
  static void wrote_out(nb::handle value, const Tensor& out);

  /// `tensor` must have its buffer to itself.
  nb::object wrap(Tensor tensor) const;

  /// Whether work on what was read takes less time than handing the GIL over.
  bool are_tiny() const { return combinations_ <= 1 << 13; }

 private:
  Tensor view(nb::handle value);
  Tensor read_container(nb::handle value, const TensorInfo& info);

  double combinations_ = 1;  // Of one element from each array.
  std::vector<nb::object> kept_;
  const DLPackExchangeAPI* library_ = nullptr;  // Null for NumPy.
};

}  // namespace anybf16::python
