#include "tensors.hpp"

#include <dlpack/dlpack.h>

#include <algorithm>
#include <string>
#include <utility>

#include "anybf16/array.hpp"
#include "base/check.hpp"

namespace anybf16::python {
namespace {

bool is_true(nb::handle boolean) { return boolean.ptr() == Py_True; }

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
  nb::object requires_grad = nb::steal(PyUnicode_InternFromString("requires_grad"));
  nb::object current_level = nb::steal(PyUnicode_InternFromString("_current_level"));
};

/// Never destroyed, since Python ends before static objects do.
const PyTorch& pytorch() {
  // A static's own lock could deadlock with the GIL, which an import may release.
  static const PyTorch* found = nullptr;
  if (found == nullptr) found = new PyTorch;
  return *found;
}

/// The last type of tensors that was met. It is kept alive, so that no other takes its address.
nb::handle known_type;
TensorType known;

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

}  // namespace

bool is_known_tensor(nb::handle value) { return value.type().is(known_type); }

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

Tensor values_of(const TensorType& type, nb::handle tensor, std::vector<nb::object>& kept) {
  require_plain_dispatch(type, tensor);
  const Memory memory(*type.api, tensor);
  if (!type.is_pytorch || !needs_clone(tensor, memory)) return memory.view();
  return Memory(*type.api, kept.emplace_back(tensor.attr("clone")())).view();
}

Tensor writable_memory_of(const TensorType& type, nb::handle tensor) {
  require_plain_dispatch(type, tensor);
  const Memory memory(*type.api, tensor);
  if (type.is_pytorch) require_writable(tensor, memory);
  return memory.view();
}

void finish_writing(nb::handle value, const Tensor& memory) {
  const auto type = tensor_type_of(value);
  if (!type || !type->is_pytorch) return;
  // Autograd compares versions to learn that a tensor which it saved has changed.
  pytorch().increment_versions(nb::make_tuple(value));
  if (is_true(pytorch().is_neg(value))) negative(memory, memory);
}

Tensor memory_of(nb::handle tensor) {
  if (tensor.is_none()) return {};
  const auto type = tensor_type_of(tensor);
  if (!type) fail("expected a PyTorch tensor, not {}", nb::inst_name(tensor).c_str());
  return Memory(*type->api, tensor).view();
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

}  // namespace anybf16::python
