#include "base/check.hpp"

namespace anybf16 {

void throw_formatted(fmt::string_view format, fmt::format_args args) {
  throw Error(fmt::vformat(format, args));
}

}  // namespace anybf16
