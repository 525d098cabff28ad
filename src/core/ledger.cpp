#include "core/ledger.hpp"

#include <algorithm>

namespace dlock::detail {

Answer Ledger::serve(const Request& request) {
  const ClaimSpec& claim = *request.claim;
  switch (request.verb) {
    case Verb::withdraw:
      return withdraw(claim);
    case Verb::inspect:
      return inspect(claim.name);
    case Verb::scan:
      return scan(claim);
    case Verb::evict:
      return evict(claim);
    case Verb::examine:
      return surveyed({});
    case Verb::read_record:
      return {.status = Status::done, .record = table_->read_record(claim.name, now_)};
    case Verb::write_record:
      return write_record(claim);
    case Verb::fenced_read:
    case Verb::fenced_write:
      return failed(fenced_keys_need_redis());
    default:
      return enter(request);
  }
}

Answer Ledger::write_record(const ClaimSpec& spec) {
  const std::optional<LedgerRow> row = table_->find(self_->client, spec.errand->holder);
  if (!row || !alive(*row) || row->token == Token()) return {.status = Status::absent};
  table_->write_record(spec.name, spec.errand->record, now_);
  return {.status = Status::done};
}

bool Ledger::alive(const LedgerRow& row) {
  // A renewal that lies in the future was made before the host last started.
  return row.renewed <= now_ && now_ < row.expires && !table_->orphaned(row);
}

Ledger::Queue Ledger::advance(std::string_view name) {
  Queue queue;
  std::vector<LedgerRow> dead;
  const std::size_t admitted_before = admitted_.size();
  table_->scan(name, [&](const LedgerRow& row) {
    if (!alive(row)) {
      dead.push_back(row);
      return true;
    }
    if (!queue.admission.admit(row.terms)) return false;
    queue.first_expiry = std::min(queue.first_expiry, row.expires);
    if (row.token == Token()) admitted_.push_back(row);
    return true;
  });
  for (const LedgerRow& row : dead) table_->erase(row);
  for (std::size_t i = admitted_before; i < admitted_.size(); ++i) {
    // It keeps its own deadline, so that any number of dead waiters cost one lease together.
    admitted_[i].token = table_->next_token();
    admitted_[i].since = now_;
    table_->update(admitted_[i]);
  }
  return queue;
}

Answer Ledger::enter(const Request& request) {
  const ClaimSpec& claim = *request.claim;
  Queue queue = advance(claim.name);

  std::optional<LedgerRow> row = table_->find(self_->client, claim.id);
  if (row && alive(*row)) {
    if (request.verb != Verb::check) {
      row->renewed = now_;
      row->expires = now_ + lease_;
      table_->update(*row);
    }
    return standing(*row, queue);
  }
  if (row) table_->erase(*row);
  if (request.verb == Verb::renew || request.verb == Verb::check) return {.status = Status::absent};

  if (claim.terms.mode == Mode::permit) {
    const std::uint32_t limit = limit_in_use(claim.name).value_or(claim.terms.limit);
    if (limit != claim.terms.limit) return failed(limits_disagree(claim.terms.limit, limit));
  }
  const bool admitted = queue.admission.admit(claim.terms);
  if (!admitted && request.verb == Verb::attempt) return {.status = Status::busy};
  LedgerRow added{.name = claim.name,
                  .owner = *self_,
                  .id = claim.id,
                  .terms = claim.terms,
                  .token = admitted ? table_->next_token() : Token(),
                  .since = now_,
                  .renewed = now_,
                  .expires = now_ + lease_};
  if (claim.label) added.owner.label = *claim.label;
  table_->append(added);
  return standing(added, queue);
}

Answer Ledger::standing(const LedgerRow& row, const Queue& queue) const {
  return {.status = row.token == Token() ? Status::queued : Status::held,
          .token = row.token,
          .safe_from = row.renewed,
          .check_at = std::min(check_at_, queue.first_expiry)};
}

std::optional<std::uint32_t> Ledger::limit_in_use(std::string_view name) {
  std::optional<std::uint32_t> limit;  // All live permits of a name have the same.
  table_->scan(name, [&](const LedgerRow& row) {
    if (row.terms.mode == Mode::permit && alive(row)) limit = row.terms.limit;
    return !limit;
  });
  return limit;
}

Answer Ledger::withdraw(const ClaimSpec& claim) {
  const std::optional<LedgerRow> row = table_->find(self_->client, claim.id);
  Answer answer{.status = Status::absent};
  if (row) {
    if (alive(*row)) answer = standing(*row, {});
    table_->erase(*row);
  }
  advance(claim.name);
  return answer;
}

Answer Ledger::inspect(std::string_view name) {
  Answer answer{.status = Status::done};
  table_->scan(name, [&](const LedgerRow& row) {
    if (row.token == Token()) return false;
    if (alive(row)) answer.holders.push_back(holder_of(row));
    return answer.holders.size() < most_holders_listed;
  });
  return answer;
}

Holder Ledger::holder_of(const LedgerRow& row) const {
  return {.token = row.token,
          .host = row.owner.host,
          .pid = row.owner.pid,
          .label = row.owner.label,
          .mode = row.terms.mode,
          .age = shown_span(now_ - row.since),
          .expires_in = shown_span(row.expires - now_)};
}

/// A cursor is the name to go on from.
Answer Ledger::scan(const ClaimSpec& spec) {
  constexpr std::int64_t rows_in_a_part = 1000;
  Survey survey;
  std::int64_t rows = 0;
  for (auto name = table_->first_name(std::max(spec.name, spec.errand->cursor));
       name && name->starts_with(spec.name); name = table_->first_name(*name + '\0')) {
    if (rows >= rows_in_a_part) {
      survey.cursors = {*name};
      break;
    }
    table_->scan(*name, [&](const LedgerRow& row) {
      ++rows;
      if (!alive(row)) return true;
      survey.sightings.push_back({.name = row.name,
                                  .claim = holder_of(row),
                                  .place = rows,
                                  .holds = row.token != Token()});
      return true;
    });
  }
  return surveyed(std::move(survey));
}

Answer Ledger::evict(const ClaimSpec& spec) {
  std::optional<LedgerRow> evicted;
  table_->scan(spec.name, [&](const LedgerRow& row) {
    if (row.token == Token()) return false;
    if (row.token == spec.errand->token) evicted = row;
    return !evicted;
  });
  if (evicted) table_->erase(*evicted);
  advance(spec.name);
  return {.status = Status::done};
}

}  // namespace dlock::detail
