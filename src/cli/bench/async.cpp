// Runs a workload whose callers are chains of callbacks.
#include <future>

#include "cli/bench/workload.hpp"

namespace dlock::cli::bench {
namespace {

/// Apart from stop() and the start, it is used by the client's one thread for callbacks.
class Chains : public std::enable_shared_from_this<Chains> {
 public:
  Chains(const Workload& workload, const Round& round, const Client& client, Letting letting)
      : one_name_(workload.one_name),
        letting_(letting),
        witnesses_(workload.callers),
        counts_(workload.callers),
        running_(workload.callers) {
    for (std::size_t i = 0; i < workload.callers; ++i) {
      locks_.push_back(client.mutex(round.name(workload, i)));
    }
  }

  /// The result comes when every chain has ended.
  std::future<Figures> start() {
    auto result = result_.get_future();
    for (std::size_t caller = 0; caller < locks_.size(); ++caller) ask(caller);
    return result;
  }

  void count_from(Instant began) { began_ = began; }
  [[nodiscard]] bool has_counted() const { return counted_; }
  void stop() { stop_.request_stop(); }

 private:
  void ask(std::size_t caller) {
    auto done = [self = shared_from_this(), caller, asked = BootClock::now()](
                    const ErrorCode& error, Guard guard) {
      self->step([&] { self->hold(caller, asked, error, std::move(guard)); });
    };
    locks_[caller].async_acquire(stop_.get_token(), std::move(done));
  }

  void hold(std::size_t caller, Instant asked, const ErrorCode& error, Guard guard) {
    if (error) throw Error(static_cast<Errc>(error.value()), error.what());
    Witness& witness = witnesses_[one_name_ ? 0 : caller];
    witness.enter(guard.token());
    witness.leave();
    const Instant began = began_;
    if (const Instant now = BootClock::now(); now > began && !stop_.stop_requested()) {
      ++counts_[caller];
      counted_ = true;
      figures_.waits.add(now - std::max(asked, began));
    }
    if (letting_ == Letting::scoped) {
      guard = {};
      ask(caller);
      return;
    }
    guard.async_release([self = shared_from_this(), caller](Release outcome) {
      self->step([&] {
        require_held(outcome);
        self->ask(caller);
      });
    });
  }

  /// A chain ends when one of its steps throws, at the latest because its wait was cancelled.
  void step(const auto& action) noexcept {
    try {
      action();
    } catch (const Error& error) {
      end(error.code() == Errc::cancelled ? nullptr : std::current_exception());
    } catch (...) {
      end(std::current_exception());
    }
  }

  void end(const std::exception_ptr& failure) {
    if (!failure_) failure_ = failure;
    stop();
    if (--running_ > 0) return;
    figures_.count(counts_);
    locks_.clear();  // The client must not close on its own thread.
    failure_ ? result_.set_exception(failure_) : result_.set_value(figures_);
  }

  bool one_name_;
  Letting letting_;
  std::vector<Mutex> locks_;
  std::vector<Witness> witnesses_;
  std::vector<std::int64_t> counts_;
  std::size_t running_;
  std::atomic<Instant> began_ = detail::never;
  std::atomic<bool> counted_ = false;
  std::stop_source stop_;
  Figures figures_;
  std::exception_ptr failure_;
  std::promise<Figures> result_;
};

}  // namespace

Figures run_async(const Workload& workload, const Round& round, const Client& client,
                  Letting letting) {
  using namespace std::chrono_literals;
  const std::string first = round.name(workload, 0);
  std::optional<Guard> blocker = client.mutex(first).try_acquire(1min);
  const auto chains = std::make_shared<Chains>(workload, round, client, letting);
  std::future<Figures> result = chains->start();
  Instant began;
  try {
    // A name's requests keep their order, so after this all who want it are in its queue.
    static_cast<void>(client.holders(first));
    round.on_start();
    chains->count_from(began = BootClock::now());
    blocker.reset();
    attend_until(round, [&] {
      const Duration left = detail::time_left(began + round.length);
      // However slow the store, a round has a cycle.
      return (left == 0s && chains->has_counted()) ||
             result.wait_for(std::clamp<Duration>(left, 1ms, 50ms)) == std::future_status::ready;
    });
  } catch (...) {
    chains->stop();
    result.wait();
    throw;
  }
  const std::chrono::duration<double> elapsed = BootClock::now() - began;
  chains->stop();
  Figures figures = result.get();
  figures.seconds = elapsed.count();
  return figures;
}

}  // namespace dlock::cli::bench
