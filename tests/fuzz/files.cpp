// Our own parsers: tensor files, configurations, numbers in text, and the equations of Einsum. The
// first byte chooses among them.
#include <cmath>
#include <cstdlib>

#include "anybf16/array.hpp"
#include "anybf16/bfloat16_text.hpp"
#include "frontends/checkpoint/architecture.hpp"
#include "io/formats.hpp"
#include "io/proto_file.hpp"
#include "limits.hpp"
#include "ops/einsum.hpp"
#include "ops/host.hpp"

namespace anybf16 {
namespace {

Tensor read_pb(const io::Contents& contents) {
  io::ProtoFile file(contents);
  onnx::TensorProto proto;
  if (!file.parse(proto)) throw Error("this is not a tensor");
  return file.tensor(proto);
}

void parse_text(std::string_view text) {
  const bfloat16 value = parse(text);
  if (!std::isnan(static_cast<float>(value)) && parse(to_string(value)) != value) std::abort();
}

void parse_equation(std::string_view text) {
  const Tensor operands[] = {ops::full({2, 2}, 1, DType::bf16),
                             ops::full({1, 2, 2}, 1, DType::bf16),
                             ops::full({2, 3}, 1, DType::bf16)};
  const Tensor* pointers[] = {operands, operands + 1, operands + 2};
  const auto count = std::min<std::size_t>(std::ranges::count(text, ',') + 1, 3);
  ops::einsum(std::string(text), {pointers, count});
}

void try_input(char kind, std::string_view bytes) {
  const auto contents = io::Contents::hold(std::string(bytes));
  // Each tensor is then read whole.
  if (kind == 'n') cast(io::read_npy(contents), DType::f64);
  if (kind == 'z') io::read_npz(contents);
  if (kind == 's') cast(io::read_safetensors(contents, "x").tensor, DType::f64);
  if (kind == 'p') cast(read_pb(contents), DType::f64);
  if (kind == 'c') checkpoint::read_architecture(checkpoint::Config::parse(bytes));
  if (kind == 't') parse_text(bytes);
  if (kind == 'e') parse_equation(bytes);
}

}  // namespace
}  // namespace anybf16

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  const anybf16::fuzz::Limits limits;
  try {
    if (size > 0) anybf16::try_input(data[0], {data + 1, size - 1});
  } catch (const anybf16::Error&) {
    return 0;
  }
  return 0;
}
