#include <algorithm>
#include <cmath>
#include <limits>

#include "anybf16/array.hpp"
#include "anybf16/tensor_file.hpp"
#include "cli/commands.hpp"
#include "cli/reports.hpp"
#include "cli/stopwatch.hpp"
#include "core/check.hpp"

namespace anybf16::cli {
namespace {

namespace fs = std::filesystem;

fs::path numbered_file(const fs::path& folder, std::string_view kind, std::size_t i) {
  return folder / fmt::format("{}_{}.pb", kind, i);
}

/// A file whose tensor has no name, or none that the model knows, counts by its number.
Feeds read_input_folder(const fs::path& folder, const std::vector<TensorInfo>& inputs) {
  require(fs::is_directory(folder), "--inputs: {} is not a folder", quote(folder.string()));
  Feeds feeds;
  for (std::size_t i = 0; i < inputs.size() || fs::exists(numbered_file(folder, "input", i)); ++i) {
    const fs::path file = numbered_file(folder, "input", i);
    if (!fs::exists(file)) continue;
    auto [name, tensor] = load_tensor(file);
    if (i < inputs.size() && std::ranges::count(inputs, name, &TensorInfo::name) == 0)
      name = inputs[i].name;
    require(feeds.emplace(name, tensor).second, "{} gives input {} a second time",
            quote(file.string()), quote(name));
  }
  return feeds;
}

Feeds read_inputs(const RunArguments& arguments, const std::vector<TensorInfo>& inputs) {
  Feeds feeds =
      arguments.input_folder ? read_input_folder(*arguments.input_folder, inputs) : Feeds();
  for (const std::string& argument : arguments.input_files) {
    const std::size_t equals = argument.find('=');
    require(equals != std::string::npos, "--input: expected NAME=FILE, got {}", quote(argument));
    const std::string name = argument.substr(0, equals);
    feeds[name] = load_tensor(argument.substr(equals + 1), name).tensor;
  }
  // Most tools cannot save 16-bit floats, so wider ones may stand in.
  for (const TensorInfo& input : inputs) {
    const auto fed = feeds.find(input.name);
    if (fed == feeds.end() || !input.allows(fed->second.shape())) continue;
    const DType given = fed->second.dtype();
    if (!is_float(given) || !is_float(input.dtype) || size_of(given) <= size_of(input.dtype))
      continue;
    fmt::println(stderr, "anybf16: input {} is {}; rounding it once to {}", quote(input.name),
                 given, input.dtype);
    fed->second = cast(fed->second, input.dtype);
  }
  return feeds;
}

/// Infinite if the shapes differ, or if an infinity or a NaN is in only one of the two.
double relative_l2_error(const Tensor& actual, const Tensor& expected) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  if (actual.shape() != expected.shape()) return infinity;
  const Tensor got = contiguous(cast(actual, DType::f64));
  const Tensor want = contiguous(cast(expected, DType::f64));
  long double error = 0;
  long double norm = 0;
  for (std::int64_t i = 0; i < got.size(); ++i) {
    const long double a = got.data<double>()[i];
    const long double b = want.data<double>()[i];
    if (std::isfinite(a) && std::isfinite(b)) {
      error += (a - b) * (a - b);
      norm += b * b;
    } else if (a != b && !(std::isnan(a) && std::isnan(b))) {
      return infinity;
    }
  }
  return error == 0 ? 0 : static_cast<double>(std::sqrt(error / norm));
}

/// Returns how many outputs are past the tolerance.
int print_outputs(const std::vector<TensorInfo>& infos, const std::vector<Tensor>& outputs,
                  const std::vector<Tensor>& expected, double tolerance) {
  std::size_t width = 0;
  for (const TensorInfo& info : infos) width = std::max(width, info.name.size());
  int failures = 0;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    fmt::print("output  {:<{}}  ", printable(infos[i].name), width);
    if (expected.empty()) {
      fmt::println("{}", outputs[i]);
      continue;
    }
    const double error = relative_l2_error(outputs[i], expected[i]);
    const bool passes = error <= tolerance;
    failures += passes ? 0 : 1;
    fmt::print("{:<22}  error {:.3e}  {}", outputs[i], error, passes ? "ok" : "FAILED");
    if (outputs[i].shape() != expected[i].shape())
      fmt::print(": expected shape {}", expected[i].shape());
    fmt::println("");
  }
  return failures;
}

}  // namespace

ExitStatus run(const RunArguments& arguments) {
  require(arguments.tolerance >= 0, "--tolerance must not be negative");
  const Stopwatch loading;
  const InferenceSession session(arguments.model, arguments.session);
  const double load_seconds = loading.seconds();
  const std::vector<TensorInfo>& infos = session.outputs();

  const Feeds feeds = read_inputs(arguments, session.inputs());
  std::vector<Tensor> expected;
  for (std::size_t i = 0; arguments.expected_folder && i < infos.size(); ++i) {
    expected.push_back(load_tensor(numbered_file(*arguments.expected_folder, "output", i)).tensor);
  }

  Trace trace;
  const Stopwatch running;
  const std::vector<Tensor> outputs = session.run(feeds, arguments.explain ? &trace : nullptr);
  const double run_seconds = running.seconds();

  if (const auto& folder = arguments.output_folder) {
    std::error_code error;
    fs::create_directories(*folder, error);
    require(!error, "--output: cannot make the folder {}: {}", quote(folder->string()),
            error.message());
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      save_tensor(numbered_file(*folder, "output", i), {infos[i].name, outputs[i]});
    }
  }

  const Device& device = session.device();
  fmt::print("device  {}: {}, {}", device.name, device.hardware, device.instruction_set);
  if (device.name == "cpu")
    fmt::print(", {} thread{}", session.threads(), session.threads() == 1 ? "" : "s");
  fmt::println("");
  fmt::println("time    {:.2f} ms to load, {:.2f} ms to run", load_seconds * 1e3,
               run_seconds * 1e3);
  const int failures = print_outputs(infos, outputs, expected, arguments.tolerance);
  if (!expected.empty()) {
    fmt::println("result  {} of {} outputs are within a relative L2 error of {}",
                 outputs.size() - failures, outputs.size(), arguments.tolerance);
  }
  if (arguments.explain) explain(trace);
  if (arguments.profile) profile(session, feeds);
  return failures == 0 ? success : check_failed;
}

}  // namespace anybf16::cli
