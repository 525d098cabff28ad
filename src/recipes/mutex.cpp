#include <fmt/core.h>

#include <algorithm>
#include <dlock/client.hpp>
#include <dlock/error.hpp>
#include <dlock/mutex.hpp>

#include "base/text.hpp"
#include "core/session.hpp"
#include "recipes/gate.hpp"

namespace dlock {

using detail::BootClock;
using detail::Duration;

struct Mutex::State {
  std::shared_ptr<detail::Session> session;
  std::string name;
  Duration max_hold{};
  detail::Gate gate;
};

void Mutex::Delete::operator()(State* state) const noexcept {
  // Destroying a condition variable waits for its waiters, which a forked child does not have.
  if (!state->session->inherited()) delete state;
}

Mutex Client::mutex(std::string_view name, LockOptions options) const {
  return {session(), name, options};
}

Mutex::Mutex(std::shared_ptr<detail::Session> session, std::string_view name, LockOptions options) {
  detail::check_name(name);
  const Duration max_hold = detail::checked_max_hold(options);
  state_.reset(new State{std::move(session), std::string(name), max_hold, {}});
}

Mutex::State& Mutex::state() const {
  if (!state_) throw Error(Errc::misuse, "this Mutex was moved from; use the one it moved to");
  return *state_;
}

std::string_view Mutex::name() const noexcept {
  return state_ ? state_->name : std::string_view();
}

Guard Mutex::acquire(const std::stop_token& cancel) {
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): a wait without end is never busy.
  return acquire_within(detail::for_ever, cancel).value();
}

std::optional<Guard> Mutex::acquire_within(Duration wait, const std::stop_token& cancel) {
  const State& self = state();
  return self.session->acquire(self.name, {}, wait, self.max_hold, cancel);
}

void Mutex::lock() {
  lock_within(detail::for_ever);
}

bool Mutex::lock_within(Duration wait) {
  State& self = state();
  self.session->refuse_if_inherited();
  if (self.gate.entered_by_this_thread()) {
    throw Error(Errc::misuse, fmt::format("cannot lock {}: this thread has locked it already, and "
                                          "would wait for itself; unlock it first",
                                          detail::quote(self.name)));
  }
  // The claim comes before the gate, so that the store's queue alone decides who is next.
  const detail::Instant deadline = detail::after(BootClock::now(), wait);
  while (auto guard = acquire_within(wait, {})) {
    if (self.gate.enter(*std::move(guard), deadline)) return true;
    if (deadline == detail::never) continue;
    wait = deadline - BootClock::now();
    if (wait <= Duration::zero()) break;
  }
  return false;
}

void Mutex::unlock() {
  State& self = state();
  if (self.session->inherited()) return;
  if (!self.gate.entered_by_this_thread()) {
    throw Error(Errc::misuse, fmt::format("cannot unlock {}: this thread has not locked it; to let "
                                          "go from another thread, use acquire() and its Guard",
                                          detail::quote(self.name)));
  }
  self.gate.leave();
}

}  // namespace dlock
