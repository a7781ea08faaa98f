#include "support/random_program.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <random>

#include "anybf16/bfloat16_math.hpp"

namespace anybf16::test {
namespace {

/// One value of a function, in every call and every element.
using Column = std::vector<bfloat16>;

constexpr int parameters = 3;
constexpr int steps = 16;
constexpr std::size_t calls = 256;

struct Step {
  const char* ir;  ///< With {0}, {1}, {2} for the operands' numbers and {3} for the result's.
  bfloat16 (*evaluate)(bfloat16, bfloat16, bfloat16);
};

using B = bfloat16;

#define UNARY(ir, function) \
  {"%v{3} = call $bfloat @llvm." ir "($bfloat %v{0})", [](B a, B, B) { return function(a); }}
#define BINARY(ir, function)                                          \
  {"%v{3} = call $bfloat @llvm." ir "($bfloat %v{0}, $bfloat %v{1})", \
   [](B a, B b, B) { return function(a, b); }}

constexpr Step elementwise[] = {
    {"%v{3} = fadd $bfloat %v{0}, %v{1}", [](B a, B b, B) { return a + b; }},
    {"%v{3} = fsub $bfloat %v{0}, %v{1}", [](B a, B b, B) { return a - b; }},
    {"%v{3} = fmul contract $bfloat %v{0}, %v{1}", [](B a, B b, B) { return a * b; }},
    {"%v{3} = fdiv $bfloat %v{0}, %v{1}", [](B a, B b, B) { return a / b; }},
    {"%v{3} = frem $bfloat %v{0}, %v{1}", [](B a, B b, B) { return fmod(a, b); }},
    {"%v{3} = fneg $bfloat %v{0}", [](B a, B, B) { return -a; }},
    {"%v{3} = fmul $bfloat %v{0}, $(bfloat 0xR3F81)",
     [](B a, B, B) { return a * B::from_bits(0x3f81); }},
    {"%v{3} = call $bfloat @llvm.fma($bfloat %v{0}, $bfloat %v{1}, $bfloat %v{2})",
     [](B a, B b, B c) { return fma(a, b, c); }},
    {"%v{3} = call $bfloat @llvm.fmuladd($bfloat %v{0}, $bfloat %v{1}, $bfloat %v{2})",
     [](B a, B b, B c) { return a * b + c; }},
    UNARY("fabs", abs),
    UNARY("sqrt", sqrt),
    UNARY("floor", floor),
    UNARY("round", round),
    UNARY("exp", exp),
    UNARY("log2", log2),
    UNARY("sin", sin),
    UNARY("tanh", tanh),
    BINARY("copysign", copysign),
    BINARY("minnum", fmin),
    BINARY("maximum", maximum),
    BINARY("pow", pow),
    BINARY("atan2", atan2),
    {"%x{3} = fpext $bfloat %v{0} to $double\n%y{3} = fpext $bfloat %v{1} to $double\n"
     "%z{3} = fdiv $double %x{3}, %y{3}\n%v{3} = fptrunc $double %z{3} to $bfloat",
     [](B a, B b, B) { return B(static_cast<double>(a) / static_cast<double>(b)); }},
    {"%x{3} = call $i32 @llvm.fptosi.sat($bfloat %v{0})\n%y{3} = xor $i32 %x{3}, $(i32 257)\n"
     "%v{3} = sitofp $i32 %y{3} to $bfloat",
     [](B a, B, B) { return B(static_cast<std::int32_t>(a) ^ 257); }},
    {"%x{3} = bitcast $bfloat %v{0} to $i16\n%y{3} = or $i16 %x{3}, $(i16 65)\n"
     "%v{3} = bitcast $i16 %y{3} to $bfloat",
     [](B a, B, B) { return B::from_bits(a.bits() | 65); }},
    {"%x{3} = alloca {{$bfloat, $bfloat}}\n"
     "%y{3} = getelementptr {{$bfloat, $bfloat}}, ptr %x{3}, i32 0, i32 1\n"
     "store $bfloat %v{0}, ptr %y{3}\n%z{3} = load {{$bfloat, $bfloat}}, ptr %x{3}\n"
     "%v{3} = extractvalue {{$bfloat, $bfloat}} %z{3}, 1",
     [](B a, B, B) { return a; }},
    {"%x{3} = insertvalue [2 x $bfloat] zeroinitializer, $bfloat %v{0}, 1\n"
     "%v{3} = call $bfloat @difference.LENGTH([2 x $bfloat] %x{3}, $bfloat %v{1})",
     [](B a, B b, B) { return a - b; }},
    // A loop of three rounds.
    {"br label %before{3}\nbefore{3}:\nbr label %loop{3}\nloop{3}:\n"
     "%i{3} = phi i32 [0, %before{3}], [%j{3}, %loop{3}]\n"
     "%x{3} = phi $bfloat [%v{0}, %before{3}], [%v{3}, %loop{3}]\n"
     "%v{3} = fadd $bfloat %x{3}, %v{1}\n%j{3} = add i32 %i{3}, 1\n"
     "%y{3} = icmp eq i32 %j{3}, 3\nbr i1 %y{3}, label %after{3}, label %loop{3}\nafter{3}:",
     [](B a, B b, B) { return a + b + b + b; }},
};

constexpr const char* difference = R"(
  define internal $bfloat @difference.LENGTH([2 x $bfloat] %pair, $bfloat %b) noinline {
    %a = extractvalue [2 x $bfloat] %pair, 1
    %r = fsub $bfloat %a, %b
    ret $bfloat %r
  })";

/// Writes a function a step at a time, and evaluates each step as it goes. The function takes one
/// array with a place for every value, so that no later NaN can hide an earlier difference.
class RandomFunction {
 public:
  RandomFunction(unsigned seed, int length, bool signalling_nans)
      : engine_(seed), length_(length), width_(std::max(length, 1)) {
    for (int i = 0; i < parameters; ++i) add_parameter(signalling_nans);
    for (int i = 0; i < steps; ++i) {
      add_step();
      body_ += fmt::format("\n{}store $bfloat %v{}, $ptr %at{}, align 2\n", address(next() - 1),
                           next() - 1, next() - 1);
    }
  }

