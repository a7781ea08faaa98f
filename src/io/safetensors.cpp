#include <algorithm>
#include <array>
#include <cstring>
#include <nlohmann/json.hpp>

#include "base/check.hpp"
#include "io/formats.hpp"

namespace anybf16::io {
namespace {

Dims sizes(const nlohmann::json& entry, std::string_view key) {
  const auto is_size = [](const nlohmann::json& x) {
    return x.is_number_unsigned() && x.get<std::uint64_t>() <= INT64_MAX;
  };
  const auto list = entry.find(key);
  require(list != entry.end() && list->is_array() && std::ranges::all_of(*list, is_size),
          "{} is missing, or is not a list of sizes", quote(key));
  return Dims(list->get<std::vector<std::int64_t>>());
}

StoredTensor describe(const nlohmann::json& entry, std::uint64_t data_start) {
  require(entry.contains("dtype") && entry.at("dtype").is_string(), "it has no \"dtype\"");
  const Dims offsets = sizes(entry, "data_offsets");
  require(offsets.size() == 2 && offsets[0] <= offsets[1], "its offsets are wrong");
  return {entry.at("dtype").get<std::string>(), sizes(entry, "shape"), data_start + offsets[0],
          static_cast<std::uint64_t>(offsets[1] - offsets[0])};
}

}  // namespace

DType StoredTensor::dtype() const {
  static constexpr std::array<std::string_view, all_dtypes.size()> type_names = {
      "BF16", "F16", "F32", "F64", "I8", "I16", "I32", "I64", "U8", "U16", "U32", "U64", "BOOL"};
  const auto known = std::ranges::find(type_names, type);
  require(known != type_names.end(), "element type {} is not supported", quote(type));
  return all_dtypes[known - type_names.begin()];
}

std::map<std::string, StoredTensor, std::less<>> list_safetensors(const Contents& file) {
  const std::string_view bytes = file.bytes();
  std::uint64_t header_size = 0;
  if (bytes.size() >= 8) std::memcpy(&header_size, bytes.data(), 8);
  require(header_size > 0 && header_size <= bytes.size() - 8,
          "this is not a .safetensors file, or it is cut short");
  auto header = nlohmann::json::parse(bytes.substr(8, header_size), nullptr, false);
  require(header.is_object(), "the header is not a JSON object");
  header.erase("__metadata__");

  std::map<std::string, StoredTensor, std::less<>> tensors;
  for (const auto& entry : header.items()) {
    with_context([&] { return "tensor " + quote(entry.key()); },
                 [&] { tensors.emplace(entry.key(), describe(entry.value(), 8 + header_size)); });
  }
  return tensors;
}

NamedTensor read_safetensors(const Contents& file, std::string_view name) {
  const auto tensors = list_safetensors(file);
  const auto entry = tensors.size() == 1 ? tensors.begin() : tensors.find(name);
  require(entry != tensors.end(), "none of its {} tensors is called {}", tensors.size(),
          quote(name));
  return {entry->first, entry->second.read(file)};
}

}  // namespace anybf16::io
