#include "arrays.hpp"

#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>

#include <algorithm>
#include <array>
#include <string>

#include "anybf16/bfloat16_text.hpp"
#include "core/check.hpp"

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

Tensor view_of(nb::handle value) {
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

nb::dlpack::dtype dlpack_type(DType dtype) {
  using Code = nb::dlpack::dtype_code;
  Code code = is_float(dtype) ? Code::Float : is_unsigned(dtype) ? Code::UInt : Code::Int;
  if (dtype == DType::bf16) code = Code::Bfloat;
  if (dtype == DType::boolean) code = Code::Bool;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
}

/// The torch module, if the program has imported it and `value` is of its type `type_name`.
nb::handle torch_if_instance(nb::handle value, const char* type_name) {
  const nb::handle torch = PyDict_GetItemString(PyImport_GetModuleDict(), "torch");
  return torch && nb::isinstance(value, torch.attr(type_name)) ? torch : nb::handle();
}

bool is_python_number(nb::handle value) {
  return PyFloat_Check(value.ptr()) || PyLong_Check(value.ptr());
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
  if (PyArray_Check(value.ptr()) && is_plain(value)) return view_of(value);
  if (torch_if_instance(value, "Tensor")) return read_dlpack(value);
  constexpr int plain = NPY_ARRAY_ALIGNED | NPY_ARRAY_NOTSWAPPED;
  return view_of(kept_.emplace_back(
      checked(PyArray_CheckFromAny(value.ptr(), nullptr, 0, 0, plain, nullptr))));
}

Tensor Arrays::read_dlpack(nb::handle value) {
  torch_ = true;
  // Several times quicker than the tensor's __dlpack__, and it takes parameters too.
  static const nb::handle to_dlpack =
      nb::object(nb::module_::import_("torch.utils.dlpack").attr("to_dlpack")).release();
  require(nb::cast<bool>(value.attr("is_cpu")), "PyTorch tensors must be on the CPU");
  // The tensor outlives the call, and so its memory outlives this capsule.
  const auto array = nb::cast<nb::ndarray<nb::ro>>(to_dlpack(value));
  const auto dtype = std::ranges::find(all_dtypes, array.dtype(), dlpack_type);
  if (dtype == all_dtypes.end())
    fail("tensors of {} are not supported", nb::str(value.attr("dtype")).c_str());
  return Tensor::borrow(array.data(), *dtype, Dims({array.shape_ptr(), array.ndim()}),
                        Dims({array.stride_ptr(), array.ndim()}));
}

Tensor Arrays::read_values(nb::handle value) {
  return is_python_number(value) ? cast(read_operand(value).tensor(), DType::bf16) : read(value);
}

Operand Arrays::read_operand(nb::handle value) {
  if (PyArray_Check(value.ptr())) return read(value);
  if (PyLong_Check(value.ptr()) || PyArray_IsScalar(value.ptr(), Integer)) {
    const nb::int_ integer(value);
    if (std::int64_t small = 0; nb::try_cast(integer, small)) return small;
    if (std::uint64_t large = 0; nb::try_cast(integer, large)) return large;
    return parse(
        nb::str(nb::handle(integer)).c_str());  // Through a double it would be rounded twice.
  }
  if (PyFloat_Check(value.ptr()) || PyArray_IsScalar(value.ptr(), Floating))
    return nb::cast<double>(value);
  return read(value);
}

Tensor Arrays::read_out(nb::handle value) {
  if (value.is_none()) return {};
  if (PyArray_Check(value.ptr())) {
    require(PyArray_ISBEHAVED(as_array(value)),
            "out must be writable, aligned and in native byte order");
    return view_of(value);
  }
  require(torch_if_instance(value, "Tensor").is_valid(),
          "out must be a NumPy array or a PyTorch tensor");
  return read_dlpack(value);
}

nb::object Arrays::wrap(Tensor tensor) const {
  const auto* held = new Tensor(std::move(tensor));
  nb::capsule owner(held, [](void* pointer) noexcept { delete static_cast<Tensor*>(pointer); });
  const Dims& shape = held->shape();
  if (torch_) {
    std::array<std::size_t, max_rank> extents{};
    std::ranges::copy(shape, extents.begin());
    return nb::cast(nb::ndarray<nb::pytorch>(held->data(), shape.size(), extents.data(), owner,
                                             held->strides().begin(), dlpack_type(held->dtype())));
  }
  Dims strides = held->strides();
  for (std::int64_t& stride : strides) stride *= size_of(held->dtype());
  nb::object array = checked(PyArray_NewFromDescr(
      &PyArray_Type, PyArray_DescrFromType(type_numbers[static_cast<int>(held->dtype())]),
      shape.size(), shape.begin(), strides.begin(), held->data(), NPY_ARRAY_WRITEABLE, nullptr));
  if (PyArray_SetBaseObject(as_array(array), owner.release().ptr()) < 0) throw nb::python_error();
  return array;
}

}  // namespace anybf16::python