  [[nodiscard]] RandomProgram::Function finish(const std::string& name) const {
    RandomProgram::Function function{name, calls, {}, {}};
    for (std::size_t call = 0; call < calls; ++call) {
      for (std::size_t value = 0; value < columns_.size(); ++value) {
        for (std::size_t i = 0; i < width_; ++i) {
          function.after.push_back(columns_[value][call * width_ + i].bits());
          function.before.push_back(value < parameters ? function.after.back() : 0);
        }
      }
    }
    return function;
  }

  /// The body, given `%item` and `%all`.
  [[nodiscard]] std::string ir() const {
    return fmt::format(
        "%first = mul i64 %item, {}\n%values = getelementptr bfloat, $ptr %all, i64 %first\n{}",
        columns_.size() * width_, body_);
  }

 private:
  std::size_t below(std::size_t limit) { return engine_() % limit; }
  [[nodiscard]] std::size_t next() const { return columns_.size(); }

  [[nodiscard]] std::string address(std::size_t value) const {
    return fmt::format("%at{} = getelementptr bfloat, $ptr %values, i64 {}\n", value,
                       value * width_);
  }

  template <class Element>
  void add_column(Element element) {
    Column column(calls * width_);
    for (std::size_t i = 0; i < column.size(); ++i) column[i] = element(i);
    columns_.push_back(std::move(column));
  }

  void add_parameter(bool signalling_nans) {
    body_ +=
        fmt::format("{0}%v{1} = load $bfloat, $ptr %at{1}, align 2\n", address(next()), next());
    add_column([&](std::size_t) {
      constexpr std::array masks = {0xffff, 0x807f, 0xffc0, 0x8000};
      const auto moderate = 0x3d80 + below(0x400) + 0x8000 * below(2);
      const B x = B::from_bits(below(3) != 0 ? moderate : engine_() & masks[below(masks.size())]);
      return isnan(x) && !signalling_nans ? B::from_bits(x.bits() | 0x40) : x;
    });
  }

  void add_step() {
    const std::size_t a = below(next());
    const std::size_t b = below(next());
    const std::size_t c = below(next());
    const std::size_t kind = below(length_ == scalar ? 8 : 10);
    if (kind == 6) return add_comparison(a, b, c);
    if (kind == 7) return add_class_test(a, b);
    if (kind == 8) return add_shuffle(a, b);
    if (kind == 9) return add_sum(a, b);
    const auto& [ir, evaluate] = elementwise[below(std::size(elementwise))];
    body_ += fmt::format(fmt::runtime(ir), a, b, c, next());
    add_column(
        [&](std::size_t i) { return evaluate(columns_[a][i], columns_[b][i], columns_[c][i]); });
  }

