#include "base/os/write_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <ranges>
#include <system_error>

#include "base/check.hpp"

namespace anybf16::os {
namespace {

namespace fs = std::filesystem;

void require_written(bool succeeded) {
  if (!succeeded) fail("cannot write the file: {}", last_error());
}

/// A rename would replace a device or a pipe, and not write to it.
void require_replaceable(const fs::path& path) {
  std::error_code absent;
  const fs::file_status status = fs::status(path, absent);
  require(path.has_filename() && (!fs::exists(status) || fs::is_regular_file(status)),
          "cannot write the file: it is not a regular file");
}

/// Or a power cut could keep the new name without the contents.
void sync_to_disk(const fs::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  require_written(descriptor >= 0);
  const bool synced = fdatasync(descriptor) == 0;
  close(descriptor);
  require_written(synced);
}

}  // namespace

std::string last_error() { return std::generic_category().message(errno); }

Staging::Staging(const fs::path& target) {
  require_replaceable(target);
  std::string name = target.parent_path() / ".anybf16-XXXXXX";
  require_written(mkdtemp(name.data()) != nullptr);
  folder_ = name;
}

Staging::~Staging() {
  std::error_code ignored;
  fs::remove_all(folder_, ignored);
}

void Staging::publish(std::span<const fs::path> targets) const {
  for (const fs::path& target : targets) {
    require_replaceable(target);
    sync_to_disk(folder_ / target.filename());
  }
  if (targets.size() > 1) unlink(targets[0].c_str());
  for (const fs::path& target : targets | std::views::reverse)
    require_written(std::rename((folder_ / target.filename()).c_str(), target.c_str()) == 0);
}

void write_file(const fs::path& path, std::string_view bytes) {
  const Staging staging(path);
  std::ofstream file(staging.folder() / path.filename(), std::ios::binary);
  file << bytes;
  file.close();
  require_written(file.good());
  staging.publish({&path, 1});
}

}  // namespace anybf16::os
