#pragma once

#include <span>
#include <string>

namespace dlock::cli {

/// `dlock doctor`, given what follows that word. Returns the exit code. Throws Error.
int run_doctor(std::span<const std::string> words);

}  // namespace dlock::cli
