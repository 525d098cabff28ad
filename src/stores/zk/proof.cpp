#include "stores/zk/proof.hpp"

#include <algorithm>

namespace dlock::detail::zk {

void Proof::on_connected() {
  opened_after_ = floor_;
  exchanges_.clear();
}

void Proof::on_dropped(Instant sent) {
  floor_ = std::max(floor_, sent);
}

void Proof::on_answered(Instant sent, Instant now, Duration timeout) {
  floor_ = std::max(floor_, sent);
  if (!exchanges_.empty() && sent - exchanges_.back().sent < timeout / 100) return;
  exchanges_.push_back({.sent = sent, .answered = now});
  while (now - exchanges_.front().answered > timeout) exchanges_.pop_front();
}

Instant Proof::proved_by(Instant sent, Duration timeout) const {
  Instant proved = opened_after_;
  for (const Exchange& exchange : exchanges_) {
    if (exchange.answered + gap(timeout) <= sent) proved = std::max(proved, exchange.sent);
  }
  return proved;
}

}  // namespace dlock::detail::zk
