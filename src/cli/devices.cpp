#include <fmt/ranges.h>

#include <algorithm>
#include <cstdio>
#include <nlohmann/json.hpp>

#include "anybf16/checkup.hpp"
#include "anybf16/device.hpp"
#include "cli/commands.hpp"

namespace anybf16::cli {
namespace {

using Json = nlohmann::ordered_json;

Json to_json(const Device& device) {
  Json aspects;
  for (const auto& [name, value] : device.aspects.describe()) aspects[name] = value;
  return {{"name", device.name},
          {"hardware", device.hardware},
          {"instruction_set", device.instruction_set},
          {"instruction_sets", device.instruction_sets},
          {"aspects", aspects},
          {"notes", device.notes}};
}

void print_row(std::string_view name, std::string_view value) {
  fmt::println("  {:<17}{}", name, value);
  std::fflush(stdout);  // A driver that crashes leaves the report so far.
}

void print(const Device& device) {
  fmt::println("{}: {}", device.name, device.hardware);
  fmt::print("  {:<17}{}", "instruction set", device.instruction_set);
  if (device.instruction_sets.size() > 1)
    fmt::print(" (of {})", fmt::join(device.instruction_sets, ", "));
  fmt::println("");
  for (const auto& [name, value] : device.aspects.describe()) print_row(name, value);
  for (const std::string& note : device.notes) print_row("note", note);
}

Json to_json(const DeviceReport& report) {
  Json json = to_json(report.device);
  if (report.driver) {
    json["driver"] = *report.driver;
    json["refused"] = report.refused;
  }
  for (const TestOutcome& outcome : report.tests) {
    json["tests"].push_back({{"name", outcome.name},
                             {"kernel", outcome.kernel},
                             {"elements", outcome.elements},
                             {"right", outcome.right},
                             {"problem", outcome.problem}});
  }
  json["speeds"] = Json::array();
  for (const Speed& s : report.speeds)
    json["speeds"].push_back(
        {{"work", s.work}, {"rate", s.rate}, {"unit", s.unit}, {"side", s.side}});
  return json;
}

}  // namespace

ExitStatus list_devices(bool json) {
  auto list = Json::array();
  for (const Device& device : devices()) json ? list.push_back(to_json(device)) : print(device);
  if (json) fmt::println("{}", list.dump(2));
  for (const auto& [name, reason] : absent_backends()) {
    fmt::println(json ? stderr : stdout, "{}: absent: {}", name, reason);
  }
  return success;
}

ExitStatus check_devices(const std::string& device, bool json, std::string_view version) {
  if (!json) fmt::println("anybf16 {}", version);
  const Checkup checkup =
      anybf16::check_devices(device, json ? CheckupProgress{} : CheckupProgress{print, print_row});
  Json reports = Json::array();
  for (const DeviceReport& report : checkup.devices) reports.push_back(to_json(report));
  const bool passed = std::ranges::all_of(checkup.devices, &DeviceReport::passed);
  Json absent = Json::object();
  for (const auto& [name, reason] : checkup.absent) {
    absent[name] = reason;
    if (!json) fmt::println("{}: absent: {}", name, reason);
  }
  const Json all = {
      {"version", version}, {"passed", passed}, {"devices", reports}, {"absent", absent}};
  // A driver's messages may be in any encoding.
  if (json) fmt::println("{}", all.dump(2, ' ', false, Json::error_handler_t::replace));
  return passed ? success : check_failed;
}

}  // namespace anybf16::cli
