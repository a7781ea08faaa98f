#include "backends/gpu/check/outcome.hpp"

#include <bit>
#include <cmath>
#include <cstring>

namespace anybf16::gpu {
namespace {

std::uint64_t bits_at(const Tensor& x, std::int64_t index) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, x.data() + index * size_of(x.dtype()), size_of(x.dtype()));
  return bits;
}

bool are_close(double actual, double expected) {
  constexpr double tolerance = 1e-9;
  return std::abs(actual - expected) <= tolerance * std::abs(expected) ||
         (std::isnan(actual) && std::isnan(expected));
}

void compare(const Tensor& actual, const Tensor& expected, Outcome& outcome) {
  for (std::int64_t i = 0; i < expected.size(); ++i) {
    const std::uint64_t got = bits_at(actual, i);
    const std::uint64_t wanted = bits_at(expected, i);
    if (got == wanted || (expected.dtype() == DType::f64 &&
                          are_close(std::bit_cast<double>(got), std::bit_cast<double>(wanted)))) {
      ++outcome.right;
    } else if (outcome.problem.empty()) {
      outcome.problem =
          fmt::format("element {} of {} is {:#x} and should be {:#x}", i, expected, got, wanted);
    }
  }
}

}  // namespace

Outcome try_case(const Case& work, const Backend& device, const Backend& cpu) {
  Outcome outcome;
  outcome.name = work.name;
  Tensor expected;
  {
    const ContextScope scope({.threads = 1});
    expected = work.run(cpu);
  }
  outcome.elements = expected.size();
  std::vector<KernelChoice> log;
  try {
    const ContextScope scope({.backend = &device, .log = &log});
    compare(device.memory()->download(work.run(device)), expected, outcome);
  } catch (const Interrupted&) {
    throw;
  } catch (const Error& error) {
    outcome.problem = error.what();
    outcome.met_error = true;
  }
  std::vector<std::string_view> kernels(log.size());
  std::ranges::transform(log, kernels.begin(), &KernelChoice::name);
  outcome.kernel = fmt::to_string(fmt::join(kernels, " + "));
  return outcome;
}

std::string describe(const Outcome& failure) {
  const std::string how = failure.met_error
                              ? "failed"
                              : fmt::format("got {} of {} elements wrong",
                                            failure.elements - failure.right, failure.elements);
  return fmt::format("kernel {} {} in the test {}: {}", failure.kernel, how, quote(failure.name),
                     failure.problem);
}

}  // namespace anybf16::gpu
