#pragma once

#include <chrono>
#include <cstdint>
#include <string_view>
#include <vector>

#include "contenders.hpp"

namespace dlock::bench {

enum class Placement : std::uint8_t { anywhere, same_core, separate_cores };

struct Workload {
  std::string_view title;
  std::size_t threads = 1;
  /// Each thread is an application of its own, and all want one name. They hold it for a
  /// millisecond and then stay away for one.
  bool contended = false;
  Placement placement = Placement::anywhere;  ///< Of the client, and the server.
};

std::vector<Workload> workloads();

struct Figures {
  double cycles_per_second = 0;
  double requests_per_cycle = 0;
  double longest_wait_ms = 0;
  double fairness = 0;  ///< The cycles of the least served thread over those of the most served.
};

/// Throws if two threads were ever inside one lock.
Figures measure(const Workload& workload, const Contender& contender, pid_t server,
                std::chrono::duration<double> length);

}  // namespace dlock::bench
