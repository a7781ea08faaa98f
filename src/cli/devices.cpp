#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "anybf16/device.hpp"
#include "cli/commands.hpp"

namespace anybf16::cli {
namespace {

nlohmann::ordered_json to_json(const Device& device) {
  nlohmann::ordered_json aspects;
  for (const auto& [name, value] : device.aspects.describe()) aspects[name] = value;
  return {{"name", device.name},
          {"hardware", device.hardware},
          {"instruction_set", device.instruction_set},
          {"instruction_sets", device.instruction_sets},
          {"aspects", aspects},
          {"notes", device.notes}};
}

void print(const Device& device) {
  fmt::println("{}: {}", device.name, device.hardware);
  fmt::print("  {:<17}{}", "instruction set", device.instruction_set);
  if (device.instruction_sets.size() > 1)
    fmt::print(" (of {})", fmt::join(device.instruction_sets, ", "));
  fmt::println("");
  for (const auto& [name, value] : device.aspects.describe())
    fmt::println("  {:<17}{}", name, value);
  for (const std::string& note : device.notes) fmt::println("  {:<17}{}", "note", note);
}

}  // namespace

ExitStatus list_devices(bool json) {
  auto list = nlohmann::ordered_json::array();
  for (const Device& device : devices()) json ? list.push_back(to_json(device)) : print(device);
  if (json) fmt::println("{}", list.dump(2));
  for (const auto& [name, reason] : absent_backends()) {
    fmt::println(json ? stderr : stdout, "{}: absent: {}", name, reason);
  }
  return success;
}

}  // namespace anybf16::cli
