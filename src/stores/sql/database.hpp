#pragma once

#include "base/descriptor.hpp"
#include "core/rotation.hpp"
#include "core/worker_store.hpp"
#include "stores/sql/dialect.hpp"

namespace dlock::detail::sql {

/// How many rows the buckets table has. It is part of the stored format.
inline constexpr std::int64_t bucket_count = 64;

/// One request to the server.
struct Script {
  /// Returns the index of its result.
  std::size_t add(std::string statement);

  Statements statements{};
  std::size_t commit = 0;  ///< Until this statement, nothing has any effect.
};

/// The way to the primary, and to tables there that this release knows. It blocks.
class Database {
 public:
  Database(const Dialect& dialect, Settings settings, const Timing& timing);

  /// Connects unless it is connected, and makes the tables if there are none. Throws StoreError.
  Connection& open(Outbox& out);
  [[nodiscard]] Connection* connection() const { return connection_.get(); }

  /// When connected. `read` gets the results; it may throw DriverError. Throws StoreError.
  void run(const Script& script, const std::function<void(std::vector<Result>&)>& read);

  /// Ends every wait for the server, now and later. Thread-safe. A thread that was left in a driver
  /// would meet its libraries as they are torn down at exit.
  void interrupt() const;

  /// How long the server may take just now.
  [[nodiscard]] Duration patience() const;
  [[nodiscard]] const Dialect& dialect() const { return *dialect_; }
  [[nodiscard]] std::string table(std::string_view name) const;
  /// For messages.
  [[nodiscard]] std::string title() const;

 private:
  void check_server(Instant deadline, Outbox& out);
  /// False if they are yet to be made.
  bool check_tables(Instant deadline);
  [[nodiscard]] Failure explain(const DriverError& error) const;
  /// As give_up(), for a server that could not be opened.
  [[noreturn]] void pass_over(Failure failure);
  /// Closes the connection, and moves on if the server cannot be reached.
  [[noreturn]] void give_up(Failure failure);

  const Dialect* dialect_;
  Settings settings_;
  Timing timing_;
  Rotation servers_;
  Descriptor stop_;
  std::unique_ptr<Connection> connection_;
  unsigned setbacks_ = 0;  // Since the last success.
  Duration latest_took_{};
  bool reached_ = false;
  bool warned_ = false;
};

}  // namespace dlock::detail::sql
