#include "anybf16/convert.hpp"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "arrays.hpp"
#include "base/check.hpp"
#include "module.hpp"

namespace anybf16::python {
namespace {

using namespace nb::literals;
namespace fs = std::filesystem;

ConvertReport convert_model(const fs::path& model, const fs::path& out, std::string_view to,
                            nb::handle calibrate) {
  require(to == "bf16" || to == "f16" || to == "f32",
          R"(convert: `to` must be "bf16", "f16" or "f32", not {})", quote(to));
  ConvertOptions options{to == "bf16" ? DType::bf16 : to == "f16" ? DType::f16 : DType::f32};
  const nb::tuple none;
  if (calibrate.is_none()) calibrate = none;
  fs::path folder;
  const bool is_one = nb::hasattr(calibrate, "items") || nb::try_cast(calibrate, folder);
  Arrays arrays;
  for (const nb::handle sample : is_one ? nb::make_tuple(calibrate) : nb::borrow(calibrate)) {
    if (nb::hasattr(sample, "items")) {
      options.calibration.emplace_back(arrays.read_feeds(sample));
      continue;
    }
    require(nb::try_cast(sample, folder),
            "convert: calibration data must be folders or dicts of arrays, not {}",
            nb::inst_name(sample).c_str());
    options.calibration.emplace_back(folder);
  }
  const WithoutGil unlocked;
  return convert(model, out, options);
}

}  // namespace

void bind_convert(nb::module_& module) {
  nb::class_<ConvertReport>(module, "ConvertReport", "What convert did. str() sums it up.")
      .def_ro("files", &ConvertReport::files)
      .def_prop_ro("interface_type",
                   [](const ConvertReport& r) { return name_of(r.interface_type); })
      .def_ro("bf16_weight_bytes", &ConvertReport::bf16_weight_bytes)
      .def_ro("f16_weight_bytes", &ConvertReport::f16_weight_bytes)
      .def_ro("f32_weight_bytes", &ConvertReport::f32_weight_bytes)
      .def_prop_ro(
          "kept",
          [](const ConvertReport& report) {
            nb::dict reasons;
            for (const auto& [name, reason] : report.kept) reasons[to_text(name)] = reason;
            return reasons;
          },
          "Why each tensor that stayed in f32 did, by its name.")
      .def_ro("error", &ConvertReport::error)
      .def_ro("notes", &ConvertReport::notes)
      .def("__str__", [](const ConvertReport& report) { return to_string(report); });

  module.def("convert", convert_model, "model"_a, "out"_a, "to"_a, "calibrate"_a = nb::none(),
             "Write the model without bf16: in \"f32\", or in \"f16\" wherever that is safe. Or\n"
             "write an f32 model in \"bf16\", wherever it bears that.\n\n"
             "`calibrate` lists typical inputs, each a test-data folder or a dict of arrays.");
}

}  // namespace anybf16::python
