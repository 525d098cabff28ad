#include "stores/sql/transaction.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "core/claim_ids.hpp"
#include "stores/sql/listing.hpp"

namespace dlock::detail::sql {
namespace {

std::int64_t microseconds_in(Duration span) {
  return std::chrono::ceil<std::chrono::microseconds>(span).count();
}

/// By the 32-bit FNV-1a hash. Clients of every release must agree on it.
std::int64_t bucket_of(std::string_view name) {
  std::uint32_t hash = 2166136261U;
  for (const char byte : name) hash = (hash ^ static_cast<unsigned char>(byte)) * 16777619U;
  return hash % bucket_count;
}

}  // namespace

Transaction::Transaction(const Batch& batch, Database& database, const StoreContext& context)
    : batch_(&batch),
      database_(&database),
      dialect_(&database.dialect()),
      phrasing_(&database.connection()->phrasing()),
      self_(&context.identity),
      claims_(database.table("claims")),
      lease_end_(fmt::format("{} + {}", dialect_->now, microseconds_in(context.timing.lease))) {}

void Transaction::run() {
  sent_at_ = BootClock::now();
  try {
    add_changes();
    add_reads();
  } catch (const DriverError& error) {
    throw StoreError({.message = error.what(), .unsent = true});
  }
  database_->run(script_, [this](std::vector<Result>& results) { read(results); });
}

// Parts of statements

Transaction::Requests Transaction::in_stage(Stage stage) const {
  Requests found;
  for (const Request& request : batch_->requests) {
    if (stage_of(request.verb) == stage) found.push_back(&request);
  }
  return found;
}

std::string Transaction::literal(std::string_view bytes) const {
  return database_->connection()->literal(bytes);
}

std::string Transaction::among(const std::set<std::string>& names) const {
  Row literals;
  for (const std::string& name : names) literals.push_back(literal(name));
  return phrasing_->among(literals, "bytea");
}

std::string Transaction::among(const std::set<std::int64_t>& buckets) const {
  Row literals;
  for (const std::int64_t bucket : buckets) literals.push_back(std::to_string(bucket));
  return phrasing_->among(literals, "int2");
}

std::string Transaction::among(const Requests& ids) const {
  Row literals;
  for (const Request* const request : ids) literals.push_back('\'' + id_of(*request) + '\'');
  return phrasing_->among(literals, "text");
}

std::string Transaction::id_of(const Request& request) const {
  return spell_id(self_->client, request.claim->id);
}

// Statements

void Transaction::add_changes() {
  std::set<std::string> names = batch_->to_clear;
  for (const Request& request : batch_->requests) {
    if (stage_of(request.verb) != Stage::read) names.insert(request.claim->name);
  }
  if (names.empty()) return;
  for (const std::string& name : names) buckets_.insert(bucket_of(name));

  // The server gives up first, so that abandoned requests do not pile up behind a row.
  script_.statements = dialect_->begin(*phrasing_, database_->patience() * 9 / 10);
  const Requests creations = in_stage(Stage::create);
  add_locking(creations);
  add_removal(names);

  // A creation that is repeated finds its row, and must renew it.
  Requests renewals = in_stage(Stage::renew);
  std::ranges::copy_if(creations, std::back_inserter(renewals),
                       [this](const Request* one) { return batch_->may_repeat(*one); });
  if (!renewals.empty()) {
    add(fmt::format("UPDATE {} SET expires = {} WHERE id {}", claims_, lease_end_,
                    among(renewals)));
  }
  if (!creations.empty()) add_creation(creations);
  for (const Request* const request : in_stage(Stage::record)) add_record(*request);
  script_.commit = script_.add(std::string(dialect_->commit));
}

/// Also sets tokens aside. Every later statement reads the clock anew.
void Transaction::add_locking(const Requests& creations) {
  const std::string table = database_->table("buckets");
  // In one order, or two batches could deadlock. For a single bucket, the update will do.
  if (creations.empty() || buckets_.size() > 1) {
    locking_ = add(fmt::format("SELECT 1 FROM {} WHERE bucket {} ORDER BY bucket FOR UPDATE", table,
                               among(buckets_)));
  }
  if (creations.empty()) return;
  std::set<std::int64_t> buckets;
  for (const Request* const request : creations) buckets.insert(bucket_of(request->claim->name));
  // The clock keeps tokens rising when the counter was lost; the counter, when the clock went back.
  const std::size_t update = add(fmt::format(
      "UPDATE {} SET token = GREATEST(token, {}) + {} WHERE bucket {}", table, dialect_->now,
      phrasing_->one(std::to_string(creations.size()), "int8"), among(buckets)));
  if (!locking_) locking_ = update;
}

void Transaction::add_removal(const std::set<std::string>& names) {
  Requests withdrawals;
  for (const Request* const request : in_stage(Stage::remove)) {
    request->verb == Verb::evict ? add_eviction(*request) : withdrawals.push_back(request);
  }
  const std::string expired = fmt::format("expires <= {}", dialect_->now);
  if (withdrawals.empty()) {
    // Nobody need be told: a waiter looks when a claim ahead of it is due to expire.
    add(fmt::format("DELETE FROM {} WHERE name {} AND {}", claims_, among(names), expired));
  } else {
    withdrawn_ = add(fmt::format("SELECT id FROM {} WHERE id {} AND NOT {}", claims_,
                                 among(withdrawals), expired));
    const std::string of_names = among(names);
    add(dialect_->announce(fmt::format("DELETE FROM {} WHERE name {} AND ({} OR id {})", claims_,
                                       of_names, expired, among(withdrawals)),
                           claims_, of_names, self_->client));
  }
  if (batch_->to_clear.empty()) return;
  add(fmt::format("DELETE FROM {} WHERE name {} AND {}", database_->table("records"), among(names),
                  expired));
}

void Transaction::add_eviction(const Request& request) {
  const std::string of_name = "= " + literal(request.claim->name);
  const std::string deletion =
      fmt::format("DELETE FROM {} WHERE name {} AND (token = {} OR expires <= {})", claims_,
                  of_name, request.claim->errand->token.value(), dialect_->now);
  errands_[&request] = script_.add(dialect_->announce(deletion, claims_, of_name, self_->client));
}

void Transaction::add_creation(const Requests& creations) {
  // NOLINTBEGIN(modernize-use-designated-initializers): it reads better as a table.
  constexpr std::array<Column, 8> columns = {{{"name", "bytea"},
                                              {"bucket", "int2"},
                                              {"back", "int8"},
                                              {"id", "text"},
                                              {"mode", "int2"},
                                              {"permits", "int4"},
                                              {"waits", "int2"},
                                              {"label", "bytea"}}};
  // NOLINTEND(modernize-use-designated-initializers)
  std::vector<Row> rows;
  std::set<std::string_view> names;
  bool has_repeat = false;
  bool has_permit = false;
  bool has_attempt = false;
  for (const Request* const request : creations) {
    const ClaimSpec& claim = *request->claim;
    // Whatever becomes of an earlier one, the name is not free after it.
    const bool later = !names.insert(claim.name).second;
    if (later && request->verb == Verb::attempt && claim.terms.mode == Mode::exclusive) continue;
    has_repeat = has_repeat || batch_->may_repeat(*request);
    has_permit = has_permit || claim.terms.mode == Mode::permit;
    has_attempt = has_attempt || request->verb == Verb::attempt;
    rows.push_back(
        {literal(claim.name), std::to_string(bucket_of(claim.name)),
         std::to_string(creations.size() - 1 - rows.size()), '\'' + id_of(*request) + '\'',
         std::to_string(static_cast<int>(claim.terms.mode)), std::to_string(claim.terms.limit),
         request->verb == Verb::enqueue ? "1" : "0", literal(claim.label.value_or(self_->label))});
  }

  // Counts, not NOT EXISTS: going by the statistics of a table that is mostly empty, a planner
  // would make that a join which reads all of it.
  const auto count = [this](std::string_view condition) {
    return fmt::format("(SELECT COUNT(*) FROM {} c WHERE {})", claims_, condition);
  };
  std::string wanted = has_repeat ? count("c.id = n.id") + " = 0" : "TRUE";
  if (has_permit) {
    wanted += fmt::format(" AND (n.mode <> 2 OR {} = 0)",
                          count("c.name = n.name AND c.mode = 2 AND c.permits <> n.permits"));
  }
  if (has_attempt) {
    wanted += fmt::format(" AND (n.waits = 1 OR {} = 0 AND (n.mode <> 2 OR {} < n.permits))",
                          count("c.name = n.name AND (n.mode = 0 OR c.mode <> n.mode)"),
                          count("c.name = n.name"));
  }
  add(fmt::format(
      "INSERT INTO {} (name, token, id, mode, permits, since, expires, host, pid, label) "
      "SELECT n.name, b.token - n.back, n.id, n.mode, n.permits, {}, {}, {}, {}, n.label "
      "FROM {} JOIN {} b ON b.bucket = n.bucket WHERE {}",
      claims_, dialect_->now, lease_end_, literal(self_->host), self_->pid,
      phrasing_->table(columns, rows), database_->table("buckets"), wanted));
}

void Transaction::add_record(const Request& request) {
  const Errand& errand = *request.claim->errand;
  const std::string records = database_->table("records");
  const std::string name = literal(request.claim->name);
  const std::string holder = fmt::format(
      "FROM {0} h WHERE h.id = '{1}' AND h.token = (SELECT MIN(token) FROM {0} WHERE name = {2})",
      claims_, spell_id(self_->client, errand.holder), name);
  script_.add(fmt::format("DELETE FROM {} WHERE name = {} AND EXISTS (SELECT 1 {})", records, name,
                          holder));
  errands_[&request] = script_.add(fmt::format(
      "INSERT INTO {0} (name, began, expires, value) SELECT h.name, {1} - {2}, {1} + {3}, {4} {5}",
      records, dialect_->now, microseconds_in(sent_at_ - errand.record.began),
      microseconds_in(errand.record.expires - sent_at_), literal(errand.record.value), holder));
}

void Transaction::add_reads() {
  listed_ = batch_->to_list;
  for (const Request& request : batch_->requests) {
    const std::string& name = request.claim->name;
    if (request.verb == Verb::inspect || request.verb == Verb::scan) {
      errands_[&request] = script_.add(listing_query(*database_, request));
    } else if (request.verb == Verb::read_record) {
      errands_[&request] = script_.add(
          fmt::format("SELECT value, began - {0}, expires - {0} FROM {1} WHERE name = {2} AND "
                      "expires > {0}",
                      dialect_->now, database_->table("records"), literal(name)));
    } else if (request.verb != Verb::withdraw && !is_errand(request.verb)) {
      listed_.insert(name);
    }
  }
  if (listed_.empty()) return;
  listing_ = add(fmt::format("SELECT {}, expires - {} FROM {} WHERE name {}", line_columns,
                             dialect_->now, claims_, among(listed_)));
}

// Answers

void Transaction::read(std::vector<Result>& results) {
  if (locking_ && std::max(std::ssize(results[*locking_].rows), results[*locking_].changed) !=
                      std::ssize(buckets_)) {
    throw DriverError("rows of its buckets are missing");  // The next connection makes them.
  }
  if (listing_) lines_ = read_lines(results[*listing_].rows);
  for (const std::string& name : listed_) lines_.try_emplace(name);
  std::set<std::string> withdrawn;
  if (withdrawn_) {
    for (Row& row : results[*withdrawn_].rows) withdrawn.insert(std::move(row.at(0)));
  }
  for (const Request& request : batch_->requests) {
    if (request.verb == Verb::withdraw) {
      const bool found = withdrawn.erase(id_of(request)) > 0;
      answers_.push_back({.status = found ? Status::held : Status::absent});
    } else if (is_errand(request.verb)) {
      answers_.push_back(errand_done(request, results[errands_.at(&request)]));
    } else {
      answers_.push_back(standing(request));
    }
  }
}

Answer Transaction::standing(const Request& request) const {
  using namespace std::chrono_literals;
  const ClaimSpec& claim = *request.claim;
  const Line& line = lines_.at(claim.name);
  const auto own = std::ranges::find(line, id_of(request), &Place::id);
  if (own != line.end() && !own->dead()) {
    // This look is only for a notification that was missed, and costs more the longer the line.
    const Instant now = BootClock::now();
    Instant check_at = next_tick(now + 10ms * (own - line.begin()), 1s);
    for (const Place& ahead : std::span(line.begin(), own)) {
      if (!ahead.dead()) check_at = std::min(check_at, now + ahead.left);
    }
    return {.status = own->admitted ? Status::held : Status::queued,
            .token = own->admitted ? own->token : Token(),
            .safe_from = sent_at_,
            .check_at = check_at};
  }
  if (!creates(request.verb)) return {.status = Status::absent};
  if (own == line.end()) {
    const auto other_limit = std::ranges::find_if(line, [&](const Place& place) {
      return claim.terms.mode == Mode::permit && place.terms.mode == Mode::permit &&
             place.terms != claim.terms;
    });
    if (other_limit != line.end())
      return failed(limits_disagree(claim.terms.limit, other_limit->terms.limit));
    if (request.verb == Verb::attempt) return {.status = Status::busy};
  }
  return failed({.message = "the claim's row was gone again before it could be read"});
}

Answer Transaction::errand_done(const Request& request, Result& result) {
  if (request.verb == Verb::write_record) {
    return {.status = result.changed == 1 ? Status::done : Status::absent};
  }
  if (request.verb == Verb::inspect || request.verb == Verb::scan)
    return read_listing(request.verb, result.rows);
  Answer answer{.status = Status::done};
  if (request.verb == Verb::read_record && !result.rows.empty()) {
    Row& row = result.rows.front();
    const Instant now = BootClock::now();
    answer.record = {.value = std::move(row.at(0)),
                     .began = now + span_in(row.at(1)),
                     .expires = now + span_in(row.at(2))};
  }
  return answer;
}

}  // namespace dlock::detail::sql