  // A predicate's number has a bit each for equal, greater, less and unordered.
  void add_comparison(std::size_t a, std::size_t b, std::size_t c) {
    constexpr std::array names = {"false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord",
                                  "uno",   "ueq", "ugt", "uge", "ult", "ule", "une", "true"};
    const std::size_t predicate = below(names.size());
    body_ += fmt::format(
        "%x{3} = fcmp {4} $bfloat %v{0}, %v{1}\n"
        "%v{3} = select $i1 %x{3}, $bfloat %v{0}, $bfloat %v{2}",
        a, b, c, next(), names[predicate]);
    add_column([&](std::size_t i) {
      const B x = columns_[a][i];
      const B y = columns_[b][i];
      const int relation = x == y ? 1 : x > y ? 2 : x < y ? 4 : 8;
      return predicate & relation ? x : columns_[c][i];
    });
  }

  static int class_number(B x) {
    switch (fpclassify(x)) {
      case FP_NAN: return x.bits() & 0x40 ? 1 : 0;
      case FP_INFINITE: return signbit(x) ? 2 : 9;
      case FP_NORMAL: return signbit(x) ? 3 : 8;
      case FP_SUBNORMAL: return signbit(x) ? 4 : 7;
      default: return signbit(x) ? 5 : 6;
    }
  }

  void add_class_test(std::size_t a, std::size_t b) {
    const std::size_t classes = below(1024);
    body_ += fmt::format(
        "%x{2} = call $i1 @llvm.is.fpclass($bfloat %v{0}, i32 {3})\n"
        "%v{2} = select $i1 %x{2}, $bfloat %v{1}, $bfloat $(bfloat -2.5)",
        a, b, next(), classes);
    add_column([&](std::size_t i) {
      return classes >> class_number(columns_[a][i]) & 1 ? columns_[b][i] : B(-2.5);
    });
  }

  void add_shuffle(std::size_t a, std::size_t b) {
    std::vector<std::size_t> picks(width_);
    for (std::size_t& pick : picks) pick = below(2 * width_);
    body_ += fmt::format("%v{} = shufflevector $bfloat %v{}, $bfloat %v{}, $i32 <i32 {}>", next(),
                         a, b, fmt::join(picks, ", i32 "));
    add_column([&](std::size_t i) {
      const std::size_t pick = picks[i % width_];
      return columns_[pick < width_ ? a : b][i - i % width_ + pick % width_];
    });
  }

  /// The ordered sum of one vector replaces an element of another.
  void add_sum(std::size_t a, std::size_t b) {
    const std::size_t place = below(width_);
    body_ += fmt::format(
        "%x{2} = call bfloat @llvm.vector.reduce.fadd(bfloat 1.0, $bfloat %v{0})\n"
        "%v{2} = insertelement $bfloat %v{1}, bfloat %x{2}, i32 {3}",
        a, b, next(), place);
    add_column([&](std::size_t i) {
      if (i % width_ != place) return columns_[b][i];
      B sum(1);
      for (std::size_t k = 0; k < width_; ++k) sum += columns_[a][i - place + k];
      return sum;
    });
  }

  std::mt19937 engine_;
  int length_;
  std::size_t width_;
  std::string body_;
  std::vector<Column> columns_;
};

}  // namespace

RandomProgram::RandomProgram(unsigned seed, Target target, bool signalling_nans) {
  for (const int length : {scalar, 1, 2, 3, 4, 5, 8, 17}) {
    std::string text = difference;
    for (int count = length < 3 ? 4 : 1; count > 0; --count) {
      const RandomFunction function(seed * 100 + functions.size(), length, signalling_nans);
      functions.push_back(function.finish(fmt::format("f{}", functions.size())));
      text += entry_point(functions.back().name, "$ptr %all", function.ir(), target);
    }
    ir += specialised(replace_all(text, "LENGTH", std::to_string(length)), length, target);
  }
  ir += declarations(target);
}

std::string RandomProgram::Function::difference(const std::vector<std::uint16_t>& actual) const {
  const auto [wrong, right] = std::ranges::mismatch(actual, after);
  if (right == after.end()) return "";
  const std::size_t per_call = after.size() / calls;
  const std::size_t index = right - after.begin();
  return fmt::format("{}, call {}: %v{} is {:#06x}, expected {:#06x}", name, index / per_call,
                     index % per_call * (parameters + steps) / per_call, *wrong, *right);
}

}  // namespace anybf16::test
