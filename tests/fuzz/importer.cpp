// Any bytes as a model file: it is loaded, run and converted.
#include <unistd.h>

#include <fstream>

#include "anybf16/convert.hpp"
#include "limits.hpp"
#include "mutator.hpp"
#include "ops/host.hpp"

namespace anybf16 {
namespace {

namespace fs = std::filesystem;

void load_and_run(const fs::path& path) {
  const InferenceSession session(path);
  Feeds feeds;
  for (const TensorInfo& input : session.inputs()) {
    Dims shape;
    for (const Extent& extent : input.shape.value_or(std::vector<Extent>()))
      shape.push_back(extent.index() == 0 ? std::get<0>(extent) : 2);
    feeds[input.name] = ops::full(shape, 1, input.dtype);
  }
  session.run(feeds);
}

/// In memory, since a conversion waits for the disk.
struct Folder {
  Folder() { fs::create_directory(path); }
  ~Folder() { fs::remove_all(path); }
  fs::path path = "/dev/shm/anybf16-fuzz-" + std::to_string(getpid());
};

void try_input(std::string_view bytes) {
  static const Folder folder;
  const fs::path model = folder.path / "model.onnx";
  std::ofstream(model, std::ios::binary) << bytes;
  for (const bool converts : {false, true}) {
    const fuzz::Limits limits;
    try {
      if (!converts) load_and_run(model);
      if (converts) convert(model, folder.path / "out.onnx", {DType::f16});
    } catch (const Error&) {
      continue;
    }
  }
}

}  // namespace
}  // namespace anybf16

extern "C" std::size_t LLVMFuzzerCustomMutator(char* data, std::size_t size, std::size_t max_size,
                                               unsigned seed) {
  return anybf16::fuzz::mutate_model(data, size, max_size, seed, false);
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  anybf16::try_input({data, size});
  return 0;
}
