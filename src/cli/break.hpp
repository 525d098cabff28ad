#pragma once

#include <span>
#include <string>

namespace dlock::cli {

/// `dlock break`, given what follows that word. Returns the exit code. Throws Error.
int run_break(std::span<const std::string> words);

}  // namespace dlock::cli
