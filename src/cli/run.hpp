#pragma once

#include "cli/arguments.hpp"

namespace dlock::cli {

/// `dlock run`. Returns the exit code, or throws Error if the lock could not be asked for.
int run(const RunArguments& arguments);

}  // namespace dlock::cli
