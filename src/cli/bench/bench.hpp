#pragma once

#include <span>
#include <string>

namespace dlock::cli::bench {

/// `dlock bench`, given the words after that. Returns the exit code; throws Error.
int run(std::span<const std::string> words);

}  // namespace dlock::cli::bench
