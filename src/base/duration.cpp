#include "base/duration.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <string>

#include "base/text.hpp"

namespace dlock::detail {
namespace {

using std::chrono::milliseconds;

struct Unit {
  std::string_view spellings;
  milliseconds size;
};

constexpr std::array<Unit, 5> units = {{
    {.spellings = "d day days", .size = std::chrono::days(1)},
    {.spellings = "h hour hours", .size = std::chrono::hours(1)},
    {.spellings = "m min minute minutes", .size = std::chrono::minutes(1)},
    {.spellings = "s sec second seconds", .size = std::chrono::seconds(1)},
    {.spellings = "ms", .size = milliseconds(1)},
}};

/// Removes the leading run of `characters` and the spaces after it, and returns the run.
std::string_view take(std::string_view& text, std::string_view characters) {
  const std::string_view run = text.substr(0, text.find_first_not_of(characters));
  text = trim(text.substr(run.size()));
  return run;
}

std::optional<double> to_number(std::string_view digits) {
  double value = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
  if (error != std::errc() || end != digits.end()) return std::nullopt;
  return value;
}

}  // namespace

std::optional<milliseconds> parse_duration(std::string_view text) {
  constexpr std::string_view digits = "0123456789.";
  std::string spelt = lower_case(trim(text));
  if (spelt.find_first_not_of(digits) == std::string::npos) spelt += 's';

  std::chrono::duration<double, std::milli> total{};
  // Units come largest first, each once: "5m5m" and "1s1m" are more likely slips than sums.
  const auto* unit = units.begin();
  for (std::string_view rest = spelt; !rest.empty(); unit = std::next(unit)) {
    const auto number = to_number(take(rest, digits));
    const std::string_view word = take(rest, "abcdefghijklmnopqrstuvwxyz");
    unit = std::find_if(unit, units.end(), [word](const Unit& candidate) {
      return std::ranges::count(split(candidate.spellings, ' '), word) > 0;
    });
    if (!number || unit == units.end()) return std::nullopt;
    total += *number * unit->size;
  }
  if (total > std::chrono::years(10)) return std::nullopt;
  // Through microseconds, or a binary fraction such as that of 1.1s would add a millisecond.
  return std::chrono::ceil<milliseconds>(std::chrono::round<std::chrono::microseconds>(total));
}

}  // namespace dlock::detail
