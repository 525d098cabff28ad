#include <algorithm>
#include <dlock/guard.hpp>

#include "core/session.hpp"

namespace dlock {

using detail::BootClock;

Guard::Guard(std::shared_ptr<detail::Session> session, std::shared_ptr<detail::Hold> hold) noexcept
    : session_(std::move(session)), hold_(std::move(hold)) {}

Guard::Guard(Guard&& other) noexcept = default;

Guard& Guard::operator=(Guard&& other) noexcept {
  Guard old(std::move(other));
  session_.swap(old.session_);
  hold_.swap(old.hold_);
  return *this;
}

Guard::~Guard() {
  if (ours()) session_->release_in_background(*hold_);
}

bool Guard::ours() const noexcept {
  return hold_ && !session_->inherited();
}

std::string_view Guard::name() const noexcept {
  return hold_ ? hold_->claim().name : std::string_view();
}

Token Guard::token() const noexcept {
  return hold_ ? hold_->token() : Token();
}

bool Guard::held() const noexcept {
  return ours() && hold_->held(BootClock::now());
}

std::chrono::nanoseconds Guard::valid_for() const noexcept {
  if (!ours()) return {};
  const detail::Instant until = hold_->valid_until();
  return std::max(until - BootClock::now(), detail::Duration::zero());
}

std::stop_token Guard::stop_token() const {
  if (ours()) return session_->stop_token(*hold_);
  std::stop_source stopped;
  stopped.request_stop();
  return stopped.get_token();
}

Release Guard::release() {
  return ours() ? session_->release(*hold_) : Release::lost;
}

}  // namespace dlock
