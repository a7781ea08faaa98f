#include <fstream>

#include "base/check.hpp"
#include "base/os/write_file.hpp"
#include "convert/steps.hpp"
#include "core/shapes.hpp"
#include "ops/elementwise.hpp"
#include "ops/movement.hpp"

namespace anybf16::conversion {
namespace {

/// Protobuf cannot read a message of 2 GB.
constexpr std::int64_t max_message_bytes = (std::int64_t{1} << 31) - (1 << 20);
/// Smaller tensors stay in the model, where tools look for shapes and axes.
constexpr std::int64_t least_external_bytes = 1024;

/// The data that a tensor is to get.
struct Payload {
  TensorProto* tensor;
  Tensor source;
  DType dtype;

  std::int64_t bytes() const { return source.size() * size_of(dtype); }
};

/// Takes the data out of each tensor that changes its type or lies in a file.
std::vector<Payload> detach_tensors(ModelProto& model, const Plan& plan,
                                    const Names& narrow_tensors, io::ProtoFile& file) {
  std::vector<Payload> payloads;
  for_each_message<TensorProto>(model, [&](TensorProto& tensor) {
    const bool changes =
        (plan.from == DType::bf16 && tensor.data_type() == TensorProto::BFLOAT16) ||
        narrow_tensors.contains(tensor.name());
    if (!changes && tensor.data_location() != TensorProto::EXTERNAL) return;
    const Tensor source =
        with_context([&] { return "tensor " + quote(tensor.name()); },
                     [&] { return changes ? file.tensor(tensor) : file.external_bytes(tensor); });
    const DType target = narrow_tensors.contains(tensor.name()) ? plan.narrow_type : DType::f32;
    payloads.push_back({&tensor, source, changes ? target : source.dtype()});
    if (changes) tensor.set_data_type(io::dtype_to_onnx(target));
    tensor.clear_raw_data();
    tensor.clear_int32_data();
    tensor.clear_float_data();
    tensor.clear_external_data();
    tensor.clear_data_location();
  });
  return payloads;
}

/// A slice at a time, so that a large tensor is never in memory whole.
template <class Append>
void convert_in_slices(const Payload& payload, const Append& append) {
  constexpr std::int64_t slice = 1 << 20;
  const Tensor flat = ops::reshape(payload.source, {payload.source.size()});
  for (std::int64_t start = 0; start < flat.size(); start += slice) {
    const Tensor part =
        ops::convert(flat.slice(0, start, std::min(slice, flat.size() - start)), payload.dtype);
    append(std::string_view(part.data<char>(), part.bytes()));
    Interruptible::poll();
  }
}

void append_to_data_file(const Payload& payload, std::ofstream& data, const std::string& location) {
  // Runtimes map a tensor only if it starts on a page.
  const std::int64_t offset = round_up(data.tellp(), 4096);
  data.seekp(offset);
  convert_in_slices(payload, [&](std::string_view bytes) { data << bytes; });
  if (!data.flush()) fail("cannot write the file: {}", os::last_error());
  io::add_external_entry(*payload.tensor, "location", location);
  io::add_external_entry(*payload.tensor, "offset", std::to_string(offset));
  io::add_external_entry(*payload.tensor, "length", std::to_string(payload.bytes()));
}

/// Looks at what was written, and not at what was meant to be.
void require_no_bf16(const std::filesystem::path& path) {
  ModelProto model;
  onnx_import::parse_model(io::ProtoFile(path), model);
  const auto check = [](std::int64_t type, const std::string& name) {
    require(type != TensorProto::BFLOAT16, "{} would still be bfloat16", quote(name));
  };
  for_each_message<TensorProto>(model, [&](auto& x) { check(x.data_type(), x.name()); });
  for_each_message<onnx::ValueInfoProto>(model, [&](onnx::ValueInfoProto& info) {
    const auto check_type = [&](auto& type) { check(type.elem_type(), info.name()); };
    for_each_message<onnx::TypeProto::Tensor>(info, check_type);
    for_each_message<onnx::TypeProto::SparseTensor>(info, check_type);
  });
  for_each_message<AttributeProto>(model, [&](const AttributeProto& attribute) {
    if (names_a_type(attribute)) check(attribute.i(), attribute.name());
  });
  for (const auto& [name, value] : find_values(model)) check(value.type, name);
}

}  // namespace

void write_model(ModelProto model, const Plan& plan, const Names& narrow_tensors,
                 io::ProtoFile& file, const std::filesystem::path& path, ConvertReport& report) {
  std::vector<Payload> payloads = detach_tensors(model, plan, narrow_tensors, file);
  auto total = static_cast<std::int64_t>(model.ByteSizeLong());
  for (const Payload& payload : payloads) total += payload.bytes() + 16;
  for_each_message<TensorProto>(model, [&](const TensorProto& tensor) {
    const int type = tensor.data_type();
    if (type != TensorProto::FLOAT16 && type != TensorProto::FLOAT && type != TensorProto::BFLOAT16)
      return;
    const std::int64_t count =
        element_count(Dims(std::span(tensor.dims().data(), tensor.dims_size())));
    std::int64_t& sum = type == TensorProto::FLOAT     ? report.f32_weight_bytes
                        : type == TensorProto::FLOAT16 ? report.f16_weight_bytes
                                                       : report.bf16_weight_bytes;
    sum += count * size_of(io::dtype_from_onnx(type));
    require(sum < std::int64_t{1} << 60, "the tensors claim more data than a file can hold");
  });

  report.files = {path};
  std::ofstream data;
  if (total > max_message_bytes)
    data.open(report.files.emplace_back(path.string() + ".data"), std::ios::binary);
  for (Payload& payload : payloads) {
    if (report.files.size() > 1 && payload.bytes() >= least_external_bytes) {
      append_to_data_file(payload, data, report.files[1].filename());
    } else {
      std::string& raw = *payload.tensor->mutable_raw_data();
      raw.reserve(payload.bytes());
      convert_in_slices(payload, [&](std::string_view bytes) { raw += bytes; });
    }
    payload.source.reset();
  }

  std::ofstream out(path, std::ios::binary);
  if (!model.SerializeToOstream(&out) || !out.flush())
    fail("cannot write the file: {}", os::last_error());
  if (plan.from == DType::bf16) require_no_bf16(path);
}

}  // namespace anybf16::conversion
