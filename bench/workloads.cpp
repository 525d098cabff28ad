#include "workloads.hpp"

#include <fmt/core.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <stdexcept>
#include <thread>

#include "base/descriptor.hpp"

namespace dlock::bench {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

/// Pins this thread, the threads that it starts, and the server, for as long as it lasts.
class Pinned {
 public:
  Pinned(Placement placement, pid_t server) : server_(server) {
    sched_getaffinity(0, sizeof allowed_, &allowed_);
    if (placement == Placement::anywhere) return;
    std::vector<std::size_t> cores;
    for (std::size_t core = 0; core < CPU_SETSIZE; ++core) {
      if (CPU_ISSET(core, &allowed_)) cores.push_back(core);
    }
    pin(0, cores.front());
    pin(server, placement == Placement::same_core ? cores.front() : cores.back());
  }
  Pinned(const Pinned&) = delete;
  Pinned& operator=(const Pinned&) = delete;
  ~Pinned() {
    for (const pid_t task : {0, server_}) sched_setaffinity(task, sizeof allowed_, &allowed_);
  }

 private:
  static void pin(pid_t task, std::size_t core) {
    cpu_set_t one{};
    CPU_SET(core, &one);
    detail::checked(sched_setaffinity(task, sizeof one, &one), "sched_setaffinity");
  }

  pid_t server_;
  cpu_set_t allowed_{};
};

struct Tally {
  std::int64_t cycles = 0;
  Clock::duration longest_wait{};
};

Tally work(const Cycle& cycle, bool contended, std::atomic<int>& inside, Clock::time_point end) {
  Tally tally;
  Clock::time_point asked;
  const std::function<void()> while_held = [&] {
    if (!contended) return;
    tally.longest_wait = std::max(tally.longest_wait, Clock::now() - asked);
    if (++inside != 1) throw std::runtime_error("two holders at once");
    std::this_thread::sleep_for(1ms);
    --inside;
  };
  for (asked = Clock::now(); asked < end; asked = Clock::now()) {
    cycle(while_held);
    ++tally.cycles;
    if (contended) std::this_thread::sleep_for(1ms);
  }
  return tally;
}

/// One for each thread, connected and warm.
std::vector<Cycle> prepare(const Workload& workload, const Contender& contender) {
  std::vector<Cycle> cycles;
  Application application;
  for (std::size_t i = 0; i < workload.threads; ++i) {
    if (!application || workload.contended) application = contender.connect();
    cycles.push_back(application(fmt::format("bench:{}", workload.contended ? 0 : i)));
    cycles.back()([] {});
  }
  return cycles;
}

}  // namespace

std::vector<Workload> workloads() {
  return {{.title = "solo"},
          {.title = "solo, pinned apart", .placement = Placement::separate_cores},
          {.title = "solo, pinned together", .placement = Placement::same_core},
          {.title = "threads", .threads = 64},
          {.title = "hot", .threads = 8, .contended = true}};
}

Figures measure(const Workload& workload, const Contender& contender, pid_t server,
                std::chrono::duration<double> length) {
  const Pinned pinned(workload.placement, server);
  const std::vector<Cycle> cycles = prepare(workload, contender);
  const auto requests_so_far = [&] { return contender.requests ? contender.requests() : 0; };
  const std::int64_t requests_before = requests_so_far();

  std::atomic<int> inside = 0;
  const auto start = Clock::now();
  const auto end = start + std::chrono::duration_cast<Clock::duration>(length);
  std::vector<std::future<Tally>> threads;
  threads.reserve(cycles.size());
  for (const Cycle& cycle : cycles) {
    threads.push_back(std::async(std::launch::async, work, std::cref(cycle), workload.contended,
                                 std::ref(inside), end));
  }
  std::vector<Tally> tallies;
  double total = 0;
  for (auto& thread : threads)
    total += static_cast<double>(tallies.emplace_back(thread.get()).cycles);
  const std::chrono::duration<double> elapsed = Clock::now() - start;

  const auto requests = static_cast<double>(requests_so_far() - requests_before);
  const auto [least, most] = std::ranges::minmax(tallies, {}, &Tally::cycles);
  const std::chrono::duration<double, std::milli> longest_wait =
      std::ranges::max(tallies, {}, &Tally::longest_wait).longest_wait;
  return {.cycles_per_second = total / elapsed.count(),
          .requests_per_cycle = requests / total,
          .longest_wait_ms = longest_wait.count(),
          .fairness = static_cast<double>(least.cycles) / static_cast<double>(most.cycles)};
}

}  // namespace dlock::bench
