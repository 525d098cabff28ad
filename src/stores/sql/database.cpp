#include "stores/sql/database.hpp"

#include <fmt/format.h>
#include <sys/eventfd.h>

#include <utility>

#include "base/text.hpp"

namespace dlock::detail::sql {
namespace {

constexpr std::int64_t schema_version = 1;

bool mentions(const DriverError& error, std::string_view mark) {
  return std::string_view(error.what()).find(mark) != std::string_view::npos;
}

}  // namespace

std::size_t Script::add(std::string statement) {
  statements.push_back(std::move(statement));
  return statements.size() - 1;
}

Database::Database(const Dialect& dialect, Settings settings, const Timing& timing)
    : dialect_(&dialect),
      settings_(std::move(settings)),
      timing_(timing),
      servers_(settings_.servers),
      stop_(checked(eventfd(0, EFD_CLOEXEC), "eventfd")) {}

void Database::interrupt() const {
  eventfd_write(stop_.get(), 1);
}

std::string Database::table(std::string_view name) const {
  return settings_.prefix + std::string(name);
}

std::string Database::title() const {
  return fmt::format(
      "{} at {}", dialect_->product,
      settings_.socket.empty() ? servers_.current().text() : quote(settings_.socket));
}

Duration Database::patience() const {
  // A server that takes a new connection after a request ran out of time is slow, and not gone. To
  // leave it again and again would only give it more to work off.
  const Duration usual = timing_.silence_limit();
  const Duration most =
      std::max(usual, std::min<Duration>(timing_.usable() / 2, std::chrono::seconds(20)));
  const Duration limit = setbacks_ > 0 ? most : std::clamp(3 * latest_took_, usual, most);
  return servers_.patience(timing_.connect_timeout, limit, reached_);
}

Connection& Database::open(Outbox& out) {
  if (connection_) return *connection_;
  try {
    const Duration limit =
        std::min(patience(), timing_.silence_limit() * std::min(1 + (setbacks_ / 2), 3U));
    const Instant deadline = BootClock::now() + (reached_ ? limit : patience());
    connection_ = dialect_->connect(settings_, servers_.current(), deadline, stop_.get());
    check_server(deadline, out);
    if (!check_tables(deadline)) {
      connection_->run({fmt::format(fmt::runtime(dialect_->schema), settings_.prefix)}, deadline);
    }
  } catch (const DriverError& error) {
    pass_over(explain(error));
  } catch (const StoreError& error) {
    pass_over(error.failure());
  }
  return *connection_;
}

void Database::check_server(Instant deadline, Outbox& out) {
  const std::string query = fmt::format("SELECT {}, {}", dialect_->read_only, dialect_->durable);
  const Row facts = connection_->run({query}, deadline).at(0).rows.at(0);
  if (facts.at(0) != "0") {
    Failure failure{.kind = Failure::Kind::refused,
                    .code = Errc::store_refused,
                    .message = fmt::format("{} is read-only, as a replica is; name the primary, or "
                                           "list every server with commas between",
                                           title()),
                    .unsent = true};
    // Otherwise it is likely a failover, which is waited out.
    if (reached_ || settings_.servers.size() > 1) failure.kind = Failure::Kind::unreachable;
    throw StoreError(std::move(failure));
  }
  if (facts.at(1) != "1" && !std::exchange(warned_, true)) {
    out.warn({}, fmt::format("{} does not wait for its disk, so a crash can free held locks; {}",
                             title(), dialect_->make_durable));
  }
}

bool Database::check_tables(Instant deadline) {
  const auto number = [&](std::string_view what, std::string_view from) -> std::int64_t {
    try {
      const std::string query = fmt::format("SELECT COALESCE({}, 0) FROM {}", what, table(from));
      return integer_in(connection_->run({query}, deadline).at(0).rows.at(0).at(0));
    } catch (const DriverError& error) {
      if (!mentions(error, dialect_->no_such_table)) throw;
      return 0;
    }
  };
  const std::int64_t version = number("MAX(version)", "version");
  if (version > schema_version) {
    throw StoreError({.kind = Failure::Kind::refused,
                      .code = Errc::store_refused,
                      .message = fmt::format("the tables {}* in {} have version {}, and this dlock "
                                             "knows only version {}; upgrade dlock",
                                             settings_.prefix, title(), version, schema_version),
                      .unsent = true});
  }
  const std::string joined = fmt::format("buckets LEFT JOIN {} c ON 0 = 1 LEFT JOIN {} r ON 0 = 1",
                                         table("claims"), table("records"));
  return version == schema_version && number("COUNT(*)", joined) == bucket_count;
}

void Database::run(const Script& script, const std::function<void(std::vector<Result>&)>& read) {
  try {
    const Instant began = BootClock::now();
    auto results = connection_->run(script.statements, began + patience());
    latest_took_ = BootClock::now() - began;
    if (results.size() != script.statements.size()) throw DriverError("results are missing");
    read(results);
  } catch (const DriverError& error) {
    Failure failure = explain(error);
    failure.unsent = error.statement.value_or(script.commit) < script.commit;
    give_up(std::move(failure));
  }
  servers_.succeeded();
  setbacks_ = 0;
  reached_ = true;
}

Failure Database::explain(const DriverError& error) const {
  const std::string text = printable(error.what());
  if (const Meaning* const meaning = find_meaning(dialect_->meanings, error.what())) {
    return {.kind = meaning->kind,
            .code = meaning->code,
            .message = fmt::format("{} failed: {}; {}", title(), text, meaning->cure)};
  }
  if (!error.statement) {
    return {.kind = Failure::Kind::unreachable,
            .message = fmt::format("cannot reach {}: {}; check the address, and that the server "
                                   "is up",
                                   title(), text)};
  }
  // The next connection makes a table that was dropped.
  const bool dropped = mentions(error, dialect_->no_such_table);
  return {.kind = dropped ? Failure::Kind::interrupted : Failure::Kind::refused,
          .code = Errc::store_refused,
          .message = fmt::format("{} failed: {}; check that the tables {}* are as "
                                 "docs/stores/sql.md gives them, or choose another ?prefix=",
                                 title(), text, settings_.prefix)};
}

void Database::pass_over(Failure failure) {
  failure.unsent = true;
  // One server's refusal is not the last word while another may be the primary.
  if (failure.kind == Failure::Kind::refused && settings_.servers.size() > 1) {
    const bool all_tried = servers_.failed() == Failure::Kind::unreachable;
    if (!all_tried || reached_) failure.kind = Failure::Kind::interrupted;
  }
  give_up(std::move(failure));
}

void Database::give_up(Failure failure) {
  connection_.reset();  // That also ends its transaction.
  if (failure.kind != Failure::Kind::refused) ++setbacks_;
  if (failure.kind == Failure::Kind::unreachable) failure.kind = servers_.failed();
  throw StoreError(std::move(failure));
}

}  // namespace dlock::detail::sql
