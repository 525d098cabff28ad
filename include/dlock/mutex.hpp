#pragma once

#include <chrono>
#include <dlock/guard.hpp>
#include <memory>
#include <optional>
#include <stop_token>
#include <string_view>

namespace dlock {

/// Settings of one lock. Later releases may add fields at the end.
struct LockOptions {
  /// Caps a hung job: the guard is lost this long after the grant, and the lock is freed
  /// ClientOptions::notice later. From 1 ms to 10 years. By default a live holder keeps the lock.
  std::optional<std::chrono::milliseconds> max_hold{};
};

namespace detail {

/// Any duration as a wait: a negative one is none, and one of a century or more is for ever.
template <class Rep, class Period>
constexpr std::chrono::nanoseconds to_wait(std::chrono::duration<Rep, Period> wait) {
  const std::chrono::duration<double> seconds = wait;
  if (seconds.count() > 3.1e9) return std::chrono::nanoseconds::max();
  if (seconds.count() > 0) return std::chrono::ceil<std::chrono::nanoseconds>(wait);
  return std::chrono::nanoseconds::zero();
}

}  // namespace detail

/// An exclusive lock on one name, made by Client::mutex(). Move-only, thread-safe, served in order
/// of arrival, and not re-entrant: a thread that asks for a name that it holds waits behind itself.
///
/// Every way to acquire throws Error with one of these codes, and then leaves no claim behind:
///
///   unavailable    the store was never reached, or the wait ran out during an outage
///   access_denied, store_refused, name_in_use
///   cancelled      `cancel` fired first
///   misuse         the object was moved from, or inherited through fork()
class Mutex {
 public:
  [[nodiscard]] std::string_view name() const noexcept;

  /// Waits for the lock for as long as it takes, through any outage of a store that the client has
  /// reached before.
  [[nodiscard]] Guard acquire(const std::stop_token& cancel = {});

  /// Asks once. Empty means busy: someone else holds the lock, or is ahead in its queue.
  [[nodiscard]] std::optional<Guard> try_acquire(const std::stop_token& cancel = {}) {
    return acquire_within(std::chrono::nanoseconds::zero(), cancel);
  }

  /// Waits up to `wait`. Only the store can say "busy", so a silent one makes the call last up to
  /// ClientOptions::reply_timeout longer, and then throw.
  template <class Rep, class Period>
  [[nodiscard]] std::optional<Guard> try_acquire(std::chrono::duration<Rep, Period> wait,
                                                 const std::stop_token& cancel = {}) {
    return acquire_within(detail::to_wait(wait), cancel);
  }

  // The standard TimedLockable interface, for std::scoped_lock and std::unique_lock. It gives no
  // token and no loss notice. Threads that share this object exclude each other even after a loss.
  // Locking twice, or unlocking from a thread that did not lock, throws Errc::misuse.

  void lock();
  [[nodiscard]] bool try_lock() { return lock_within(std::chrono::nanoseconds::zero()); }

  template <class Rep, class Period>
  [[nodiscard]] bool try_lock_for(std::chrono::duration<Rep, Period> wait) {
    return lock_within(detail::to_wait(wait));
  }

  template <class Clock, class Duration>
  [[nodiscard]] bool try_lock_until(std::chrono::time_point<Clock, Duration> deadline) {
    using Seconds = std::chrono::duration<long double>;  // time_point::max() must not overflow.
    return try_lock_for(Seconds(deadline.time_since_epoch()) -
                        Seconds(Clock::now().time_since_epoch()));
  }

  /// Sends the release without waiting for the answer. Unlocking after a loss is harmless.
  void unlock();

 private:
  friend class Client;
  struct State;
  struct Delete {
    void operator()(State* state) const noexcept;
  };

  Mutex(std::shared_ptr<detail::Session> session, std::string_view name, LockOptions options);
  [[nodiscard]] State& state() const;
  std::optional<Guard> acquire_within(std::chrono::nanoseconds wait, const std::stop_token& cancel);
  bool lock_within(std::chrono::nanoseconds wait);

  std::unique_ptr<State, Delete> state_;
};

}  // namespace dlock
