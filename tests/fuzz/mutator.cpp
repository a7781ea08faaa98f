#include "mutator.hpp"

#include <onnx/defs/schema.h>

#include <cmath>
#include <cstring>
#include <random>
#include <vector>

#include "anybf16/array.hpp"
#include "io/proto_file.hpp"
#include "ops/host.hpp"

extern "C" std::size_t LLVMFuzzerMutate(char* data, std::size_t size, std::size_t max_size);

namespace anybf16::fuzz {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

class Mutator {
 public:
  Mutator(onnx::ModelProto& model, unsigned seed) : model_(model), random_(seed) { collect(model); }

  /// Any field of any message.
  void change_field() {
    Message& message = *pick(messages_);
    std::vector<const FieldDescriptor*> fields;
    message.GetReflection()->ListFields(message, &fields);
    const auto& type = *message.GetDescriptor();
    change(message,
           fields.empty() || chance(8) ? *type.field(below(type.field_count())) : *pick(fields));
  }

  void change_meaning() {
    auto& graph = *model_.mutable_graph();
    if (graph.initializer_size() > 0 && !chance(3)) {
      change_tensors(*graph.mutable_initializer(below(graph.initializer_size())));
    } else if (chance(12) && model_.opset_import_size() > 0) {
      model_.mutable_opset_import(0)->set_version(7 + below(21));
    } else if (graph.node_size() > 0) {
      change_node(*graph.mutable_node(below(graph.node_size())));
    }
  }

 private:
  int below(std::size_t count) { return static_cast<int>(random_() % count); }
  bool chance(int one_in) { return below(one_in) == 0; }
  template <class List>
  typename List::value_type pick(const List& list) {
    return list[below(list.size())];
  }

  std::int64_t integer() {
    const std::int64_t large = pick(std::array<std::int64_t, 8>{
        33, 257, 65536, INT32_MAX, 1LL << 32, 1LL << 55, 1LL << 62, INT64_MAX});
    return chance(4) ? (chance(3) ? -large - below(2) : large) : below(12) - 3;
  }
  float real() {
    return chance(3)
               ? pick(std::array{0.0f, -0.0f, 1e-40f, 1e-9f, 1e9f, 3e38f, -3e38f, INFINITY, NAN})
               : static_cast<float>(below(40) - 10) / 8;
  }

  void collect(Message& message) {
    messages_.push_back(&message);
    const auto& r = *message.GetReflection();
    std::vector<const FieldDescriptor*> fields;
    r.ListFields(message, &fields);
    for (const FieldDescriptor* f : fields) {
      for (int i = 0; i < (f->is_repeated() ? r.FieldSize(message, f) : 1); ++i) {
        if (f->message_type() != nullptr) {
          collect(f->is_repeated() ? *r.MutableRepeatedMessage(&message, f, i)
                                   : *r.MutableMessage(&message, f));
        } else if (f->cpp_type() == FieldDescriptor::CPPTYPE_STRING && f->name() != "raw_data") {
          strings_.push_back(f->is_repeated() ? r.GetRepeatedString(message, f, i)
                                              : r.GetString(message, f));
        }
      }
    }
  }

  void change(Message& m, const FieldDescriptor& field) {
    const FieldDescriptor* f = &field;
    const auto& r = *m.GetReflection();
    const int count = f->is_repeated() ? r.FieldSize(m, f) : 0;
    if (chance(8)) return count > 0 ? r.RemoveLast(&m, f) : r.ClearField(&m, f);
    const bool grows = count == 0 || chance(3);
    switch (f->cpp_type()) {
#define SET(type, Name, value)                               \
  case FieldDescriptor::CPPTYPE_##type:                      \
    if (!f->is_repeated()) return r.Set##Name(&m, f, value); \
    return grows ? r.Add##Name(&m, f, value) : r.SetRepeated##Name(&m, f, below(count), value);
      SET(INT32, Int32, below(26))
      SET(INT64, Int64, chance(4) ? below(28) : integer())
      SET(FLOAT, Float, real())
      SET(STRING, String, pick(strings_))
#undef SET
      case FieldDescriptor::CPPTYPE_ENUM:
        return r.SetEnum(&m, f, f->enum_type()->value(below(f->enum_type()->value_count())));
      case FieldDescriptor::CPPTYPE_MESSAGE:
        if (!grows) return r.SwapElements(&m, f, below(count), below(count));
        return add_copy(m, field);
      default: return;
    }
  }

  void add_copy(Message& m, const FieldDescriptor& f) {
    std::string bytes;
    for (int tries = 0; tries < 20 && bytes.empty(); ++tries) {
      const Message& other = *pick(messages_);
      if (other.GetDescriptor() == f.message_type()) bytes = other.SerializeAsString();
    }
    const auto& r = *m.GetReflection();
    std::ignore =
        (f.is_repeated() ? r.AddMessage(&m, &f) : r.MutableMessage(&m, &f))->ParseFromString(bytes);
  }

