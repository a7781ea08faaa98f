// The C++ headers inside a SYCL kernel, on the default device.

#include <sycl/sycl.hpp>

#include "anybf16/bfloat16_sycl.hpp"
#include "header_kernel.hpp"

namespace {

using lanes_test::Operands;

void run(sycl::queue& queue, Operation operation, std::span<const Operands> operands,
         std::span<std::uint64_t> results) {
  sycl::buffer in(operands.data(), sycl::range(operands.size()));
  sycl::buffer out(results.data(), sycl::range(results.size()));
  queue.submit([&](sycl::handler& handler) {
    const sycl::accessor from(in, handler, sycl::read_only);
    const sycl::accessor to(out, handler, sycl::write_only, sycl::no_init);
    handler.parallel_for(sycl::range(operands.size()), [=](sycl::id<1> i) {
      Operands x = from[i];
      if (operation.from == type_bf16) {
        // Through oneAPI's type and back, so that every check also covers the exchange.
        const auto foreign =
            static_cast<sycl::ext::oneapi::bfloat16>(anybf16::bfloat16::from_bits(x.a));
        x.a = anybf16::bfloat16(foreign).bits();
      }
      to[i] = lanes_test::evaluate(operation, x, i);
    });
  });
}

}  // namespace

int main() {
  sycl::queue queue;
  return lanes_test::serve(false, [&](auto... arguments) { run(queue, arguments...); });
}
