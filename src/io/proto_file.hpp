// ONNX messages in files, and the tensors in them.
#pragma once

#include <onnx/onnx_pb.h>

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "io/file.hpp"

namespace anybf16::io {

/// Throws for an element type that anybf16 does not have.
DType dtype_from_onnx(std::int64_t element_type);

onnx::TensorProto::DataType dtype_to_onnx(DType dtype);

inline bool is_4_bit(const onnx::TensorProto& proto) {
  return proto.data_type() == onnx::TensorProto::INT4 ||
         proto.data_type() == onnx::TensorProto::UINT4;
}

/// Adds to what `tensor` says about its external data.
void add_external_entry(onnx::TensorProto& tensor, std::string_view key, std::string_view value);

class ProtoFile {
 public:
  explicit ProtoFile(const std::filesystem::path& path);
  explicit ProtoFile(Contents contents) : contents_(std::move(contents)) {}

  std::string_view bytes() const { return contents_.bytes(); }

  /// False if the file is not such a message. Large tensors are not copied into `message`: they
  /// become external data whose location is empty, which stands for this file.
  [[nodiscard]] bool parse(google::protobuf::Message& message) const;

  /// A tensor from a message that `parse` filled. 4-bit integers become bytes.
  Tensor tensor(const onnx::TensorProto& proto);

  /// The bytes of a tensor of any element type whose data is external.
  Tensor external_bytes(const onnx::TensorProto& proto);

  /// Makes the tensors that still live independent of the files. Throws if one has changed.
  void detach_tensors() const;

  /// Whether `path` is this file, or one that tensors have come from.
  bool has_read(const std::filesystem::path& path) const;

 private:
  Tensor stored_tensor(const onnx::TensorProto& proto, DType dtype, const Dims& shape);
  Tensor external_tensor(const onnx::TensorProto& proto, DType dtype, const Dims& shape);
  const Contents& external_file(const std::string& location);

  Contents contents_;
  std::optional<std::filesystem::path> path_;
  std::map<std::string, Contents> external_files_;
};

}  // namespace anybf16::io
