// Lets the contenders of an arena take turns at a workload.
#pragma once

#include "arenas.hpp"

namespace dlock::bench {

/// One contender's medians over the rounds.
struct Standing {
  std::string lock;
  std::optional<Letting> letting;
  double rate, slowest, fastest;
  std::optional<double> ratio{};  ///< To the baseline.
  std::optional<double> requests_per_cycle{};
  double longest_wait_ms, fairness;
};

struct Comparison {
  std::string_view store;
  Workload workload;
  std::vector<Standing> standings{};
};

struct Effort {
  Duration length;  ///< Of a round.
  int rounds;
};

/// Solo, with the benchmark, its servers and its peers all on one core.
inline constexpr Workload pinned{.title = "pinned"};

void warm_up(const Arena& arena, Effort effort);
std::vector<Standing> compare(const Arena& arena, const Workload& workload, Effort effort);

/// As Markdown.
std::string table_of(std::span<const Comparison> comparisons);

}  // namespace dlock::bench
