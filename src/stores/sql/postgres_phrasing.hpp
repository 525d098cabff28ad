#pragma once

#include <map>

#include "stores/sql/dialect.hpp"

namespace dlock::detail::sql {

/// For a session that others share.
class PooledPhrasing final : public PlainPhrasing {
 public:
  std::string table(std::span<const Column> columns, std::span<const Row> rows) override;
};

/// To plan a statement takes PostgreSQL several times as long as to run it, so a session of our own
/// prepares each. EXECUTE, unlike the protocol's way, keeps a transaction in one message.
class PreparedPhrasing final : public Phrasing {
 public:
  /// For the session. A plan that is made while the tables are empty must suit full ones.
  static constexpr const char* settings =
      "SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; "
      "SET enable_bitmapscan = off; SET jit = off";

  std::string one(std::string literal, std::string_view type) override;
  std::string among(const Row& literals, std::string_view type) override;
  std::string table(std::span<const Column> columns, std::span<const Row> rows) override;
  std::string finish(std::string text) override;

  /// What must be run before anything that finish() has returned since the last call. It can wait
  /// for a table.
  Statements take_preparations(Duration lock_timeout);

 private:
  std::string array(const Row& literals, std::string_view type);

  Row arguments_;
  std::map<std::string, std::size_t> numbers_;  // By text.
  Statements preparations_;
};

}  // namespace dlock::detail::sql
