#include "base/time.hpp"

#include <fmt/core.h>

#include <cmath>

namespace dlock::detail {

timespec to_timespec(Duration span) noexcept {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(span);
  return {.tv_sec = seconds.count(), .tv_nsec = (span - seconds).count()};
}

std::string describe(std::chrono::duration<double> span) {
  const double milliseconds = std::round(span.count() * 1000);
  if (std::abs(milliseconds) < 1000) return fmt::format("{}ms", milliseconds);
  return fmt::format("{}s", milliseconds / 1000);
}

}  // namespace dlock::detail
