#include "support/builtins.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <bit>
#include <climits>
#include <cmath>

#include "support/ir_text.hpp"

namespace anybf16::test {
namespace {

using verify::Operands;
using Reference = decltype(Operation::reference);
using Names = std::initializer_list<std::pair<const char*, const char*>>;

constexpr std::uint64_t nan_bits = 0x7fc0;
constexpr std::uint64_t sign_bit = 0x8000;

float value(std::uint64_t bits) {
  return std::bit_cast<float>(static_cast<std::uint32_t>(bits << 16));
}

std::uint64_t rounded(float x) {
  return exact("cast_float32_to_bfloat16", std::bit_cast<std::uint32_t>(x));
}

/// Collects operations, each with the declarations of the built-ins that it calls.
class Table {
 public:
  explicit Table(int length) : length(length) {}

  /// A call, as the right side of an assignment. The tool reads types from the call, so the mangled
  /// name has a made-up one, which keeps overloads apart.
  std::string call(const std::string& result, const std::string& name,
                   const std::string& arguments) {
    const std::string callee =
        fmt::format("{} @_Z{}{}u4t{:03}({})", result, name.size(), name, calls_++, arguments);
    // A declaration may name its parameters, but not give their values.
    std::string declaration = callee;
    for (char digit = '0'; digit <= '9'; ++digit) {
      for (const char* type : {"i32", "i64"}) {
        declaration = replace_all(declaration, fmt::format("{} {}", type, digit), type);
      }
    }
    pending_ += "declare spir_func " + declaration + "\n";
    return "call spir_func " + callee;
  }

  void add(const std::string& name, const std::string& check, const std::string& ir,
           const Reference& reference = nullptr) {
    list.push_back(
        {.name = fmt::format("{}.{}.{}", name, list.size(), length == scalar ? "scalar" : "vector"),
         .check = check,
         .ir = ir,
         .reference = reference,
         .declarations = std::exchange(pending_, "")});
  }

  /// A function of the check's operands, with the check's type of result.
  void add_function(const std::string& name, const std::string& check,
                    const Reference& reference = nullptr) {
    const verify::Check& types = verify::check_named(check);
    std::vector<std::string> arguments;
    arguments.reserve(types.operands.size());
    for (const DType operand : types.operands) {
      arguments.push_back(fmt::format("${} %{}", ir_type(operand), "abc"[arguments.size()]));
    }
    add(name, check,
        "%r = " +
            call("$" + ir_type(types.result), name, fmt::to_string(fmt::join(arguments, ", "))),
        reference);
  }

  int length;
  std::vector<Operation> list;

