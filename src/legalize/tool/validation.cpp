#include "validation.hpp"

#include <cstdint>
#include <cstring>
#include <span>
#include <spirv-tools/libspirv.hpp>
#include <utility>
#include <vector>

namespace anybf16::legalize {
namespace {

using Words = std::vector<std::uint32_t>;

// Numbers from the SPIR-V specification.
constexpr std::size_t header_words = 5;
constexpr std::uint32_t op_extension = 10;
constexpr std::uint32_t op_capability = 17;
constexpr std::uint32_t op_type_float = 22;
constexpr std::uint32_t capability_float16 = 9;
constexpr std::uint32_t capability_bfloat16_arithmetic = 6226;

Words words_of(std::string_view bytes) {
  Words words((bytes.size() + 3) / 4);
  std::memcpy(words.data(), bytes.data(), bytes.size());
  return words;
}

/// SPIRV-Tools does not know SPV_INTEL_bfloat16_arithmetic, which allows on bfloat the arithmetic
/// that Float16 allows on half. So a module that uses it is validated with half in bfloat's place.
/// Any other module comes back unchanged.
Words with_half_for_bfloat_arithmetic(const Words& binary) {
  if (binary.size() < header_words) return binary;
  Words result(binary.begin(), binary.begin() + header_words);
  const auto append = [&](std::uint32_t opcode, const Words& operands) {
    result.push_back((operands.size() + 1) << 16 | opcode);
    result.append_range(operands);
  };
  bool has_arithmetic = false;
  bool allows_second_half = false;
  for (auto rest = std::span(binary).subspan(header_words); !rest.empty();) {
    const std::uint32_t opcode = rest[0] & 0xffff;
    const std::size_t size = rest[0] >> 16;
    if (size == 0 || size > rest.size()) return binary;
    Words operands(rest.begin() + 1, rest.begin() + size);
    rest = rest.subspan(size);

    if (opcode == op_capability && operands == Words{capability_bfloat16_arithmetic}) {
      operands = {capability_float16};
      has_arithmetic = true;
    } else if (opcode == op_extension && !std::exchange(allows_second_half, true)) {
      // The module may have a real half too. The string ends in a null character.
      constexpr char name[] = "SPV_VALIDATOR_ignore_type_decl_unique";
      append(op_extension, words_of({name, sizeof name}));
    } else if (opcode == op_type_float) {
      operands.resize(2);  // The result and the width, without the encoding.
    }
    append(opcode, operands);
  }
  return has_arithmetic ? result : binary;
}

}  // namespace

std::optional<std::string> validation_error(std::string_view binary) {
  // As in spirv-val, the rules are those of the version in the module's header.
  spvtools::SpirvTools tools(SPV_ENV_UNIVERSAL_1_6);
  std::string complaint;
  tools.SetMessageConsumer(
      [&](spv_message_level_t level, const char*, const spv_position_t&, const char* message) {
        if (level <= SPV_MSG_ERROR && complaint.empty()) complaint = message;
      });
  if (tools.Validate(with_half_for_bfloat_arithmetic(words_of(binary)))) return std::nullopt;
  return complaint.substr(0, complaint.find_last_not_of('\n') + 1);
}

}  // namespace anybf16::legalize
