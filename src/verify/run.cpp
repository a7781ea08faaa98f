// Runs an implementation on tables of inputs and counts where it differs from the reference.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <cstring>
#include <future>
#include <thread>

#include "anybf16/verify.hpp"
#include "definition.hpp"
#include "real.hpp"

namespace anybf16::verify {
namespace {

constexpr std::size_t max_examples = 5;
// Long enough to hide the cost of a call into Python or a device, short enough to stay in cache.
constexpr std::size_t rows_per_batch = 16;

/// Shields the reference from a caller that flushes subnormals or has changed the rounding mode.
class DefaultFloatingPoint {
 public:
  DefaultFloatingPoint() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultFloatingPoint(const DefaultFloatingPoint&) = delete;
  DefaultFloatingPoint& operator=(const DefaultFloatingPoint&) = delete;
  ~DefaultFloatingPoint() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_{};
};

template <class Body>
void for_each_in_parallel(std::size_t count, Body body) {
  const std::size_t threads = std::max(1u, std::thread::hardware_concurrency());
  const std::size_t batch = count / (threads * 16) + 1;
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    const DefaultFloatingPoint shield;
    for (std::size_t first = 0; (first = next.fetch_add(batch)) < count;) {
      for (std::size_t i = first; i < std::min(count, first + batch); ++i) body(i);
    }
  };
  const auto help = [&] {
    work();
    mpfr_free_cache2(MPFR_FREE_LOCAL_CACHE);
  };
  std::vector<std::future<void>> helpers(std::min(threads, std::max<std::size_t>(count, 1)) - 1);
  for (auto& helper : helpers) helper = std::async(std::launch::async, help);
  work();
  for (auto& helper : helpers) helper.get();
}

bool is_right(const Table& table, std::size_t index, std::uint64_t actual, bool any_nan) {
  const std::uint64_t right = table.expected.get(index);
  if (actual == right) return true;
  if (table.has_alternative() && actual == table.alternative.get(index)) return true;
  return any_nan && is_nan(table.check.result, right) && is_nan(table.check.result, actual);
}

/// Compares the results of one row. A sample's last row may be short.
Report compare_row(const Table& table, const Column& actual, std::size_t row, bool any_nan) {
  const std::size_t first = row * Sweep::row_length;
  const std::size_t count = std::min(Sweep::row_length, table.size - first);
  const auto right = table.expected.bytes(first, count);
  Report report;
  if (std::memcmp(right.data(), actual.bytes(first, count).data(), right.size()) == 0)
    return report;

  for (std::size_t i = first; i < first + count; ++i) {
    if (is_right(table, i, actual.get(i), any_nan)) continue;
    if (++report.mismatches > max_examples) continue;
    Mismatch& example = report.examples.emplace_back();
    for (const Column& operand : table.operands) example.operands.push_back(operand.get(i));
    example.expected = table.expected.get(i);
    example.actual = actual.get(i);
  }
  return report;
}

/// Runs the implementation on a table, with `actual` for its results, and adds to the report.
void run_table(const Table& table, const Implementation& implementation, bool any_nan,
               Column& actual, Report& report) {
  Batch batch{table.size, {}, actual.data()};
  for (const Column& operand : table.operands) batch.operands.push_back(operand.data());
  implementation(batch);

  std::vector<Report> rows((table.size + Sweep::row_length - 1) / Sweep::row_length);
  for_each_in_parallel(
      rows.size(), [&](std::size_t row) { rows[row] = compare_row(table, actual, row, any_nan); });
  report.inputs += table.size;
  for (const Report& row : rows) {
    report.mismatches += row.mismatches;
    report.examples.append_range(row.examples);
  }
  report.examples.resize(std::min(report.examples.size(), max_examples));
}

Report run_sweep(const Definition& definition, const Implementation& implementation,
                 const Options& options) {
  const Sweep& sweep = definition.sweep;
  Report report{definition.check.name, 0, 0, {}};
  Table table(definition.check, rows_per_batch * Sweep::row_length);
  Column actual(definition.check.result, table.size);
  for (std::size_t first_row = 0; first_row < sweep.rows; first_row += rows_per_batch) {
    const std::size_t rows = std::min(rows_per_batch, sweep.rows - first_row);
    table.size = rows * Sweep::row_length;
    for_each_in_parallel(rows, [&](std::size_t row) {
      sweep.fill(first_row + row, table, row * Sweep::row_length);
    });
    run_table(table, implementation, options.any_nan, actual, report);
    if (options.progress) options.progress(report.inputs, sweep.rows * Sweep::row_length);
  }
  return report;
}

std::shared_ptr<Table> tabulate_sample(const Definition& definition) {
  const DefaultFloatingPoint shield;
  const Inputs inputs = definition.sample();
  auto table = std::make_shared<Table>(definition.check, inputs.size());
  for_each_in_parallel(inputs.size(),
                       [&](std::size_t i) { definition.tabulate(inputs[i], *table, i); });
  return table;
}

}  // namespace

Sample::Sample(const Check& check) : table_(tabulate_sample(definition_named(check.name))) {}

Report Sample::run(const Implementation& implementation, const Options& options) const {
  Report report{table_->check.name, 0, 0, {}};
  Column actual(table_->check.result, table_->size);
  run_table(*table_, implementation, options.any_nan, actual, report);
  if (options.progress) options.progress(report.inputs, report.inputs);
  return report;
}

Report run(const Check& check, const Implementation& implementation, const Options& options) {
  const Definition& definition = definition_named(check.name);
  if (options.full && definition.sweep.rows > 0) {
    return run_sweep(definition, implementation, options);
  }
  return Sample(check).run(implementation, options);
}

std::uint64_t expected(const Check& check, const Operands& operands) {
  const DefaultFloatingPoint shield;
  return definition_named(check.name).reference(operands);
}

std::string to_string(const Mismatch& mismatch) {
  return fmt::format("{:#06x} gives {:#06x}, expected {:#06x}", fmt::join(mismatch.operands, ", "),
                     mismatch.actual, mismatch.expected);
}

std::string to_string(const Report& report) {
  std::string text =
      fmt::format("{}: {} mismatches in {} inputs", report.name, report.mismatches, report.inputs);
  for (const Mismatch& example : report.examples) text += "\n  " + to_string(example);
  return text;
}

}  // namespace anybf16::verify
