// Elementwise programs, and the strided copy as the simplest of them.
#include "backends/gpu/elementwise.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include "backends/gpu/launch.hpp"
#include "backends/gpu/layout.hpp"
#include "backends/gpu/program_source.hpp"
#include "core/element.hpp"
#include "core/shapes.hpp"

namespace anybf16::gpu {
namespace {

/// Whether, along the columns, each operand repeats one element or is whole aligned runs.
bool is_in_runs(const Layout& layout, const std::vector<Tensor>& operands, int run) {
  bool holds = layout.extent(0) % run == 0;
  for (int i = 0; i < std::ssize(operands); ++i) {
    if (layout.stride(0, i) == 0) continue;
    holds &= layout.stride(0, i) == 1 &&
             operands[i].offset() % (run * size_of(operands[i].dtype())) == 0;
    for (int axis = 1; axis < layout.rank(); ++axis) holds &= layout.stride(axis, i) % run == 0;
  }
  return holds;
}

void run_program(const primitive::Elementwise& work, bool with_tables);

/// The device fills it, from the lane code.
Tensor table_of(Op op) {
  const Gpu& gpu = Gpu::current();
  return gpu.table(op, [&] {
    const Tensor values = Tensor::empty(DType::bf16, {1 << 16});
    std::iota(values.data<std::uint16_t>(), values.data<std::uint16_t>() + values.size(), 0);
    Tensor table = gpu.buffers().empty(DType::bf16, values.shape());
    run_program({make_program([&](Expr x) { return apply(op, {x}); }, DType::bf16),
                 std::array{&values}, table},
                false);
    return table;
  });
}

void add_extras(Launch& launch, const Program& program, const ProgramSource& source) {
  for (const auto [slot, is_table] : source.extras) {
    const Instruction& step = program.code()[slot];
    is_table ? launch.buffer(table_of(step.op))
             : launch.numbers({static_cast<std::int64_t>(step.immediate)});
  }
}

void run_program(const primitive::Elementwise& work, bool with_tables) {
  const Gpu& gpu = Gpu::current();
  std::vector<Tensor> operands{work.out};
  std::vector<const Tensor*> pointers{&work.out};
  std::vector<DType> input_types;
  for (const Tensor* input : work.inputs) {
    operands.push_back(gpu.buffers().resident(*input));
    pointers.push_back(input);
    input_types.push_back(input->dtype());
  }
  const Layout layout(pointers, MergedAxes::Order::memory);
  const ProgramSource& source = ProgramSource::of(work.program, input_types, with_tables);

  const int run = gpu.is_cpu() ? 2048 : 8;
  const bool in_runs = is_in_runs(layout, operands, run);
  Launch launch = gpu.is_cpu() ? Launch("elementwise_cpu", "in_loops", 16)
                               : Launch("elementwise", in_runs ? "in_runs" : "strided");
  launch.define("OUT", work.out.dtype()).define("OPERANDS", operands.size()).define("RUN", run);
  launch.define("ONLY_LOOKS_UP", source.only_looks_up).prepend(source.code);
  for (const Tensor& operand : operands) launch.tensor(operand);
  add_extras(launch, work.program, source);
  if (!gpu.is_cpu()) launch.overlap();

  const std::int64_t columns = layout.extent(0);
  const std::int64_t rows = work.out.size() / columns;
  std::int64_t width = ceil_div(columns, run);
  if (!gpu.is_cpu() && !in_runs) width = std::max(width, std::min<std::int64_t>(columns, 32));
  launch.fault(source.may_fault).words(layout.words).numbers({layout.rank(), rows, width});
  launch.run_items(rows * width, run * std::ssize(work.program.code()));
}

void elementwise(const primitive::Elementwise& work) { run_program(work, true); }

}  // namespace

bool can_run(const primitive::Epilogue& epilogue) {
  return Gpu::current().device().aspects.f64 || !epilogue.program.computes_in_f64();
}

void add_epilogue(Launch& launch, const primitive::Epilogue* epilogue, DType out_type) {
  if (epilogue == nullptr) {
    const Program unchanged = make_program([](Expr x) { return x; }, out_type);
    const primitive::Epilogue none{unchanged, {}};
    return add_epilogue(launch, &none, out_type);
  }
  const Program& program = epilogue->program;
  std::vector input_types{program.code()[program.input_slot(0)].dtype};
  for (const Tensor& operand : epilogue->operands) input_types.push_back(operand.dtype());
  const ProgramSource& source = ProgramSource::of(program, input_types, true);
  launch.define("ROUNDED", input_types[0]).prepend(source.code).fault(source.may_fault);
  for (const Tensor& operand : epilogue->operands)
    launch.tensor(operand).numbers({operand.stride(0), operand.stride(1)});
  add_extras(launch, program, source);
}

DType bits_type(DType dtype) {
  constexpr std::array by_size = {DType::u8, DType::u16, DType::u32, DType::u64};
  return by_size[std::countr_zero(static_cast<unsigned>(size_of(dtype)))];
}

Tensor scalar(double value, DType dtype) {
  const std::uint64_t bits = encode(value, dtype);
  return Tensor::copy_of(&bits, dtype, {});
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
