#pragma once

#include <span>
#include <string>

namespace dlock::cli::ls {

/// `dlock ls`, given what follows that word. Returns the exit code. Throws Error.
int run(std::span<const std::string> words);

}  // namespace dlock::cli::ls
