// Finds the names that may be locks: those of hashes, and those with a queue.
#pragma once

#include "stores/redis/console.hpp"

namespace dlock::detail::redis {

std::vector<std::string> first_cursors(const std::vector<Endpoint>& servers);

/// One SCAN, from a cursor that came from here. `settings` outlives the job.
Console::Job scan_step(const Settings& settings, std::string_view prefix, std::string_view cursor,
                       const std::function<void(Answer)>& tell);

}  // namespace dlock::detail::redis
