#include "frontends/checkpoint/weights.hpp"

#include <cstring>
#include <set>

#include "base/check.hpp"
#include "frontends/checkpoint/config.hpp"
#include "ops/elementwise.hpp"

namespace anybf16::checkpoint {

Weights::Weights(const std::filesystem::path& folder) {
  const std::filesystem::path whole = folder / "model.safetensors";
  const std::filesystem::path index = folder / "model.safetensors.index.json";
  if (exists(whole) || !exists(index)) {
    add_file(whole);
    return;
  }
  const Config places = Config::read(index).section("weight_map");
  std::set<std::filesystem::path> shards;
  for (const std::string& name : places.names()) {
    const std::filesystem::path shard = places.get<std::string>(name);
    require(shard == shard.filename(), "the shard {} is not in the checkpoint's folder",
            quote(shard.string()));
    shards.insert(shard);
  }
  for (const std::filesystem::path& shard : shards) add_file(folder / shard);
}

void Weights::add_file(const std::filesystem::path& path) {
  with_context([&] { return printable(path.filename().string()); },
               [&] {
                 const io::Contents& file = files_.emplace_back(io::Contents::map(path));
                 for (const auto& [name, stored] : io::list_safetensors(file)) {
                   require(stored.offset <= file.bytes().size() &&
                               stored.length <= file.bytes().size() - stored.offset,
                           "the file is cut short before the end of {}", quote(name));
                   require(tensors_.try_emplace(name, stored, files_.size() - 1).second,
                           "{} is in another shard too", quote(name));
                 }
               });
}

const Weights::Entry& Weights::checked(const std::string& name, const Dims& shape) {
  const auto found = tensors_.find(name);
  require(found != tensors_.end(), "the checkpoint lacks the tensor {}", quote(name));
  Entry& entry = found->second;
  with_context([&] { return "tensor " + quote(name); },
               [&] {
                 const DType dtype = entry.stored.dtype();
                 require(is_float(dtype), "weights of type {} are not supported", dtype);
                 require(entry.stored.shape == shape,
                         "its shape is {}, but the configuration calls for {}", entry.stored.shape,
                         shape);
                 require(std::cmp_equal(entry.stored.length, element_count(shape) * size_of(dtype)),
                         "its data does not fit its shape");
               });
  entry.taken = true;
  return entry;
}

Tensor Weights::take(const std::string& name, const Dims& shape) {
  const Entry& entry = checked(name, shape);
  return ops::convert(entry.stored.read(files_[entry.file]), DType::bf16);
}

Tensor Weights::take_item(const std::string& name, const Dims& shape, std::int64_t index) {
  const Entry& entry = checked(name, shape);
  const std::uint64_t length = entry.stored.length / shape[0];
  const io::StoredTensor item{entry.stored.type, shape.from(1),
                              entry.stored.offset + index * length, length};
  return ops::convert(item.read(files_[entry.file]), DType::bf16);
}

bool Weights::are_equal(std::string_view first, std::string_view second) const {
  const auto a = tensors_.find(first);
  const auto b = tensors_.find(second);
  if (a == tensors_.end() || b == tensors_.end()) return false;
  const Tensor x = a->second.stored.read(files_[a->second.file]);
  const Tensor y = b->second.stored.read(files_[b->second.file]);
  return x.dtype() == y.dtype() && x.shape() == y.shape() &&
         std::memcmp(x.data(), y.data(), x.bytes()) == 0;
}

void Weights::require_all_taken(const std::function<bool(std::string_view)>& is_idle) const {
  for (const auto& [name, entry] : tensors_) {
    require(entry.taken || is_idle(name),
            "the checkpoint has the tensor {}, for which its configuration has no use",
            quote(name));
  }
}

}  // namespace anybf16::checkpoint