  void change_node(onnx::NodeProto& node) {
    if (node.input_size() > 0 && chance(4)) {
      const std::string name = chance(3) ? "" : node.input(below(node.input_size()));
      chance(3) ? node.add_input(name) : node.set_input(below(node.input_size()), name);
      return;
    }
    const onnx::OpSchema* schema = onnx::OpSchemaRegistry::Schema(node.op_type());
    if (schema != nullptr && !schema->attributes().empty() && chance(3)) {
      const auto& formal =
          std::next(schema->attributes().begin(), below(schema->attributes().size()))->second;
      google::protobuf::erase_if(*node.mutable_attribute(),
                                 [&](auto& a) { return a.name() == formal.name; });
      node.add_attribute()->set_name(formal.name);
      node.mutable_attribute()->rbegin()->set_type(formal.type);
      node.mutable_attribute()->SwapElements(0, node.attribute_size() - 1);
    } else if (node.attribute_size() > 0) {
      node.mutable_attribute()->SwapElements(0, below(node.attribute_size()));
    } else {
      return;
    }
    onnx::AttributeProto& a = *node.mutable_attribute(0);
    if (a.type() == a.INT) a.set_i(integer());
    if (a.type() == a.FLOAT) a.set_f(real());
    if (a.type() == a.INTS) change(a, *a.GetDescriptor()->FindFieldByName("ints"));
    if (a.type() == a.STRING) {
      std::string text = a.s() + std::string(24, ' ');
      text.resize(LLVMFuzzerMutate(text.data(), a.s().size(), text.size()));
      a.set_s(text);
    }
  }

  /// A type or an extent often changes in all the tensors that have it, so that they still agree.
  void change_tensors(onnx::TensorProto& chosen) {
    const int how = below(4);
    const int old_type = chosen.data_type();
    const int new_type = io::dtype_to_onnx(chance(2) ? DType::bf16 : pick(all_dtypes));
    const std::int64_t old_extent =
        chosen.dims_size() > 0 ? chosen.dims(below(chosen.dims_size())) : -1;
    const std::int64_t new_extent = chance(6) ? below(300) : below(6);
    const bool everywhere = how < 2 && !chance(3);
    for (onnx::TensorProto& tensor : *model_.mutable_graph()->mutable_initializer()) {
      if (!everywhere && &tensor != &chosen) continue;
      Tensor values = io::ProtoFile(io::Contents()).tensor(tensor);
      if (how == 0 && tensor.data_type() == old_type)
        values = cast(values, io::dtype_from_onnx(new_type));
      if (how == 1) std::ranges::replace(*tensor.mutable_dims(), old_extent, new_extent);
      if (how == 2) change(tensor, *tensor.GetDescriptor()->FindFieldByName("dims"));
      if (how == 3 && values.size() > 0) {
        const Tensor value =
            is_float(values.dtype()) ? Operand(real()).tensor() : Operand(integer()).tensor();
        cast(value, values.dtype(), {}, 0,
             values.try_reshape({values.size()})->at(0, below(values.size())));
      }
      store(values, tensor);
    }
  }

  /// Repeats or cuts the values to suit the tensor's shape.
  static void store(const Tensor& values, onnx::TensorProto& tensor) {
    const std::int64_t count =
        element_count(Dims(std::span(tensor.dims().data(), tensor.dims_size())));
    if (count > 1 << 17) throw Error("the tensor is too large");
    std::string bytes(count * size_of(values.dtype()), 0);
    for (std::size_t i = 0; i < bytes.size() && values.size() > 0; ++i)
      bytes[i] = values.data<char>()[i % values.bytes()];
    tensor.set_data_type(io::dtype_to_onnx(values.dtype()));
    tensor.set_raw_data(bytes);
  }

  onnx::ModelProto& model_;
  std::minstd_rand random_;
  std::vector<Message*> messages_;
  std::vector<std::string> strings_ = {"", "If", "Loop", "Cast", "location", "offset", "\x1b\xff"};
};

}  // namespace

std::size_t mutate_model(char* data, std::size_t size, std::size_t max_size, unsigned seed,
                         bool keeps_wiring) {
  onnx::ModelProto model;
  if ((!keeps_wiring && seed % 4 == 0) || !model.ParseFromString({data, size}))
    return LLVMFuzzerMutate(data, size, max_size);
  try {
    Mutator mutator(model, seed);
    keeps_wiring ? mutator.change_meaning() : mutator.change_field();
  } catch (const Error&) {
    return size;
  }
  const std::size_t new_size = model.ByteSizeLong();
  return new_size <= max_size && model.SerializeToArray(data, static_cast<int>(new_size)) ? new_size
                                                                                          : size;
}

}  // namespace anybf16::fuzz
