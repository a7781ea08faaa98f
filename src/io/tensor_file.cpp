#include "anybf16/tensor_file.hpp"

#include <algorithm>

#include "anybf16/device.hpp"
#include "base/check.hpp"
#include "base/os/write_file.hpp"
#include "core/containers.hpp"
#include "io/formats.hpp"
#include "io/proto_file.hpp"
#include "ops/movement.hpp"

namespace anybf16 {
namespace {

NamedTensor read_pb(const std::filesystem::path& path) {
  io::ProtoFile file(path);
  onnx::TensorProto proto;
  require(file.parse(proto) && proto.has_data_type(),
          "this is not an ONNX tensor, or it is cut short");
  NamedTensor result{proto.name(), file.tensor(proto)};
  file.detach_tensors();
  return result;
}

NamedTensor read(const std::filesystem::path& path, std::string_view name) {
  const std::filesystem::path kind = path.extension();
  if (kind == ".pb") return read_pb(path);
  if (kind == ".npz") {
    const std::vector<NamedTensor> arrays = io::read_npz(io::Contents::map(path));
    const auto found =
        arrays.size() == 1 ? arrays.begin() : std::ranges::find(arrays, name, &NamedTensor::name);
    require(found != arrays.end(), "none of its {} arrays is called {}", arrays.size(),
            quote(name));
    return *found;
  }
  require(kind == ".npy" || kind == ".safetensors",
          "a tensor file must end in .pb, .npy, .npz or .safetensors");
  const io::Contents file = io::Contents::map(path);
  NamedTensor result =
      kind == ".npy" ? NamedTensor{{}, io::read_npy(file)} : io::read_safetensors(file, name);
  file.detach_tensors();
  return result;
}

}  // namespace

NamedTensor load_tensor(const std::filesystem::path& path, std::string_view name) {
  return with_context([&] { return quote(path.string()); }, [&] { return read(path, name); });
}

std::vector<NamedTensor> load_archive(const std::filesystem::path& path) {
  return with_context([&] { return quote(path.string()); },
                      [&] { return io::read_npz(io::Contents::map(path)); });
}

void save_tensor(const std::filesystem::path& path, const NamedTensor& tensor) {
  with_context([&] { return quote(path.string()); },
               [&] {
                 require(!is_container(tensor.tensor), "only a tensor can be saved, not {}",
                         tensor.tensor);
                 const Tensor values = ops::contiguous(to_host(tensor.tensor));
                 onnx::TensorProto proto;
                 proto.set_name(tensor.name);
                 proto.set_data_type(io::dtype_to_onnx(values.dtype()));
                 proto.mutable_dims()->Add(values.shape().begin(), values.shape().end());
                 proto.set_raw_data(values.data<char>(), values.bytes());
                 std::string bytes;
                 require(proto.SerializeToString(&bytes),
                         "{} is past the 2 GB that a .pb file can hold", values);
                 os::write_file(path, bytes);
               });
}

}  // namespace anybf16
