#include "anybf16/convert.hpp"

#include <fmt/base.h>

#include "cli/commands.hpp"

namespace anybf16::cli {

ExitStatus convert_model(const ConvertArguments& arguments) {
  const ConvertOptions options{arguments.to == "f16" ? DType::f16 : DType::f32,
                               {arguments.calibration.begin(), arguments.calibration.end()}};
  fmt::print("{}", to_string(convert(arguments.model, arguments.out, options)));
  return success;
}

}  // namespace anybf16::cli
