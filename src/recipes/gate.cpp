#include "recipes/gate.hpp"

#include <utility>

namespace dlock::detail {

bool Gate::enter(Guard guard, Instant deadline) {
  std::unique_lock lock(mutex_);
  const auto open = [this] { return !guard_; };
  if (deadline == never) {
    opened_.wait(lock, open);
  } else if (!opened_.wait_for(lock, deadline - BootClock::now(), open)) {
    return false;
  }
  if (!guard.held()) return false;
  guard_ = std::move(guard);
  owner_ = std::this_thread::get_id();
  return true;
}

void Gate::leave() {
  std::optional<Guard> guard;  // Let go after the mutex, when the gate may already be destroyed.
  const std::scoped_lock lock(mutex_);
  guard.swap(guard_);
  owner_ = std::thread::id();
  opened_.notify_all();
}

}  // namespace dlock::detail
