#pragma once

#include <dlock/status.hpp>
#include <functional>
#include <span>
#include <string>
#include <vector>

namespace dlock::cli::ls {

/// The pids of the processes above a waiter, as far as they are known. Those wait with it.
using Ancestors = std::function<std::vector<std::int64_t>(const Holder& waiter)>;

/// A sentence for each ring of processes in which each waits for a lock that the next holds. One
/// process that waits for itself is no ring: it may have several threads.
std::vector<std::string> find_cycles(std::span<const LockStatus> locks, const Ancestors& ancestors);

}  // namespace dlock::cli::ls
