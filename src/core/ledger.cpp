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
    if (alive(row)) {
      answer.holders.push_back({.token = row.token,
                                .host = row.owner.host,
                                .pid = row.owner.pid,
                                .label = row.owner.label});
    }
    return answer.holders.size() < most_holders_listed;
  });
  return answer;
}

}  // namespace dlock::detail
