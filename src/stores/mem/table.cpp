#include "stores/mem/table.hpp"

namespace dlock::detail::mem {

std::optional<LedgerRow> Table::find(std::string_view client, ClaimId id) {
  const auto found = rows_.find({id, client});
  if (found == rows_.end()) return std::nullopt;
  return *found->second;
}

void Table::scan(std::string_view name, const std::function<bool(const LedgerRow&)>& visit) {
  const auto queue = queues_.find(name);
  if (queue == queues_.end()) return;
  for (const LedgerRow& row : queue->second) {
    if (!visit(row)) return;
  }
}

void Table::append(const LedgerRow& row) {
  Queue& queue = queues_[row.name];
  const auto added = queue.insert(queue.end(), row);
  rows_[{added->id, added->owner.client}] = added;
}

void Table::update(const LedgerRow& row) {
  LedgerRow& stored = *rows_.at({row.id, row.owner.client});
  stored.token = row.token;
  stored.renewed = row.renewed;
  stored.expires = row.expires;
}

void Table::erase(const LedgerRow& row) {
  const auto place = rows_.extract({row.id, row.owner.client});
  const auto queue = queues_.find(row.name);
  queue->second.erase(place.mapped());
  if (queue->second.empty()) queues_.erase(queue);
}

}  // namespace dlock::detail::mem
