#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <exception>

#include "cli/commands.hpp"

namespace anybf16::cli {
namespace {

void add_memory_limit(CLI::App& command) {
  command
      .add_option_function<std::int64_t>(
          "--memory-limit", set_memory_limit,
          "The most that tensors may take, such as 4GB [all there is]")
      ->transform(CLI::AsSizeValue(true))
      ->type_name("SIZE");
}

CLI::App* add_run(CLI::App& app, RunArguments& a) {
  CLI::App* command = app.add_subcommand("run", "Run an ONNX model");
  command->add_option("MODEL", a.model, "The .onnx file")->required()->type_name("");
  command
      ->add_option("--inputs", a.input_folder,
                   "A folder with input_0.pb, input_1.pb, ..., or an .npz file")
      ->type_name("DIR");
  command
      ->add_option("--input", a.input_files,
                   "One input, from a .pb, .npy, .npz or .safetensors file")
      ->type_name("NAME=FILE")
      ->allow_extra_args(false);
  command->add_option("--output", a.output_folder, "Write output_0.pb, output_1.pb, ... here")
      ->type_name("DIR");
  command
      ->add_option("--expect", a.expected_folder, "Compare with output_0.pb, output_1.pb, ... here")
      ->type_name("DIR");
  command->add_option("--tolerance", a.tolerance, "The relative L2 error that --expect allows")
      ->type_name("X")
      ->capture_default_str();
  command->add_option("--device", a.session.device, "One of those in `anybf16 devices`")
      ->type_name("D")
      ->capture_default_str();
  command->add_option("--threads", a.session.threads, "The most threads to use [all cores]")
      ->type_name("N");
  add_memory_limit(*command);
  const auto quantize_to = [&a](WeightFormat format) {
    return [&a, format] { a.session.weights = format; };
  };
  command
      ->add_flag_callback("--int4", quantize_to(WeightFormat::int4),
                          "Quantise the weights to 4 bits")
      ->excludes(command->add_flag_callback("--int8", quantize_to(WeightFormat::int8),
                                            "The same to 8 bits"));
  command->add_flag("--reproducible", a.session.reproducible, "Give the same bits on every device");
  command->add_flag("--explain", a.explain, "Show the kernels chosen for each node, and why");
  command->add_flag("--profile", a.profile, "Run repeatedly, and show where the time goes");
  return command;
}

CLI::App* add_verify(CLI::App& app, VerifyArguments& a) {
  CLI::App* command = app.add_subcommand("verify", "Compare a device's bf16 functions with MPFR");
  command->add_option("--device", a.device, "One of those in `anybf16 devices`")
      ->type_name("D")
      ->capture_default_str();
  command->add_option("--only", a.only, "Just these functions or checks")->type_name("NAME");
  command->add_flag("--full", a.full, "Try all 2^32 pairs and float32 values; takes minutes");
  command->add_flag("--json", a.json, "Print JSON");
  return command;
}

CLI::App* add_convert(CLI::App& app, ConvertArguments& a) {
  CLI::App* command = app.add_subcommand(
      "convert", "Rewrite a model for a runtime without bf16, or from f32 to bf16");
  command->add_option("MODEL", a.model, "The .onnx file")->required()->type_name("");
  command->add_option("OUT", a.out, "The file to write")->required()->type_name("");
  command->add_option("--to", a.to, "With f16 or bf16, what does not bear it stays in f32")
      ->required()
      ->check(CLI::IsMember({"bf16", "f16", "f32"}))
      ->type_name("");
  command
      ->add_option("--calibrate", a.calibration,
                   "A folder or .npz file of typical inputs; may be repeated")
      ->type_name("DIR")
      ->allow_extra_args(false);
  add_memory_limit(*command);
  return command;
}

ExitStatus dispatch(int argc, char** argv) {
  CLI::App app("bfloat16 that works on any device and gives the right bits", "anybf16");
  app.set_version_flag("--version", "anybf16 " ANYBF16_VERSION);
  app.require_subcommand(1);

  RunArguments run_arguments;
  const CLI::App* run_command = add_run(app, run_arguments);
  bool json = false;
  std::string checked;
  CLI::App* devices = app.add_subcommand("devices", "List the devices and how each handles bf16");
  const CLI::Option* check =
      devices->add_option("--check", checked, "Test every kernel of a device, and time it [all]")
          ->expected(0, 1)
          ->type_name("[D]");
  devices->add_flag("--json", json, "Print JSON");
  VerifyArguments verify_arguments;
  const CLI::App* verify_command = add_verify(app, verify_arguments);

  ConvertArguments convert_arguments;
  const CLI::App* convert_command = add_convert(app, convert_arguments);

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? success : bad_input;
  }
  if (run_command->parsed()) return run(run_arguments);
  if (verify_command->parsed()) return verify_device(verify_arguments);
  if (convert_command->parsed()) return convert_model(convert_arguments);
  return *check ? check_devices(checked, json, ANYBF16_VERSION) : list_devices(json);
}

}  // namespace
}  // namespace anybf16::cli

int main(int argc, char** argv) {
  try {
    return anybf16::cli::dispatch(argc, argv);
  } catch (const std::exception& error) {
    fmt::println(stderr, "anybf16: {}", error.what());
    return anybf16::cli::bad_input;
  }
}
