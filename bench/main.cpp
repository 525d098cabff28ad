// dlock beside other locks, on servers of its own. docs/performance.md describes the method.
#include <fmt/core.h>

#include "chart.hpp"
#include "cli/bench/choice.hpp"
#include "cli/reporter.hpp"
#include "held.hpp"

namespace dlock::bench {
namespace {

using namespace std::chrono_literals;

struct Plan {
  std::vector<Store> places;
  std::vector<Workload> chosen;
  Effort effort;
  bool brief;
  std::optional<std::string> chart;
};

std::vector<Workload> all_workloads() {
  std::vector<Workload> all(cli::bench::workloads.begin(), cli::bench::workloads.end());
  all.insert(all.begin() + 1, pinned);
  all.push_back({.title = "line100", .callers = 100, .one_name = true, .async = true});
  all.push_back({.title = "line1000", .callers = 1000, .one_name = true, .async = true});
  all.push_back(held);
  return all;
}

std::optional<Plan> read_plan(std::span<const std::string> words) {
  cli::Options options({.word = "bench",
                        .synopsis = "scripts/bench [OPTIONS]",
                        .summary = "Compares dlock with other locks, and prints Markdown.",
                        .footer = "All of it takes some 45 minutes, half of them for held."});
  std::vector<std::string> places;
  std::vector<std::string> chosen;
  std::optional<std::string> duration;
  std::optional<std::string> rounds;
  std::optional<std::string> chart;
  bool brief = false;
  options.add("--store", places, "NAME", "Only this one; it may be given more than once");
  options.add("--workload", chosen, "NAME", "Likewise");
  options.add("--duration", duration, "DURATION", "Of a round (default: 1s)");
  options.add("--rounds", rounds, "N", "Default: 5");
  options.add("--chart", chart, "FILE.svg", "Also draw the ratios");
  options.add("--brief", brief, "Only show that it works; the figures mean nothing");
  if (!options.parse(words)) return std::nullopt;
  const Effort effort{
      .length = cli::duration_of("--duration", duration.value_or(brief ? "20ms" : "1s")),
      .rounds = detail::to_integer<int>(rounds.value_or(brief ? "1" : "5")).value_or(0)};
  if (!options.operands().empty() || effort.rounds < 1 || effort.length < 10ms ||
      effort.length > 10min) {
    cli::refuse_usage("give only options, one round at least, and a duration from 10ms to 10m");
  }
  return Plan{.places = cli::bench::choose("store", places, stores()),
              .chosen = cli::bench::choose<Workload>("workload", chosen, all_workloads()),
              .effort = effort,
              .brief = brief,
              .chart = chart};
}

std::vector<Comparison> run_on(const Store& store, const Plan& plan) {
  cli::show_status(fmt::format("{}: warming up", store.title));
  const Arena arena = store.start();
  std::vector<Comparison> comparisons;
  std::string of_held;
  for (Workload workload : plan.chosen) {
    if (arena.url.empty() && workload.title != cli::bench::solo.title) continue;
    if (comparisons.empty() && workload.title != held.title) warm_up(arena, plan.effort);
    cli::show_status(fmt::format("{}: {}", store.title, workload.title));
    if (workload.title == held.title) {
      of_held = plan.brief ? hold_many(arena.url, 1000, 90ms, plan.effort)
                           : hold_many(arena.url, 100'000, 3 * ClientOptions().lease, plan.effort);
      continue;
    }
    if (plan.brief) workload.callers = std::min<std::size_t>(workload.callers, 16);
    comparisons.push_back({.store = store.title,
                           .workload = workload,
                           .standings = compare(arena, workload, plan.effort)});
  }
  cli::show_status("");
  cli::print(fmt::format("### {}\n\n{}{}", store.title,
                         comparisons.empty() ? "" : table_of(comparisons) + '\n',
                         of_held.empty() ? "" : of_held + '\n'));
  return comparisons;
}

void run(std::span<const std::string> words) {
  const std::optional<Plan> plan = read_plan(words);
  if (!plan) return;
  std::vector<Comparison> all;
  for (const Store& store : plan->places) {
    std::ranges::move(run_on(store, *plan), std::back_inserter(all));
    if (plan->chart) test::write_file(*plan->chart, chart_of(all));
  }
}

}  // namespace
}  // namespace dlock::bench

int main(int argc, char** argv) {
  try {
    const std::span all(argv, static_cast<std::size_t>(argc));
    dlock::bench::run(std::vector<std::string>(all.begin() + 1, all.end()));
    return 0;
  } catch (const std::exception& error) {
    dlock::cli::say(error.what());
    return 1;
  }
}
