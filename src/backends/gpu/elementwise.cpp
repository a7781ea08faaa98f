// Elementwise programs, and the strided copy as the simplest of them.
#include "backends/gpu/elementwise.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "backends/gpu/gpu.hpp"
#include "backends/gpu/layout.hpp"
#include "backends/gpu/program_source.hpp"
#include "core/shapes.hpp"

namespace anybf16::gpu {
namespace {

/// The bits of the operands that are one repeated element, if all others are aligned runs.
std::optional<std::int64_t> repeats_if_flat(const Layout& layout,
                                            const std::vector<Tensor>& operands, int run) {
  if (layout.rank() > 1 || layout.extent(0) % run != 0) return std::nullopt;
  std::int64_t repeats = 0;
  for (int i = 0; i < std::ssize(operands); ++i) {
    const bool aligned = operands[i].offset() % (run * size_of(operands[i].dtype())) == 0;
    if (layout.stride(0, i) == 0) {
      repeats |= 1 << i;
    } else if (layout.stride(0, i) != 1 || !aligned) {
      return std::nullopt;
    }
  }
  return repeats;
}

void elementwise(const primitive::Elementwise& work) {
  const Gpu& gpu = Gpu::current();
  std::vector<Tensor> operands{work.out};
  std::vector<DType> input_types;
  for (const Tensor* input : work.inputs) {
    operands.push_back(gpu.buffers().resident(*input));
    input_types.push_back(input->dtype());
  }
  std::vector<const Tensor*> pointers{&work.out};
  pointers.insert(pointers.end(), work.inputs.begin(), work.inputs.end());
  const Layout layout(pointers, MergedAxes::Order::memory);
  const ProgramSource source(work.program, input_types);

  // A CPU's compiler makes vectors of neighbouring items, where a GPU needs wide loads in each.
  const int run = gpu.is_cpu() ? 1 : 8;
  const auto repeats = repeats_if_flat(layout, operands, run);
  Launch launch("elementwise", repeats ? "flat" : "strided", gpu.is_cpu() ? 1024 : 128);
  launch.define("OUT", work.out.dtype()).define("OPERANDS", operands.size()).define("RUN", run);
  launch.prepend(source.code);
  for (const Tensor& operand : operands) launch.tensor(operand);
  for (const std::int64_t constant : source.constants) launch.numbers({constant});
  launch.fault(source.may_fault);

  const std::int64_t columns = layout.extent(0);
  if (repeats) return launch.numbers({columns / run, *repeats}).run_items(columns / run);
  const std::int64_t rows = work.out.size() / columns;
  const std::int64_t width =
      gpu.is_cpu() && rows > 16
          ? 1
          : std::max(ceil_div(columns, 8), std::min<std::int64_t>(columns, 32));
  launch.words(layout.words).numbers({layout.rank(), rows, width}).run_items(rows * width);
}

}  // namespace

DType bits_type(DType dtype) {
  constexpr std::array by_size = {DType::u8, DType::u16, DType::u32, DType::u64};
  return by_size[std::countr_zero(static_cast<unsigned>(size_of(dtype)))];
}

void copy(const Tensor& from, const Tensor& to) {
  const DType bits = bits_type(to.dtype());
  const Tensor source = from.bit_cast(bits);
  elementwise(
      {make_program([](Expr x) { return x; }, bits), std::array{&source}, to.bit_cast(bits)});
}

void add_elementwise_kernels(Backend& backend) {
  backend.add<primitive::Elementwise>(
      {"elementwise.generated", "the whole program is compiled into one kernel", elementwise});
  backend.add<primitive::Copy>({"copy.generated", "takes any strides",
                                [](const primitive::Copy& work) { copy(work.from, work.to); }});
}

}  // namespace anybf16::gpu
