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

}  // namespace

NamedTensor read_safetensors(const Contents& file, std::string_view name) {
  static constexpr std::array<std::string_view, all_dtypes.size()> type_names = {
      "BF16", "F16", "F32", "F64", "I8", "I16", "I32", "I64", "U8", "U16", "U32", "U64", "BOOL"};

  const std::string_view bytes = file.bytes();
  std::uint64_t header_size = 0;
  if (bytes.size() >= 8) std::memcpy(&header_size, bytes.data(), 8);
  require(header_size > 0 && header_size <= bytes.size() - 8,
          "this is not a .safetensors file, or it is cut short");
  auto header = nlohmann::json::parse(bytes.substr(8, header_size), nullptr, false);
  require(header.is_object(), "the header is not a JSON object");
  header.erase("__metadata__");

  const auto entry = header.size() == 1 ? header.begin() : header.find(name);
  require(entry != header.end(), "none of its {} tensors is called {}", header.size(), quote(name));
  require(entry->contains("dtype") && entry->at("dtype").is_string(), "tensor {} has no \"dtype\"",
          quote(entry.key()));
  const auto type = entry->at("dtype").get<std::string>();
  const auto known = std::ranges::find(type_names, type);
  require(known != type_names.end(), "element type {} is not supported", quote(type));
  const Dims offsets = sizes(*entry, "data_offsets");
  require(offsets.size() == 2 && offsets[0] <= offsets[1] && offsets[1] <= std::ssize(bytes),
          "the file is cut short, or its offsets are wrong");
  return {entry.key(), file.tensor(8 + header_size + offsets[0], offsets[1] - offsets[0],
                                   all_dtypes[known - type_names.begin()], sizes(*entry, "shape"))};
}

}  // namespace anybf16::io
