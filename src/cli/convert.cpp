#include "anybf16/convert.hpp"

#include <fmt/format.h>

#include <csignal>

#include "anybf16/interrupt.hpp"
#include "cli/commands.hpp"

namespace anybf16::cli {

ExitStatus convert_model(const ConvertArguments& arguments) {
  const ConvertOptions options{arguments.to == "bf16"  ? DType::bf16
                               : arguments.to == "f16" ? DType::f16
                                                       : DType::f32,
                               {arguments.calibration.begin(), arguments.calibration.end()}};
  // A signal unwinds the conversion first, so that its unfinished files are removed.
  static volatile std::sig_atomic_t received = 0;
  for (const int number : {SIGINT, SIGTERM}) {
    std::signal(number, [](int signal) {
      received = signal;
      std::signal(signal, SIG_DFL);
    });
  }
  try {
    const Interruptible interruptible([] { return received != 0; });
    fmt::print("{}", to_string(convert(arguments.model, arguments.out, options)));
  } catch (const Interrupted&) {
    std::raise(received);
  }
  return success;
}

}  // namespace anybf16::cli
