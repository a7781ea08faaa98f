#include "arrays.hpp"

#include <nanobind/stl/string.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <compare>
#include <string>
#include <utility>

#include "base/check.hpp"
#include "module.hpp"
#include "tensors.hpp"

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>

namespace anybf16::python {
namespace {

/// NumPy's number for each dtype. That of bf16 depends on when ml_dtypes registered it.
std::array<int, all_dtypes.size()> type_numbers;

nb::object checked(PyObject* object) {
  if (object == nullptr) throw nb::python_error();
  return nb::steal(object);
}

PyArrayObject* as_array(nb::handle value) { return reinterpret_cast<PyArrayObject*>(value.ptr()); }

DType dtype_of(PyArray_Descr* descriptor) {
  int number = descriptor->type_num;
  if (number == NPY_LONGLONG || number == NPY_ULONGLONG) number += NPY_LONG - NPY_LONGLONG;
  const auto found = std::ranges::find(type_numbers, number);
  if (found != type_numbers.end()) return all_dtypes[found - type_numbers.begin()];
  fail("arrays of {} are not supported",
       nb::str(nb::handle(reinterpret_cast<PyObject*>(descriptor))).c_str());
}

bool is_plain(nb::handle array) { return PyArray_ISBEHAVED_RO(as_array(array)); }

void require_unmasked(nb::handle array) {
  require(PyArray_CheckExact(array.ptr()) ||
              !nb::cast<bool>(nb::module_::import_("numpy.ma").attr("is_masked")(array)),
          "arrays with masked elements are not supported; pass x.filled(value)");
}

Tensor view_of(nb::handle value) {
  require_unmasked(value);
  PyArrayObject* array = as_array(value);
  const DType dtype = dtype_of(PyArray_DESCR(array));
  Dims shape;
  Dims strides;
  for (int axis = 0; axis < PyArray_NDIM(array); ++axis) {
    shape.push_back(PyArray_DIM(array, axis));
    strides.push_back(PyArray_STRIDE(array, axis) / size_of(dtype));
  }
  return Tensor::borrow(PyArray_SIZE(array) > 0 ? PyArray_DATA(array) : nullptr, dtype, shape,
                        strides);
}

bool is_array(nb::handle value) { return !is_known_tensor(value) && PyArray_Check(value.ptr()); }

bool is_python_number(nb::handle value) {
  return !is_known_tensor(value) && (PyFloat_Check(value.ptr()) || PyLong_Check(value.ptr()));
}

/// A number that may have more digits than a double.
Operand wide_number(nb::handle number, bool is_integer) {
  double nearest = PyFloat_AsDouble(number.ptr());
  if (PyErr_Occurred() != nullptr) {  // An integer that is too large for a double.
    PyErr_Clear();
    nearest = nb::borrow(number) > nb::int_(0) ? INFINITY : -INFINITY;
  }
  // Python and NumPy compare exactly.
  const nb::float_ rounded(nearest);
  return {nearest, (rounded < number) <=> (rounded > number), is_integer};
}

}  // namespace

void import_numpy() {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
  nb::module_::import_("ml_dtypes");  // It teaches NumPy the name "bfloat16".
  const nb::object numpy_dtype = nb::module_::import_("numpy").attr("dtype");
  for (const DType dtype : all_dtypes) {
    type_numbers[static_cast<int>(dtype)] =
        nb::cast<int>(numpy_dtype(std::string(name_of(dtype))).attr("num"));
  }
}

DType to_dtype(nb::handle dtype) {
  PyArray_Descr* descriptor = nullptr;
  if (PyArray_DescrConverter2(dtype.ptr(), &descriptor) != 0 && descriptor != nullptr) {
    const nb::object owner = nb::steal(reinterpret_cast<PyObject*>(descriptor));
    return dtype_of(descriptor);
  }
  PyErr_Clear();
  const std::string name = nb::str(dtype).c_str();
  const auto known = name.starts_with("torch.") ? dtype_named(name.substr(6)) : std::nullopt;
  require(known.has_value(), "{} is not a supported dtype", quote(name));
  return *known;
}

Tensor Arrays::read(nb::handle value) {
  Tensor tensor = view(value);
  combinations_ *= tensor.is_on_host() ? static_cast<double>(tensor.size() + 1) : INFINITY;
  return tensor;
}

Tensor Arrays::view(nb::handle value) {
  if (is_array(value) && is_plain(value)) return view_of(value);
  if (const auto type = tensor_type_of(value)) {
    library_ = type->api;
    return values_of(*type, value, kept_);
  }
  if (nb::isinstance<Tensor>(value)) return nb::cast<Tensor>(value);
  constexpr int plain = NPY_ARRAY_ALIGNED | NPY_ARRAY_NOTSWAPPED;
  return view_of(kept_.emplace_back(
      checked(PyArray_CheckFromAny(value.ptr(), nullptr, 0, 0, plain, nullptr))));
}

Tensor Arrays::read_values(nb::handle value) {
  return is_python_number(value) ? cast(read_operand(value).tensor(), DType::bf16) : read(value);
}

Operand Arrays::read_operand(nb::handle value) {
  if (is_known_tensor(value) || is_array(value)) [[likely]] {
    return read(value);
  }
  if (PyLong_Check(value.ptr()) || PyArray_IsScalar(value.ptr(), Integer)) {
    const nb::int_ integer(value);
    if (std::int64_t small = 0; nb::try_cast(integer, small)) return small;
    if (std::uint64_t large = 0; nb::try_cast(integer, large)) return large;
    return wide_number(integer, true);
  }
  if (PyArray_IsScalar(value.ptr(), LongDouble)) return wide_number(value, false);
  if (PyFloat_Check(value.ptr()) || PyArray_IsScalar(value.ptr(), Floating))
    return nb::cast<double>(value);
  return read(value);
}

Tensor Arrays::read_container(nb::handle value, const TensorInfo& info) {
  if (info.is_optional && value.is_none()) return empty_optional(info.dtype);
  if (!info.is_sequence) return read(value);
  require(nb::isinstance<nb::list>(value) || nb::isinstance<nb::tuple>(value),
          "a sequence must be a list, not {}", nb::inst_name(value).c_str());
  std::vector<Tensor> items;
  for (const nb::handle item : value) items.push_back(read(kept_.emplace_back(nb::borrow(item))));
  const DType dtype = items.empty() ? info.dtype : items[0].dtype();
  return make_sequence(dtype, std::move(items));
}

Feeds Arrays::read_feeds(nb::handle mapping, std::span<const TensorInfo> inputs) {
  require(nb::hasattr(mapping, "items"), "the inputs must be a dict, not {}",
          nb::inst_name(mapping).c_str());
  Feeds feeds;
  for (const nb::handle item : mapping.attr("items")()) {
    const std::string name = from_text(item[0]);
    // Another thread may change the mapping while the arrays are in use.
    const nb::handle value = kept_.emplace_back(item[1]);
    const auto container = std::ranges::find_if(inputs, [&](const TensorInfo& info) {
      return (info.is_sequence || info.is_optional) && info.name == name;
    });
    feeds.emplace(name, with_context([&] { return "input " + quote(name); },
                                     [&] {
                                       return container != inputs.end()
                                                  ? read_container(value, *container)
                                                  : read(value);
                                     }));
  }
  return feeds;
}

Tensor Arrays::read_out(nb::handle value) {
  if (value.is_none()) return {};
  if (is_array(value)) {
    require(PyArray_ISBEHAVED(as_array(value)),
            "out must be writable, aligned and in native byte order");
    return view_of(value);
  }
  if (const auto type = tensor_type_of(value)) return writable_memory_of(*type, value);
  require(nb::isinstance<Tensor>(value),
          "out must be a NumPy array, a PyTorch tensor or a DeviceArray");
  return nb::cast<Tensor>(value);
}

void Arrays::wrote_out(nb::handle value, const Tensor& out) {
  if (!is_array(value)) finish_writing(value, out);
}

nb::object Arrays::wrap(Tensor tensor) const {
  if (!tensor.is_on_host()) return nb::cast(std::move(tensor));
  if (library_ != nullptr) return wrap_for_dlpack(*library_, std::move(tensor));
  const auto* held = new Tensor(std::move(tensor));
  nb::capsule owner(held, [](void* pointer) noexcept { delete static_cast<Tensor*>(pointer); });
  const Dims& shape = held->shape();
  Dims strides = held->strides();
  for (std::int64_t& stride : strides) stride *= size_of(held->dtype());
  nb::object array = checked(PyArray_NewFromDescr(
      &PyArray_Type, PyArray_DescrFromType(type_numbers[static_cast<int>(held->dtype())]),
      shape.size(), shape.begin(), strides.begin(), held->data(), NPY_ARRAY_WRITEABLE, nullptr));
  if (PyArray_SetBaseObject(as_array(array), owner.release().ptr()) < 0) throw nb::python_error();
  return array;
}

}  // namespace anybf16::python
