#pragma once

#include "cli/arguments.hpp"

namespace dlock::cli {

/// `dlock run`, `once` and `lead`. Returns the exit code, or throws Error if the lock could not be
/// asked for.
int run(Arguments arguments);

}  // namespace dlock::cli
