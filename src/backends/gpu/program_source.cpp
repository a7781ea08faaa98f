#include "backends/gpu/program_source.hpp"

#include <cmath>
#include <limits>
#include <map>
#include <mutex>
#include <tuple>

#include "backends/gpu/kernel_cache.hpp"
#include "backends/gpu/memory.hpp"
#include "base/check.hpp"
#include "core/element.hpp"

namespace anybf16::gpu {
namespace {

/// One instruction, as an expression. Every value is a variable of its dtype's stored type.
class Step {
 public:
  Step(std::span<const Instruction> code, const Instruction& step, std::string immediate)
      : step_(step),
        from_(code[step.slots[0]].dtype),
        to_(step.dtype),
        immediate_(std::move(immediate)) {
    for (const int slot : step.operands()) {
      stored_.push_back(fmt::format("v{}", slot));
      const DType dtype = code[slot].dtype;
      loaded_.push_back(is_float(dtype) ? fmt::format("load_{}(v{})", dtype, slot)
                                        : stored_.back());
    }
  }

  std::string expression() const {
    const Op op = step_.op;
    if (op == Op::input) return fmt::format("in{}", step_.immediate + 1);
    if (op == Op::constant)
      return to_ == DType::f32 ? fmt::format("from_bits_f32({})", immediate_) : immediate_;
    if (op == Op::select) return fmt::format("{} ? {} : {}", stored_[0], stored_[1], stored_[2]);
    if (op == Op::cast) return cast();
    if (op == Op::round_integral) return rounded_by("round_integral_as");
    if (is_comparison(op) || is_bit_operation(op)) return infix();
    if (op == Op::signbit) {
      return from_ == DType::f64 ? fmt::format("{} >> 63", stored_[0])
                                 : fmt::format("is_negative({})", loaded_[0]);
    }
    return function();
  }

 private:
  std::string function() const {
    const Op op = step_.op;
    const std::string arguments = fmt::format("{}", fmt::join(loaded_, ", "));
    if (from_ == DType::bf16 && op == Op::fma)
      return fmt::format("fma_bf16_bits({})", fmt::join(stored_, ", "));
    if (from_ == DType::bf16 && op >= Op::add && op <= Op::divide)
      return fmt::format("ARITHMETIC({}_, {})", name_of(op), arguments);
    const DType variant = from_ == DType::bf16 && is_exact_unary(op) ? DType::f32 : from_;
    std::string call = fmt::format("{}_{}({})", name_of(op), function_suffix(variant), arguments);
    if (to_ == DType::bf16) return fmt::format("high_half({})", call);
    if (to_ == DType::f64)
      return fmt::format("{}({})", is_sign_operation(op) ? "as_ulong" : "store_float64", call);
    return call;
  }

