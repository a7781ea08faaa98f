#include "graph/nodes/products.hpp"

#include <algorithm>

#include "base/check.hpp"
#include "ops/conv_transpose.hpp"
#include "ops/host.hpp"
#include "ops/matmul.hpp"

namespace anybf16::graph {

Tensor Matmul::run(const Call& in) const {
  return ops::matmul(in[0], in[1], Call::omitted, epilogue.bound_to(in));
}

void Matmul::infer(Inference& in) const {
  const Dims* a = in.shape(0);
  const Dims* b = in.shape(1);
  if (a == nullptr || b == nullptr || a->size() < 2 || b->size() < 2) return;
  const int rows = a->size() - 2;
  in.set_shape(in.broadcast(a->first(rows), b->first(b->size() - 2)) + Dims{(*a)[rows], b->back()});
}

Tensor Gemm::run(const Call& in) const {
  return ops::gemm(in[0], in[1], in[2], alpha, beta, epilogue.bound_to(in));
}

void Gemm::infer(Inference& in) const {
  const auto extent = [&](int i) {
    const Dims* matrix = in.shape(i);
    return matrix != nullptr && matrix->size() == 2 ? (*matrix)[i] : in.new_symbol();
  };
  in.set_shape({extent(0), extent(1)});
}

std::string Gemm::attributes() const {
  return fmt::format("alpha {:g}, beta {:g}{}{}", alpha, beta, epilogue.program ? ", " : "",
                     epilogue.text());
}

Tensor QuantizedMatmul::arrange(std::size_t input, const Tensor& x) const {
  if (arranged[input] || !x) return x;
  return input == 1 ? ops::arrange_quantized_weights(x, how) : ops::arrange_block_values(x, how);
}

Tensor QuantizedMatmul::run(const Call& in) const {
  const Tensor weights = arrange(1, in[1]);  // First, since its error says most.
  return ops::quantized_matmul(in[0], weights, arrange(2, in[2]), arrange(3, in[3]), in[4], how,
                               epilogue.bound_to(in));
}

void QuantizedMatmul::infer(Inference& in) const {
  const Dims* a = in.shape(0);
  if (a != nullptr && !a->empty()) in.set_shape(a->first(a->size() - 1) + Dims{how.n});
}

std::string QuantizedMatmul::attributes() const {
  return fmt::format("{} by {}, {} bits in blocks of {}{}{}", how.k, how.n, how.bits, how.block,
                     epilogue.program ? ", " : "", epilogue.text());
}

Tensor Conv::run(const Call& in) const {
  const Tensor& x = in[0];
  const ops::Filter filter(in[1], packed_from.get());
  const ops::Epilogue after = epilogue.bound_to(in);
  if (transposed)
    return after.apply(
        ops::conv_transpose(x, filter, in[2], window->transposed(x, filter), groups));
  return ops::conv(x, filter, in[2], window->padded(x, &filter), groups, Call::omitted, after);
}

void Conv::infer(Inference& in) const {
  const Dims* filter = in.shape(1);
  if (filter == nullptr || filter->size() < 3) return;
  Dims shape = in.new_symbols(filter->size());
  if (const Dims* x = in.shape(0); x != nullptr && !x->empty()) shape[0] = (*x)[0];
  if (!transposed) {
    shape[1] = (*filter)[0];
  } else if (is_known((*filter)[1])) {
    shape[1] = element_count({groups, (*filter)[1]});
  }
  in.set_shape(shape);

  const Dims* x = in.shape(0);
  if (transposed || x == nullptr || x->size() < 3 || !in.constant(1) ||
      !std::ranges::all_of(x->from(2), is_known))
    return;
  const Tensor image = ops::full(Dims{1, 1} + x->from(2), 0, DType::bf16);
  const ops::Filter weights(in.constant(1));
  in.set_shape(shape.first(2) + ops::window_positions(window->padded(image, &weights), image));
}

std::string Conv::attributes() const {
  return fmt::format("{}groups {}{}{}", transposed ? "transposed, " : "", groups,
                     epilogue.program ? ", " : "", epilogue.text());
}

}  // namespace anybf16::graph
