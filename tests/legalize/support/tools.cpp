#include "support/tools.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <cstdlib>
#include <fstream>
#include <sstream>
#include <stdexcept>

namespace anybf16::test {

Workspace::Workspace() {
  std::string name = std::filesystem::temp_directory_path() / "anybf16-legalize-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot create " + name);
  folder_ = name;
}

Workspace::~Workspace() { std::filesystem::remove_all(folder_); }

void Workspace::write(const std::string& name, std::string_view bytes) const {
  std::ofstream(path(name), std::ios::binary) << bytes;
}

std::string Workspace::read(const std::string& name) const { return read_file(path(name)); }

void Workspace::run(const std::string& command) const {
  const std::string line = fmt::format("cd '{}' && ({}) >log 2>&1", folder_.string(), command);
  if (std::system(line.c_str()) != 0) {  // NOLINT(bugprone-command-processor): the tests' own text
    throw std::runtime_error(fmt::format("{}\n{:.4000}", command, read("log")));
  }
}

std::string read_file(const std::filesystem::path& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot read " + path.string());
  return (std::ostringstream() << file.rdbuf()).str();
}

HostLibrary::HostLibrary(const Workspace& workspace, const std::string& ir_file) {
  workspace.run(fmt::format("clang -O2 -fPIC -shared {0} -lm -o {0}.so", ir_file));
  handle_ = dlopen(workspace.path(ir_file + ".so").c_str(), RTLD_NOW);
  if (handle_ == nullptr) throw std::runtime_error(dlerror());
}

HostLibrary::~HostLibrary() { dlclose(handle_); }

void* HostLibrary::symbol(const std::string& name) const {
  void* address = dlsym(handle_, name.c_str());
  if (address == nullptr) throw std::runtime_error(dlerror());
  return address;
}

}  // namespace anybf16::test
