// A host program for axpy.cl. Legalizing a kernel does not change how it is called.

#include <iostream>

#include "anybf16/bfloat16.hpp"
#include "support/opencl_program.hpp"
#include "support/tools.hpp"

using anybf16::bfloat16;
using namespace anybf16::test;

int main(int argc, char** argv) try {
  if (argc != 2) throw std::invalid_argument("usage: run_axpy KERNEL.spv");
  OpenclProgram program(read_file(argv[1]));

  bfloat16 a(3);
  std::vector x = {bfloat16(1), bfloat16(-0.5), bfloat16(87), bfloat16(0x1p-133)};
  std::vector y = {bfloat16(2), bfloat16(0.25), bfloat16(1), bfloat16(0x1p-133)};
  program.run("axpy", x.size(), 0, {Argument::value(a), Argument::array(x), Argument::array(y)});

  for (const bfloat16 value : y) std::cout << static_cast<double>(value) << '\n';
} catch (const std::exception& error) {
  std::cerr << "run_axpy: " << error.what() << '\n';
  return 2;
}
