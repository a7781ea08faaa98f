#include "support/ir_text.hpp"

#include <fmt/format.h>

namespace anybf16::test {

std::string ir_type(DType dtype) {
  switch (dtype) {
    case DType::bf16: return "bfloat";
    case DType::f32: return "float";
    case DType::f64: return "double";
    default: return fmt::format("i{}", 8 * size_of(dtype));
  }
}

std::string specialised(std::string text, int length, Target target) {
  text = replace_all(text, "$ptr", target == Target::host ? "ptr" : "ptr addrspace(1)");
  for (auto start = text.find('$'); start != std::string::npos; start = text.find('$', start)) {
    const bool is_constant = text[start + 1] == '(';
    const auto end = is_constant ? text.find(')', start) + 1 : text.find_first_of(" ,]}\n", start);
    const std::string word = text.substr(start + 1, end - start - 1);
    std::string spelled = length == scalar ? word : fmt::format("<{} x {}>", length, word);
    if (is_constant) {
      const std::string value = word.substr(word.find(' '), word.size() - word.find(' ') - 1);
      spelled = length == scalar ? value : "splat " + word;
    }
    text.replace(start, word.size() + 1, spelled);
  }
  return text;
}

std::string entry_point(std::string_view name, std::string_view parameters, std::string_view body,
                        Target target) {
  if (target == Target::host) {
    return fmt::format("\ndefine void @{}(i64 %item, {}) {{\n{}ret void\n}}\n", name, parameters,
                       body);
  }
  return fmt::format(
      "\ndefine spir_kernel void @{}({}) {{\n"
      "%item = call spir_func i64 @_Z13get_global_idj(i32 0)\n{}ret void\n}}\n",
      name, parameters, body);
}

std::string declarations(Target target) {
  return target == Target::host ? "" : "declare spir_func i64 @_Z13get_global_idj(i32)\n";
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (auto at = text.find(from); at != std::string::npos; at = text.find(from)) {
    result.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return result.append(text);
}

}  // namespace anybf16::test
