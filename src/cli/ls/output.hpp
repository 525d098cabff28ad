// Text from a store cannot disturb a terminal through any of these.
#pragma once

#include <dlock/status.hpp>
#include <span>
#include <string>
#include <vector>

namespace dlock::cli::ls {

/// A heading, and a line for each of the first `most` claims.
std::vector<std::string> table_of(std::span<const LockStatus> locks, std::size_t most);

/// One line, in ASCII.
std::string json_of(std::span<const LockStatus> locks);

}  // namespace dlock::cli::ls
