#include "comparison.hpp"

#include <fmt/core.h>
#include <sched.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

namespace dlock::bench {
namespace {

/// For every thread of a process and of its descendants.
void allow_cores(const std::string& process, const cpu_set_t& cores) {
  std::error_code gone;
  for (const auto& task : std::filesystem::directory_iterator("/proc/" + process + "/task", gone)) {
    sched_setaffinity(std::stoi(task.path().filename()), sizeof cores, &cores);
    std::ifstream children(task.path() / "children");
    for (std::string child; children >> child;) allow_cores(child, cores);
  }
}

class OnOneCore {
 public:
  OnOneCore() {
    sched_getaffinity(0, sizeof allowed_, &allowed_);
    cpu_set_t one{};
    CPU_SET(static_cast<std::size_t>(sched_getcpu()), &one);
    allow_cores("self", one);
  }
  OnOneCore(const OnOneCore&) = delete;
  OnOneCore& operator=(const OnOneCore&) = delete;
  ~OnOneCore() { allow_cores("self", allowed_); }  // NOLINT(bugprone-exception-escape)

 private:
  cpu_set_t allowed_{};
};

struct Turn {
  double rate, requests_per_cycle, longest_wait_ms, fairness;
};

Turn take_turn(const Contender& contender, const Workload& workload, Duration length) {
  const auto requests = [&] { return contender.requests ? contender.requests() : 0; };
  std::int64_t before = 0;
  // Names are new in every turn, so that none works through what another has left in the server.
  static int turns = 0;
  const Round round{.prefix = fmt::format("bench-{}-", ++turns), .length = length, .on_start = [&] {
                      before = requests();
                    }};
  const bool can = contender.letting || !workload.async;
  const Figures figures = contender.run(can ? workload : cli::bench::threads, round);
  return {.rate = figures.rate(),
          .requests_per_cycle = static_cast<double>(requests() - before) /
                                static_cast<double>(std::max<std::int64_t>(figures.cycles, 1)),
          .longest_wait_ms = figures.waits.longest() / std::chrono::duration<double, std::milli>(1),
          .fairness = figures.fairness};
}

double median(std::vector<Turn> turns, double Turn::* figure) {
  std::ranges::sort(turns, {}, figure);
  return turns[turns.size() / 2].*figure;
}

Standing standing_of(const Contender& contender, const std::vector<Turn>& turns) {
  const auto [slowest, fastest] = std::ranges::minmax(turns, {}, &Turn::rate);
  Standing standing{.lock = contender.title,
                    .letting = contender.letting,
                    .rate = median(turns, &Turn::rate),
                    .slowest = slowest.rate,
                    .fastest = fastest.rate,
                    .longest_wait_ms = median(turns, &Turn::longest_wait_ms),
                    .fairness = median(turns, &Turn::fairness)};
  if (contender.requests) standing.requests_per_cycle = median(turns, &Turn::requests_per_cycle);
  return standing;
}

std::string cell(const std::optional<double>& figure) {
  return figure ? fmt::format("{:.2f}", *figure) : "";
}

}  // namespace

void warm_up(const Arena& arena, Effort effort) {
  for (const Contender& contender : arena.contenders) {
    take_turn(contender, arena.url.empty() ? cli::bench::solo : cli::bench::threads,
              effort.length * arena.warm_up);
  }
}

std::vector<Standing> compare(const Arena& arena, const Workload& workload, Effort effort) {
  std::optional<OnOneCore> on_one_core;
  if (workload.title == pinned.title) on_one_core.emplace();
  std::vector<Contender> all = arena.contenders;
  // A line of waiters is compared with a longer one, and not with another lock.
  if (workload.async && workload.one_name) {
    std::erase_if(all, [](const Contender& one) { return one.letting != Letting::scoped; });
  }
  std::vector<std::vector<Turn>> turns(all.size());
  for (int round = 0; round < effort.rounds; ++round) {
    for (std::size_t i = 0; i < all.size(); ++i) {
      turns[i].push_back(take_turn(all[i], workload, effort.length));
    }
  }
  std::vector<Standing> standings;
  for (std::size_t i = 0; i < all.size(); ++i) {
    Standing& standing = standings.emplace_back(standing_of(all[i], turns[i]));
    if (i > 0 && !all[0].letting) standing.ratio = standing.rate / standings[0].rate;
    if (workload.async && !standing.letting) standing.lock += ", 64 threads";
  }
  return standings;
}

std::string table_of(std::span<const Comparison> comparisons) {
  std::string text =
      "| Workload | Lock | Cycles/s | Range | Ratio | Requests a cycle | Longest wait, ms | "
      "Fairness |\n|---|---|--:|--:|--:|--:|--:|--:|\n";
  for (const Comparison& comparison : comparisons) {
    const bool contended = comparison.workload.one_name && !comparison.workload.async;
    for (const Standing& one : comparison.standings) {
      text += fmt::format("| {} | {} | {:.0f} | {:.0f}–{:.0f} | {} | {} | {} | {} |\n",
                          comparison.workload.title, one.lock, one.rate, one.slowest, one.fastest,
                          cell(one.ratio), cell(one.requests_per_cycle),
                          contended ? fmt::format("{:.1f}", one.longest_wait_ms) : "",
                          contended ? cell(one.fairness) : "");
    }
  }
  return text;
}

}  // namespace dlock::bench
