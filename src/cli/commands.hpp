// The subcommands. Each returns the exit status, and throws for bad input.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "anybf16/session.hpp"

namespace anybf16::cli {

enum ExitStatus { success = 0, check_failed = 1, bad_input = 2 };

struct RunArguments {
  std::filesystem::path model;
  std::optional<std::filesystem::path> input_folder;
  std::vector<std::string> input_files;  ///< Each is NAME=FILE.
  std::optional<std::filesystem::path> output_folder;
  std::optional<std::filesystem::path> expected_folder;
  double tolerance = 0.03;
  SessionOptions session;
  bool explain = false;
  bool profile = false;
};

ExitStatus run(const RunArguments& arguments);

struct ConvertArguments {
  std::filesystem::path model;
  std::filesystem::path out;
  std::string to;
  std::vector<std::filesystem::path> calibration;
};

ExitStatus convert_model(const ConvertArguments& arguments);

ExitStatus list_devices(bool json);

/// Tests and times `device`, or all devices if it is empty.
ExitStatus check_devices(const std::string& device, bool json, std::string_view version);

struct VerifyArguments {
  std::string device = "cpu";
  std::vector<std::string> only;
  bool full = false;
  bool json = false;
};

ExitStatus verify_device(const VerifyArguments& arguments);

}  // namespace anybf16::cli
