#include "settings.hpp"

#include <cstdlib>
#include <fstream>

namespace stand_in {

std::vector<std::string> split(std::string_view text, std::string_view separator) {
  std::vector<std::string> pieces;
  for (std::size_t end = 0; (end = text.find(separator)) != text.npos;) {
    pieces.emplace_back(text.substr(0, end));
    text.remove_prefix(end + separator.size());
  }
  pieces.emplace_back(text);
  return pieces;
}

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

int driver_version() {
  const std::string_view chosen = variable("CUDA_STAND_IN_DRIVER");
  const std::vector<std::string> parts = split(chosen.empty() ? "13.0" : chosen, ".");
  return 1000 * std::stoi(parts.at(0)) + 10 * std::stoi(parts.at(1));
}

std::optional<std::string> planted(std::string_view kind) {
  const std::string_view fault = variable("CUDA_STAND_IN_FAULT");
  const std::size_t colon = fault.find(':');
  if (fault.substr(0, colon) != kind) return {};
  return std::string(colon == fault.npos ? "" : fault.substr(colon + 1));
}

void log(const std::string& line) {
  const std::string_view file = variable("CUDA_STAND_IN_LOG");
  if (!file.empty()) std::ofstream(std::string(file), std::ios::app) << line + '\n';
}

}  // namespace stand_in
