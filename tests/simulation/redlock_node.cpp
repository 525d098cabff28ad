#include "simulation/redlock_node.hpp"

namespace dlock::sim {

using detail::Answer;
using detail::Mode;
using detail::Status;
using detail::Verb;
using detail::redis::Variant;

std::vector<RedlockNode::Hold>::iterator RedlockNode::find(const detail::Identity& owner,
                                                           detail::ClaimId id) {
  return std::ranges::find_if(
      holds_, [&](const Hold& hold) { return hold.owner == &owner && hold.claim->id == id; });
}

bool RedlockNode::admits(const detail::ClaimSpec& claim) const {
  return std::ranges::all_of(holds_, [&](const Hold& hold) {
    return hold.claim->name != claim.name ||
           (hold.claim->terms.mode == Mode::shared && claim.terms.mode == Mode::shared);
  });
}

std::size_t RedlockNode::claims(Instant now) const {
  return std::ranges::count_if(holds_, [now](const Hold& hold) { return hold.expires > now; });
}

Answer RedlockNode::serve(const detail::StoreContext& client, const detail::redis::Order& order,
                          Instant sent) {
  const Instant now = detail::BootClock::now();
  std::erase_if(holds_, [now](const Hold& hold) { return hold.expires <= now; });
  const auto& [verb, claim] = order.request;
  if (detail::is_errand(verb)) return serve_errand(client.identity, order.request, sent);

  const auto own = find(client.identity, claim->id);
  const bool found = own != holds_.end();
  if (verb == Verb::withdraw) {
    if (found) holds_.erase(own);
    return {.status = found ? Status::held : Status::absent};
  }
  const Hold hold{.owner = &client.identity,
                  .claim = claim,
                  .token = order.token,
                  .expires = now + client.timing.lease};
  if (order.variant == Variant::vote) {
    if (!admits(*claim)) return {.status = Status::busy};
    if (!found) holds_.push_back(hold);
    return {.status = Status::held, .token = counter_ = token_after(counter_, now)};
  }
  if (!found || own->token != order.token) {
    counter_ = std::max(token_after(counter_, now), order.token);
  }
  if (found) {
    *own = hold;
  } else if (order.variant == Variant::refill && admits(*claim)) {
    holds_.push_back(hold);
  } else {
    return {.status = Status::absent};
  }
  return {.status = Status::held, .token = order.token};
}

Answer RedlockNode::serve_errand(const detail::Identity& client, const detail::Request& request,
                                 Instant sent) {
  const Instant now = detail::BootClock::now();
  const detail::ClaimSpec& spec = *request.claim;
  Answer answer{.status = Status::done};
  if (request.verb == Verb::write_record) {
    if (find(client, spec.errand->holder) == holds_.end()) return {.status = Status::absent};
    records_[spec.name] = shifted(spec.errand->record, sent, now);
  } else if (request.verb == Verb::read_record) {
    if (records_[spec.name].expires > now) answer.record = records_[spec.name];
  } else {
    for (const Hold& hold : holds_) {
      if (hold.claim->name != spec.name) continue;
      answer.holders.push_back({.token = hold.token, .label = hold.claim->label.value_or("")});
    }
  }
  return answer;
}

}  // namespace dlock::sim
