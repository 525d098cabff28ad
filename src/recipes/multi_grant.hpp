#pragma once

#include <dlock/guard.hpp>
#include <vector>

namespace dlock::detail {

/// One guard for all of `members`, of which there are some. `taken` has their indexes in the order
/// in which they were granted; they are let go in the opposite one, so that a successor who gets
/// the first finds the rest free.
Guard join_guards(std::vector<Guard> members, const std::vector<std::size_t>& taken);

}  // namespace dlock::detail
