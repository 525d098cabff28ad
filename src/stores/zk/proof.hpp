#pragma once

#include <deque>

#include "base/time.hpp"

namespace dlock::detail::zk {

/// Works out from when a session surely lasts for its timeout. It does no I/O.
///
/// Only the leader ends sessions. A follower tells it of a client's requests when it is pinged,
/// every half tick, and goes on answering reads long after it was cut off. So a request counts only
/// once a write has been committed through the same connection, more than half a tick later.
/// Opening a connection goes to the leader at once, and counts with the first write through it.
///
/// Events are given in the order in which the connection saw them.
class Proof {
 public:
  /// `now` is before the first connection is opened.
  explicit Proof(Instant now) : floor_(now) {}

  /// More than half a tick, given that a timeout is two ticks at least.
  static Duration gap(Duration timeout) { return timeout * 11 / 40; }

  void on_connected();
  /// A request failed with its connection.
  void on_dropped(Instant sent);
  void on_answered(Instant sent, Instant now, Duration timeout);

  /// What a write sent at `sent` proves, if it is committed through the present connection.
  [[nodiscard]] Instant proved_by(Instant sent, Duration timeout) const;

 private:
  struct Exchange {
    Instant sent;
    Instant answered;
  };

  Instant floor_;  // No later connection is opened before this.
  Instant opened_after_{};
  std::deque<Exchange> exchanges_;
};

}  // namespace dlock::detail::zk