 private:
  std::string pending_;
  int calls_ = 0;
};

void add_checked_math(Table& table) {
  for (const char* name :
       {"acos",     "acosh", "asin",      "asinh", "atan",      "atan2", "atanh", "cbrt",  "ceil",
        "copysign", "cos",   "cosh",      "erf",   "erfc",      "exp",   "exp10", "exp2",  "expm1",
        "floor",    "fma",   "fmax",      "fmin",  "fmod",      "hypot", "ldexp", "log",   "log10",
        "log1p",    "log2",  "nextafter", "pow",   "remainder", "rint",  "round", "rsqrt", "sin",
        "sinh",     "sqrt",  "tan",       "tanh",  "trunc"}) {
    table.add_function(name, name);
  }
  for (const auto& [name, check] : Names{{"fabs", "abs"},
                                         {"max", "fmax"},
                                         {"min", "fmin"},
                                         {"__spirv_ocl_fmax_common", "fmax"},
                                         {"__spirv_ocl_fmin_common", "fmin"},
                                         {"__spirv_ocl_native_exp2", "exp2"},
                                         {"half_rsqrt", "rsqrt"},
                                         {"native_recip", "reciprocal"},
                                         {"native_divide", "divide"}}) {
    table.add_function(name, check);
  }
  const auto add_pair = [&](const char* name, const std::string& type, const char* returned,
                            const char* stored) {
    const auto call = [&] { return table.call("$bfloat", name, "$bfloat %a, ptr %second"); };
    const std::string slot = "%second = alloca " + type + "\n";
    if (returned != nullptr) table.add(name, returned, slot + "%r = " + call());
    table.add(name, stored, slot + call() + "\n%r = load " + type + ", ptr %second");
  };
  add_pair("sincos", "$bfloat", "sin", "cos");
  add_pair("modf", "$bfloat", "modf_fraction", "trunc");
  add_pair("frexp", "$i32", "frexp_fraction", "frexp_exponent");
  add_pair("fract", "$bfloat", nullptr, "floor");
}

/// The references follow the definitions in the OpenCL C specification.
void add_other_math(Table& table) {
  table.add_function("fdim", "add", [](const Operands& x) {
    return value(x[0]) <= value(x[1]) ? 0 : exact("subtract", x[0], x[1]);
  });
  for (const bool larger : {true, false}) {
    table.add_function(larger ? "maxmag" : "minmag", "add", [larger](const Operands& x) {
      if (std::abs(value(x[0])) > std::abs(value(x[1]))) return x[larger ? 0 : 1];
      if (std::abs(value(x[0])) < std::abs(value(x[1]))) return x[larger ? 1 : 0];
      return exact(larger ? "fmax" : "fmin", x[0], x[1]);
    });
  }
  table.add_function("__spirv_ocl_fclamp", "fma", [](const Operands& x) {
    return exact("fmin", exact("fmax", x[0], x[1]), x[2]);
  });
  table.add_function("mad", "fma", [](const Operands& x) {
    return exact("add", exact("multiply", x[0], x[1]), x[2]);
  });
  table.add_function("mix", "fma", [](const Operands& x) {
    return rounded(value(x[0]) + (value(x[1]) - value(x[0])) * value(x[2]));
  });
  table.add_function("step", "add",
                     [](const Operands& x) { return value(x[1]) < value(x[0]) ? 0 : 0x3f80; });
  table.add_function("sign", "abs", [](const Operands& x) {
    const float a = value(x[0]);
    return a > 0 ? 0x3f80 : a < 0 ? 0xbf80 : a == 0 ? x[0] : 0;
  });
  table.add_function("logb", "abs",
                     [](const Operands& x) { return rounded(std::logb(value(x[0]))); });
  table.add_function("ilogb", "frexp_exponent", [](const Operands& x) -> std::uint32_t {
    const float a = value(x[0]);
    return a == 0 ? INT_MIN : std::isfinite(a) ? std::ilogb(a) : INT_MAX;
  });
  table.add_function("powr", "pow", [](const Operands& x) {
    const bool undefined = std::isnan(value(x[1]) * std::log(static_cast<double>(value(x[0]))));
    return undefined ? nan_bits : exact("pow", x[0] & ~sign_bit, x[1]);
  });
  table.add(
      "fract", "abs",
      "%whole = alloca $bfloat\n%r = " + table.call("$bfloat", "fract", "$bfloat %a, ptr %whole"),
      [](const Operands& x) {
        const float a = value(x[0]);
        if (a == 0 || std::isinf(a)) return x[0] & sign_bit;
        return std::isnan(a) ? nan_bits : rounded(std::min(a - std::floor(a), 0x1.fep-1F));
      });
  // A scalar beside a vector stands for every element.
  table.add("pown", "abs", "%r = " + table.call("$bfloat", "pown", "$bfloat %a, i32 3"),
            [](const Operands& x) { return exact("pow", x[0], 0x4040); });
  table.add("step", "abs",
            "%edge = bitcast i16 1 to bfloat\n%r = " +
                table.call("$bfloat", "step", "bfloat %edge, $bfloat %a"),
            [](const Operands& x) { return value(x[0]) <= 0 ? 0 : 0x3f80; });
  table.add("nan", "abs",
            "%code = bitcast $bfloat %a to $i16\n%r = " +
                table.call("$bfloat", "__spirv_ocl_nan__RDF16b", "$i16 %code"),
            [](const Operands&) { return nan_bits; });
}

void add_comparisons(Table& table) {
  const bool is_scalar = table.length == scalar;
  const auto add = [&](const char* opencl, const char* spirv, std::size_t operands,
                       bool (*holds)(float, float)) {
    const char* check = operands == 1 ? "isnan" : "equal";
    const char* arguments = operands == 1 ? "$bfloat %a" : "$bfloat %a, $bfloat %b";
    // Each spelling sets bits of its own: OpenCL's true is 1 in a scalar and -1 in a vector.
    const std::string type = is_scalar ? "i32" : "$i16";
    std::string ir = "%t = " + table.call("$i1", spirv, arguments) +
                     "\n%s = select $i1 %t, $i8 $(i8 2), $i8 zeroinitializer\n";
    ir += fmt::format(
        "%n = {}\n%o = trunc {} %n to $i8\n%r = xor $i8 %o, %s",
        opencl ? table.call(type, opencl, arguments) : "zext $i8 zeroinitializer to " + type, type);
    const std::uint8_t truth = 2 ^ (opencl == nullptr ? 0 : is_scalar ? 1 : 0xff);
    table.add(spirv, check, ir,
              [=](const Operands& x) { return holds(value(x[0]), value(x[1])) ? truth : 0; });
  };
  add("isequal", "__spirv_FOrdEqual", 2, [](float a, float b) { return a == b; });
  add("isnotequal", "__spirv_FUnordNotEqual", 2, [](float a, float b) { return a != b; });
  add("isgreater", "__spirv_FOrdGreaterThan", 2, [](float a, float b) { return a > b; });
  add("isgreaterequal", "__spirv_FOrdGreaterThanEqual", 2, [](float a, float b) { return a >= b; });
  add("isless", "__spirv_FOrdLessThan", 2, [](float a, float b) { return a < b; });
  add("islessequal", "__spirv_FOrdLessThanEqual", 2, [](float a, float b) { return a <= b; });
  add("islessgreater", "__spirv_FOrdNotEqual", 2, [](float a, float b) { return a < b || a > b; });
  add("isordered", "__spirv_Ordered", 2, [](float a, float b) { return !std::isunordered(a, b); });
  add("isunordered", "__spirv_Unordered", 2,
      [](float a, float b) { return std::isunordered(a, b); });
  add(nullptr, "__spirv_FUnordEqual", 2,
      [](float a, float b) { return !std::islessgreater(a, b); });
  add(nullptr, "__spirv_FUnordGreaterThan", 2, [](float a, float b) { return !(a <= b); });
  add(nullptr, "__spirv_FUnordGreaterThanEqual", 2, [](float a, float b) { return !(a < b); });
  add(nullptr, "__spirv_FUnordLessThan", 2, [](float a, float b) { return !(a >= b); });
  add(nullptr, "__spirv_FUnordLessThanEqual", 2, [](float a, float b) { return !(a > b); });
  add("isfinite", "__spirv_IsFinite", 1, [](float a, float) { return std::isfinite(a); });
  add("isinf", "__spirv_IsInf", 1, [](float a, float) { return std::isinf(a); });
  add("isnan", "__spirv_IsNan", 1, [](float a, float) { return std::isnan(a); });
  add("isnormal", "__spirv_IsNormal", 1, [](float a, float) { return std::isnormal(a); });
  add("signbit", "__spirv_SignBitSet", 1, [](float a, float) { return std::signbit(a); });
}

void add_conversions(Table& table) {
  for (const auto& [name, check] :
       Names{{"convert_float4", "cast_bfloat16_to_float32"},
             {"convert_uchar_sat", "cast_bfloat16_to_uint8"},
             {"__spirv_ConvertFToS_Rlong", "cast_bfloat16_to_int64"},
             {"__spirv_ConvertFToU_Rushort_sat_rtz", "cast_bfloat16_to_uint16"},
             {"__spirv_FConvert_Rdouble", "cast_bfloat16_to_float64"},
             {"__spirv_FConvert_RDF16b", "cast_float64_to_bfloat16"},
             {"__spirv_FConvert_RDF16b_rtz", "cast_float32_to_bfloat16_toward_zero"},
             {"__spirv_ConvertSToF_RDF16b_rtp", "cast_int64_to_bfloat16_up"},
             {"__spirv_ConvertUToF_RDF16b", "cast_uint32_to_bfloat16"}}) {
    table.add_function(name, check);
  }
  for (const auto& [name, rounding] :
       Names{{"convert_int_sat_rte", "rint"}, {"convert_int_sat_rtn", "floor"}}) {
    table.add_function(name, "cast_bfloat16_to_int32", [rounding](const Operands& x) {
      return exact("cast_bfloat16_to_int32", exact(rounding, x[0]));
    });
  }
}

void add_selections(Table& table) {
  const std::string condition = "%n = bitcast $bfloat %c to $i16\n";
  const bool is_scalar = table.length == scalar;
  table.add(
      "select", "fma",
      condition + "%r = " + table.call("$bfloat", "select", "$bfloat %a, $bfloat %b, $i16 %n"),
      [=](const Operands& x) { return x[(is_scalar ? x[2] : x[2] & sign_bit) != 0]; });
  table.add("Select", "fma",
            condition + "%t = trunc $i16 %n to $i1\n%r = " +
                table.call("$bfloat", "__spirv_Select", "$i1 %t, $bfloat %a, $bfloat %b"),
            [](const Operands& x) { return x[2] & 1 ? x[0] : x[1]; });
  table.add_function("bitselect", "fma",
                     [](const Operands& x) { return (x[0] & ~x[2]) | (x[1] & x[2]); });
}

void add_vector_accesses(Table& table) {
  const auto first = [](const Operands& x) { return x[0]; };
  const std::string n = std::to_string(table.length);
  table.add("vload", "abs", "%r = " + table.call("$bfloat", "vload" + n, "i64 %item, $ptr %pa"),
            first);
  table.add(
      "vloadn", "abs",
      "%n = add i32 0, " + n + "\n%r = " +
          table.call("$bfloat", "__spirv_ocl_vloadn_RDF16b" + n, "i64 %item, $ptr %pa, i32 %n"),
      first);
  for (const std::string& name : {"vstore" + n, std::string("__spirv_ocl_vstoren")}) {
    table.add(name, "abs",
              table.call("void", name, "$bfloat %a, i64 %item, $ptr %out") +
                  "\n%r = load $bfloat, $ptr %slot, align 2",
              first);
  }
}

/// These build their vectors from a, b and c, so that each result depends on one input alone.
void add_whole_vector_functions(Table& table) {
  const std::string vectors =
      "%v1 = insertelement <3 x bfloat> poison, bfloat %a, i32 0\n"
      "%v2 = insertelement <3 x bfloat> %v1, bfloat %b, i32 1\n"
      "%v3 = insertelement <3 x bfloat> %v2, bfloat %c, i32 2\n"
      "%x = shufflevector <3 x bfloat> %v3, <3 x bfloat> poison, <4 x i32> <i32 0, i32 1, i32 2, "
      "i32 0>\n"
      "%y = shufflevector <3 x bfloat> %v3, <3 x bfloat> poison, <4 x i32> <i32 1, i32 2, i32 2, "
      "i32 2>\n";
  for (const char* name : {"dot", "__spirv_Dot"}) {
    table.add(name, "fma",
              vectors + "%r = " + table.call("bfloat", name, "<4 x bfloat> %x, <4 x bfloat> %y"),
              [](const Operands& x) {
                const float a = value(x[0]);
                const float b = value(x[1]);
                const float c = value(x[2]);
                return rounded(0.0F + a * b + b * c + c * c + a * c);
              });
  }
  const std::string mask =
      "%n = bitcast bfloat %c to i16\n%m = insertelement <2 x i16> zeroinitializer, i16 %n, i32 "
      "1\n";
  for (const bool has_two : {false, true}) {
    table.add("shuffle", "fma",
              vectors + mask + "%s = " +
                  table.call("<2 x bfloat>", has_two ? "shuffle2" : "shuffle",
                             has_two ? "<4 x bfloat> %x, <4 x bfloat> %y, <2 x i16> %m"
                                     : "<4 x bfloat> %x, <2 x i16> %m") +
                  "\n%r = extractelement <2 x bfloat> %s, i32 1",
              [has_two](const Operands& x) {
                constexpr std::array sources = {0, 1, 2, 0, 1, 2, 2, 2};
                return x[sources[x[2] % (has_two ? 8 : 4)]];
              });
  }
}

/// Each works on the result's own place, so the other half of its word is another work-item's.
void add_atomics(Table& table) {
  const auto add_update = [&](const char* name, const char* arguments, const char* check,
                              const Reference& reference = nullptr) {
    std::string ir =
        table.call("void", "atomic_store_explicit", "$ptr %slot, bfloat %a, i32 3, i32 1");
    ir += "\n%order = trunc i64 %item to i32\n" + table.call("bfloat", name, arguments);
    ir += "\n%r = " + table.call("bfloat", "__spirv_AtomicLoad", "$ptr %slot, i32 1, i32 2");
    table.add(name, check, ir, reference);
  };
  const auto second = [](const Operands& x) { return x[1]; };
  const char* spirv = "$ptr %slot, i32 1, i32 8, bfloat %b";
  add_update("__spirv_AtomicFAddEXT", spirv, "add");
  add_update("__spirv_AtomicFMinEXT", spirv, "fmin");
  add_update("__spirv_AtomicFMaxEXT", "$ptr %slot, i32 1, i32 %order, bfloat %b", "fmax");
  add_update("__spirv_AtomicExchange", spirv, "add", second);
  add_update("atomic_fetch_add_explicit", "$ptr %slot, bfloat %b, i32 0, i32 2", "add");
  add_update("atomic_fetch_sub", "$ptr %slot, bfloat %b", "subtract");
  add_update("atomic_fetch_min_explicit", "$ptr %slot, bfloat %b, i32 %order", "fmin");
  add_update("atomic_fetch_max", "$ptr %slot, bfloat %b", "fmax");
  add_update("atomic_xchg", "$ptr %slot, bfloat %b", "add", second);

  // An update returns what it found.
  std::string ir = table.call("void", "__spirv_AtomicStore", "$ptr %slot, i32 2, i32 4, bfloat %a");
  ir += "\n%r = " + table.call("bfloat", "atomic_add", "$ptr %slot, bfloat %b");
  table.add("atomic_add", "add", ir, [](const Operands& x) { return x[0]; });

  // Expects |a| where there is a, which fails for -0 and succeeds for a positive NaN. The result
  // mixes what is then in memory, what is expected, and the answer.
  ir = "%expected = alloca bfloat\n%size = call bfloat @llvm.fabs(bfloat %a)\n"
       "store bfloat %size, ptr %expected\n";
  ir += table.call("void", "atomic_init", "$ptr %slot, bfloat %a");
  ir += "\n%ok = " + table.call("i1", "atomic_compare_exchange_strong_explicit",
                                "$ptr %slot, ptr %expected, bfloat %b, i32 3, i32 2, i32 2");
  ir += "\n%now = " + table.call("bfloat", "atomic_load", "$ptr %slot");
  ir +=
      "\n%x = bitcast bfloat %now to i16\n%y = load i16, ptr %expected\n%z = zext i1 %ok to i16\n"
      "%s = add i16 %x, %z\n%t = mul i16 %y, 3\n%u = xor i16 %s, %t\n%r = bitcast i16 %u to bfloat";
  table.add("compare_exchange", "add", ir, [](const Operands& x) -> std::uint16_t {
    return (x[0] & sign_bit ? x[0] : x[1] + 1) ^ (3 * x[0]);
  });
}

/// Two roundings in one direction are one, and a rounding to nearest between them would show.
void add_directed_conversions(Table& table) {
  const auto add = [&](const char* name, const char* type, const char* mode, const char* check) {
    table.add(
        "constrained", check,
        fmt::format(
            "%f = call $float @llvm.experimental.constrained.{0}(${1} %a, metadata "
            "!\"round.{2}\", metadata !\"fpexcept.strict\") strictfp\n"
            "%r = call $bfloat @llvm.fptrunc.round($float %f, metadata !\"round.{2}\") strictfp",
            name, type, mode));
  };
  add("sitofp", "i64", "upward", "cast_int64_to_bfloat16_up");
  add("uitofp", "i32", "towardzero", "cast_uint32_to_bfloat16_toward_zero");
}

}  // namespace

std::vector<Operation> builtins(int length) {
  Table table(length);
  for (const auto add : {add_checked_math, add_other_math, add_comparisons, add_conversions,
                         add_selections, add_directed_conversions}) {
    add(table);
  }
  if (length == scalar) {
    add_whole_vector_functions(table);
    add_atomics(table);
  } else {
    add_vector_accesses(table);
  }
  return std::move(table.list);
}

}  // namespace anybf16::test
