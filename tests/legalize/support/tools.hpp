#pragma once

// Runs the command-line tools as a user would. CTest puts them on the PATH.

#include <filesystem>
#include <string>

namespace anybf16::test {

/// A temporary folder in which commands run.
class Workspace {
 public:
  Workspace();
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace();

  [[nodiscard]] std::filesystem::path path(const std::string& name) const { return folder_ / name; }
  void write(const std::string& name, std::string_view bytes) const;
  [[nodiscard]] std::string read(const std::string& name) const;

  /// Runs a shell command. Throws, with what it printed, if it fails.
  void run(const std::string& command) const;

 private:
  std::filesystem::path folder_;
};

std::string read_file(const std::filesystem::path& path);

/// Compiles an IR file for this machine and loads it.
class HostLibrary {
 public:
  HostLibrary(const Workspace& workspace, const std::string& ir_file);
  HostLibrary(const HostLibrary&) = delete;
  HostLibrary& operator=(const HostLibrary&) = delete;
  ~HostLibrary();

  template <class Signature>
  [[nodiscard]] Signature* function(const std::string& name) const {
    return reinterpret_cast<Signature*>(symbol(name));
  }

 private:
  [[nodiscard]] void* symbol(const std::string& name) const;

  void* handle_;
};

}  // namespace anybf16::test
