#include "bitcode.hpp"

namespace anybf16::legalize {
namespace {

// The build writes each file's bytes as a string literal.
using namespace std::string_view_literals;
constexpr std::string_view builds[2][2] = {
    {
#include "lanes_0_0.inc"
        ,
#include "lanes_0_1.inc"
    },
    {
#include "lanes_1_0.inc"
        ,
#include "lanes_1_1.inc"
    },
};

}  // namespace

std::string_view lane_bitcode(bool flushes_denormals, bool divides_inexactly) {
  return builds[flushes_denormals][divides_inexactly];
}

}  // namespace anybf16::legalize
