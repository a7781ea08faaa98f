// The reader that only locates large tensors, against protobuf's own parse.
#include "io/proto_file.hpp"

#include <google/protobuf/unknown_field_set.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace anybf16::io {
namespace {

using google::protobuf::UnknownFieldSet;
using onnx::TensorProto;

/// Messages as no one writer would order them: fields come shuffled, twice, or at their defaults.
class Scrambler {
 public:
  explicit Scrambler(int seed) : random_(seed) {}

  std::string model() {
    // A second graph merges into the first, and a second `t` into the attribute's tensor.
    const std::string attribute = some({field(1, "value"), field(5, tensor()), field(5, tensor())});
    const std::string node = some({field(4, "Constant"), field(5, attribute), field(6, bytes())});
    const auto graph = [&] {
      return some({field(1, node), field(5, tensor()), field(5, tensor())});
    };
    return some({number(1, 10), field(7, graph()), field(7, graph()), field(unknown, bytes())});
  }

  std::string cut_short(const std::string& message) {
    return message.substr(0, random_() % (message.size() + 1));
  }

 private:
  static constexpr int unknown = 999;

  std::string tensor() {
    return some(
        {number(TensorProto::kDataTypeFieldNumber, TensorProto::UINT8),
         field(TensorProto::kNameFieldNumber, ""), field(TensorProto::kRawDataFieldNumber, bytes()),
         field(TensorProto::kRawDataFieldNumber, bytes()),
         number(TensorProto::kRawDataFieldNumber, 1),  // The wrong wire type: unknown.
         number(TensorProto::kDataLocationFieldNumber, TensorProto::DEFAULT),
         number(TensorProto::kDataLocationFieldNumber, random_() % 2),
         field(TensorProto::kExternalDataFieldNumber, field(1, "location") + field(2, "old")),
         field(TensorProto::kDocStringFieldNumber, bytes())});
  }

  /// Empty, small or large.
  std::string bytes() {
    std::string text(std::array{0, 5, 2048, 3000}[random_() % 4], ' ');
    std::ranges::generate(text, [&] { return static_cast<char>('a' + random_() % 26); });
    return text;
  }

  std::string some(std::vector<std::string> fields) {
    std::ranges::shuffle(fields, random_);
    std::string message;
    for (const std::string& each : fields) message += random_() % 4 != 0 ? each : "";
    return message;
  }

  static std::string serialised(const UnknownFieldSet& fields) {
    std::string text;
    EXPECT_TRUE(fields.SerializeToString(&text));
    return text;
  }

  static std::string field(int tag, const std::string& body) {
    UnknownFieldSet fields;
    fields.AddLengthDelimited(tag, body);
    return serialised(fields);
  }

  static std::string number(int tag, std::uint64_t value) {
    UnknownFieldSet fields;
    fields.AddVarint(tag, value);
    return serialised(fields);
  }

  std::mt19937 random_;
};

/// Leaves each tensor with only the data that counts, and that in the message itself.
std::string normalised(onnx::ModelProto model, ProtoFile* located_in) {
  const auto normalise = [&](TensorProto& tensor) {
    const bool external = tensor.data_location() == TensorProto::EXTERNAL;
    const bool located =
        external && tensor.external_data_size() > 0 && tensor.external_data(0).value().empty();
    if (located) {
      const Tensor data = located_in->external_bytes(tensor);
      tensor.set_raw_data(data.data<char>(), data.bytes());
    }
    if (external && !located) return tensor.clear_raw_data();
    tensor.clear_external_data();
    tensor.clear_data_location();
  };
  for (TensorProto& tensor : *model.mutable_graph()->mutable_initializer()) normalise(tensor);
  for (onnx::NodeProto& node : *model.mutable_graph()->mutable_node()) {
    for (onnx::AttributeProto& attribute : *node.mutable_attribute())
      normalise(*attribute.mutable_t());
  }
  return model.SerializeAsString();
}

TEST(ProtoFile, ReadsAnyOrderOfFieldsAsProtobufDoes) {
  for (int seed = 0; seed < 500; ++seed) {
    Scrambler scrambler(seed);
    const std::string whole = scrambler.model();
    for (const std::string& bytes : {whole, scrambler.cut_short(whole)}) {
      onnx::ModelProto expected;
      onnx::ModelProto actual;
      ProtoFile file(Contents::hold(bytes));
      const bool is_valid = expected.ParseFromString(bytes);
      ASSERT_EQ(file.parse(actual), is_valid) << "seed " << seed;
      if (!is_valid) continue;
      ASSERT_TRUE(normalised(actual, &file) == normalised(expected, nullptr)) << "seed " << seed;
    }
  }
}

}  // namespace
}  // namespace anybf16::io
