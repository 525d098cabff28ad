#pragma once

#include <span>
#include <string>

namespace dlock::cli::verify {

/// `dlock verify`, given what follows that word. Returns the exit code, or throws Error.
int run(std::span<const std::string> words);

}  // namespace dlock::cli::verify
