#include "arrays.hpp"

#include <dlpack/dlpack.h>
#include <nanobind/stl/string.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <string>
#include <utility>

#include "anybf16/bfloat16_text.hpp"
#include "core/check.hpp"
#include "module.hpp"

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

DLDataType dlpack_type(DType dtype) {
  DLDataTypeCode code = is_float(dtype) ? kDLFloat : is_unsigned(dtype) ? kDLUInt : kDLInt;
  if (dtype == DType::bf16) code = kDLBfloat;
  if (dtype == DType::boolean) code = kDLBool;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
}

/// DLPack's table of C functions for the type of `value`, or null. PyTorch has it from 2.10 on. Its
/// Python methods would take several times as long as a whole call on a small array.
const DLPackExchangeAPI* exchange_api_of(nb::handle value) {
  // The last type that had one. It is kept alive, so that no other takes its address.
  static nb::handle known_type;
  static const DLPackExchangeAPI* known = nullptr;
  if (value.type().is(known_type)) return known;
  static const nb::handle name = PyUnicode_InternFromString("__dlpack_c_exchange_api__");
  const nb::object capsule = nb::getattr(value.type(), name, nb::none());
  if (capsule.is_none()) return nullptr;
  const auto* api = static_cast<const DLPackExchangeAPI*>(
      PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  if (api == nullptr) throw nb::python_error();
  const bool usable = api->header.version.major == DLPACK_MAJOR_VERSION &&
                      api->dltensor_from_py_object_no_sync != nullptr;
  if (!usable) return nullptr;
  known = api;
  std::exchange(known_type, value.type().inc_ref()).dec_ref();
  return api;
}

nb::object wrap_for_dlpack(const DLPackExchangeAPI& api, Tensor&& tensor) {
  struct Exported : DLManagedTensorVersioned {
    explicit Exported(Tensor&& result) : tensor(std::move(result)) {
      version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
      manager_ctx = nullptr;
      deleter = [](DLManagedTensorVersioned* self) { delete static_cast<Exported*>(self); };
      flags = 0;
      dl_tensor = {tensor.data(),
                   {kDLCPU, 0},
                   tensor.rank(),
                   dlpack_type(tensor.dtype()),
                   const_cast<std::int64_t*>(tensor.shape().begin()),
                   const_cast<std::int64_t*>(tensor.strides().begin()),
                   0};
    }
    Tensor tensor;
  };
  auto* exported = new Exported(std::move(tensor));
  void* object = nullptr;
  if (api.managed_tensor_to_py_object_no_sync(exported, &object) != 0) throw nb::python_error();
  return nb::steal(static_cast<PyObject*>(object));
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
  Tensor tensor = view(value);
  combinations_ *= tensor.is_on_host() ? static_cast<double>(tensor.size() + 1) : INFINITY;
  return tensor;
}

Tensor Arrays::view(nb::handle value) {
  if (PyArray_Check(value.ptr()) && is_plain(value)) return view_of(value);
  if (const DLPackExchangeAPI* api = exchange_api_of(value)) return read_dlpack(*api, value);
  if (nb::isinstance<Tensor>(value)) return nb::cast<Tensor>(value);
  constexpr int plain = NPY_ARRAY_ALIGNED | NPY_ARRAY_NOTSWAPPED;
  return view_of(kept_.emplace_back(
      checked(PyArray_CheckFromAny(value.ptr(), nullptr, 0, 0, plain, nullptr))));
}

Tensor Arrays::read_dlpack(const DLPackExchangeAPI& api, nb::handle value) {
  library_ = &api;
  DLTensor view;
  if (api.dltensor_from_py_object_no_sync(value.ptr(), &view) != 0) throw nb::python_error();
  require(view.device.device_type == kDLCPU, "tensors must be on the CPU");
  const auto dtype = std::ranges::find_if(all_dtypes, [&](DType candidate) {
    const DLDataType type = dlpack_type(candidate);
    return type.code == view.dtype.code && type.bits == view.dtype.bits && view.dtype.lanes == 1;
  });
  if (dtype == all_dtypes.end())
    fail("tensors of {} are not supported", nb::str(value.attr("dtype")).c_str());
  const auto dims = [&](const std::int64_t* values) { return Dims(std::span(values, view.ndim)); };
  return Tensor::borrow(static_cast<std::byte*>(view.data) + view.byte_offset, *dtype,
                        dims(view.shape), dims(view.strides));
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

Feeds Arrays::read_feeds(nb::handle mapping) {
  require(nb::hasattr(mapping, "items"), "the inputs must be a dict, not {}",
          nb::inst_name(mapping).c_str());
  Feeds feeds;
  for (const nb::handle item : mapping.attr("items")()) {
    const std::string name = from_text(item[0]);
    // Another thread may change the mapping while the arrays are in use.
    const nb::handle value = kept_.emplace_back(item[1]);
    feeds.emplace(
        name, with_context([&] { return "input " + quote(name); }, [&] { return read(value); }));
  }
  return feeds;
}

Tensor Arrays::read_out(nb::handle value) {
  if (value.is_none()) return {};
  if (PyArray_Check(value.ptr())) {
    require(PyArray_ISBEHAVED(as_array(value)),
            "out must be writable, aligned and in native byte order");
    return view_of(value);
  }
  if (nb::isinstance<Tensor>(value)) return nb::cast<Tensor>(value);
  const DLPackExchangeAPI* api = exchange_api_of(value);
  require(api != nullptr, "out must be a NumPy array, a PyTorch tensor or a DeviceArray");
  return read_dlpack(*api, value);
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
