#include <fmt/format.h>
#include <fmt/ranges.h>

#include <numeric>

#include "support/ir_text.hpp"
#include "support/operations.hpp"

namespace anybf16::test {
namespace {

using List = std::vector<Operation>;
using verify::Operands;

/// True where b is negative.
const std::string mask =
    "%n = bitcast $bfloat %b to $i16\n%mask = icmp slt $i16 %n, zeroinitializer\n";

/// A scalar that is true, though no optimiser can know.
const std::string always = "%always = icmp ne i64 %item, -1\n";

std::uint64_t first(const Operands& x) { return x[0]; }
std::uint64_t first_if_masked(const Operands& x) { return x[1] & 0x8000 ? x[0] : x[1]; }

void add_selects(List& list) {
  list.push_back({"select.whole", "add",
                  always + "%r = select nsz i1 %always, $bfloat %a, $bfloat %b", first});
  list.push_back({"select.constants", "abs",
                  always +
                      "%s = select i1 %always, $bfloat $(bfloat 3.0), $bfloat zeroinitializer\n"
                      "%t = fcmp une $bfloat %a, zeroinitializer\n"
                      "%r = select $i1 %t, $bfloat %s, $bfloat %a",
                  [](const Operands& x) { return x[0] & 0x7fff ? 0x4040 : x[0]; }});
  list.push_back({"select.elements", "add", mask + "%r = select $i1 %mask, $bfloat %a, $bfloat %b",
                  first_if_masked});
  list.push_back({"phi", "add",
                  always + "br label %start\nstart:\nbr i1 %always, label %done, label %never\n"
                           "never:\nstore volatile i8 0, $ptr %slot\nbr label %done\ndone:\n"
                           "%p = phi $bfloat [%a, %start], [%b, %never]\n%r = freeze $bfloat %p",
                  first});
}

void add_masked_accesses(List& list, int length) {
  const auto add = [&](const char* name, const std::string& ir) {
    list.push_back({fmt::format("masked.{}", name), "add", mask + ir, first_if_masked});
  };
  const std::string fill = "store $bfloat %b, $ptr %slot, align 2\n";
  const std::string read_back = "\n%r = load $bfloat, $ptr %slot, align 2";
  add("load", "%r = call $bfloat @llvm.masked.load($ptr align 2 %at.a, $i1 %mask, $bfloat %b)");
  add("store",
      fill + "call void @llvm.masked.store($bfloat %a, $ptr align 2 %slot, $i1 %mask)" + read_back);
  // These two take only pointers to private memory.
  add("compress_and_expand",
      "%packed = alloca $bfloat\n"
      "call void @llvm.masked.compressstore($bfloat %a, ptr align 2 %packed, $i1 %mask)\n"
      "%r = call $bfloat @llvm.masked.expandload(ptr align 2 %packed, $i1 %mask, $bfloat %b)");

  // The address of an element that is masked off is far outside any buffer.
  std::vector<int> indices(length);
  std::iota(indices.begin(), indices.end(), 0);
  const std::string pointers = fmt::format("<{} x $ptr>", length);
  const auto addresses = [&](const char* base) {
    return fmt::format(
        "%i = select $i1 %mask, $i64 <i64 {}>, $i64 $(i64 {})\n"
        "%p = getelementptr bfloat, $ptr {}, $i64 %i\n",
        fmt::join(indices, ", i64 "), std::int64_t{1} << 50, base);
  };
  add("gather", addresses("%at.a") + "%r = call $bfloat @llvm.masked.gather(" + pointers +
                    " align 2 %p, $i1 %mask, $bfloat %b)");
  add("scatter", addresses("%slot") + fill + "call void @llvm.masked.scatter($bfloat %a, " +
                     pointers + " align 2 %p, $i1 %mask)" + read_back);
}

void add_element_accesses(List& list, int length) {
  const std::string last = std::to_string(length - 1);
  list.push_back({"element.address", "abs",
                  "%e = extractelement $bfloat %a, i32 " + last +
                      "\n"
                      "%v = insertelement $bfloat %a, bfloat 1.0, i32 " +
                      last +
                      "\n"
                      "store $bfloat %v, $ptr %slot, align 2\n"
                      "%p = getelementptr $bfloat, $ptr %slot, i64 0, i64 " +
                      last +
                      "\n"
                      "store bfloat %e, $ptr %p\n%r = load $bfloat, $ptr %slot, align 2",
                  first});
  if (length != 1) return;
  list.push_back({"element.volatile", "abs",
                  "store volatile $bfloat %a, $ptr %slot\n%r = load volatile $bfloat, $ptr %slot",
                  first});
  list.push_back({"element.mask", "add",
                  mask + "%t = bitcast $i1 %mask to i1\n%r = select i1 %t, $bfloat %a, $bfloat %b",
                  first_if_masked});
}

}  // namespace

std::vector<Operation> moves(int length) {
  List list;
  add_selects(list);
  if (length != scalar) {
    add_masked_accesses(list, length);
    add_element_accesses(list, length);
  }
  return list;
}

}  // namespace anybf16::test
