#pragma once

#include <list>
#include <map>

#include "core/ledger.hpp"

namespace dlock::detail::mem {

class Table final : public LedgerTable {
 public:
  std::optional<LedgerRow> find(std::string_view client, ClaimId id) override;
  void scan(std::string_view name, const std::function<bool(const LedgerRow&)>& visit) override;
  void append(const LedgerRow& row) override;
  void update(const LedgerRow& row) override;
  void erase(const LedgerRow& row) override;
  Token next_token() override { return Token(++last_token_); }
  bool orphaned(const LedgerRow& /*row*/) override { return false; }

  /// How many names and claims it keeps.
  [[nodiscard]] std::size_t size() const { return queues_.size() + rows_.size(); }

 private:
  using Queue = std::list<LedgerRow>;

  std::map<std::string, Queue, std::less<>> queues_;
  // The client's id in each key is the row's own string.
  std::map<std::pair<ClaimId, std::string_view>, Queue::iterator> rows_;
  std::int64_t last_token_ = 0;
};

}  // namespace dlock::detail::mem
