#include <algorithm>
#include <array>
#include <cstring>
#include <regex>

#include "base/check.hpp"
#include "io/formats.hpp"

namespace anybf16::io {
namespace {

/// NumPy has no code for bf16, so ml_dtypes saves it as two opaque bytes.
constexpr std::array<std::string_view, all_dtypes.size()> type_codes = {
    "V2", "f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "b1"};

/// The part of the header's entry `key` that the group in `pattern` matches.
std::string entry(const std::string& header, const std::string& key, const std::string& pattern) {
  std::smatch match;
  require(std::regex_search(header, match, std::regex("['\"]" + key + "['\"]: *" + pattern)),
          "the header has no usable {}", quote(key));
  return match[1];
}

Dims parse_shape(const std::string& text) {
  Dims shape;
  const std::regex number("\\d{1,18}");
  for (std::sregex_iterator i(text.begin(), text.end(), number), end; i != end; ++i) {
    shape.push_back(std::stoll(i->str()));
  }
  return shape;
}

Tensor swap_bytes(const Tensor& x) {
  Tensor result = Tensor::copy_of(x.data(), x.dtype(), x.shape());
  const int size = size_of(x.dtype());
  for (std::int64_t i = 0; i < x.bytes(); i += size) {
    std::reverse(result.data() + i, result.data() + i + size);
  }
  return result;
}

}  // namespace

Tensor read_npy(const Contents& file) {
  const std::string_view bytes = file.bytes();
  require(bytes.starts_with("\x93NUMPY") && bytes.size() >= 12, "this is not a .npy file");
  const std::size_t header_start = bytes[6] == 1 ? 10 : 12;
  std::uint32_t header_size = 0;
  std::memcpy(&header_size, bytes.data() + 8, header_start - 8);
  require(header_size <= bytes.size() - header_start, "the file is cut short in its header");
  // Far more than any array of numbers needs, and little enough for the stack of std::regex.
  const std::string header(bytes.substr(header_start, std::min(header_size, 1024u)));

  const std::string type = entry(header, "descr", "['\"]([<>|=]\\w+)");
  const auto code = std::ranges::find(type_codes, std::string_view(type).substr(1));
  require(code != type_codes.end(), "element type {} is not supported", quote(type));
  Dims shape = parse_shape(entry(header, "shape", "\\(([\\dL, ]*)\\)"));
  const bool column_major = entry(header, "fortran_order", "(True|False)") == "True";
  if (column_major) std::ranges::reverse(shape);

  const std::size_t start = header_start + header_size;
  Tensor tensor =
      file.tensor(start, bytes.size() - start, all_dtypes[code - type_codes.begin()], shape);
  if (type[0] == '>') tensor = swap_bytes(tensor);
  Dims order = Dims::range(0, shape.size());
  if (column_major) std::ranges::reverse(order);
  return tensor.transpose(order);
}

}  // namespace anybf16::io
