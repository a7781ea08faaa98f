#include "cli/reports.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>
#include <vector>

#include "base/check.hpp"
#include "cli/stopwatch.hpp"

namespace anybf16::cli {
namespace {

std::string describe(const NodeTrace& node) {
  return fmt::format("{} {} -> {}", node.op, printable(node.name), node.result);
}

void print_largest(std::string_view heading, std::vector<std::pair<std::string, double>> rows,
                   double total) {
  std::ranges::stable_sort(rows, std::greater(), [](const auto& row) { return row.second; });
  fmt::println("\n{:>10} {:>6}  {}", "ms", "share", heading);
  for (const auto& [name, seconds] : rows | std::views::take(15)) {
    fmt::println("{:10.3f} {:5.1f}%  {}", seconds * 1e3, 100 * seconds / total, name);
  }
}

}  // namespace

void explain(const Trace& trace) {
  fmt::println("");
  for (const NodeTrace& node : trace) {
    fmt::println("{}", describe(node));
    for (const auto line : std::views::split(node.definition, '\n'))
      fmt::println("    {}", std::string_view(line.begin(), line.end()));
    std::vector<std::string> lines;
    for (const KernelChoice& kernel : node.kernels) {
      const std::string threads =
          kernel.threads > 1 ? fmt::format(" on {} threads", kernel.threads) : "";
      const std::string line = fmt::format("{}{}: {}", kernel.name, threads, kernel.reason);
      if (!std::ranges::contains(lines, line)) lines.push_back(line);
    }
    if (lines.empty()) lines.emplace_back("no kernel: a view, or work on shapes");
    fmt::println("    {}", fmt::join(lines, "\n    "));
  }
}

void profile(const InferenceSession& session, const Feeds& feeds) {
  Trace best;
  std::vector<double> run_times;
  for (const Stopwatch all; run_times.size() < 3 || all.seconds() < 0.5;) {
    const Stopwatch one;
    session.run(feeds);
    run_times.push_back(one.seconds());

    Trace trace;
    session.run(feeds, &trace);
    for (std::size_t i = 0; i < best.size(); ++i) {
      trace[i].seconds = std::min(trace[i].seconds, best[i].seconds);
    }
    best = std::move(trace);
  }
  fmt::println("\nbest of {} further runs: {:.3f} ms, for {} nodes", run_times.size(),
               std::ranges::min(run_times) * 1e3, best.size());

  double total = 0;
  std::map<std::string, double> by_operator;
  std::vector<std::pair<std::string, double>> by_node;
  for (const NodeTrace& node : best) {
    total += node.seconds;
    by_operator[node.op] += node.seconds;
    by_node.emplace_back(describe(node), node.seconds);
  }
  print_largest("operator", {by_operator.begin(), by_operator.end()}, total);
  print_largest("node", by_node, total);
}

}  // namespace anybf16::cli
