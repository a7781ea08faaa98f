#include "module.hpp"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include "anybf16/bfloat16_text.hpp"
#include "anybf16/device.hpp"
#include "arrays.hpp"
#include "base/check.hpp"

namespace anybf16::python {
namespace {

using namespace nb::literals;

void bind_devices(nb::module_& module) {
  nb::class_<Device>(module, "Device", "A device, and how it handles bf16.")
      .def_ro("name", &Device::name)
      .def_ro("hardware", &Device::hardware)
      .def_ro("instruction_set", &Device::instruction_set)
      .def_ro("instruction_sets", &Device::instruction_sets)
      .def_ro("notes", &Device::notes)
      .def_prop_ro("aspects",
                   [](const Device& device) {
                     nb::dict aspects;
                     for (const auto& [name, value] : device.aspects.describe())
                       aspects[nb::cast(name)] = value;
                     return aspects;
                   })
      .def("__repr__", [](const Device& device) {
        return fmt::format("<Device {}: {}, {}>", device.name, device.hardware,
                           device.instruction_set);
      });
  module.def("devices", devices, "The devices that anybf16 can use.");
  module.def("absent_backends", absent_backends,
             "The name of each back end or device that cannot be used, and why.");
  module.def("set_num_threads", set_num_threads, "threads"_a,
             "Limit the threads of array functions, and of sessions without a limit of their own.");
  module.def("get_num_threads", get_num_threads, "The limit that set_num_threads sets.");
  module.def("set_memory_limit", set_memory_limit, "bytes"_a,
             "Limit the main memory that all tensors take together. Work past it raises Error.");
  module.def("get_memory_limit", get_memory_limit, "The limit that set_memory_limit sets.");
}

nb::object to_numpy(const Tensor& x) {
  Tensor copy;
  {
    const WithoutGil unlocked;
    copy = to_host(x);
  }
  return Arrays().wrap(std::move(copy));
}

void bind_device_arrays(nb::module_& module) {
  nb::class_<Tensor>(module, "DeviceArray",
                     "An array in the memory of a device. Functions and sessions read it there.")
      .def_prop_ro("device", [](const Tensor& x) { return device_of(x).name; })
      .def_prop_ro("dtype",
                   [](const Tensor& x) {
                     return nb::module_::import_("numpy").attr("dtype")(name_of(x.dtype()));
                   })
      .def_prop_ro("shape",
                   [](const Tensor& x) {
                     return nb::tuple(nb::cast(std::vector(x.shape().begin(), x.shape().end())));
                   })
      .def("numpy", to_numpy, "A copy in main memory.")
      .def("__array__",
           [](const Tensor& x, const nb::args&, const nb::kwargs&) { return to_numpy(x); })
      .def("__repr__", [](const Tensor& x) {
        return fmt::format("<DeviceArray {} on {}>", x, device_of(x).name);
      });
  module.def(
      "to_device",
      [](nb::handle x, std::string_view device) {
        Arrays arrays;
        Tensor moved = to_device(arrays.read(x), device);
        // An array in main memory is not ours to hand out again.
        return arrays.wrap(moved.is_on_host() ? cast(moved, moved.dtype()) : std::move(moved));
      },
      "x"_a, "device"_a, "A DeviceArray, or for the CPU an ordinary array, with the values of x.");
}

void bind_text(nb::module_& module) {
  module.def(
      "parse",
      [](std::string_view text) -> nb::object {
        const bfloat16 value = parse(text);
        return Arrays().wrap(Tensor::copy_of(&value, DType::bf16, {}))[nb::tuple()];
      },
      "text"_a, "The bfloat16 nearest to a number in text, rounded once.");
  module.def(
      "to_string",
      [](nb::handle x) {
        Arrays arrays;
        const Tensor value = arrays.read_values(x);
        require(value.size() == 1, "to_string: needs one number, not {}", value);
        return to_string(*cast(to_host(value), DType::bf16).data<bfloat16>());
      },
      "x"_a, "The shortest text that parses back to the bfloat16 x.");
}

/// Runs the handlers of pending signals. One that raises leaves its exception set.
bool signal_raised() {
  if (gettid() != getpid()) return false;  // Python runs them on its main thread only.
  const nb::gil_scoped_acquire acquire;
  return PyErr_CheckSignals() != 0;
}

}  // namespace

WithoutGil::WithoutGil() : state_(PyEval_SaveThread()), interruptible_(signal_raised) {}

WithoutGil::~WithoutGil() {
  try {
    PyEval_RestoreThread(state_);
  } catch (...) {
    // Python is exiting, and ends this daemon thread by unwinding it, which here would abort.
    for (;;) pause();
  }
}

nb::str to_text(std::string_view name) {
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): it is given the size.
  PyObject* text = PyUnicode_DecodeUTF8(name.data(), std::ssize(name), "surrogateescape");
  if (text == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(text);
}

std::string from_text(nb::handle text) {
  require(nb::isinstance<nb::str>(text), "a name must be a str, not {}",
          nb::inst_name(text).c_str());
  PyObject* encoded = PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogateescape");
  if (encoded == nullptr) throw nb::python_error();
  const auto bytes = nb::steal<nb::bytes>(encoded);
  return {bytes.c_str(), bytes.size()};
}

}  // namespace anybf16::python

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param): nanobind's signature.
  using namespace anybf16::python;
  import_numpy();
  module.attr("__version__") = ANYBF16_VERSION;
  const nb::exception<anybf16::Error> error(module, "Error");
  error.attr("__module__") = "anybf16";
  error.attr("__doc__") = "The base of every exception that anybf16 raises.";
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const anybf16::Interrupted&) {
      if (PyErr_Occurred() == nullptr) PyErr_SetNone(PyExc_KeyboardInterrupt);
    }
  });
  bind_devices(module);
  bind_device_arrays(module);
  bind_text(module);
  bind_functions(module);
  bind_session(module);
  bind_generate(module);
  bind_scheduler(module);
  bind_verify(module);
  bind_convert(module);
  bind_torch(module);
}
