#pragma once

#include <libpq-fe.h>

#include "stores/sql/postgres_phrasing.hpp"

namespace dlock::detail::sql {

/// libpq, with a deadline on every wait. Behind a pooler, it uses no state of the session.
class PostgresConnection final : public Connection {
 public:
  /// `address`, if given, spares a look-up of the host. Every wait ends once `stop` is readable.
  PostgresConnection(const Settings& settings, Endpoint server, Instant deadline,
                     const std::string& address = {}, int stop = -1);
  PostgresConnection(const PostgresConnection&) = delete;
  PostgresConnection& operator=(const PostgresConnection&) = delete;

  std::vector<Result> run(const Statements& statements, Instant deadline) override;
  std::string literal(std::string_view bytes) override;
  Phrasing& phrasing() override;
  [[nodiscard]] bool pooled() const override { return pooled_; }
  std::unique_ptr<Listener> listen(const std::string& client, const Listener::Hear& hear) override;

  /// Passes on the notifications that have come, and those that come until `deadline`.
  void relay(const Listener::Hear& hear, Instant deadline);

 private:
  [[noreturn]] void fail() const;
  void await(short events, Instant deadline);

  const Settings* settings_;
  Endpoint server_;
  int stop_;
  std::string warning_;
  std::unique_ptr<PGconn, void (*)(PGconn*)> handle_{nullptr, PQfinish};
  bool pooled_ = false;
  PooledPhrasing plain_;
  PreparedPhrasing prepared_;
};

}  // namespace dlock::detail::sql
