#include "cli/bench/workload.hpp"

#include <algorithm>
#include <numeric>

namespace dlock::cli::bench {

void Figures::count(std::span<const std::int64_t> by_caller) {
  cycles = std::reduce(by_caller.begin(), by_caller.end());
  const auto [least, most] = std::ranges::minmax(by_caller);
  fairness = static_cast<double>(least) / static_cast<double>(std::max<std::int64_t>(most, 1));
}

void Witness::enter(Token token) {
  if (++inside_ != 1) throw Violation("two held one name at once");
  if (token != Token() && last_token_.exchange(token.value()) >= token.value()) {
    throw Violation("a token was no greater than the one before");
  }
}

void require_held(Release outcome) {
  if (outcome == Release::held) return;
  throw Error(Errc::unavailable,
              "the store has lost a lock, or did not confirm a release; check that it is up");
}

void attend_until(const Round& round, const std::function<bool()>& done) {
  const Instant limit = BootClock::now() + round.length + std::chrono::minutes(1);
  while (!done()) {
    round.attend();
    if (BootClock::now() < limit) continue;
    throw Error(Errc::unavailable, "a workload is a minute overdue; check that the store is up");
  }
}

Figures run_dlock(const Workload& workload, const Round& round,
                  const std::function<Client()>& connect, Letting letting) {
  if (workload.async) return run_async(workload, round, connect(), letting);
  return run_threads(workload, round, [&]() -> Application {
    return [client = connect(), letting](const std::string& name) -> Cycle {
      return [mutex = client.mutex(name), letting](const auto& stop, const auto& while_held) {
        Guard guard = mutex.acquire(stop);
        while_held(guard.token());
        if (letting == Letting::awaited) require_held(guard.release());
      };
    };
  });
}

}  // namespace dlock::cli::bench
