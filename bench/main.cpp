// dlock_bench [SECONDS [ROUNDS [STORE [WORKLOAD]]]]: dlock on servers of its own, beside a
// hand-written lock where there is one. docs/performance.md describes the method.
#include <fmt/core.h>

#include <algorithm>
#include <span>
#include <stdexcept>

#include "workloads.hpp"

namespace dlock::bench {
namespace {

double median(std::vector<Figures> rounds, double Figures::* figure) {
  std::ranges::sort(rounds, {}, figure);
  return rounds[rounds.size() / 2].*figure;
}

void compare(const Workload& workload, const Arena& arena, double seconds, int round_count) {
  const std::vector<Contender>& all = arena.contenders;
  std::vector<std::vector<Figures>> rounds(all.size());
  for (int round = 0; round < round_count; ++round) {
    for (std::size_t i = 0; i < all.size(); ++i) {
      rounds[i].push_back(
          measure(workload, all[i], arena.pinnable, std::chrono::duration<double>(seconds)));
    }
  }
  const double baseline = median(rounds.front(), &Figures::cycles_per_second);
  for (std::size_t i = 0; i < all.size(); ++i) {
    const double speed = median(rounds[i], &Figures::cycles_per_second);
    const auto [slowest, fastest] = std::ranges::minmax(rounds[i], {}, &Figures::cycles_per_second);
    const double requests = median(rounds[i], &Figures::requests_per_cycle);
    fmt::print("{:22} {:14} {:8.0f} {:6.0f}..{:<6.0f} {:>6} {:>8}", workload.title, all[i].title,
               speed, slowest.cycles_per_second, fastest.cycles_per_second,
               arena.has_baseline ? fmt::format("{:.2f}x", speed / baseline) : "-",
               all[i].requests ? fmt::format("{:.2f}", requests) : "-");
    if (workload.contended) {
      fmt::print(" {:9.1f} ms {:8.2f}", median(rounds[i], &Figures::longest_wait_ms),
                 median(rounds[i], &Figures::fairness));
    }
    fmt::print("\n");
  }
}

void run(const std::vector<std::string>& words) {
  const double seconds = !words.empty() ? std::stod(words[0]) : 2;
  const int rounds = words.size() > 1 ? std::stoi(words[1]) : 5;
  std::vector<Workload> chosen = workloads();
  std::vector<Store> places = stores();
  if (words.size() > 2) std::erase_if(places, [&](auto& one) { return one.title != words[2]; });
  if (words.size() > 3) std::erase_if(chosen, [&](auto& one) { return one.title != words[3]; });
  if (seconds <= 0 || seconds > 600 || rounds < 1 || chosen.empty() || places.empty()) {
    throw std::invalid_argument("out of range");
  }

  for (const Store& store : places) {
    const Arena arena = store.start();
    fmt::print("{:22} {:14} {:>8} {:^14} {:>6} {:>8} {:>12} {:>8}\n", store.title, "lock",
               "cycles/s", "range", "ratio", "requests", "longest wait", "fairness");
    for (const Workload& workload : chosen) {
      if (workload.placement == Placement::anywhere || arena.pinnable != 0)
        compare(workload, arena, seconds, rounds);
    }
  }
}

}  // namespace
}  // namespace dlock::bench

int main(int argc, char** argv) {
  try {
    const std::span all(argv, static_cast<std::size_t>(argc));
    dlock::bench::run({all.begin() + 1, all.end()});
    return 0;
  } catch (const std::logic_error&) {
    static_cast<void>(
        std::fputs("usage: dlock_bench [SECONDS [ROUNDS [redis|redlock|zk|etcd|postgres|mariadb "
                   "[solo|threads|hot]]]]\n",
                   stderr));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "dlock_bench: %s\n", error.what());
  }
  return 1;
}
