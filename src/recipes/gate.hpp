#pragma once

#include <atomic>
#include <condition_variable>
#include <dlock/guard.hpp>
#include <mutex>
#include <optional>
#include <thread>

#include "base/time.hpp"

namespace dlock::detail {

/// Keeps the guard of the thread that is between lock() and unlock(), and keeps other threads out
/// until that thread has left. The store alone would let one in as soon as the first had lost the
/// lock, and the first would then unlock its successor's claim.
class Gate {
 public:
  [[nodiscard]] bool entered_by_this_thread() const {
    return owner_.load() == std::this_thread::get_id();
  }

  /// Waits for the gate until `deadline`. False, and `guard` is let go, if the gate stayed shut or
  /// the guard was lost meanwhile.
  bool enter(Guard guard, Instant deadline);

  /// By the thread that entered.
  void leave();

 private:
  std::mutex mutex_;  // Guards guard_, and changes to owner_.
  std::condition_variable opened_;
  std::optional<Guard> guard_;
  std::atomic<std::thread::id> owner_;
};

}  // namespace dlock::detail
