#include <algorithm>

#include "anybf16/tensor_file.hpp"
#include "anybf16/test_data.hpp"
#include "base/check.hpp"
#include "cli/commands.hpp"
#include "cli/reports.hpp"
#include "cli/stopwatch.hpp"

namespace anybf16::cli {
namespace {

namespace fs = std::filesystem;

Feeds read_inputs(const RunArguments& arguments, const std::vector<TensorInfo>& inputs) {
  Feeds feeds = arguments.input_folder ? load_inputs(*arguments.input_folder, inputs) : Feeds();
  for (const std::string& argument : arguments.input_files) {
    const std::size_t equals = argument.find('=');
    require(equals != std::string::npos, "--input: expected NAME=FILE, got {}", quote(argument));
    const std::string name = argument.substr(0, equals);
    feeds[name] = load_tensor(argument.substr(equals + 1), name).tensor;
  }
  for (const std::string& note : match_float_types(feeds, inputs))
    fmt::println(stderr, "anybf16: {}", note);
  return feeds;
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
