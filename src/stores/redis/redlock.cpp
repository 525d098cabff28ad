#include "stores/redis/redlock.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>
#include <utility>

namespace dlock::detail::redis {
namespace {

using namespace std::chrono_literals;

/// A holder that dies publishes nothing, and nor do rivals that split the vote and give up.
constexpr Duration poll_period = 100ms;

Failure no_permits() {
  return {.kind = Failure::Kind::refused,
          .code = Errc::invalid_argument,
          .message =
              "Redlock has no semaphores, since overlapping majorities could admit more than the "
              "limit; use another store for this name",
          .unsent = true};
}

}  // namespace

Redlock::Redlock(std::size_t nodes, const Timing& timing, Host& host, StoreListener& listener)
    : nodes_(nodes), timing_(&timing), host_(&host), listener_(&listener), owed_(nodes) {}

// Counting

std::size_t Redlock::Poll::count(Status status) const {
  return static_cast<std::size_t>(
      std::ranges::count_if(answers, [status](auto& one) { return one && one->status == status; }));
}

std::size_t Redlock::Poll::pending() const {
  return static_cast<std::size_t>(std::ranges::count_if(answers, [](auto& one) { return !one; }));
}

bool Redlock::out_of_reach(const Poll& poll, Status status) const {
  return poll.count(status) + poll.pending() < majority();
}

Failure Redlock::why_failed(const Poll& poll) const {
  Failure telling{.message = "the nodes no longer have it"};
  std::size_t failures = 0;
  std::size_t refusals = 0;
  for (const std::optional<Answer>& answer : poll.answers) {
    if (!answer || !answer->failure) continue;
    const bool refused = answer->failure->kind == Failure::Kind::refused;
    if (refused || refusals == 0) telling = *answer->failure;
    ++failures;
    refusals += refused ? 1 : 0;
  }
  // While the rest could make a majority, nobody's refusal is the last word.
  if (refusals > 0 && nodes_ - refusals >= majority()) telling.kind = Failure::Kind::unreachable;
  if (nodes_ - failures >= majority()) telling.kind = Failure::Kind::interrupted;
  return {.kind = telling.kind,
          .code = telling.code,
          .message = fmt::format("it takes {} of the {} Redlock nodes, and {} failed: {}",
                                 majority(), nodes_, failures, telling.message)};
}

// Requests

void Redlock::serve(const Request& request) {
  const ClaimSpec& claim = *request.claim;
  const Instant now = host_->now();
  forget_the_dead(now);
  if (is_errand(request.verb)) return serve_errand(request);
  if (!creates(request.verb) && !entries_.contains(claim.id)) {
    return listener_->on_answer(request, {.status = Status::absent});
  }
  if (claim.terms.mode == Mode::permit) return listener_->on_answer(request, failed(no_permits()));

  Entry& entry = entries_[claim.id];
  entry.touched = now;
  if (request.verb == Verb::withdraw) return withdraw(request, entry);
  if (entry.poll != 0) {
    return listener_->on_answer(request, failed({.message = "an earlier request is under way"}));
  }
  if (entry.held) {
    return ask({.kind = Poll::Kind::renew, .request = request, .round = entry.round, .began = now},
               {.request = {.verb = Verb::renew, .claim = entry.round},
                .variant = Variant::confirm,
                .token = entry.token},
               &entry);
  }
  // A late removal of one round must not take away a vote for the next.
  auto round = std::make_shared<ClaimSpec>(claim);
  round->id = {.ticket = ++serial_};
  entry.round = round;
  entry.reached.assign(nodes_, false);
  ask({.kind = Poll::Kind::vote, .request = request, .round = round, .began = now},
      {.request = {.verb = Verb::attempt, .claim = round}, .variant = Variant::vote}, &entry);
}

void Redlock::serve_errand(const Request& request) {
  if (is_fenced(request.verb))
    return listener_->on_answer(request, failed(fenced_keys_need_redis()));
  Spec spec = request.claim;
  if (request.verb == Verb::write_record) {
    const auto holder = entries_.find(spec->errand->holder);
    if (holder == entries_.end() || !holder->second.held) {
      return listener_->on_answer(request, {.status = Status::absent});
    }
    auto copy = std::make_shared<ClaimSpec>(*spec);
    copy->errand = std::make_shared<Errand>(
        Errand{.holder = holder->second.round->id, .record = spec->errand->record});
    spec = std::move(copy);
  }
  ask({.kind = Poll::Kind::errand, .request = request, .round = spec, .began = host_->now()},
      {.request = {.verb = request.verb, .claim = spec}}, nullptr);
}

void Redlock::withdraw(const Request& request, Entry& entry) {
  if (const auto open = polls_.find(entry.poll); open != polls_.end()) {
    decide(open->second, {.status = Status::queued});  // The core has lost interest in it.
  }
  if (entry.round && entry.token != Token()) {
    entry.held = false;
    return ask(
        {.kind = Poll::Kind::withdraw, .request = request, .round = entry.round, .began = never},
        {.request = {.verb = Verb::withdraw, .claim = entry.round}}, &entry);
  }
  undo(entry);
  entries_.erase(request.claim->id);
  // No node has said just now that the name is taken. So the core tries once more, and learns
  // whether it is busy or the nodes are down.
  listener_->on_answer(request, {.status = Status::absent});
}

void Redlock::ask(Poll poll, const Order& order, Entry* entry) {
  const std::uint64_t ballot = ++serial_;
  poll.answers.resize(nodes_);
  for (std::size_t node = 0; node < nodes_; ++node) {
    if (auto failure = host_->unfit(node, poll.kind == Poll::Kind::vote)) {
      poll.answers[node] = failed(*std::move(failure));
      if (poll.kind == Poll::Kind::withdraw && entry->reached[node]) owe(node, poll.round);
      continue;
    }
    Order own = order;
    own.ballot = ballot;
    host_->send(node, std::move(own));
    if (poll.kind == Poll::Kind::vote) entry->reached[node] = true;
  }
  if (entry != nullptr) entry->poll = ballot;
  polls_.emplace(ballot, std::move(poll));
  weigh(ballot);
}

void Redlock::undo(Entry& entry) {
  const Spec round = std::exchange(entry.round, nullptr);
  entry.token = {};
  entry.held = false;
  for (std::size_t node = 0; node < nodes_ && round; ++node) {
    if (!entry.reached[node]) continue;
    if (host_->unfit(node, false)) {
      owe(node, round);
    } else {
      host_->send(node,
                  {.request = {.verb = Verb::withdraw, .claim = round}, .variant = Variant::undo});
    }
  }
}

void Redlock::owe(std::size_t node, Spec round) {
  if (!owed_[node].empty() && owed_[node].back().round == round) return;
  owed_[node].push_back({.round = std::move(round), .needless_at = host_->now() + timing_->lease});
}

bool Redlock::in_use() const {
  return !entries_.empty() || std::ranges::any_of(owed_, [this](const auto& removals) {
    return !removals.empty() && removals.back().needless_at > host_->now();
  });
}

void Redlock::on_back(std::size_t node) {
  for (const Removal& removal : std::exchange(owed_[node], {})) {
    host_->send(node, {.request = {.verb = Verb::withdraw, .claim = removal.round}});
  }
}

/// A node that restarted has forgotten the hold, and one after another they would lose the lock.
/// While the claim is valid no rival is, so it may be put back, even on a node that may not vote.
void Redlock::refill(std::size_t node, const Poll& poll) {
  const auto found = entries_.find(poll.request.claim->id);
  if (found == entries_.end()) return;
  Entry& entry = found->second;
  if (!entry.held || entry.round != poll.round ||
      host_->now() >= entry.confirmed + timing_->usable() || host_->unfit(node, false)) {
    return;
  }
  entry.reached[node] = true;
  host_->send(node, {.request = {.verb = Verb::renew, .claim = entry.round},
                     .variant = Variant::refill,
                     .token = entry.token});
}

/// The core withdraws a claim only for as long as it could be alive.
void Redlock::forget_the_dead(Instant now) {
  if (now < forget_at_) return;
  forget_at_ = now + timing_->lease;
  std::erase_if(entries_, [&](const auto& entry) {
    return entry.second.poll == 0 && now - entry.second.touched > 2 * timing_->lease;
  });
  for (std::vector<Removal>& removals : owed_) {
    std::erase_if(removals, [now](const Removal& removal) { return removal.needless_at < now; });
  }
}

// Answers

void Redlock::on_answer(std::size_t node, const Order& order, Answer answer) {
  if (order.request.verb == Verb::withdraw && answer.status == Status::failed) {
    owe(node, order.request.claim);
  }
  const auto found = polls_.find(order.ballot);
  if (found == polls_.end()) return;
  Poll& poll = found->second;
  if (poll.decided && poll.kind == Poll::Kind::renew && answer.status == Status::absent) {
    refill(node, poll);
  }
  poll.answers[node] = std::move(answer);
  weigh(order.ballot);
}

void Redlock::weigh(std::uint64_t ballot) {
  Poll& poll = polls_.at(ballot);
  if (!poll.decided) {
    switch (poll.kind) {
      case Poll::Kind::vote:
        weigh_vote(poll);
        break;
      case Poll::Kind::confirm:
        weigh_confirmation(poll);
        break;
      case Poll::Kind::renew:
        weigh_renewal(poll);
        break;
      case Poll::Kind::withdraw:
        weigh_withdrawal(poll);
        break;
      case Poll::Kind::errand:
        weigh_errand(poll);
        break;
    }
  }
  if (poll.pending() == 0) polls_.erase(ballot);
}

void Redlock::decide(Poll& poll, Answer answer) {
  poll.decided = true;
  if (const auto entry = entries_.find(poll.request.claim->id); entry != entries_.end()) {
    entry->second.poll = 0;
  }
  // The first node may have started its timer when the first was asked.
  answer.safe_from = poll.began;
  listener_->on_answer(poll.request, std::move(answer));
}

void Redlock::weigh_vote(Poll& poll) {
  if (out_of_reach(poll, Status::held)) {
    // Whether it is busy or broken is known only once a majority has answered, or cannot.
    const std::size_t answered = poll.count(Status::held) + poll.count(Status::busy);
    if (answered >= majority() || answered + poll.pending() < majority()) lose_round(poll);
    return;
  }
  if (poll.count(Status::held) < majority()) return;
  // Any later majority has a node in common with the one that stores this, and so proposes more.
  Entry& entry = entries_.at(poll.request.claim->id);
  for (const std::optional<Answer>& answer : poll.answers) {
    if (answer) entry.token = std::max(entry.token, answer->token);
  }
  poll.decided = true;
  ask({.kind = Poll::Kind::confirm,
       .request = poll.request,
       .round = poll.round,
       .began = poll.began},
      {.request = {.verb = Verb::renew, .claim = poll.round},
       .variant = Variant::confirm,
       .token = entry.token},
      &entry);
}

void Redlock::lose_round(Poll& poll) {
  const Request& request = poll.request;
  Entry& entry = entries_.at(request.claim->id);
  std::optional<std::size_t> busy_node;
  for (std::size_t node = 0; node < nodes_; ++node) {
    const std::optional<Answer>& answer = poll.answers[node];
    if (!answer || answer->status != Status::busy) continue;
    entry.reached[node] = false;
    busy_node = node;
  }
  undo(entry);
  if (!busy_node || poll.count(Status::held) + poll.count(Status::busy) < majority()) {
    Failure failure = why_failed(poll);
    failure.unsent = true;  // Whatever it did is undone.
    if (creates(request.verb)) entries_.erase(request.claim->id);
    return decide(poll, failed(std::move(failure)));
  }
  if (request.verb == Verb::attempt) {
    entries_.erase(request.claim->id);
    return decide(poll, {.status = Status::busy});
  }
  // After a split vote nobody may hold, and the rivals must not all come back at once.
  entry.splits = poll.count(Status::held) > 0 ? std::min(entry.splits + 1, 8U) : 0;
  const Duration pause = entry.splits > 0 ? host_->jitter(1ms * (1U << entry.splits))
                                          : poll_period + host_->jitter(poll_period);
  host_->on_waiting(*busy_node, request.claim->name);
  decide(poll, {.status = Status::queued, .check_at = host_->now() + pause});
}

void Redlock::weigh_confirmation(Poll& poll) {
  Entry& entry = entries_.at(poll.request.claim->id);
  if (poll.count(Status::held) >= majority()) {
    entry.held = true;
    entry.confirmed = poll.began;
    decide(poll, {.status = Status::held, .token = entry.token});
  } else if (out_of_reach(poll, Status::held)) {
    lose_round(poll);
  }
}

void Redlock::weigh_renewal(Poll& poll) {
  Entry& entry = entries_.at(poll.request.claim->id);
  if (nodes_ - poll.count(Status::absent) < majority()) {
    const Request request = poll.request;
    undo(entry);
    // A creation that was repeated has no guard yet, and so can simply try again.
    return decide(
        poll, creates(request.verb) ? failed(why_failed(poll)) : Answer{.status = Status::absent});
  }
  const bool renewed = poll.count(Status::held) >= majority();
  if (!renewed && poll.pending() > 0) return;
  if (renewed) entry.confirmed = poll.began;
  for (std::size_t node = 0; node < nodes_; ++node) {
    const std::optional<Answer>& answer = poll.answers[node];
    if (answer && answer->status == Status::absent) refill(node, poll);
  }
  decide(poll,
         renewed ? Answer{.status = Status::held, .token = entry.token} : failed(why_failed(poll)));
}

void Redlock::weigh_withdrawal(Poll& poll) {
  const std::size_t removed = poll.count(Status::held);
  const std::size_t absent = poll.count(Status::absent);
  const bool lost = nodes_ - absent < majority();
  if (removed < majority() && poll.pending() > 0 && !(lost && removed + absent >= majority()))
    return;
  if (removed + absent < majority()) return decide(poll, failed(why_failed(poll)));
  entries_.erase(poll.request.claim->id);
  decide(poll, {.status = lost ? Status::absent : Status::held});
}

void Redlock::weigh_errand(Poll& poll) {
  const bool writes = poll.request.verb == Verb::write_record;
  const bool done = poll.count(Status::done) >= majority();
  // What a majority was given, a node that restarted may lack. So a read hears all that answer.
  if (poll.pending() > 0 && !(writes && done)) return;
  if (!done) {
    const bool absent = nodes_ - poll.count(Status::absent) < majority();
    return decide(poll, absent ? Answer{.status = Status::absent} : failed(why_failed(poll)));
  }
  Answer result{.status = Status::done, .holders = holders_in(poll)};
  for (const std::optional<Answer>& answer : poll.answers) {
    if (!answer || !answer->record) continue;
    if (!result.record || answer->record->began > result.record->began)
      result.record = answer->record;
  }
  decide(poll, std::move(result));
}

/// Those that a majority has, or may have; the latest first.
std::vector<Holder> Redlock::holders_in(const Poll& poll) const {
  std::map<std::optional<Token>, std::pair<const Holder*, std::size_t>> seen;
  for (const std::optional<Answer>& answer : poll.answers) {
    if (!answer) continue;
    for (const Holder& holder : answer->holders) {
      if (holder.token == Token()) continue;  // Only a vote.
      ++seen.try_emplace(holder.token, &holder, 0).first->second.second;
    }
  }
  std::vector<Holder> holders;
  for (const auto& [holder, count] : seen | std::views::values | std::views::reverse) {
    if (count + poll.count(Status::failed) >= majority()) holders.push_back(*holder);
  }
  return holders;
}

}  // namespace dlock::detail::redis
