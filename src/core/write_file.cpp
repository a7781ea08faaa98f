#include "core/write_file.hpp"

#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <system_error>

#include "core/check.hpp"

namespace anybf16 {

std::string last_error() { return std::generic_category().message(errno); }

void write_file(const std::filesystem::path& path, std::string_view bytes) {
  std::filesystem::path temporary = path;
  temporary += fmt::format(".{}.partial", gettid());
  std::ofstream file(temporary, std::ios::binary);
  file << bytes;
  file.close();
  if (file && std::rename(temporary.c_str(), path.c_str()) == 0) return;
  const std::string cause = last_error();
  unlink(temporary.c_str());
  fail("cannot write the file: {}", cause);
}

}  // namespace anybf16
