// Runs a workload with a thread for each caller.
#include <barrier>
#include <future>
#include <thread>

#include "cli/bench/workload.hpp"

namespace dlock::cli::bench {
namespace {

class Team {
 public:
  Team(const Workload& workload, const Round& round)
      : workload_(&workload), round_(&round), witnesses_(workload.callers) {}

  Figures run(const std::vector<Cycle>& cycles) {
    std::vector<std::future<Figures>> results;
    // These come after what they use, and stop their threads if anything here throws.
    std::vector<std::jthread> running;
    try {
      for (std::size_t caller = 0; caller < cycles.size(); ++caller) {
        std::packaged_task<Figures(std::stop_token)> task([&, caller](const std::stop_token& stop) {
          return work(cycles[caller], caller, stop);
        });
        results.push_back(task.get_future());
        running.emplace_back(std::move(task));
      }
      attend_until(*round_, [&] {
        return std::ranges::all_of(results, [](const auto& result) {
          return result.wait_for(std::chrono::milliseconds(50)) == std::future_status::ready;
        });
      });
    } catch (...) {
      for (std::jthread& thread : running) thread.request_stop();
      for (std::size_t i = running.size(); i < cycles.size(); ++i) ready_.arrive_and_drop();
      throw;
    }
    return sum_up(results);
  }

 private:
  struct Start {
    void operator()() const noexcept {
      team->round_->on_start();
      team->began_ = BootClock::now();
    }
    Team* team;
  };

  Figures work(const Cycle& cycle, std::size_t caller, const std::stop_token& stop) {
    Witness& witness = witnesses_[workload_->one_name ? 0 : caller];
    try {
      cycle(stop, [](Token) {});
    } catch (...) {
      ready_.arrive_and_drop();
      throw;
    }
    ready_.arrive_and_wait();

    Figures own;
    Instant asked = BootClock::now();
    const std::function<void(Token)> while_held = [&](Token token) {
      own.waits.add(BootClock::now() - asked);
      witness.enter(token);
      std::this_thread::sleep_for(workload_->pause);
      witness.leave();
    };
    do {
      cycle(stop, while_held);
      ++own.cycles;
      std::this_thread::sleep_for(workload_->pause);
      asked = BootClock::now();
    } while (asked < began_ + round_->length && !stop.stop_requested());
    own.seconds = std::chrono::duration<double>(asked - began_).count();
    return own;
  }

  static Figures sum_up(std::vector<std::future<Figures>>& results) {
    Figures all;
    std::vector<std::int64_t> counts;
    for (auto& result : results) {
      const Figures one = result.get();
      counts.push_back(one.cycles);
      all.waits.add(one.waits);
      all.seconds = std::max(all.seconds, one.seconds);
    }
    all.count(counts);
    return all;
  }

  const Workload* workload_;
  const Round* round_;
  std::vector<Witness> witnesses_;
  Instant began_{};
  std::barrier<Start> ready_{static_cast<std::ptrdiff_t>(workload_->callers), Start{this}};
};

}  // namespace

Figures run_threads(const Workload& workload, const Round& round,
                    const std::function<Application()>& connect) {
  std::vector<Cycle> cycles;
  Application application;
  for (std::size_t caller = 0; caller < workload.callers; ++caller) {
    if (!application || workload.own_clients) application = connect();
    cycles.push_back(application(round.name(workload, caller)));
  }
  return Team(workload, round).run(cycles);
}

}  // namespace dlock::cli::bench
