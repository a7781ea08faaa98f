#include "io/proto_file.hpp"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <climits>
#include <unordered_map>

#include "base/check.hpp"

namespace anybf16::io {
namespace {

namespace fs = std::filesystem;
using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using onnx::TensorProto;
using Wire = google::protobuf::internal::WireFormatLite;

constexpr std::array<TensorProto::DataType, all_dtypes.size()> onnx_types = {
    TensorProto::BFLOAT16, TensorProto::FLOAT16, TensorProto::FLOAT,  TensorProto::DOUBLE,
    TensorProto::INT8,     TensorProto::INT16,   TensorProto::INT32,  TensorProto::INT64,
    TensorProto::UINT8,    TensorProto::UINT16,  TensorProto::UINT32, TensorProto::UINT64,
    TensorProto::BOOL};

/// Where the raw data of large tensors lies in the file.
using RawData = std::unordered_map<TensorProto*, std::string_view>;

/// Protobuf parses everything but the fields that are large enough to hold weights. Those are
/// entered here, down to the raw data of tensors, which is only located.
bool merge(Message& message, std::string_view bytes, RawData& located, int depth) {
  constexpr std::size_t large = 2048;
  constexpr int max_depth = 100;
  std::size_t merged = 0;
  for (std::size_t start = 0, end = 0; end < bytes.size(); start = end) {
    google::protobuf::io::CodedInputStream input(
        reinterpret_cast<const std::uint8_t*>(bytes.data() + start),
        static_cast<int>(std::min<std::size_t>(bytes.size() - start, INT_MAX)));
    const std::uint32_t tag = input.ReadTag();
    std::uint64_t length = 0;
    const bool delimited = Wire::GetTagWireType(tag) == Wire::WIRETYPE_LENGTH_DELIMITED;
    if (!(delimited ? input.ReadVarint64(&length) : Wire::SkipField(&input, tag))) return false;
    const std::string_view body = bytes.substr(start + input.CurrentPosition(), length);
    if (body.size() != length || depth > max_depth) return false;
    end = start + input.CurrentPosition() + length;
    if (length < large) continue;

    const FieldDescriptor* field =
        message.GetDescriptor()->FindFieldByNumber(Wire::GetTagFieldNumber(tag));
    const bool is_raw_data = message.GetDescriptor() == TensorProto::descriptor() &&
                             Wire::GetTagFieldNumber(tag) == TensorProto::kRawDataFieldNumber;
    if (!is_raw_data && (field == nullptr || field->message_type() == nullptr)) continue;
    if (!message.MergeFromString(bytes.substr(merged, start - merged))) return false;
    merged = end;
    if (is_raw_data) {
      auto& tensor = static_cast<TensorProto&>(message);
      tensor.clear_raw_data();
      located[&tensor] = body;
      continue;
    }
    const auto& reflection = *message.GetReflection();
    Message& child = field->is_repeated() ? *reflection.AddMessage(&message, field)
                                          : *reflection.MutableMessage(&message, field);
    if (!merge(child, body, located, depth + 1)) return false;
  }
  return message.MergeFromString(bytes.substr(merged));
}

/// ONNX keeps the small types in wider integers, whose low bytes are the element.
template <class Field>
Tensor from_field(const Field& field, DType dtype, const Dims& shape) {
  require(field.size() == element_count(shape), "{}{} needs {} elements, but has {}", dtype, shape,
          element_count(shape), field.size());
  std::string bytes;
  for (const auto& value : field)
    bytes.append(reinterpret_cast<const char*>(&value), size_of(dtype));
  return copy_tensor(bytes, dtype, shape);
}

std::uint64_t to_size(const std::string& text) {
  std::uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  require(error == std::errc() && end == text.data() + text.size(), "{} is not a size",
          quote(text));
  return value;
}

bool is_inside(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

}  // namespace

DType dtype_from_onnx(std::int64_t element_type) {
  const auto found = std::ranges::find(onnx_types, element_type);
  if (found != onnx_types.end()) return all_dtypes[found - onnx_types.begin()];
  const std::string name = onnx::TensorProto_DataType_Name(static_cast<int>(element_type));
  fail("element type {} is not supported{}", name.empty() ? std::to_string(element_type) : name,
       element_type != TensorProto::COMPLEX128
           ? ""
           : "; PyTorch's old exporter writes it by mistake for attention in bf16, so export with "
             "dynamo=True or with eager attention");
}

TensorProto::DataType dtype_to_onnx(DType dtype) { return onnx_types[static_cast<int>(dtype)]; }

void add_external_entry(TensorProto& tensor, std::string_view key, std::string_view value) {
  tensor.set_data_location(TensorProto::EXTERNAL);
  onnx::StringStringEntryProto& entry = *tensor.add_external_data();
  entry.set_key(key);
  entry.set_value(value);
}

ProtoFile::ProtoFile(const fs::path& path) : contents_(Contents::map(path)), path_(path) {}

bool ProtoFile::parse(Message& message) const {
  RawData located;
  if (!merge(message, bytes(), located, 0)) return false;
  // Fields come in any order, and the last of a kind counts. So only a whole tensor shows whether
  // the located bytes are its data.
  for (const auto& [tensor, data] : located) {
    if (tensor->has_raw_data() || tensor->data_location() == TensorProto::EXTERNAL) continue;
    tensor->clear_external_data();
    add_external_entry(*tensor, "location", "");
    add_external_entry(*tensor, "offset", std::to_string(data.begin() - bytes().begin()));
    add_external_entry(*tensor, "length", std::to_string(data.size()));
  }
  return true;
}

Tensor ProtoFile::tensor(const TensorProto& proto) {
  const Dims shape(std::span(proto.dims().data(), proto.dims().size()));
  if (!is_4_bit(proto)) return stored_tensor(proto, dtype_from_onnx(proto.data_type()), shape);

  const Tensor pairs = stored_tensor(proto, DType::u8, {(element_count(shape) + 1) / 2});
  const int sign = proto.data_type() == TensorProto::INT4 ? 8 : 0;
  Tensor result = Tensor::empty(sign != 0 ? DType::i8 : DType::u8, shape);
  const auto* from = pairs.data<std::uint8_t>();
  auto* to = result.data<std::int8_t>();
  for (std::int64_t i = 0, count = result.size(); i < count; ++i) {
    to[i] = static_cast<std::int8_t>(((from[i / 2] >> (i % 2 * 4) & 15) ^ sign) - sign);
  }
  return result;
}

Tensor ProtoFile::external_bytes(const TensorProto& proto) {
  for (const auto& entry : proto.external_data()) {
    if (entry.key() == "length")
      return external_tensor(proto, DType::u8, {static_cast<std::int64_t>(to_size(entry.value()))});
  }
  require(!is_4_bit(proto), "its external data has no length");
  return tensor(proto);
}

void ProtoFile::detach_tensors() const {
  contents_.detach_tensors();
  for (const auto& [location, contents] : external_files_) contents.detach_tensors();
}

bool ProtoFile::has_read(const fs::path& path) const {
  std::error_code absent;
  const auto is_same = [&](const auto& file) {
    return fs::equivalent(path_->parent_path() / file.first, path, absent);
  };
  return path_ &&
         (fs::equivalent(*path_, path, absent) || std::ranges::any_of(external_files_, is_same));
}

Tensor ProtoFile::stored_tensor(const TensorProto& proto, DType dtype, const Dims& shape) {
  if (proto.data_location() == TensorProto::EXTERNAL) return external_tensor(proto, dtype, shape);
  if (!proto.raw_data().empty()) return copy_tensor(proto.raw_data(), dtype, shape);
  switch (dtype) {
    case DType::f32: return from_field(proto.float_data(), dtype, shape);
    case DType::f64: return from_field(proto.double_data(), dtype, shape);
    case DType::i64: return from_field(proto.int64_data(), dtype, shape);
    case DType::u32:
    case DType::u64: return from_field(proto.uint64_data(), dtype, shape);
    default: return from_field(proto.int32_data(), dtype, shape);
  }
}

Tensor ProtoFile::external_tensor(const TensorProto& proto, DType dtype, const Dims& shape) {
  std::optional<std::string> location;
  std::uint64_t offset = 0;
  std::uint64_t length = element_count(shape) * size_of(dtype);
  for (const auto& entry : proto.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() == "offset") offset = to_size(entry.value());
    if (entry.key() == "length") length = to_size(entry.value());
  }
  if (!location) fail("its external data has no location");
  if (location->empty()) return contents_.tensor(offset, length, dtype, shape);
  return with_context(
      [&] { return "external data " + quote(*location); },
      [&] { return external_file(*location).tensor(offset, length, dtype, shape); });
}

const Contents& ProtoFile::external_file(const std::string& location) {
  if (const auto known = external_files_.find(location); known != external_files_.end()) {
    return known->second;
  }
  require(path_.has_value(), "a model given as bytes has no folder; give its path instead");
  const fs::path folder = fs::absolute(*path_).parent_path();
  const fs::path file = fs::weakly_canonical(folder / location);
  // In a Hugging Face cache the model and its data are links into one folder of blobs.
  require(is_inside(file, fs::canonical(folder)) ||
              file.parent_path() == fs::canonical(*path_).parent_path(),
          "it lies outside the model's folder");
  return external_files_.emplace(location, Contents::map(file)).first->second;
}

}  // namespace anybf16::io
