// A test device is a program that answers requests on its standard streams. So it can be built by
// another compiler, with other switches or for another processor, while the checks and their MPFR
// reference run natively in one place.
#pragma once

#include <cstdint>
#include <cstdio>
#include <span>
#include <vector>

#include "operations.h"

namespace lanes_test {

/// The first thing that a device writes.
enum class Greeting : std::uint8_t { keeps_subnormals, flushes_subnormals, unavailable };

/// Followed by `count` Operands, and answered with `count` results of 64 bits.
struct Request {
  Operation operation;
  std::uint64_t count;
};

/// Bits, extended by the sign for a signed integer and by zeros otherwise.
struct Operands {
  std::uint64_t a, b, c;
};

template <class T>
bool read_all(std::FILE* stream, T* items, std::size_t count = 1) {
  return std::fread(items, sizeof(T), count, stream) == count;
}

template <class T>
bool write_all(std::FILE* stream, const T* items, std::size_t count = 1) {
  return std::fwrite(items, sizeof(T), count, stream) == count && std::fflush(stream) == 0;
}

/// The exit status of a device that this machine cannot run.
inline int decline() {
  const Greeting greeting = Greeting::unavailable;
  return write_all(stdout, &greeting) ? 0 : 1;
}

/// Calls kernel(operation, operands, results) until the input ends. Returns the exit status.
template <class Kernel>
int serve(bool flushes, Kernel kernel) {
  const Greeting greeting = flushes ? Greeting::flushes_subnormals : Greeting::keeps_subnormals;
  if (!write_all(stdout, &greeting)) return 1;
  std::vector<Operands> operands;
  std::vector<std::uint64_t> results;
  for (Request request{}; read_all(stdin, &request);) {
    operands.resize(request.count);
    results.resize(request.count);
    if (!read_all(stdin, operands.data(), operands.size())) return 1;
    kernel(request.operation, std::span<const Operands>(operands), std::span(results));
    if (!write_all(stdout, results.data(), results.size())) return 1;
  }
  return 0;
}

}  // namespace lanes_test
