#pragma once

#include <chrono>
#include <dlock/guard.hpp>
#include <dlock/multi_lock.hpp>
#include <dlock/mutex.hpp>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

namespace dlock {

/// Runs a job once, however many callers ask for it; made by Client::once(). Thread-safe.
///
/// A caller skips the job if a run succeeded that began less than `keep` before its call. Otherwise
/// it takes the lock, runs the job, and records the success. A run that throws, loses the lock or
/// crashes is not recorded, and the next caller takes over. So a crash between the job's effect and
/// the record runs the job again, and so does a store that loses its data.
class Once {
 public:
  /// Returns what later callers get: any bytes, up to 64 KiB.
  using Job = std::function<std::string(const Guard&)>;

  /// Later releases may add fields.
  struct Result {
    bool ran = false;     ///< This call ran the job.
    std::string value{};  ///< What the job returned, now or in the earlier run.
  };

  /// One job on several stores: it runs under all of `locks`, is recorded under each, and is
  /// skipped if any has a record. `keep` is from 1 ms to 10 years.
  Once(const std::vector<Mutex>& locks, std::chrono::milliseconds keep);

  /// Waits for a run in progress. Before the job it fails as Lock::acquire() does. It passes on
  /// what the job throws. After the job, an Error means one of these:
  ///
  ///   invalid_argument  the result was too large; the run is recorded, with an empty one
  ///   not_recorded      the run may not be recorded, and may then be repeated
  Result run(const Job& job, const std::stop_token& cancel = {}) const;  // NOLINT(*-nodiscard)

  /// Empty if someone else's run was still in progress after `wait`.
  template <class Rep, class Period>
  [[nodiscard]] std::optional<Result> try_run(std::chrono::duration<Rep, Period> wait,
                                              const Job& job,
                                              const std::stop_token& cancel = {}) const {
    return run_within(detail::to_wait(wait), job, cancel);
  }

 private:
  [[nodiscard]] std::optional<Result> run_within(std::chrono::nanoseconds wait, const Job& job,
                                                 const std::stop_token& cancel) const;

  std::vector<Lock> locks_;
  MultiLock all_;
  std::chrono::nanoseconds keep_;
};

}  // namespace dlock
