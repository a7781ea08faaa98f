#include "base/os/mapped_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <memory>

#include "base/check.hpp"
#include "base/os/write_file.hpp"

namespace anybf16::os {

MappedFile::MappedFile(const std::filesystem::path& path) : path_(path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) fail("cannot open the file: {}", last_error());
  const std::unique_ptr<const int, void (*)(const int*)> closer(&descriptor,
                                                                [](const int* d) { close(*d); });
  require(fstat(descriptor, &status_) == 0 && S_ISREG(status_.st_mode),
          "this is not a regular file");
  const auto size = static_cast<std::size_t>(status_.st_size);
  if (size == 0) return;
  const void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (address == MAP_FAILED) fail("cannot map the file: {}", last_error());
  bytes_ = {static_cast<const char*>(address), size};
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

bool MappedFile::was_overwritten() const {
  struct stat now{};
  return stat(path_.c_str(), &now) == 0 && now.st_dev == status_.st_dev &&
         now.st_ino == status_.st_ino &&
         (now.st_size != status_.st_size || now.st_mtim.tv_sec != status_.st_mtim.tv_sec ||
          now.st_mtim.tv_nsec != status_.st_mtim.tv_nsec);
}

}  // namespace anybf16::os
