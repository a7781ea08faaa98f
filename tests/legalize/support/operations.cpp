#include "support/operations.hpp"

#include <fmt/format.h>

#include "support/ir_text.hpp"

namespace anybf16::test {
namespace {

using List = std::vector<Operation>;
using Names = std::initializer_list<std::pair<const char*, const char*>>;
using verify::Operands;

std::string intrinsic(std::string_view name, std::size_t operands) {
  const std::string_view all = "$bfloat %a, $bfloat %b, $bfloat %c";
  return fmt::format("%r = call $bfloat @llvm.{}({})", name, all.substr(0, 12 * operands - 2));
}

void add_arithmetic(List& list) {
  list.push_back({"fneg", "negative", "%r = fneg $bfloat %a"});
  for (const auto& [name, check] : Names{{"fadd", "add"},
                                         {"fsub", "subtract"},
                                         {"fmul", "multiply"},
                                         {"fdiv", "divide"},
                                         {"frem", "fmod"}}) {
    list.push_back({name, check, fmt::format("%r = {} $bfloat %a, %b", name)});
  }
  list.push_back({"fmuladd", "fma", intrinsic("fmuladd", 3), [](const Operands& x) {
                    return exact("add", exact("multiply", x[0], x[1]), x[2]);
                  }});
  // An unordered predicate is the negation of an ordered one.
  for (const auto& [predicate, check] :
       Names{{"oeq", "equal"}, {"une", "not_equal"}, {"olt", "less"}, {"oge", "greater_equal"}}) {
    list.push_back(
        {predicate, check,
         fmt::format("%t = fcmp {} $bfloat %a, %b\n%r = zext $i1 %t to $i8", predicate)});
  }
  for (const auto& [predicate, check] : Names{{"ugt", "less_equal"}, {"ule", "greater"}}) {
    list.push_back({predicate, check,
                    fmt::format("%t = fcmp {} $bfloat %a, %b\n"
                                "%r = select $i1 %t, $i8 zeroinitializer, $i8 $(i8 1)",
                                predicate)});
  }
  // `bit` is the predicate's or the class's value for each input.
  const auto add_test = [&](const char* name, const char* check, const std::string& test,
                            auto bit) {
    list.push_back({name, check, "%t = " + test + "\n%r = zext $i1 %t to $i8", bit});
  };
  add_test("uno", "equal", "fcmp uno $bfloat %a, %b",
           [](const Operands& x) { return exact("isnan", x[0]) | exact("isnan", x[1]); });
  const auto fpclass = [](int classes) {
    return fmt::format("call $i1 @llvm.is.fpclass($bfloat %a, i32 {})", classes);
  };
  add_test("is.nan", "isnan", fpclass(0b00'0000'0011), nullptr);
  add_test("is.inf", "isinf", fpclass(0b10'0000'0100), nullptr);
  add_test("is.finite", "isfinite", fpclass(0b01'1111'1000), nullptr);
  add_test("is.signalling_or_positive_subnormal", "isnan", fpclass(0b00'1000'0001),
           [](const Operands& x) {
             const std::uint64_t magnitude = x[0] & 0x7fff;
             return (magnitude > 0x7f80 && magnitude < 0x7fc0) || (x[0] > 0 && x[0] < 0x80);
           });
}

void add_math(List& list) {
  for (const char* name :
       {"ceil", "floor", "trunc", "round", "rint",  "sqrt",     "exp",     "exp2",    "exp10",
        "log",  "log2",  "log10", "sin",   "cos",   "tan",      "asin",    "acos",    "atan",
        "sinh", "cosh",  "tanh",  "pow",   "atan2", "copysign", "minimum", "maximum", "fma"}) {
    list.push_back({name, name, intrinsic(name, verify::check_named(name).operands.size())});
  }
  for (const auto& [name, check] : Names{{"fabs", "abs"},
                                         {"nearbyint", "rint"},
                                         {"roundeven", "rint"},
                                         {"minnum", "fmin"},
                                         {"maxnum", "fmax"},
                                         {"minimumnum", "fmin"},
                                         {"maximumnum", "fmax"}}) {
    list.push_back({name, check, intrinsic(name, verify::check_named(check).operands.size())});
  }
  list.push_back({"canonicalize", "abs", intrinsic("canonicalize", 1),
                  [](const Operands& x) { return exact("multiply", x[0], 0x3f80); }});
  list.push_back({"ldexp", "ldexp", "%r = call $bfloat @llvm.ldexp($bfloat %a, $i32 %b)"});

  const auto add_half = [&](const char* name, const char* second, int index, const char* check) {
    list.push_back({fmt::format("{}.{}", name, index), check,
                    fmt::format("%p = call {{$bfloat, {1}}} @llvm.{0}($bfloat %a)\n"
                                "%r = extractvalue {{$bfloat, {1}}} %p, {2}",
                                name, second, index)});
  };
  add_half("sincos", "$bfloat", 0, "sin");
  add_half("sincos", "$bfloat", 1, "cos");
  add_half("modf", "$bfloat", 0, "modf_fraction");
  add_half("modf", "$bfloat", 1, "trunc");
  add_half("frexp", "$i32", 0, "frexp_fraction");
  add_half("frexp", "$i32", 1, "frexp_exponent");

  // powi's exponent is one scalar for the whole vector. Up to 256 it is also a bfloat16.
  list.push_back({"powi.5", "abs", "%r = call $bfloat @llvm.powi($bfloat %a, i32 -5)",
                  [](const Operands& x) { return exact("pow", x[0], 0xc0a0); }});
  list.push_back({"powi", "ldexp",
                  "%n = srem i32 %b, 257\n%r = call bfloat @llvm.powi(bfloat %a, i32 %n)",
                  [](const Operands& x) {
                    const std::uint32_t n = static_cast<std::int32_t>(x[1]) % 257;
                    return exact("pow", x[0], exact("cast_int32_to_bfloat16", n));
                  },
                  true});
}

void add_conversions(List& list) {
  for (const DType dtype : all_dtypes) {
    if (!is_integer(dtype)) continue;
    const std::string type = ir_type(dtype);
    const char sign = is_unsigned(dtype) ? 'u' : 's';
    list.push_back({fmt::format("{}itofp.{}", sign, type),
                    fmt::format("cast_{}_to_bfloat16", name_of(dtype)),
                    fmt::format("%r = {}itofp ${} %a to $bfloat", sign, type)});
    list.push_back({fmt::format("fpto{}i.sat.{}", sign, type),
                    fmt::format("cast_bfloat16_to_{}", name_of(dtype)),
                    fmt::format("%r = call ${} @llvm.fpto{}i.sat($bfloat %a)", type, sign)});
  }
  for (const DType dtype : {DType::f32, DType::f64}) {
    const std::string type = ir_type(dtype);
    const std::string narrowing = fmt::format("cast_{}_to_bfloat16", name_of(dtype));
    list.push_back({"fpext." + type, fmt::format("cast_bfloat16_to_{}", name_of(dtype)),
                    "%r = fpext $bfloat %a to $" + type});
    list.push_back({"fptrunc." + type, narrowing, "%r = fptrunc $" + type + " %a to $bfloat"});
    for (const auto& [mode, suffix] :
         Names{{"towardzero", "_toward_zero"}, {"upward", "_up"}, {"downward", "_down"}}) {
      list.push_back({fmt::format("fptrunc.{}.{}", type, mode), narrowing + suffix,
                      fmt::format("%r = call $bfloat @llvm.fptrunc.round(${} %a, metadata "
                                  "!\"round.{}\")",
                                  type, mode)});
    }
  }
  list.push_back(
      {"fptrunc.tonearestaway", "cast_float32_to_bfloat16",
       R"(%r = call $bfloat @llvm.fptrunc.round($float %a, metadata !"round.tonearestaway"))",
       [](const Operands& x) {
         const bool is_tie = (x[0] & 0xffff) == 0x8000;
         if (!is_tie) return exact("cast_float32_to_bfloat16", x[0]);
         return exact(x[0] >> 31 ? "cast_float32_to_bfloat16_down" : "cast_float32_to_bfloat16_up",
                      x[0]);
       }});

  // These give poison out of range, so such inputs are replaced by 0.
  const auto add_in_range = [&](const char* name, const char* rounding, const std::string& call) {
    list.push_back({name, "cast_bfloat16_to_int32",
                    "%m = call $bfloat @llvm.fabs($bfloat %a)\n"
                    "%fits = fcmp olt $bfloat %m, $(bfloat 0xR4F00)\n"
                    "%x = select $i1 %fits, $bfloat %a, $bfloat zeroinitializer\n" +
                        call,
                    [rounding](const Operands& x) {
                      const bool fits = (x[0] & 0x7fff) < 0x4f00;
                      return fits ? exact("cast_bfloat16_to_int32", exact(rounding, x[0])) : 0;
                    }});
  };
  add_in_range("fptosi", "trunc", "%r = fptosi $bfloat %x to $i32");
  for (const auto& [name, rounding] : Names{{"llround", "round"}, {"llrint", "rint"}}) {
    add_in_range(
        name, rounding,
        fmt::format("%n = call $i64 @llvm.{}($bfloat %x)\n%r = trunc $i64 %n to $i32", name));
  }
  list.push_back({"fptoui.i1", "isnan",
                  "%t = fcmp olt $bfloat %a, zeroinitializer\n"
                  "%x = select $i1 %t, $bfloat $(bfloat 1.5), $bfloat $(bfloat 0.5)\n"
                  "%n = fptoui $bfloat %x to $i1\n%r = zext $i1 %n to $i8",
                  [](const Operands& x) { return exact("less", x[0], 0); }});
  add_in_range("lround", "round", "%r = call $i32 @llvm.lround($bfloat %x)");
  add_in_range("lrint", "rint", "%r = call $i32 @llvm.lrint($bfloat %x)");
}

void add_constrained(List& list) {
  const auto add = [&](const char* name, const char* check, const char* operands,
                       const char* mode) {
    list.push_back({fmt::format("constrained.{}", name), check,
                    fmt::format("%r = call $bfloat @llvm.experimental.constrained.{}({}, metadata "
                                "!\"round.{}\", metadata !\"fpexcept.ignore\") strictfp",
                                name, operands, mode)});
  };
  add("fadd", "add", "$bfloat %a, $bfloat %b", "tonearest");
  add("sqrt", "sqrt", "$bfloat %a", "tonearest");
  add("sitofp", "cast_int64_to_bfloat16_up", "$i64 %a", "upward");
  add("fptrunc", "cast_float32_to_bfloat16_down", "$float %a", "downward");

  // A strictfp function has no plain operations, so those on float are constrained too.
  // The operand is made normal first, because a flushing device flushes in plain float code.
  std::string mixed =
      "%n = bitcast $bfloat %a to $i16\n%m = or $i16 %n, $(i16 128)\n"
      "%v = bitcast $i16 %m to $bfloat\n"
      "%w = call $float @STRICT.fpext($bfloat %v, FLAGS\n"
      "%x = call $float @STRICT.fmul($float %w, $float $(float 1.5), MODE, FLAGS\n"
      "%y = call $double @STRICT.fpext($float %x, FLAGS\n"
      "%r = call $bfloat @STRICT.fptrunc($double %y, MODE, FLAGS";
  for (const auto& [word, text] : Names{{"STRICT", "llvm.experimental.constrained"},
                                        {"MODE", R"(metadata !"round.tonearest")"},
                                        {"FLAGS", R"(metadata !"fpexcept.ignore") strictfp)"}}) {
    mixed = replace_all(mixed, word, text);
  }
  list.push_back({"constrained.through_float", "abs", mixed,
                  [](const Operands& x) { return exact("multiply", x[0] | 128, 0x3fc0); }});
}

/// Each reduces a, b, c, b, a, in a vector whose length SPIR-V lacks.
void add_reductions(List& list) {
  const auto add = [&](const char* name, const char* step, const char* start) {
    list.push_back({fmt::format("reduce.{}", name), "fma",
                    fmt::format("%v1 = insertelement <3 x bfloat> poison, bfloat %a, i32 0\n"
                                "%v2 = insertelement <3 x bfloat> %v1, bfloat %b, i32 1\n"
                                "%v3 = insertelement <3 x bfloat> %v2, bfloat %c, i32 2\n"
                                "%v = shufflevector <3 x bfloat> %v3, <3 x bfloat> poison, "
                                "<5 x i32> <i32 0, i32 1, i32 2, i32 1, i32 0>\n"
                                "%r = call bfloat @llvm.vector.reduce.{}({}<5 x bfloat> %v)",
                                name, start),
                    [step](const Operands& x) {
                      std::uint64_t total = x[0];
                      for (const int i : {1, 2, 1, 0}) total = exact(step, total, x[i]);
                      return total;
                    },
                    true});
  };
  add("fadd", "add", "bfloat -0.0, ");
  add("fmul", "multiply", "bfloat 1.0, ");
  add("fmin", "fmin", "");
  add("fmax", "fmax", "");
  add("fminimum", "minimum", "");
  add("fmaximum", "maximum", "");
}

/// Each works on the result's own place, so the other half of its word is another work-item's.
void add_atomics(List& list) {
  const auto add = [&](const char* name, const char* check) -> Operation& {
    return list.emplace_back(
        Operation{fmt::format("atomicrmw.{}", name), check,
                  fmt::format("store atomic bfloat %a, $ptr %slot monotonic, align 2\n"
                              "%old = atomicrmw {} $ptr %slot, bfloat %b seq_cst\n"
                              "%r = load atomic bfloat, $ptr %slot acquire, align 2",
                              name),
                  nullptr, true});
  };
  add("fadd", "add");
  add("fsub", "subtract");
  add("fmin", "fmin");
  add("fmax", "fmax");
  add("fminimum", "minimum");
  add("fmaximum", "maximum");
  add("xchg", "add").reference = [](const Operands& x) { return x[1]; };
}

}  // namespace

std::uint64_t exact(const char* check, std::uint64_t a, std::uint64_t b) {
  return verify::expected(verify::check_named(check), {a, b});
}

std::vector<Operation> operations(int length) {
  List list = moves(length);
  for (const auto add :
       {add_arithmetic, add_math, add_conversions, add_constrained, add_reductions, add_atomics}) {
    add(list);
  }
  if (length != scalar) std::erase_if(list, std::mem_fn(&Operation::scalar_only));
  return list;
}

}  // namespace anybf16::test
