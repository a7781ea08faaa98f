#include "anybf16/session.hpp"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "arrays.hpp"
#include "base/check.hpp"
#include "module.hpp"

namespace anybf16::python {
namespace {

using namespace nb::literals;

/// As onnxruntime spells it.
std::string type_of(const TensorInfo& info) {
  const std::string_view element = info.dtype == DType::f32   ? "float"
                                   : info.dtype == DType::f64 ? "double"
                                                              : name_of(info.dtype);
  std::string type = fmt::format("tensor({})", element);
  if (info.is_sequence) type = fmt::format("seq({})", type);
  return info.is_optional ? fmt::format("optional({})", type) : type;
}

nb::object shape_of(const TensorInfo& info) {
  if (!info.shape) return nb::none();
  nb::list shape;
  for (const Extent& extent : *info.shape) {
    const auto* name = std::get_if<std::string>(&extent);
    if (name == nullptr) {
      shape.append(std::get<std::int64_t>(extent));
    } else {
      shape.append(name->empty() ? nb::none() : nb::object(to_text(*name)));
    }
  }
  return shape;
}

WeightFormat format_named(const std::string& name) {
  if (name == "int4") return WeightFormat::int4;
  if (name == "int8") return WeightFormat::int8;
  require(name == "bf16", R"(weights must be "bf16", "int8" or "int4", not {})", quote(name));
  return WeightFormat::as_stored;
}

void construct(InferenceSession* self, nb::handle model, std::string device,
               std::optional<int> threads, bool reproducible, bool optimize,
               const std::string& weights, const std::optional<nb::callable>& on_progress) {
  SessionOptions options{std::move(device), threads, reproducible, optimize, format_named(weights)};
  if (on_progress) {
    options.on_progress = [&](std::int64_t done, std::int64_t total) {
      const nb::gil_scoped_acquire acquire;
      try {
        (*on_progress)(done, total);
      } catch (nb::python_error& error) {
        error.restore();  // The caller gets it as it is, which matters most for Ctrl-C.
        throw Interrupted();
      }
    };
  }
  if (nb::bytes bytes; nb::try_cast(model, bytes)) {
    const WithoutGil unlocked;
    new (self)
        InferenceSession(InferenceSession::from_bytes({bytes.c_str(), bytes.size()}, options));
    return;
  }
  std::filesystem::path path;
  require(nb::try_cast(model, path), "the model must be a path or bytes, not {}",
          nb::inst_name(model).c_str());
  const WithoutGil unlocked;
  new (self) InferenceSession(path, options);
}

std::vector<std::size_t> output_positions(const std::vector<TensorInfo>& outputs,
                                          const std::vector<nb::str>& names) {
  std::vector<std::size_t> positions;
  for (std::size_t i = 0; names.empty() && i < outputs.size(); ++i) positions.push_back(i);
  for (const nb::str& text : names) {
    const std::string name = from_text(text);
    positions.push_back(std::ranges::find(outputs, name, &TensorInfo::name) - outputs.begin());
    require(positions.back() < outputs.size(), "the model has no output {}", quote(name));
  }
  return positions;
}

nb::object output_of(const Tensor& x, const Arrays& arrays) {
  if (is_empty_optional(x)) return nb::none();
  if (!is_sequence(x)) return arrays.wrap(x);
  nb::list items;
  for (const Tensor& item : items_of(x)) items.append(arrays.wrap(item));
  return items;
}

nb::list run(const InferenceSession& session, const std::optional<std::vector<nb::str>>& names,
             nb::handle input_feed, bool keep_on_device) {
  const auto positions =
      output_positions(session.outputs(), names.value_or(std::vector<nb::str>()));
  Arrays arrays;
  const Feeds feeds = arrays.read_feeds(input_feed, session.inputs());
  std::vector<Tensor> outputs;
  {
    const WithoutGil unlocked;
    outputs = session.run_on_device(feeds);
    for (const std::size_t position : positions) {
      if (!keep_on_device) outputs[position] = to_host(outputs[position]);
    }
  }
  nb::list results;
  for (const std::size_t position : positions) results.append(output_of(outputs[position], arrays));
  return results;
}

}  // namespace

void bind_session(nb::module_& module) {
  nb::class_<TensorInfo>(module, "TensorInfo", "An input or output, as the model declares it.")
      .def_prop_ro("name", [](const TensorInfo& info) { return to_text(info.name); })
      .def_prop_ro("type", type_of, "Like 'tensor(bfloat16)'.")
      .def_prop_ro("shape", shape_of, "Each extent is a number, a name or None.")
      .def("__repr__", [](const TensorInfo& info) {
        return fmt::format("<TensorInfo {}: {}>", quote(info.name), to_string(info));
      });

  nb::class_<InferenceSession>(module, "InferenceSession",
                               "An ONNX model from a path or from bytes, or a checkpoint's folder.")
      .def("__init__", construct, "path"_a, "device"_a = "cpu", "threads"_a = nb::none(),
           "reproducible"_a = false, "optimize"_a = true, nb::kw_only(), "weights"_a = "bf16",
           "on_progress"_a = nb::none())
      .def("run", run, "output_names"_a.none(), "input_feed"_a, nb::kw_only(),
           "keep_on_device"_a = false,
           "The named outputs, or all for None, as arrays of the library that the inputs came "
           "from.\n\n"
           "With `keep_on_device`, a session that is not on the CPU returns DeviceArrays.")
      .def("get_inputs", &InferenceSession::inputs)
      .def("get_outputs", &InferenceSession::outputs);

  module.def("supported_architectures", supported_architectures,
             "The values of model_type in the checkpoints that can run.");
  module.def("supported_operators", supported_operators,
             "Each ONNX operator that can run, with the first opset from which it does.");
}

}  // namespace anybf16::python
