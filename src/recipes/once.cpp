#include <fmt/core.h>

#include <dlock/client.hpp>

#include "base/text.hpp"
#include "core/grant.hpp"
#include "core/limits.hpp"
#include "recipes/lock_state.hpp"

namespace dlock {

using detail::BootClock;
using detail::Duration;
using detail::Instant;
using detail::LockState;
using detail::quote;
using detail::Record;
using detail::Verb;

namespace {

/// What the stores remember of earlier runs.
struct Past {
  std::optional<std::string> value;  ///< Of a run that counts.
  Instant kept_until{};              ///< For callers with a longer `keep`, of one that does not.
};

Past find_run(const std::vector<Lock>& locks, Instant since, Instant deadline,
              const std::stop_token& cancel) {
  Past past;
  for (const Lock& one : locks) {
    const LockState& lock = LockState::of(one);
    const Duration wait = detail::time_left(deadline);
    auto record =
        lock.session->run_errand(Verb::read_record, lock.spec(), wait, cancel).answer.record;
    if (!record) continue;
    if (record->began > since) return {.value = std::move(record->value)};
    past.kept_until = std::max(past.kept_until, record->expires);
  }
  return past;
}

/// Returns why it failed, if it did.
std::optional<std::string> write_record(const LockState& lock, const Guard& guard, Record record,
                                        Duration wait) {
  // Those who queued during a run that outlasted `keep` must still find it, dead ones between them
  // notwithstanding. Newcomers go by its age.
  record.expires = std::max(record.expires, BootClock::now() + 2 * lock.session->timing().lease);
  detail::ClaimSpec spec = lock.spec();
  spec.errand = std::make_shared<detail::Errand>(
      detail::Errand{.holder = detail::Session::claim_of(guard), .record = std::move(record)});
  try {
    const auto result = lock.session->run_errand(Verb::write_record, std::move(spec), wait, {});
    if (result.answer.status == detail::Status::done) return std::nullopt;
    return "the store no longer has the lock";
  } catch (const Error& error) {
    return error.what();
  }
}

[[noreturn]] void refuse_record(const Guard& guard, std::string_view why) {
  throw Error(
      Errc::not_recorded,
      fmt::format("the job {} ran, but its record is not confirmed, so it may run again: {}",
                  quote(guard.name()), why));
}

void record_run(const std::vector<Lock>& locks, const Guard& guard, const Record& record) {
  // A job that returns after a loss may have stopped halfway.
  if (!guard.held()) refuse_record(guard, "the lock was lost meanwhile");
  // Each store is tried before any is waited for, since one record is enough to skip the job.
  std::vector<std::size_t> failed;
  for (std::size_t i = 0; i < locks.size(); ++i) {
    if (write_record(LockState::of(locks[i]), guard.members()[i], record, {})) failed.push_back(i);
  }
  for (const std::size_t i : failed) {
    const Guard& member = guard.members()[i];
    const auto why = write_record(LockState::of(locks[i]), member, record, member.valid_for());
    if (why) refuse_record(guard, *why);
  }
}

}  // namespace

Once Client::once(std::string_view name, std::chrono::milliseconds keep,
                  LockOptions options) const {
  return Once({mutex(name, options)}, keep);
}

Once::Once(const std::vector<Mutex>& locks, std::chrono::milliseconds keep)
    : locks_(locks.begin(), locks.end()), all_(locks_), keep_(detail::checked_span("keep", keep)) {}

Once::Result Once::run(const Job& job, const std::stop_token& cancel) const {
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): a wait without end is never busy.
  return run_within(detail::for_ever, job, cancel).value();
}

std::optional<Once::Result> Once::run_within(Duration wait, const Job& job,
                                             const std::stop_token& cancel) const {
  const Instant called = BootClock::now();
  const Instant deadline = detail::after(called, wait);
  std::optional<Guard> guard;
  Past past;
  // A record is only ever written after a success, so finding one needs no lock. Finding none does.
  for (;;) {
    past = find_run(locks_, called - keep_, deadline, cancel);
    if (past.value) return Result{.value = *std::move(past.value)};
    if (guard && guard->held()) break;
    if (guard && detail::Grant::of(*guard)->loss() == Errc::max_hold_reached) {
      throw Error(Errc::max_hold_reached,
                  fmt::format("the max hold of {} was over before the job could begin; raise it",
                              quote(guard->name())));
    }
    guard.reset();
    guard = all_.try_acquire(detail::time_left(deadline), cancel);
    if (guard) continue;
    // What was in the way may have been a caller who only skipped.
    auto value = find_run(locks_, called - keep_, deadline, cancel).value;
    return value ? std::optional(Result{.value = *std::move(value)}) : std::nullopt;
  }

  const Instant began = BootClock::now();
  std::string value = job(*guard);
  const bool fits = value.size() <= detail::largest_value;
  // The effect has happened, so even a result that is too large must not let it happen again.
  record_run(locks_, *guard,
             {.value = fits ? value : "",
              .began = began,
              .expires = std::max(began + keep_, past.kept_until)});
  if (!fits) {
    throw Error(Errc::invalid_argument,
                fmt::format("the job {} ran and is recorded, but without its result of {} bytes; "
                            "return at most {}, such as a reference to it",
                            quote(guard->name()), value.size(), detail::largest_value));
  }
  return Result{.ran = true, .value = std::move(value)};
}

}  // namespace dlock
