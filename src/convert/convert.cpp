#include "anybf16/convert.hpp"

#include <algorithm>
#include <map>

#include "anybf16/test_data.hpp"
#include "base/check.hpp"
#include "base/float_environment.hpp"
#include "base/os/write_file.hpp"
#include "convert/steps.hpp"
#include "core/context.hpp"
#include "session/loaded_model.hpp"

namespace anybf16 {
namespace conversion {
namespace {

namespace fs = std::filesystem;

std::string_view short_name(DType dtype) {
  return dtype == DType::bf16 ? "bf16" : dtype == DType::f16 ? "f16" : "f32";
}

/// Runs the model, with floating-point feeds of any type.
std::vector<Tensor> run(const LoadedModel& model, Feeds feeds) {
  for (const auto* inputs : {&model.signature.required, &model.signature.optional})
    match_float_types(feeds, *inputs);
  return graph::run(model.graph, model.signature.bind(feeds));
}

/// One run of the original model.
struct Sample {
  Feeds feeds;
  std::vector<Tensor> outputs;
  bool is_random = false;  ///< Whether a second run gave other outputs.
};

std::vector<Sample> run_original(const ModelProto& proto, io::ProtoFile& file,
                                 const ConvertOptions& options, Measurements& measurements) {
  onnx_import::Model model(file, true, &proto);
  if (options.to == DType::f16)
    model.observer = [&](const std::string& name, const Tensor& x) {
      record(measurements, name, x);
    };
  const LoadedModel loaded(model);
  const std::vector<TensorInfo>& inputs = loaded.signature.required;
  std::vector<Sample> samples;
  for (const auto& data : options.calibration) {
    const auto* folder = std::get_if<fs::path>(&data);
    const auto label = [&] {
      return "calibration data " +
             (folder ? quote(folder->string()) : std::to_string(samples.size()));
    };
    samples.push_back(with_context(label, [&] {
      Feeds feeds = folder ? load_inputs(*folder, inputs) : std::get<Feeds>(data);
      // Every model must get the values that the original does.
      match_float_types(feeds, inputs);
      Sample sample{feeds, run(loaded, feeds)};
      const auto is_same = [](const Tensor& a, const Tensor& b) {
        return relative_l2_error(a, b) == 0;
      };
      sample.is_random =
          samples.empty() && !std::ranges::equal(sample.outputs, run(loaded, feeds), is_same);
      return sample;
    }));
  }
  return samples;
}

/// For each output of each sample.
std::vector<double> errors_of(const fs::path& path, const std::vector<Sample>& samples) {
  io::ProtoFile file(path);
  onnx_import::Model model(file, true);
  const LoadedModel loaded(model);
  std::vector<double> errors;
  for (const Sample& sample : samples) {
    for (std::size_t i = 0; const Tensor& output : run(loaded, sample.feeds))
      errors.push_back(relative_l2_error(output, sample.outputs[i++]));
  }
  return errors;
}

class Converter {
 public:
  Converter(const fs::path& model, const ConvertOptions& options) : file_(model), to_(options.to) {
    onnx_import::parse_model(file_, proto_);
    flatten(proto_);
    if (!options.calibration.empty())
      samples_ = run_original(proto_, file_, options, measurements_);
    if (to_ == DType::bf16) raised_opset_ = raise_opset_for_bf16(proto_);
    if (raised_opset_) flatten(proto_);  // It may have new values.
  }

  const io::ProtoFile& file() const { return file_; }

  /// `spare` is a place for another model.
  ConvertReport write(const fs::path& path, const fs::path& spare) {
    ConvertReport report = write_by(plan(Caution::normal), path);
    if (samples_.empty()) return report;
    if (samples_[0].is_random) {
      report.notes.emplace_back(
          "the result was not compared with the original, whose outputs differ from run to run");
      return report;
    }
    std::vector<double> errors = errors_of(path, samples_);
    if (to_ != DType::f32 && !is_close_enough(errors, spare)) {
      const double error = std::ranges::max(errors);
      report = write_by(plan(Caution::exact), path);
      report.notes = {
          fmt::format("all nodes run in f32: in {} the error on the calibration data was {:.3g}",
                      short_name(to_), error)};
      errors = errors_of(path, samples_);
    }
    report.error = errors.empty() ? 0 : std::ranges::max(errors);
    return report;
  }

 private:
  Plan plan(Caution caution) {
    if (to_ == DType::f32) return {};
    return to_ == DType::f16 ? plan_f16(proto_, file_, measurements_, caution)
                             : plan_bf16(proto_, file_, caution);
  }

  bool has_bf16_interface() const {
    const auto is_bf16 = [](const onnx::ValueInfoProto& info) {
      return onnx_import::inside_containers(info.type()).tensor_type().elem_type() ==
             TensorProto::BFLOAT16;
    };
    return std::ranges::any_of(proto_.graph().input(), is_bf16) ||
           std::ranges::any_of(proto_.graph().output(), is_bf16);
  }