  std::string infix() const {
    if (from_ == DType::bf16 ||
        from_ == DType::f32) {  // The lane code sees subnormals on any device.
      const std::string_view name = step_.op == Op::not_equal ? "equal" : name_of(step_.op);
      return fmt::format("{}is_{}({}, {})", step_.op == Op::not_equal ? "!" : "", name, loaded_[0],
                         loaded_[1]);
    }
    switch (step_.op) {
#define ANYBF16_INFIX(name, symbol) \
  case Op::name: return fmt::format("{} " #symbol " {}", loaded_[0], loaded_[1]);
      ANYBF16_COMPARISONS(ANYBF16_INFIX)
      ANYBF16_BIT_OPERATIONS(ANYBF16_INFIX)
#undef ANYBF16_INFIX
      default: return {};
    }
  }

  std::string rounded_by(std::string_view function) const {
    const bool random = step_.rounding == Rounding::stochastic;
    return fmt::format("{}({}, {}, {})", function, loaded_[0], static_cast<int>(step_.rounding),
                       random ? fmt::format("random_word({}, index)", immediate_) : "0u");
  }

  std::string cast() const {
    const std::string& x = loaded_[0];
    const bool nearest = step_.rounding == Rounding::nearest_even;
    if (to_ == DType::f16) return rounded_by("f32_to_f16_as");
    if (to_ == DType::bf16) {
      if (from_ != DType::f32) return fmt::format("store_bfloat16(coarse_odd_from_i32({}))", x);
      return nearest ? fmt::format("store_bfloat16({})", x)
                     : fmt::format("high_half({})", rounded_by("round_bf16_as"));
    }
    if (!nearest)
      return fmt::format("odd_from_{0}(high_word({1}), (u32){1})", function_suffix(from_),
                         stored_[0]);
    const bool from_f32 = is_float(from_) && from_ != DType::f64;
    if (to_ == DType::boolean)
      return from_f32 ? fmt::format("!is_zero({})", x) : fmt::format("{} != 0", x);
    if (to_ == DType::f64)
      return fmt::format(fmt::runtime(from_f32 ? "f64_bits_of({})" : "as_ulong((double){})"), x);
    if (to_ == DType::f32 && from_ == DType::f64) return fmt::format("canonical((float){})", x);
    if (!is_float(from_) || is_float(to_)) return x;  // The assignment converts.
    return visit_builtin(to_, [&]<class T>(T) {
      using Limits = std::numeric_limits<T>;
      return fmt::format("SATURATED(STORED({}), {}, {:a}f, {:a}f, {}ul)", to_, x,
                         static_cast<double>(Limits::min()), std::ldexp(1.0, Limits::digits),
                         static_cast<std::uint64_t>(Limits::max()));
    });
  }

  const Instruction& step_;
  DType from_;
  DType to_;
  std::string immediate_;
  std::vector<std::string> stored_;
  std::vector<std::string> loaded_;
};

}  // namespace

std::string_view function_suffix(DType dtype) {
  switch (dtype) {
    case DType::bf16: return "bf16";
    case DType::f32: return "f32";
    case DType::f64: return "f64";
    case DType::u64: return "u64";
    default: return "i64";  // A call widens narrower integers, and its assignment wraps them.
  }
}

ProgramSource::ProgramSource(const Program& program, const std::vector<DType>& input_types,
                             bool with_tables) {
  std::string parameters;
  std::string input_list;
  std::string later_list;
  for (std::size_t i = 0; i < input_types.size(); ++i) {
    parameters += fmt::format(", STORED({}) in{}", input_types[i], i + 1);
    const std::string entry = fmt::format(" X({}, {})", i + 1, input_types[i]);
    input_list += entry;
    if (i > 0) later_list += entry;
  }

  std::string extra_list;
  std::string body;
  const auto steps = program.code();
  for (std::size_t slot = 0; slot < steps.size(); ++slot) {
    const Instruction& step = steps[slot];
    const std::string extra = fmt::format("extra{}", slot);
    const bool looked_up = with_tables && step.dtype == DType::bf16 && is_costly_unary(step.op);
    only_looks_up =
        looked_up && steps.size() == 2 && input_types.size() == 1 && steps[0].op == Op::input;
    if (looked_up || step.op == Op::constant || step.rounding == Rounding::stochastic) {
      const std::string_view type = looked_up ? "GLOBAL const ushort*" : "long";
      parameters += fmt::format(", {} {}", type, extra);
      extra_list += fmt::format(" X({}, {})", type, extra);
      extras.push_back({slot, looked_up});
    }
    if ((step.op == Op::divide || step.op == Op::fmod) && is_integer(step.dtype)) {
      body += fmt::format("  if (v{} == 0) report_fault(fault, FAULT_DIVISION_BY_ZERO, 0, 0);\n",
                          step.slots[1]);
      may_fault = true;
    }
    body += fmt::format("  const STORED({}) v{} = {};\n", step.dtype, slot,
                        looked_up ? fmt::format("{}[v{}]", extra, step.slots[0])
                                  : Step(steps, step, extra).expression());
  }

  code = fmt::format(
      "{}#define INPUTS(X){}\n#define LATER_INPUTS(X){}\n#define EXTRAS(X){}\n"
      "ALWAYS_INLINE STORED(OUT) compute(GLOBAL long* fault, long index{}) {{\n{}  return "
      "v{};\n}}\n",
      kernel_file("steps"), input_list, later_list, extra_list, parameters, body, steps.size() - 1);
}

const ProgramSource& ProgramSource::of(const Program& program,
                                       const std::vector<DType>& input_types, bool with_tables) {
  using Key = std::tuple<std::vector<Instruction>, std::vector<DType>, bool>;
  // Never destroyed, since other threads may launch while the process ends.
  static auto& known = *new std::map<Key, ProgramSource>;
  static std::mutex mutex;
  std::vector steps(program.code().begin(), program.code().end());
  for (Instruction& step : steps) {
    if (step.op != Op::input) step.immediate = 0;
  }
  require_no_fork();
  const std::lock_guard lock(mutex);
  return known
      .try_emplace({std::move(steps), input_types, with_tables}, program, input_types, with_tables)
      .first->second;
}

}  // namespace anybf16::gpu
