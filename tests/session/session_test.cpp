#include "anybf16/session.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>

#include "anybf16/array.hpp"
#include "anybf16/tensor_file.hpp"

namespace anybf16 {
namespace {

const std::filesystem::path folder = std::filesystem::path(ANYBF16_MODELS) / "resnet";

double squared_norm(const Tensor& x) { return *sum(multiply(x, x)).data<double>(); }

TEST(InferenceSession, RunsAModelAndTracesItsNodes) {
  const InferenceSession session(folder / "model.onnx");
  ASSERT_EQ(session.inputs().size(), 1);
  EXPECT_EQ(to_string(session.inputs()[0]), "bfloat16[batch,3,32,32]");

  const auto [name, pixels] = load_tensor(folder / "test_data_set_0" / "input_0.pb");
  Trace trace;
  const Tensor logits = cast(session.run({{name, pixels}}, &trace).at(0), DType::f64);
  const Tensor expected =
      cast(load_tensor(folder / "test_data_set_0" / "output_0.pb").tensor, DType::f64);
  EXPECT_LT(squared_norm(subtract(logits, expected)), 0.01 * 0.01 * squared_norm(expected));
  EXPECT_EQ(std::ranges::count_if(
                trace, [](const NodeTrace& node) { return node.op.starts_with("Conv"); }),
            11);
}

TEST(InferenceSession, NoTensorIsAWrongInput) {
  EXPECT_THROW(InferenceSession(folder / "model.onnx").run({{"pixel_values", Tensor()}}), Error);
}

}  // namespace
}  // namespace anybf16