  ConvertReport write_by(Plan plan, const fs::path& path) {
    ModelProto model = proto_;
    const Names narrow_tensors = retype(model, plan);
    ConvertReport report;
    write_model(std::move(model), plan, narrow_tensors, file_, path, report);
    report.to = to_;
    report.interface_type = to_ == DType::bf16      ? to_
                            : plan.narrow_interface ? DType::f16
                                                    : DType::f32;
    report.changed_interface = to_ != DType::bf16 && has_bf16_interface();
    if (raised_opset_)
      report.notes.push_back(fmt::format("the opset is now {}, as bf16 needs", *raised_opset_));
    report.kept = std::move(plan.kept);
    if (plan.needs_calibration) {
      report.notes.emplace_back(
          samples_.empty()
              ? "calibration would help: --calibrate DIR measures the ranges that cannot be proved"
              : "more calibration data would help: some values were never other than zero");
    }
    return report;
  }

  /// The original has the error of bf16, so even f32 differs from it. f16 may by twice as much.
  bool is_close_enough(const std::vector<double>& errors, const fs::path& spare) {
    // A sound network in bf16 is within a few hundredths of itself in f32.
    constexpr double most_bf16_error = 0.05;
    if (to_ == DType::bf16)
      return std::ranges::all_of(errors, [](double error) { return error <= most_bf16_error; });
    const auto within = [](double error, double in_f32) {
      return error <= std::max(0.01, 2 * in_f32);
    };
    if (std::ranges::all_of(errors, [&](double error) { return within(error, 0); })) return true;
    write_by({}, spare);
    return std::ranges::equal(errors, errors_of(spare, samples_), within);
  }

  io::ProtoFile file_;
  ModelProto proto_;
  DType to_;
  std::optional<int> raised_opset_;
  Measurements measurements_;
  std::vector<Sample> samples_;
};

}  // namespace
}  // namespace conversion

ConvertReport convert(const std::filesystem::path& model, const std::filesystem::path& out,
                      const ConvertOptions& options) {
  require(options.to == DType::bf16 || options.to == DType::f16 || options.to == DType::f32,
          "a model can be converted to bfloat16, float16 or float32, not {}", options.to);
  const ContextScope on_the_cpu({});
  const DefaultFloatEnvironment environment;
  const auto in_model = [&] { return quote(model.string()); };
  const auto in_out = [&] { return quote(out.string()); };

  auto converter = with_context(in_model, [&] { return conversion::Converter(model, options); });
  const auto require_not_input = [&](const std::filesystem::path& path) {
    require(!converter.file().has_read(path), "{} is part of the input; choose another name",
            quote(path.string()));
  };
  require_not_input(out);
  const os::Staging staging = with_context(in_out, [&] { return os::Staging(out); });
  const std::filesystem::path staged = staging.folder() / out.filename();
  ConvertReport report =
      with_context([&] { return fmt::format("converting {} to {}", in_model(), in_out()); },
                   [&] { return converter.write(staged, staged.string() + ".f32"); });
  for (std::filesystem::path& file : report.files) {
    file = out.parent_path() / file.filename();
    require_not_input(file);
  }
  with_context(in_out, [&] { staging.publish(report.files); });
  return report;
}

std::string to_string(const ConvertReport& report) {
  std::string text;
  for (const auto& file : report.files) text += fmt::format("wrote    {}\n", quote(file.string()));
  const std::int64_t bytes =
      report.bf16_weight_bytes + report.f16_weight_bytes + report.f32_weight_bytes;
  const std::int64_t narrow =
      report.to == DType::bf16 ? report.bf16_weight_bytes : report.f16_weight_bytes;
  text += fmt::format("weights  {} bytes", bytes);
  if (report.to != DType::f32 && bytes > 0)
    text += fmt::format(", {:.1f}% of them in {}", 100.0 * narrow / bytes,
                        conversion::short_name(report.to));
  text += '\n';
  if (report.changed_interface)
    text += fmt::format("types    required inputs and outputs that were bfloat16 are {}\n",
                        report.interface_type);
  if (report.error)
    text += fmt::format("error    {:.3e} against the original, on the calibration data\n",
                        *report.error);

  std::map<std::string, std::vector<std::string>> by_reason;
  for (const KeptInF32& kept : report.kept) by_reason[kept.reason].push_back(quote(kept.name));
  constexpr std::size_t most_shown = 12;
  for (const auto& [reason, names] : by_reason) {
    text += fmt::format("in f32   because {}:\n           {}", reason,
                        fmt::join(names | std::views::take(most_shown), ", "));
    if (names.size() > most_shown) text += fmt::format(" and {} more", names.size() - most_shown);
    text += '\n';
  }
  for (const std::string& note : report.notes) text += fmt::format("note     {}\n", note);
  return text;
}

}  // namespace anybf16
