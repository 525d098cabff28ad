#pragma once

#include "cli/verify/judge.hpp"

namespace dlock::cli::verify {

/// For a terminal.
std::string summary_of(const History& history, const Verdict& verdict);

/// One page of HTML that needs nothing else. Of `url` it shows only the scheme, hosts and path.
std::string report_of(const History& history, const Verdict& verdict, std::string_view url);

}  // namespace dlock::cli::verify
