// Testing and timing devices: what `anybf16 devices --check` does.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "anybf16/device.hpp"

namespace anybf16 {

#pragma GCC visibility push(default)

/// How one small piece of work went on a device.
struct TestOutcome {
  std::string name;
  std::string kernel;  ///< As `anybf16 run --explain` names it.
  std::int64_t elements = 0;
  std::int64_t right = 0;  ///< Those with the CPU's bits.
  /// The first wrong element, or the error that ended the work.
  std::string problem;
  bool met_error = false;

  bool passed() const { return right > 0 && right == elements; }
};

struct Speed {
  std::string_view work;
  double rate;
  std::string_view unit;
  std::int64_t side;  ///< That of the square matrices that it was measured on.
};

struct DeviceReport {
  Device device;
  std::optional<std::string> driver = {};  ///< The CPU has none, and no tests either.
  bool refused = false;                    ///< Whether it fails the tests before its first use.
  std::vector<TestOutcome> tests = {};
  bool passed = true;
  std::vector<Speed> speeds = {};  ///< If it passed.
};

struct Checkup {
  std::vector<DeviceReport> devices;
  /// As for `absent_backends`.
  std::vector<std::pair<std::string, std::string>> absent;
};

/// Is told of a checkup as it goes, since a driver may crash before its end. Either may be empty.
struct CheckupProgress {
  std::function<void(const Device&)> on_device = {};
  std::function<void(std::string_view name, std::string_view value)> on_finding = {};
};

/// Of the device called `name`, or of all if that is empty, even if they are refused.
Checkup check_devices(const std::string& name = {}, const CheckupProgress& progress = {});

#pragma GCC visibility pop

}  // namespace anybf16
