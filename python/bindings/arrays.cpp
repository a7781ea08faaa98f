#include "arrays.hpp"

#include <dlpack/dlpack.h>
#include <nanobind/stl/string.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <compare>
#include <optional>
#include <string>
#include <utility>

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

bool is_true(nb::handle boolean) { return boolean.ptr() == Py_True; }

bool is_plain(nb::handle array) { return PyArray_ISBEHAVED_RO(as_array(array)); }

void require_unmasked(nb::handle array) {
  require(PyArray_CheckExact(array.ptr()) ||
              !is_true(nb::module_::import_("numpy.ma").attr("is_masked")(array)),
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

DLDataType dlpack_type(DType dtype) {
  DLDataTypeCode code = is_float(dtype) ? kDLFloat : is_unsigned(dtype) ? kDLUInt : kDLInt;
  if (dtype == DType::bf16) code = kDLBfloat;
  if (dtype == DType::boolean) code = kDLBool;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
}

/// What calls on tensors need from PyTorch. Looking these up each time would cost as much as using
/// them.
struct PyTorch {
  nb::object module = nb::module_::import_("torch");
  nb::object no_dispatch = module.attr("Tensor").attr("__torch_dispatch__");
  nb::object is_neg = module.attr("Tensor").attr("is_neg");
  nb::object is_inference = module.attr("Tensor").attr("is_inference");
  nb::object is_grad_enabled = module.attr("is_grad_enabled");
  nb::object is_inference_mode_enabled = module.attr("is_inference_mode_enabled");
  nb::object increment_versions = module.attr("_C").attr("_increment_version");
  nb::object forward_ad = module.attr("autograd").attr("forward_ad");
  nb::object requires_grad = checked(PyUnicode_InternFromString("requires_grad"));
  nb::object current_level = checked(PyUnicode_InternFromString("_current_level"));
};

/// Never destroyed, since Python ends before static objects do.
const PyTorch& pytorch() {
  // A static's own lock could deadlock with the GIL, which an import may release.
  static const PyTorch* found = nullptr;
  if (found == nullptr) found = new PyTorch;
  return *found;
}

/// A type of tensors that has DLPack's table of C functions, as PyTorch's has from 2.10 on.
/// DLPack's Python methods would take several times as long as a whole call on a small array.
struct TensorType {
  const DLPackExchangeAPI* api;
  bool is_pytorch = false;
  /// A subclass such as DTensor or a quantised weight, whose memory need not hold its values.
  bool has_own_dispatch = false;
};

/// The last type of tensors that was met. It is kept alive, so that no other takes its address.
nb::handle known_type;
TensorType known;

/// Far quicker than any other test of a type, so it comes first.
bool is_known_tensor(nb::handle value) { return value.type().is(known_type); }

/// Nothing if `value` is no tensor.
std::optional<TensorType> tensor_type_of(nb::handle value) {
  if (is_known_tensor(value)) return known;
  static const nb::handle name = PyUnicode_InternFromString("__dlpack_c_exchange_api__");
  const nb::object capsule = nb::getattr(value.type(), name, nb::none());
  if (capsule.is_none()) return std::nullopt;
  TensorType type{static_cast<const DLPackExchangeAPI*>(
      PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"))};
  if (type.api == nullptr) throw nb::python_error();
  const bool usable = type.api->header.version.major == DLPACK_MAJOR_VERSION &&
                      type.api->dltensor_from_py_object_no_sync != nullptr;
  if (!usable) return std::nullopt;
  static const nb::handle dispatch = PyUnicode_InternFromString("__torch_dispatch__");
  type.is_pytorch = nb::hasattr(value.type(), dispatch);
  type.has_own_dispatch = type.is_pytorch && !value.type().attr(dispatch).is(pytorch().no_dispatch);
  known = type;
  std::exchange(known_type, value.type().inc_ref()).dec_ref();
  return type;
}

/// Where the elements of a tensor lie. Its shape and strides point into the tensor.
struct Memory : DLTensor {
  Memory(const DLPackExchangeAPI& api, nb::handle tensor) {
    if (api.dltensor_from_py_object_no_sync(tensor.ptr(), this) != 0) {
      const std::string cause = nb::str(nb::python_error().value()).c_str();
      fail("tensors must be dense and have memory of their own: {}",
           cause.substr(0, cause.find('\n')));
    }
    require(device.device_type == kDLCPU, "tensors must be on the CPU");
    const auto found = std::ranges::find_if(all_dtypes, [&](DType candidate) {
      const DLDataType type = dlpack_type(candidate);
      return type.code == dtype.code && type.bits == dtype.bits && dtype.lanes == 1;
    });
    if (found == all_dtypes.end())
      fail("tensors of {} are not supported", nb::str(tensor.attr("dtype")).c_str());
    element = *found;
  }

  std::uintptr_t address() const { return reinterpret_cast<std::uintptr_t>(data) + byte_offset; }
  bool is_aligned() const { return (address() & (size_of(element) - 1)) == 0; }

  Tensor view() const {
    const auto dims = [&](const std::int64_t* values) { return Dims(std::span(values, ndim)); };
    return Tensor::borrow(static_cast<std::byte*>(data) + byte_offset, element, dims(shape),
                          dims(strides));
  }

  DType element;
};

/// Whether a PyTorch tensor has elements but no memory for them. Its address is then its offset
/// from null.
bool lacks_memory(nb::handle tensor, const Memory& memory) {
  // No view starts this far into its storage, and most memory lies higher, which saves the calls.
  constexpr std::uintptr_t beyond_any_offset = std::uintptr_t{1} << 40;
  if (memory.address() >= beyond_any_offset) return false;
  const auto offset = nb::cast<std::uintptr_t>(tensor.attr("storage_offset")());
  return memory.address() == offset * size_of(memory.element) &&
         nb::cast<std::int64_t>(tensor.attr("numel")()) > 0;
}

void require_plain_dispatch(const TensorType& type, nb::handle tensor) {
  if (type.has_own_dispatch)
    fail("a {} need not keep its values in its memory; pass a plain tensor",
         nb::inst_name(tensor).c_str());
}

/// Whether a PyTorch tensor must be cloned before its values can be read where they lie.
bool needs_clone(nb::handle tensor, const Memory& memory) {
  if (!lacks_memory(tensor, memory))
    return !memory.is_aligned() || is_true(pytorch().is_neg(tensor));
  require(is_true(tensor.attr("_is_zerotensor")()),
          "the tensor has no memory: its storage was freed, or a transform is tracing it");
  return true;
}

/// Refuses the tensors that PyTorch's own `out=` does.
void require_writable(nb::handle tensor, const Memory& memory) {
  const PyTorch& torch = pytorch();
  require(!lacks_memory(tensor, memory), "out has no memory");
  require(!is_true(tensor.attr(torch.requires_grad)) || !is_true(torch.is_grad_enabled()),
          "out requires grad, but array functions have no gradients; use torch.no_grad()");
  require(!is_true(torch.is_inference(tensor)) || is_true(torch.is_inference_mode_enabled()),
          "out is an inference tensor, which can only change in torch.inference_mode()");
  const bool may_be_dual = nb::cast<int>(torch.forward_ad.attr(torch.current_level)) >= 0;
  require(!may_be_dual || torch.forward_ad.attr("unpack_dual")(tensor).attr("tangent").is_none(),
          "out has a forward-mode tangent, but array functions have no gradients");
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

Tensor memory_of(nb::handle tensor) {
  if (tensor.is_none()) return {};
  const auto type = tensor_type_of(tensor);
  if (!type) fail("expected a PyTorch tensor, not {}", nb::inst_name(tensor).c_str());
  return Memory(*type->api, tensor).view();
}

Tensor Arrays::read(nb::handle value) {
  Tensor tensor = view(value);
  combinations_ *= tensor.is_on_host() ? static_cast<double>(tensor.size() + 1) : INFINITY;
  return tensor;
}

Tensor Arrays::view(nb::handle value) {
  if (is_array(value) && is_plain(value)) return view_of(value);
  if (const auto type = tensor_type_of(value)) {
    require_plain_dispatch(*type, value);
    library_ = type->api;
    const Memory memory(*library_, value);
    if (!type->is_pytorch || !needs_clone(value, memory)) return memory.view();
    return Memory(*library_, kept_.emplace_back(value.attr("clone")())).view();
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
  if (is_array(value)) {
    require(PyArray_ISBEHAVED(as_array(value)),
            "out must be writable, aligned and in native byte order");
    return view_of(value);
  }
  const auto type = tensor_type_of(value);
  if (!type) {
    require(nb::isinstance<Tensor>(value),
            "out must be a NumPy array, a PyTorch tensor or a DeviceArray");
    return nb::cast<Tensor>(value);
  }
  require_plain_dispatch(*type, value);
  const Memory memory(*type->api, value);
  if (type->is_pytorch) require_writable(value, memory);
  return memory.view();
}

void Arrays::wrote_out(nb::handle value, const Tensor& out) {
  if (is_array(value)) return;
  const auto type = tensor_type_of(value);
  if (!type || !type->is_pytorch) return;
  // Autograd compares versions to learn that a tensor which it saved has changed.
  pytorch().increment_versions(nb::make_tuple(value));
  if (is_true(pytorch().is_neg(value))) negative(out, out);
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
