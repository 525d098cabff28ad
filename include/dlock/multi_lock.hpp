#pragma once

#include <chrono>
#include <dlock/guard.hpp>
#include <dlock/lock.hpp>
#include <memory>
#include <stop_token>
#include <vector>

namespace dlock {

/// Several locks, all or none, with no deadlock whatever order others name them in. Thread-safe;
/// copies share everything. It has acquire() and try_acquire().
///
/// Its guard is lost as soon as any member is, and Guard::members() has each one's token. A
/// member's LockOptions::max_hold counts from when all are held.
///
/// Members of one client are queued for one by one, in byte order. Across clients it waits for one
/// client's, gives the others' a moment, and lets go and starts again if that was not enough; there
/// it may be overtaken.
class MultiLock : public detail::Acquirable<MultiLock> {
 public:
  /// 1 to 1,000 locks of any kinds and clients, as in MultiLock({old.mutex("a"), new.mutex("a")}).
  /// Throws Errc::invalid_argument if a store has a name twice.
  explicit MultiLock(const std::vector<Lock>& members);

 private:
  friend class detail::Acquirable<MultiLock>;
  class Plan;
  [[nodiscard]] Guard acquire_within(std::chrono::nanoseconds wait,
                                     const std::stop_token& cancel) const;

  std::shared_ptr<const Plan> plan_;
};

}  // namespace dlock
