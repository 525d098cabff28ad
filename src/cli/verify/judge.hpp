// Holds a history against the promises.
#pragma once

#include "cli/verify/history.hpp"

namespace dlock::cli::verify {

/// A wait is starved once it has gone on for so long with nobody ahead of it holding the name. Each
/// worker that was paused or killed while ahead rightly costs one.
inline constexpr int starved_after_leases = 6;

struct Violation {
  enum class Kind : std::uint8_t { overlap, token_order, dropped, starvation, ran_twice };

  Kind kind;
  Name name;
  Instant from, to;
  std::string what;
};

std::string_view spelt(Violation::Kind kind);

struct Verdict {
  enum class Outcome : std::uint8_t { held, broken, unknown };

  Outcome outcome = Outcome::unknown;
  std::string headline{};
  std::vector<std::string> facts{};     ///< A sentence each.
  std::vector<Violation> violations{};  ///< In the order of time.
};

Verdict judge(const History& history);

}  // namespace dlock::cli::verify
