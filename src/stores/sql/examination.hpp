#pragma once

#include "stores/sql/database.hpp"

namespace dlock::detail::sql {

/// Finds what is unsafe or slow about a database. Every member may throw StoreError.
class Examination {
 public:
  /// `database` is connected.
  static Findings of(Database& database);

  // For Dialect::examine:

  /// The last field of the first row, or nothing.
  std::string ask(std::string query);
  /// `problem` follows the server's name.
  void add(Finding::Gravity gravity, std::string_view topic, std::string_view problem,
           std::string_view cure);
  [[nodiscard]] const Database& database() const { return *database_; }

 private:
  explicit Examination(Database& database) : database_(&database) {}

  Database* database_;
  Findings findings_;
};

inline constexpr std::string_view asynchronous_replicas =
    "does not wait for its replicas, so a failover can lose held locks";

}  // namespace dlock::detail::sql
