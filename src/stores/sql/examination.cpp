#include "stores/sql/examination.hpp"

#include <fmt/core.h>

#include "base/text.hpp"

namespace dlock::detail::sql {

Findings Examination::of(Database& database) {
  Examination self(database);
  const Dialect& dialect = database.dialect();
  if (self.ask(fmt::format("SELECT {}", dialect.durable)) != "1") {
    self.add(Finding::Gravity::advice, "persistence",
             "does not wait for its disk, so a crash can free held locks", dialect.make_durable);
  }
  dialect.examine(self);
  const Instant asked = BootClock::now();
  const auto time = to_integer<std::int64_t>(self.ask(fmt::format("SELECT {}", dialect.now)));
  check_clock(self.findings_, database.title(), std::chrono::microseconds(time.value_or(0)), asked);
  return std::move(self.findings_);
}

std::string Examination::ask(std::string query) {
  std::string field;
  database_->run({.statements = {std::move(query)}}, [&field](std::vector<Result>& results) {
    if (!results[0].rows.empty()) field = results[0].rows[0].back();
  });
  return field;
}

void Examination::add(Finding::Gravity gravity, std::string_view topic, std::string_view problem,
                      std::string_view cure) {
  findings_.push_back({.gravity = gravity,
                       .topic = topic,
                       .problem = fmt::format("{} {}", database_->title(), problem),
                       .cure = std::string(cure)});
}

}  // namespace dlock::detail::sql
