#pragma once

#include "core/ledger.hpp"
#include "stores/file/directory.hpp"
#include "stores/file/sqlite.hpp"

namespace dlock::detail::file {

/// The claims of a file store, in SQLite. Every member may throw SqliteError or Error, and none
/// waits for another process's transaction.
class Database final : public LedgerTable {
 public:
  /// Opens the store at the path of `home`, and creates it if there is none. `beacon` is the one
  /// that this client lit through `home`.
  Database(const Directory& home, std::int64_t beacon);

  [[nodiscard]] const std::string& path() const { return path_; }

  /// Whether the files that are open are no longer those that a newcomer would open.
  [[nodiscard]] bool removed() const;

  /// Without `writing`, no other process is held up, and a write may fail as busy.
  void begin(bool writing);
  void commit();
  /// False if the transaction could not be ended; closing the database ends it then.
  bool roll_back() noexcept;

  /// Deletes some expired rows, whatever their name.
  void sweep(Instant now);

  std::optional<LedgerRow> find(std::string_view client, ClaimId id) override;
  void scan(std::string_view name, const std::function<bool(const LedgerRow&)>& visit) override;
  void append(const LedgerRow& row) override;
  void update(const LedgerRow& row) override;
  void erase(const LedgerRow& row) override;
  Token next_token() override;
  bool orphaned(const LedgerRow& row) override;

 private:
  void check_format();
  [[nodiscard]] std::int64_t since_boot(Instant when) const { return (when - host_boot_).count(); }

  Directory directory_;
  std::int64_t beacon_;
  Instant host_boot_;
  std::string path_;
  Connection connection_;
  FileId log_;
  FileId log_index_;
  std::int64_t last_token_ = 0;
  bool token_issued_ = false;

  Statement begin_reading_, begin_writing_, commit_, read_token_, write_token_, sweep_;
  Statement find_, scan_, append_, update_, erase_;
};

}  // namespace dlock::detail::file
