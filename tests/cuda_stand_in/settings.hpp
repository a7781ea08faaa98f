// What the environment asks of the stand-in. docs/devices.md lists the variables.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace stand_in {

/// The pieces of `text` between its separators.
std::vector<std::string> split(std::string_view text, std::string_view separator);

/// Empty if it is not set.
std::string_view variable(const char* name);

/// The newest CUDA that the driver supports, such as 12020 for 12.2.
int driver_version();

constexpr int major_of(int version) { return version / 1000; }

/// If the planted fault is `kind` or `kind:detail`, its detail.
std::optional<std::string> planted(std::string_view kind);

/// Adds a line to the log, if there is one.
void log(const std::string& line);

}  // namespace stand_in
