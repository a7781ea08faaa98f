// Attention to keys and values in pages.
#include <algorithm>
#include <numeric>

#include "backends/gpu/launch.hpp"
#include "core/element.hpp"
#include "core/shapes.hpp"

namespace anybf16::gpu {
namespace {

using primitive::KeyBlock;
using primitive::PagedAttention;

/// The three launches of kernels/attention.cl.
class PagedAttender {
 public:
  explicit PagedAttender(const PagedAttention& work)
      : work_(work),
        heads_(work.queries.shape(0)),
        rows_(work.queries.shape(1)),
        size_(work.queries.shape(2)),
        key_heads_(work.pages.keys.shape(1)),
        padded_size_(round_up(size_, primitive::KeyPages::run)),
        blocks_(summed_blocks()),
        ready_(Gpu::current().buffers().empty(DType::f32, {rows_, heads_, padded_size_})) {}

  void run() const {
    constexpr std::int64_t most_scores = 32 << 20;
    append();
    const std::int64_t row_scores = heads_ * blocks_ * KeyBlock::tokens;
    const std::int64_t step = std::clamp<std::int64_t>(most_scores / row_scores, 1, rows_);
    const Tensor scores = Gpu::current().buffers().empty(DType::f32, {step, row_scores});
    for (std::int64_t first = 0; first < rows_; first += step)
      attend(scores, first, std::min(step, rows_ - first));
  }

 private:
  /// The most that the sums of one row span.
  std::int64_t summed_blocks() const {
    const std::int64_t all = work_.pages.table.shape(1);
    if (work_.window == 0) return all;
    const std::int64_t keys = work_.window + primitive::summed_keys_unit(work_.window);
    return std::min(all, ceil_div(keys, KeyBlock::tokens));
  }

  /// With many rows, a group takes several heads, and so reads the keys for all of them once. With
  /// few, it is more important to have many groups.
  std::int64_t heads_together() const {
    constexpr std::int64_t few_heads = 256;
    std::int64_t count = rows_ * heads_ <= few_heads ? 1 : 4;
    while (heads_ / key_heads_ % count != 0) --count;
    return count;
  }

  Launch start(const std::string& name) const {
    const primitive::KeyPages& pages = work_.pages;
    const bool is_wide = heads_together() > 1;
    Launch launch("attention", name, is_wide ? 128 : 256);
    launch.accumulate(DType::f32).define("WHOLE_GROUPS", 1).define("HEADS", heads_together());
    launch.define("SLICE", slice())
        .define("KEYS_AHEAD", 8)
        .define("VALUES_AHEAD", is_wide ? 8 : 16);
    for (const Tensor* x :
         {&pages.keys, &pages.values, &pages.table, &pages.texts, &pages.positions})
      launch.tensor(*x);
    return launch.overlap().numbers(
        {pages.table.shape(1), key_heads_, heads_, size_, pages.keys.shape(2)});
  }

  /// The elements of a head that one group sums.
  std::int64_t slice() const { return heads_together() > 1 ? 32 : 16; }

  void append() const {
    Launch launch = start("append").tensor(ready_);
    for (const Tensor* x :
         {&work_.queries, &work_.keys, &work_.values, &work_.cosines, &work_.sines})
      launch.tensor(*x).numbers({*x ? x->stride(0) : 0, *x ? x->stride(1) : 0});
    const std::int64_t lines = heads_ + (work_.keys ? 2 * key_heads_ : 0);
    constexpr std::int64_t cost = 8;
    launch.numbers({rows_, lines}).run_items(rows_ * lines * padded_size_, cost);
  }

  void attend(const Tensor& scores, std::int64_t first_row, std::int64_t rows) const {
    const auto start_on_scores = [&](const std::string& name) {
      return start(name).tensor(scores).numbers(
          {first_row, blocks_, work_.window, primitive::summed_keys_unit(work_.window)});
    };
    const auto bits_of = [](double x) { return static_cast<std::int64_t>(encode(x, DType::f32)); };
    const std::int64_t sets = rows * heads_ / heads_together();
    start_on_scores("score")
        .tensor(ready_)
        .numbers({bits_of(work_.scale), bits_of(work_.softcap)})
        .run_groups(sets * blocks_, size_ * heads_together());
    constexpr std::int64_t block_cost = 16;
    start_on_scores("weigh").tensor(work_.out).run_groups(sets * ceil_div(size_, slice()),
                                                          blocks_ * block_cost * heads_together());
  }

  const PagedAttention& work_;
  std::int64_t heads_;
  std::int64_t rows_;
  std::int64_t size_;
  std::int64_t key_heads_;
  std::int64_t padded_size_;
  std::int64_t blocks_;
  Tensor ready_;  ///< The rotated queries.
};

}  // namespace

void add_attention_kernels(Backend& backend) {
  backend.add<PagedAttention>({"attention.pages", "the keys and values are kept as it reads them",
                               [](const PagedAttention& work) { PagedAttender(work).run(); }});
}

}  // namespace anybf16::gpu
