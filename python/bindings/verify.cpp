#include "anybf16/verify.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "arrays.hpp"
#include "base/check.hpp"
#include "module.hpp"

namespace anybf16::python {
namespace {

using namespace nb::literals;

/// The function gets copies, since it may keep them or write to them.
void call(const nb::callable& function, const verify::Check& check, const verify::Batch& batch) {
  const nb::gil_scoped_acquire acquire;
  const Dims shape{static_cast<std::int64_t>(batch.size)};
  Arrays arrays;
  nb::list operands;
  for (std::size_t i = 0; i < check.operands.size(); ++i) {
    operands.append(arrays.wrap(Tensor::copy_of(batch.operands[i], check.operands[i], shape)));
  }
  const nb::object returned = function(*operands);
  const Tensor result = arrays.read(returned);
  require(result.dtype() == check.result && result.shape() == shape,
          "verify: a function for {} must return {}{}, not {}", check.name, check.result, shape,
          result);
  cast(result, check.result, {}, 0, Tensor::borrow(batch.result, check.result, shape));
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

verify::Report verify_function(const nb::callable& function, std::string_view name, bool full,
                               bool any_nan) {
  const verify::Check& check = verify::check_named(name);
  const WithoutGil unlocked;
  return verify::run(check, [&](const verify::Batch& batch) { call(function, check, batch); },
                     {.full = full, .any_nan = any_nan});
}

std::vector<std::string> check_names() {
  std::vector<std::string> names;
  for (const verify::Check& check : verify::checks()) names.push_back(check.name);
  return names;
}

}  // namespace

void bind_verify(nb::module_& module) {
  nb::class_<verify::Mismatch>(module, "Mismatch", "One wrong result. The values are bit patterns.")
      .def_ro("operands", &verify::Mismatch::operands)
      .def_ro("expected", &verify::Mismatch::expected)
      .def_ro("actual", &verify::Mismatch::actual)
      .def("__repr__", [](const verify::Mismatch& mismatch) { return to_string(mismatch); });
  nb::class_<verify::Report>(module, "Report", "What verify found.")
      .def_ro("name", &verify::Report::name)
      .def_ro("inputs", &verify::Report::inputs)
      .def_ro("mismatches", &verify::Report::mismatches)
      .def_ro("examples", &verify::Report::examples)
      .def("__repr__", [](const verify::Report& report) { return to_string(report); });

  module.def(
      "verify", verify_function, "function"_a, "name"_a, nb::kw_only(), "full"_a = false,
      "any_nan"_a = true,
      "Compare a function of NumPy arrays with the exactly rounded results of the check `name`.\n\n"
      "`full` tries all 2**32 pairs or float32 values. Without `any_nan`, a NaN's bits count.");
  module.def("check_names", check_names, "The names that verify takes.");
}

}  // namespace anybf16::python
