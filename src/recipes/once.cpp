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

/// The result of a recorded run that began after `since`.
std::optional<std::string> find_run(const std::vector<Lock>& locks, Instant since, Instant deadline,
                                    const std::stop_token& cancel) {
  for (const Lock& one : locks) {
    const LockState& lock = LockState::of(one);
    std::optional<Record> record =
        lock.session
            ->run_errand(Verb::read_record, lock.spec(), detail::time_left(deadline), cancel)
            .answer.record;
    if (record && record->began > since) return std::move(record->value);
  }
  return std::nullopt;
}

void write_record(const LockState& lock, const Guard& guard, Record record) {
  // Those who queued during a run that outlasted `keep` must still find it, dead ones between them
  // notwithstanding. Newcomers go by its age.
  record.expires = std::max(record.expires, BootClock::now() + 2 * lock.session->timing().lease);
  detail::ClaimSpec spec = lock.spec();
  spec.errand = std::make_shared<detail::Errand>(
      detail::Errand{.holder = detail::Session::claim_of(guard), .record = std::move(record)});
  const auto result = lock.session->run_errand(Verb::write_record, spec, guard.valid_for(), {});
  if (result.answer.status != detail::Status::done) {
    throw Error(Errc::claim_dropped, "the store no longer has the lock");
  }
}

void record_run(const std::vector<Lock>& locks, const Guard& guard, const Record& record) {
  try {
    // A job that returns after a loss may have stopped halfway.
    if (!guard.held()) throw Error(detail::Grant::of(guard)->loss(), "the lock was lost meanwhile");
    for (std::size_t i = 0; i < locks.size(); ++i) {
      write_record(LockState::of(locks[i]), guard.members()[i], record);
    }
  } catch (const Error& error) {
    throw Error(
        static_cast<Errc>(error.code().value()),
        fmt::format("the job {} ran, but its record is not confirmed, so it may run again: {}",
                    quote(guard.name()), error.what()));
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
  // A record is only ever written after a success, so finding one needs no lock. Finding none does.
  for (;;) {
    if (auto value = find_run(locks_, called - keep_, deadline, cancel)) {
      return Result{.value = *std::move(value)};
    }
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
    auto value = find_run(locks_, called - keep_, deadline, cancel);
    return value ? std::optional(Result{.value = *std::move(value)}) : std::nullopt;
  }

  const Instant began = BootClock::now();
  std::string value = job(*guard);
  const bool fits = value.size() <= detail::largest_value;
  // The effect has happened, so even a result that is too large must not let it happen again.
  record_run(locks_, *guard,
             {.value = fits ? value : "", .began = began, .expires = began + keep_});
  if (!fits) {
    throw Error(Errc::invalid_argument,
                fmt::format("the job {} ran and is recorded, but without its result of {} bytes; "
                            "return at most {}, such as a reference to it",
                            quote(guard->name()), value.size(), detail::largest_value));
  }
  return Result{.ran = true, .value = std::move(value)};
}

}  // namespace dlock
