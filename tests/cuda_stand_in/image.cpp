#include "image.hpp"

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <sstream>

namespace stand_in {
namespace {

constexpr std::string_view magic = "CUDA stand-in " FINGERPRINT;

struct Header {
  Target target;
  std::size_t size;
};

}  // namespace

std::string to_bytes(const Image& image) {
  const Header header{image.target, image.library.size()};
  return std::string(magic)
      .append(reinterpret_cast<const char*>(&header), sizeof header)
      .append(image.library);
}

std::optional<Image> image_at(const char* bytes) {
  if (!std::string_view(bytes).starts_with(magic)) return {};
  Header header{};
  std::memcpy(&header, bytes + magic.size(), sizeof header);
  return Image{header.target, {bytes + magic.size() + sizeof header, header.size}};
}

TemporaryFolder::TemporaryFolder() {
  std::string name = std::filesystem::temp_directory_path() / "cuda_stand_in_XXXXXX";
  if (mkdtemp(name.data()) == nullptr)
    throw std::system_error(errno, std::generic_category(), name);
  path_ = name;
}

TemporaryFolder::~TemporaryFolder() { std::filesystem::remove_all(path_); }

std::string TemporaryFolder::write(const std::string& name, std::string_view bytes) const {
  std::ofstream(path_ / name, std::ios::binary) << bytes;
  return path_ / name;
}

std::string TemporaryFolder::read(const std::string& name) const {
  std::ostringstream bytes;
  bytes << std::ifstream(path_ / name, std::ios::binary).rdbuf();
  return bytes.str();
}

}  // namespace stand_in
