// The pictures of a report, as SVG. They use the classes of its style sheet.
#pragma once

#include "cli/verify/judge.hpp"

namespace dlock::cli::verify {

/// The whole run: the rate of grants, and the violations.
std::string draw_overview(const History& history, const Verdict& verdict);

/// Every wait, hold, fault and violation in a part of the run.
std::string draw_timeline(const History& history, const Verdict& verdict, Instant from,
                          Duration span);

/// `text` as the content of an element.
std::string as_html(std::string_view text);

}  // namespace dlock::cli::verify
